"""Which reader a file needs, by its suffix and its first bytes.

Most readers are imported late, so that a command which reads no such file starts quickly.
"""

import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from corpora import tabular
from corpora.extras import check_installed
from corpora.fields import Fields
from corpora.formats import code, json_values, smart, tables, trec
from corpora.records import Document
from corpora.streams import BLOCK_SIZE, Stream, UnreadableError, advice_for


class _Reader(NamedTuple):
    """A function in `corpora.formats` that reads a whole file, and the library that it needs."""

    module: str
    function: str
    library: str | None = None


_MARKDOWN = _Reader("markdown", "read_markdown")
_HTML = _Reader("web", "read_html", "selectolax")
_PDF = _Reader("pdf", "read_pdf", "pypdfium2")
_XML = _Reader("texts", "read_xml")
_NOTEBOOK = _Reader("markdown", "read_notebook", "nbformat")
_SHEETS = _Reader("sheets", "read_sheets", "python_calamine")

_MARKED_UP = {
    **dict.fromkeys([".md", ".markdown", ".mdx", ".mdown", ".qmd", ".rmd"], _MARKDOWN),
    **dict.fromkeys([".rst", ".rest"], _Reader("texts", "read_restructured")),
    **dict.fromkeys([".tex", ".ltx", ".bib"], _Reader("texts", "read_tex")),
    **dict.fromkeys(code.SUFFIXES, _Reader("code", "read_code")),
    **dict.fromkeys([".srt", ".vtt"], _Reader("texts", "read_subtitles")),
}
_PACKAGED = {
    **dict.fromkeys([".docx", ".docm", ".dotx", ".dotm"], _Reader("word", "read_word")),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx", ".potx"], _Reader("slides", "read_slides")),
    **dict.fromkeys([".odt", ".odp"], _Reader("opendocument", "read_opendocument")),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _SHEETS),
    ".epub": _Reader("web", "read_epub", "selectolax"),
}
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_XML_SUFFIXES = (".xml", ".rss", ".atom", ".dita", ".dbk")
# Stylesheets and settings, which may look like records, tables or marked-up prose.
_AS_WRITTEN = re.compile(
    r".*\.(css|scss|less|ya?ml|toml|ini|cfg|conf|config|properties|jsonc|json5|plist|[cf]sproj)"
    r"|pom\.xml|(package|composer|deno|manifest|.*config(\.\w+)?|.*settings|.*schema)\.json",
    re.IGNORECASE,
)
_HTML_START = re.compile(r"\s*(?:<\?xml[^<>]*>\s*)?<(?:!doctype\s+html|html[\s>])", re.IGNORECASE)
_HEADERS = re.compile(rb"(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)+\r?\n")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_documents(stream: Stream, file_id: str, fields: Fields) -> Iterator[Document]:
    suffix, magic = stream.suffix, stream.magic
    if suffix in (".parquet", ".pq") or (magic.startswith(b"PAR1") and b"\x00" in magic):
        from corpora.formats.parquet import read_parquet

        return tabular.record_documents(read_parquet(stream), stream, file_id, fields, "row")
    reader = _whole_file_reader(stream)
    if reader is _SHEETS:
        sheets = _read_whole(reader, stream, file_id)
        return tabular.sheet_documents(sheets, stream, file_id, fields)
    if reader is not None:
        return iter([_read_whole(reader, stream, file_id)])
    message = suffix == ".eml" or (suffix != ".txt" and _is_message(magic))
    if message or suffix in (".mbox", ".mbx") or magic.startswith(b"From "):
        from corpora.formats import mail

        if message:
            return iter([mail.read_message(stream, file_id)])
        if suffix in (".mbox", ".mbx") or mail.is_mailbox(magic):
            return mail.read_mailbox(stream, file_id)
    if magic.startswith(b"{\\rtf"):
        raise UnreadableError(stream.name, str(advice_for(".rtf")))
    return _textual_documents(stream, file_id, fields)


