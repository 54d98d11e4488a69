"""Files and folders to documents."""

import re
from collections.abc import Iterator
from dataclasses import replace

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
    "document_from_record",
    "list_files",
    "read_file",
    "supervision_hint",
]


def read_file(file: SourceFile, fields: Fields, skipped: Skipped) -> Iterator[Document]:
    """The documents in one file.

    A file that was only found in a folder, and gives no document at all, goes into `skipped`.
    Broken records are always an error: part of a file is never dropped in silence.
    """
    started = False
    try:
        with open_stream(file.path) as stream:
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
    if suffix in (".eml", ".mbox", ".mbx") or magic.startswith(b"From "):
        from corpora.formats import mail

        if suffix == ".eml":
            return iter([mail.read_message(stream, file.id)])
        if suffix in (".mbox", ".mbx") or mail.is_mailbox(magic):
            return mail.read_mailbox(stream, file.id)
    if magic.startswith(b"{\\rtf"):
        raise UnreadableError(stream.name, NOT_READ)
    if suffix in web.SUFFIXES or magic.lstrip().startswith(b"<"):
        stream.declared_encoding = web.declared_encoding(magic)
    return _textual_documents(stream, file, fields)


def _textual_documents(stream: Stream, file: SourceFile, fields: Fields) -> Iterator[Document]:
    head, suffix = stream.head, stream.suffix
    # Standard input and pipes have no suffix; a file named with its fields is meant as records.
    unmarked = file.named and (not suffix or fields != Fields()) and suffix not in text.MARKED_UP
    if suffix in json_values.SUFFIXES or (unmarked and json_values.is_json(stream)):
        records = json_values.read_records(stream, fields.names())
        return documents_from_records(records, fields, stream.name, file.id)
    if suffix in tables.SUFFIXES:
        return _table_documents(tables.find_table(stream, fields.names()), file, fields)
    if suffix in text.MARKED_UP:
        return iter([text.read_text(stream, file.id)])
    if smart.is_smart(head):
        return (document for _, document in smart.read_smart(stream))
    if trec.is_documents(head):
        return trec.read_documents(stream)
    if suffix in web.SUFFIXES or web.is_html(head):
        return iter([web.read_html(stream, file.id)])
    if file.named:
        # Spreadsheets save tab-separated tables as .txt.
        table = tables.find_table(stream, fields.names())
        if table.header and (unmarked or table.delimiter == "\t") and _is_regular(table):
            return _table_documents(table, file, fields)
    if file.path == STANDARD_INPUT and not head.strip():
        return iter([])
    return iter([text.read_text(stream, file.id)])


def _is_regular(table: tables.Table) -> bool:
    widths = [len(row) for row in table.sample[:5]]
    return len(widths) > 1 and widths[0] > 1 and widths[1] == widths[0] and table.first_line < 6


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
