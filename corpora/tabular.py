"""Tables to documents, a row at a time: CSV, spreadsheets and Parquet."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from corpora.fields import Fields, Layout, documents_from_records, table_layout
from corpora.formats import tables
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream, UnreadableError, quote

if TYPE_CHECKING:
    from corpora.formats.sheets import Sheet

Records = Iterator[tuple[int, dict[str, str]]]  # each with the number of its line or row

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|totale|totaal|合计|合計):?", re.I)


def is_regular(table: tables.Table) -> bool:
    """Whether this is a table rather than prose with commas in it."""
    rows = table.sample[: 2 if table.header else 10]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return False
    return bool(table.header) or table.delimiter == "\t" or not any(" " in c for c in rows[0])


def table_documents(table: tables.Table, file_id: str, fields: Fields) -> Iterator[Document]:
    name, header = table.stream.name, None
    if (
        table.header is None
        and table.delimiter == "\t"
        and fields == Fields(weighted=fields.weighted)
    ):
        # MS MARCO's form: an id and a text, with no header.
        pairs = all(len(row) == 2 and re.fullmatch(r"\S*\d\S*", row[0]) for row in table.sample)
        if pairs and any(" " in row[1] for row in table.sample):
            header = ["id", "text"]
    records = table.records(header)
    if header is None and table.sample:
        full = tables.first_full_row(list(enumerate(table.sample)))
        layout = table_layout(table.header or table.sample[full], fields, name)
        records = _without_remarks(records, layout, f"{name}, line")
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
            layout = table_layout(header[1], fields, place)
        except UnreadableError as refusal:
            refusals.append(refusal)
        else:
            rows = _without_remarks(records(sheet, header), layout, f"{place}, row")
            usable.append((sheet, rows, place))
    if not usable:
        if refusals:
            raise UnreadableError(
                name, "; ".join(str(r).removeprefix(f"{name}, ") for r in refusals[:3])
            )
        return
    for skipped in refusals:
        log.warning("%s was not read: %s", skipped.name, skipped.reason)
    for sheet, rows, place in usable:
        prefix = f"{file_id}#{sheet.name}!" if len(usable) > 1 else f"{file_id}#"
        documents = documents_from_records(rows, fields, place, prefix, "row")
        yield from _without_empty_cells(documents, sheet.name if len(usable) > 1 else "")


def parquet_documents(stream: Stream, file_id: str, fields: Fields) -> Iterator[Document]:
    from corpora.formats.parquet import read_parquet

    return documents_from_records(read_parquet(stream), fields, stream.name, f"{file_id}#", "row")


def _without_remarks(records: Records, layout: Layout, place: str) -> Records:
    """Leave out the rows that speak of the table itself. Note those, and the rows with no text."""
    searched = [key for key in (*layout.text, layout.title) if key is not None]
    remarks, empty = [], []
    for number, record in records:
        if _is_remark(record, searched, layout.id):
            remarks.append(number)
            continue
        if not any(map(record.get, searched)):
            empty.append(number)
        yield number, record
    for what, numbers in (
        ("rows of totals, units or notes, which were left out", remarks),
        ("rows with nothing to search", empty),
    ):
        if numbers:
            log.warning("%s: %d, the first at %s %d", what, len(numbers), place, numbers[0])


def _is_remark(record: dict[str, str], searched: list[str], id_key: str | None) -> bool:
    texts = [text for key in searched if (text := record.get(key))]
    if len(texts) > 1 or (texts and not _TOTAL.fullmatch(texts[0])):
        return False
    row_id = "" if id_key is None else record.get(id_key, "")
    others = [cell for cell in record.values() if cell and cell not in (row_id, *texts)]
    if texts:  # "Total" may be a product's name, but not with no id and only figures beside it.
        return not row_id and bool(others) and not any(map(str.isalpha, "".join(others)))
    if id_key is None:
        return any(map(_TOTAL.fullmatch, others))
    return not row_id or _TOTAL.fullmatch(row_id) is not None or (" " in row_id and not others)


def _without_empty_cells(documents: Iterable[Document], sheet: str = "") -> Iterator[Document]:
    for document in documents:
        filled = {key: value for key, value in document.metadata.items() if value}
        yield replace(document, metadata={"sheet": sheet} | filled if sheet else filled)