def _whole_file_reader(stream: Stream) -> _Reader | None:
    suffix, magic = stream.suffix, stream.magic
    if suffix == ".pdf" or magic.startswith(b"%PDF-"):
        return _PDF
    if suffix == ".ipynb":
        return _NOTEBOOK
    if magic.startswith(_ZIP) and suffix != ".zip":
        from corpora.formats.packages import suffix_by_content

        return _PACKAGED.get(suffix_by_content(stream.data(), stream.name) or suffix)
    reader = _PACKAGED.get(suffix)
    if magic.startswith(_OLD_OFFICE):
        if reader is _SHEETS or suffix in tables.SUFFIXES:
            return _SHEETS
        if reader is not None:
            reason = "no readable text: it is locked with a password, or in Office's old format"
            raise UnreadableError(stream.name, reason)
    if suffix == ".xls":  # Many programs export text or HTML under this name.
        return None
    return reader or _MARKED_UP.get(suffix)


def _read_whole(reader: _Reader, stream: Stream, file_id: str) -> Any:
    if reader.library:
        check_installed(reader.library, "files")
    module = import_module(f"corpora.formats.{reader.module}")
    read: Callable[[Stream, str], Any] = getattr(module, reader.function)
    if (
        reader.module in ("markdown", "texts", "code")
        and not reader.library
        and len(stream.magic) < BLOCK_SIZE
    ):
        return read(stream, file_id)  # So short a file cannot come near the limits.
    from corpora.isolation import read_isolated

    return read_isolated(read, stream, file_id)


def _is_message(magic: bytes) -> bool:
    """Maildirs and news spools give their messages no suffix."""
    headers = _HEADERS.match(magic, 0, 65_536)
    return headers is not None and all(
        re.search(rb"(?mi)^" + name, headers[0]) for name in (b"from:", b"subject:")
    )


def _textual_documents(stream: Stream, file_id: str, fields: Fields) -> Iterator[Document]:
    head, suffix, names = stream.head, stream.suffix, fields.names()
    if _AS_WRITTEN.fullmatch(file_id.rpartition("/")[2]) and not (fields.text or fields.id):
        return iter([Document(file_id, stream.text(), origin=stream.name)])
    if suffix in tables.SUFFIXES or (suffix == ".xls" and not head.lstrip().startswith("<")):
        return tabular.table_documents(tables.find_table(stream, names), file_id, fields)
    # What comes through a pipe has no suffix, and is more often records than one document.
    if (
        suffix in json_values.SUFFIXES
        or (stream.piped and (json_values.is_json(stream) or not head.strip()))
        or json_values.starts_with_record(head, names)
    ):
        records = json_values.read_records(stream, names)
        return tabular.record_documents(records, stream, file_id, fields, "line")
    if smart.is_smart(head):
        return (document for _, document in smart.read_smart(stream))
    if trec.is_documents(head):
        return trec.read_documents(stream)
    if suffix == ".xls":
        reason = "a web page or XML under a spreadsheet's name; open it and save it as .xlsx"
        raise UnreadableError(stream.name, reason)
    if suffix in _HTML_SUFFIXES or _HTML_START.match(head):
        return iter([_read_whole(_HTML, stream.as_utf8(), file_id)])
    if suffix in _XML_SUFFIXES or head.startswith("<?xml"):
        return iter([_read_whole(_XML, stream.as_utf8(), file_id)])
    # Spreadsheets save tab-separated tables as .txt.
    first_cells = re.split(r'[\t,;|"]', head[:1000].lstrip().partition("\n")[0])
    if tables.count_known(first_cells, names) > 1 or stream.piped:
        table = tables.find_table(stream, names)
        if tabular.is_regular(table) or (stream.piped and fields.text):
            return tabular.table_documents(table, file_id, fields)
    return iter([Document(file_id, stream.text(), origin=stream.name)])
