"""Excel and OpenDocument spreadsheets. Each sheet is a table of text, as its CSV would be."""

import datetime
import io
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from corpora.extras import require
from corpora.formats import tables
from corpora.formats.packages import Package
from corpora.notes import log
from corpora.streams import Stream, UnreadableError, quote


class Sheet(NamedTuple):
    """The rows that are not blank. Each is kept as JSON, which is far smaller than a list."""

    name: str
    packed_rows: list[str]

    def rows(self) -> Iterator[tables.Row]:
        return map(json.loads, self.packed_rows)


def read_sheets(stream: Stream, _file_id: str) -> list[Sheet]:
    """The sheets that are visible and not empty."""
    calamine = require("python_calamine", "files")
    data = stream.data()
    if data.startswith(b"PK"):
        Package(data, stream.name)  # It checks the unpacked size.
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError as error:
        reason = "no readable text, as it is locked with a password"
        raise UnreadableError(stream.name, reason) from error
    sheets = []
    for about in workbook.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        if about.visible != calamine.SheetVisibleEnum.Visible:
            log.warning(
                "%s: the sheet %s is hidden, so it was not read", stream.name, quote(about.name)
            )
        elif rows := list(map(json.dumps, _rows(workbook.get_sheet_by_name(about.name)))):
            sheets.append(Sheet(about.name, rows))
    return sheets


def _rows(sheet: Any) -> Iterator[tables.Row]:
    if sheet.start is None:
        return
    left = sheet.start[1]
    # A cell that is merged down a column has its value in each of those rows.
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, right) in sheet.merged_cell_ranges or ():
        if column == right and 0 <= column - left < sheet.width:
            merged.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[str, int]] = {}
    for number, values in enumerate(sheet.iter_rows()):
        cells = [value.strip() if type(value) is str else _as_text(value) for value in values]
        blank = not any(cells)
        for column, (text, bottom) in carried.items():
            if number <= bottom:
                cells[column] = text
        for column, bottom in merged.get(number, ()):
            carried[column] = cells[column], bottom
        if not blank:
            while cells and not cells[-1]:
                cells.pop()
            yield number + 1, cells


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # A spreadsheet keeps every number as a float, and shows 15 digits of it.
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def find_header(sheet: Sheet, names: frozenset[str]) -> tables.Row:
    """The row that names the columns: one with some of `names`, or else the first full row."""
    sample = list(islice(sheet.rows(), tables.SAMPLE_ROWS))
    full = tables.first_full_row(sample)
    known, _, place = tables.locate_header(sample, names, is_table=True)
    # A title such as "Summary" is a known name too, but it stands alone above wider rows.
    if not known or (place < full and sum(map(bool, sample[place][1])) == 1):
        known, _, place = tables.locate_header(sample[full:], names, is_table=True)
        place += full
    return sample[place][0], sample[place][1]


def records(sheet: Sheet, header: tables.Row) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below `header` by column name. A column with no name is called by its place."""
    first, names = header
    repeats: Counter[str] = Counter()
    keys = []
    for name in names:
        repeats[name] += 1
        keys.append(f"{name} ({repeats[name]})" if name and repeats[name] > 1 else name)
    for number, cells in sheet.rows():
        if number > first and cells != names:
            record = dict.fromkeys(filter(None, keys), "")
            for place, cell in enumerate(cells):
                if cell:
                    key = keys[place] if place < len(keys) else ""
                    record[key or f"column {place + 1}"] = cell
            yield number, record
