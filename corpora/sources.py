"""Files and folders to documents."""

import re
from collections.abc import Iterator
from dataclasses import replace

from corpora.decoding import check_encoding, declared_encoding
from corpora.errors import MissingExtraError
from corpora.fields import Fields, document_from_record, documents_from_records
from corpora.folders import SourceFile, list_files, supervision_hint
from corpora.formats import json_values, smart, tables, text, trec, web
from corpora.limits import LimitError
from corpora.records import Document
from corpora.skipped import Skipped
from corpora.streams import (
    NOT_READ,
    STANDARD_INPUT,
    Stream,
    UnreadableError,
    display_name,
    open_stream,
)

__all__ = [
    "Fields",
    "Skipped",
    "SourceFile",
    "check_encoding",
    "document_from_record",
    "list_files",
    "read_file",
    "supervision_hint",
]

_HEADERS = re.compile(rb"(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)+\r?\n")


def read_file(
    file: SourceFile, fields: Fields, skipped: Skipped, encoding: str | None = None
) -> Iterator[Document]:
    """The documents in one file. `encoding` is that of text which is not UTF-8.

    A file that was only found in a folder, and gives no document at all, goes into `skipped`.
    Broken records are always an error: part of a file is never dropped in silence.
    """
    started = False
    try:
        with open_stream(file.path, encoding) as stream:
            documents = _documents(stream, file, fields)
            for first in documents:
                started = True
                yield first
                yield from documents
    except MissingExtraError as error:
        if file.named or started:
            raise MissingExtraError(f"{display_name(file.path)}: {error}") from error
        skipped.add(file.path, str(error))
    except (UnreadableError, LimitError) as error:
        if file.named or started:
            raise
        skipped.add(file.path, str(error).removeprefix(display_name(file.path)).lstrip(":, "))


def _documents(stream: Stream, file: SourceFile, fields: Fields) -> Iterator[Document]:
    # The readers of binary formats and of mail are imported late, to keep the start quick.
    suffix, magic = stream.suffix, stream.magic
    if suffix == ".pdf" or magic.startswith(b"%PDF-"):
        from corpora.formats.pdf import read_pdf

        return iter([read_pdf(stream, file.id)])
    if suffix in (".docx", ".docm") or (not suffix and magic.startswith(b"PK\x03\x04")):
        from corpora.formats.word import read_word

        return iter([read_word(stream, file.id)])
    message = suffix == ".eml" or (suffix not in (".txt", *text.MARKED_UP) and _is_message(magic))
    if message or suffix in (".mbox", ".mbx") or magic.startswith(b"From "):
        from corpora.formats import mail

        if message:
            return iter([mail.read_message(stream, file.id)])
        if suffix in (".mbox", ".mbx") or mail.is_mailbox(magic):
            return mail.read_mailbox(stream, file.id)
    if magic.startswith(b"{\\rtf"):
        raise UnreadableError(stream.name, NOT_READ)
    if suffix in web.SUFFIXES or magic.lstrip().startswith(b"<"):
        stream.declared_encoding = declared_encoding(magic)
    return _textual_documents(stream, file, fields)


def _is_message(magic: bytes) -> bool:
    """Maildirs and news spools give their messages no suffix."""
    headers = _HEADERS.match(magic, 0, 65_536)
    return headers is not None and all(
        re.search(rb"(?mi)^" + name, headers[0]) for name in (b"from:", b"subject:")
    )


def _textual_documents(stream: Stream, file: SourceFile, fields: Fields) -> Iterator[Document]:
    head, suffix, names = stream.head, stream.suffix, fields.names()
    if suffix in text.MARKED_UP:
        return iter([text.read_text(stream, file.id)])
    if suffix in tables.SUFFIXES:
        return _table_documents(tables.find_table(stream, names), file, fields)
    # What comes through a pipe has no suffix, and is more often records than one document.
    piped = file.path == STANDARD_INPUT or not file.path.is_file()
    if (
        suffix in json_values.SUFFIXES
        or (piped and (json_values.is_json(stream) or not head.strip()))
        or json_values.starts_with_record(head, names)
    ):
        records = json_values.read_records(stream, names)
        return documents_from_records(records, fields, stream.name, file.id)
    if smart.is_smart(head):
        return (document for _, document in smart.read_smart(stream))
    if trec.is_documents(head):
        return trec.read_documents(stream)
    if suffix in web.SUFFIXES or web.is_html(head):
        return iter([web.read_html(stream, file.id)])
    # Spreadsheets save tab-separated tables as .txt.
    first_cells = re.split(r'[\t,;|"]', head[:1000].lstrip().partition("\n")[0])
    if tables.count_known(first_cells, names) > 1 or piped:
        table = tables.find_table(stream, names)
        if _is_regular(table) or (piped and fields.text):
            return _table_documents(table, file, fields)
    return iter([text.read_text(stream, file.id)])


def _is_regular(table: tables.Table) -> bool:
    """Whether this is a table rather than prose with commas in it."""
    rows = table.sample[: 2 if table.header else 10]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return False
    return bool(table.header) or table.delimiter == "\t" or not any(" " in c for c in rows[0])


def _table_documents(table: tables.Table, file: SourceFile, fields: Fields) -> Iterator[Document]:
    header = None
    if table.header is None and table.delimiter == "\t" and fields == Fields():
        # MS MARCO's form: an id and a text, with no header.
        pairs = all(len(row) == 2 and re.fullmatch(r"\S*\d\S*", row[0]) for row in table.sample)
        if pairs and any(" " in row[1] for row in table.sample):
            header = ["id", "text"]
    for document in documents_from_records(
        table.records(header), fields, table.stream.name, file.id
    ):
        filled = {key: value for key, value in document.metadata.items() if value}
        yield replace(document, metadata=filled)
