"""Records to documents, one at a time: CSV, spreadsheets, JSON and Parquet."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from corpora.columns import as_number, plain, spellings
from corpora.fields import (
    NAME,
    Fields,
    Layout,
    documents_from_records,
    lacks_text,
    table_layout,
    with_chosen_columns,
)
from corpora.formats import tables
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream, UnreadableError, quote

if TYPE_CHECKING:
    from corpora.formats.sheets import Sheet

Records = Iterator[tuple[int, dict[str, str]]]  # each with the number of its line or row

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|totale|totaal|合计|合計):?", re.I)
# A figure with any unit, whose last mark can only be a decimal one: 90,50 or $1,200.5.
_DECIMAL = re.compile(
    r"[^\w.,]{0,3}(?:\d+([.,])(?:\d\d?|\d{4,})|(?:0|\d{4,})([.,])\d{3}"
    r"|\d{1,3}(?:\.\d{3})+(,)\d+|\d{1,3}(?:,\d{3})+(\.)\d+)(?: ?[^\d.,]{1,3})?"
)
_DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # about one, or about a thousand
_GROUPED = re.compile(r"^\D*\d{1,3}(?:[.,]\d{3})+(?:[.,]\d+)?\D*$")
_ROWS_OF_EVIDENCE = 1000


def is_regular(table: tables.Table) -> bool:
    """Whether this is a table rather than prose with commas in it."""
    rows = table.sample[: 2 if table.header else 10]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return False
    return bool(table.header) or table.delimiter == "\t" or not any(" " in c for c in rows[0])


def table_documents(table: tables.Table, file_id: str, fields: Fields) -> Iterator[Document]:
    name, header = table.stream.name, None
    if table.header is None and table.delimiter == "\t" and not fields.named:
        # MS MARCO's form: an id and a text, with no header.
        pairs = all(len(row) == 2 and re.fullmatch(r"\S*\d\S*", row[0]) for row in table.sample)
        if pairs and any(" " in row[1] for row in table.sample):
            header = ["id", "text"]
    records = table.records(header)
    if header is None and table.sample:
        full = tables.first_full_row(list(enumerate(table.sample)))
        names, *rows = table.sample[0 if table.header else full :]
        fields = _choosing(fields, names, rows, name)
        layout = table_layout(names, fields, name)
        if not table.header:  # The header has no usual name, and may lie below a title.
            records = table.below(full).records()
        semicolons = table.delimiter == ";"
        records = _ungrouped(records, layout.metadata, name, semicolons=semicolons)
        records = _without_remarks(records, layout, f"{name}, line")
    documents = documents_from_records(
        records, fields, name, f"{file_id}#", reject=table.stream.reject
    )
    return _without_empty_cells(documents)


def sheet_documents(
    sheets: list["Sheet"], stream: Stream, file_id: str, fields: Fields
) -> Iterator[Document]:
    """The rows of each sheet that has text. If several have, rows gain a `sheet` field."""
    from corpora.formats.sheets import records

    name, usable, refusals = stream.name, [], []
    wanted = {plain(column) for column in (*fields.named, *fields.weighted)}
    for sheet in sheets:
        place = f"{name}, sheet {quote(sheet.name)}"
        columns, rows = records(sheet, fields.names(), wanted, place)
        names, top = list(columns.values()), list(islice(rows, tables.SAMPLE_ROWS))
        own = _choosing(fields, names, [[row[key] for key in names] for _, row in top], place)
        try:
            layout = table_layout(names, own, place)
        except UnreadableError as refusal:
            refusals.append(refusal)
        else:
            pointed = [key for at, key in columns.items() if at in sheet.fractional_columns]
            rows = _ungrouped(chain(top, rows), layout.metadata, place, pointed=pointed)
            rows = _without_remarks(rows, layout, f"{place}, row")
            usable.append((sheet.name, rows, own, place))
    if refusals and not usable:
        reasons = (str(refusal).removeprefix(f"{name}, ") for refusal in refusals[:3])
        raise UnreadableError(name, "; ".join(reasons))
    for skipped in refusals:
        log.warning("%s was not read: %s", skipped.name, skipped.reason)
    # A row's count keeps its short form beside a sheet that has no usual text field.
    alone = len(usable) == 1 or sum(not own.chosen for _, _, own, _ in usable) == 1
    homes: dict[str, str] = {}  # the sheet on which each id was first seen
    for title, rows, own, place in usable:
        is_main = alone and (len(usable) == 1 or not own.chosen)
        prefix = f"{file_id}#" if is_main else f"{file_id}#{title}!"
        documents = documents_from_records(rows, own, place, prefix, "row", stream.reject)
        for document in _without_empty_cells(documents, title if len(usable) > 1 else ""):
            if len(usable) > 1 and homes.setdefault(document.id, title) != title:
                document = replace(document, id=f"{file_id}#{title}!{document.id}")
            yield document


def record_documents(
    records: Iterator[tuple[int, Any]], stream: Stream, file_id: str, fields: Fields, unit: str
) -> Iterator[Document]:
    """For JSON and Parquet. One object by itself is more likely settings than a table."""
    top = list(islice(records, 2))
    if len(top) > 1 and all(lacks_text(record, fields) for _, record in top):
        top += islice(records, _ROWS_OF_EVIDENCE - 2)
        if all(lacks_text(record, fields) for _, record in top):
            fields = with_chosen_columns(fields, [record for _, record in top], stream.name)
    return documents_from_records(
        chain(top, records), fields, stream.name, f"{file_id}#", unit, stream.reject
    )


def _choosing(fields: Fields, names: list[str], rows: list[list[str]], place: str) -> Fields:
    """Columns are chosen only under a sure header, or a table without one would lose a row."""
    cells = [dict(zip(names, row, strict=False)) for row in rows]
    is_header = tables.count_known(names, fields.names() | spellings(NAME)) or (
        all(as_number(name) is None for name in names)
        and any(all(as_number(row.get(name)) is not None for row in cells) for name in names)
    )
    return with_chosen_columns(fields, cells, place) if is_header else fields


def _ungrouped(
    records: Records,
    keys: Iterable[str],
    place: str,
    *,
    semicolons: bool = False,
    pointed: Collection[str] = (),
) -> Records:
    """Write `1.200` or `1,200` as 1200 where its column, or else its table, shows it to be that.

    The `pointed` columns are known to have decimal points.
    """
    top = list(islice(records, _ROWS_OF_EVIDENCE))
    columns = {key: {row[key] for _, row in top} for key in keys}
    marks = {
        key: {"."}
        if key in pointed
        else {m[m.lastindex or 0] for m in map(_DECIMAL.fullmatch, cells) if m}
        for key, cells in columns.items()
    }
    in_table = set().union(*marks.values())
    if semicolons and "," in in_table:  # A point there is likely that of a version.
        in_table = {","}
    grouping = {}
    for key, cells in columns.items():
        if len(used := marks[key] or in_table) == 1:
            mark = "." if "," in used else ","
            # A column of lists, such as 12,13,14, holds no amounts.
            if all(_GROUPED.search(cell) for cell in cells if mark in cell):
                grouping[key] = mark
        elif semicolons and (doubt := min(filter(_DOUBTFUL.fullmatch, cells), default="")):
            log.warning(
                "%s: nothing shows whether %s under %s has decimals or thousands; "
                "save the numbers without a mark between thousands",
                *(place, quote(doubt), quote(key)),
            )
    noted = False
    for line, row in chain(top, records):
        for key, mark in grouping.items():
            if mark in (cell := row[key]) and _DOUBTFUL.fullmatch(cell):
                row[key] = cell.replace(mark, "")
                if not noted:
                    log.warning("%s: figures such as %s are read as %s", place, cell, row[key])
                    noted = True
        yield line, row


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
        if not sheet and all(document.metadata.values()):
            yield document
            continue
        filled = {key: value for key, value in document.metadata.items() if value}
        yield replace(document, metadata={"sheet": sheet} | filled if sheet else filled)
