"""Tables to documents, a row at a time: CSV, spreadsheets and Parquet."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from corpora.fields import Fields, check_header, documents_from_records
from corpora.formats import tables
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream, UnreadableError, quote

if TYPE_CHECKING:
    from corpora.formats.sheets import Sheet


def is_regular(table: tables.Table) -> bool:
    """Whether this is a table rather than prose with commas in it."""
    rows = table.sample[: 2 if table.header else 10]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return False
    return bool(table.header) or table.delimiter == "\t" or not any(" " in c for c in rows[0])


def table_documents(table: tables.Table, file_id: str, fields: Fields) -> Iterator[Document]:
    name, header = table.stream.name, None
    if table.header is None and table.delimiter == "\t" and fields == Fields():
        # MS MARCO's form: an id and a text, with no header.
        pairs = all(len(row) == 2 and re.fullmatch(r"\S*\d\S*", row[0]) for row in table.sample)
        if pairs and any(" " in row[1] for row in table.sample):
            header = ["id", "text"]
    if header is None and table.sample:
        full = tables.first_full_row(list(enumerate(table.sample)))
        check_header(table.header or table.sample[full], fields, name)
    records = table.records(header)
    return _without_empty_cells(documents_from_records(records, fields, name, f"{file_id}#"))


def sheet_documents(
    sheets: list["Sheet"], name: str, file_id: str, fields: Fields
) -> Iterator[Document]:
    """The rows of each sheet that has a text field. If several have, rows gain a `sheet` field."""
    from corpora.formats.sheets import find_header, records

    usable, refusals = [], []
    for sheet in sheets:
        header = find_header(sheet, fields.names())
        place = f"{name}, sheet {quote(sheet.name)}"
        try:
            check_header(header[1], fields, place)
        except UnreadableError as refusal:
            refusals.append(refusal)
        else:
            usable.append((sheet, header, place))
    if not usable:
        if refusals:
            raise UnreadableError(
                name, "; ".join(str(r).removeprefix(f"{name}, ") for r in refusals[:3])
            )
        return
    for skipped in refusals:
        log.warning("%s was not read: %s", skipped.name, skipped.reason)
    for sheet, header, place in usable:
        prefix = f"{file_id}#{sheet.name}!" if len(usable) > 1 else f"{file_id}#"
        documents = documents_from_records(records(sheet, header), fields, place, prefix, "row")
        yield from _without_empty_cells(documents, sheet.name if len(usable) > 1 else "")


def parquet_documents(stream: Stream, file_id: str, fields: Fields) -> Iterator[Document]:
    from corpora.formats.parquet import read_parquet

    return documents_from_records(read_parquet(stream), fields, stream.name, f"{file_id}#", "row")


def _without_empty_cells(documents: Iterable[Document], sheet: str = "") -> Iterator[Document]:
    for document in documents:
        filled = {key: value for key, value in document.metadata.items() if value}
        yield replace(document, metadata={"sheet": sheet} | filled if sheet else filled)
