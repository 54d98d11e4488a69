"""Excel and OpenDocument spreadsheets. Each sheet is a table of text, as its CSV would be."""

import datetime
import io
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from corpora.columns import listing, plain
from corpora.extras import require
from corpora.formats import tables
from corpora.formats.packages import Package
from corpora.formats.sheet_looks import Look, read_looks
from corpora.notes import log
from corpora.streams import Stream, UnreadableError, quote


class Sheet(NamedTuple):
    """The rows that show anything. Each is kept as JSON, which is far smaller than a list."""

    name: str
    packed_rows: list[str]
    hidden_columns: set[int]
    fractional_columns: set[int]  # where a cell is a number with decimals, and no text like one

    def rows(self) -> Iterator[tables.Row]:
        return map(json.loads, self.packed_rows)


def read_sheets(stream: Stream, _file_id: str) -> list[Sheet]:
    """The sheets that are visible and not empty."""
    calamine = require("python_calamine", "files")
    data = stream.data()
    package = Package(data, stream.name) if data.startswith(b"PK") else None  # checks the size
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError as error:
        reason = "no readable text, as it is locked with a password"
        raise UnreadableError(stream.name, reason) from error
    looks, sheets = dict(read_looks(package, data)), []
    for about in workbook.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        if about.visible != calamine.SheetVisibleEnum.Visible:
            log.warning(
                "%s: the sheet %s is hidden, so it was not read", stream.name, quote(about.name)
            )
            continue
        sheet, look = workbook.get_sheet_by_name(about.name), looks[about.name]
        rows, hidden, fractional = [], 0, set[int]()
        for number, cells in _rows(sheet, look, fractional):
            if number - 1 in look.hidden_rows:
                hidden += 1
            else:
                rows.append(json.dumps((number, cells)))
        if hidden:
            place = f"{stream.name}, sheet {quote(about.name)}"
            log.warning("%s: rows that are hidden or filtered out were not read: %d", place, hidden)
        if rows:
            columns = {column - sheet.start[1] for column in look.hidden_columns}
            sheets.append(Sheet(about.name, rows, columns, fractional))
    return sheets


def _rows(sheet: Any, look: Look, fractional: set[int]) -> Iterator[tables.Row]:
    """The rows that are not blank. The columns with decimals are added to `fractional`."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    # A cell that is merged down a column has its value in each of those rows.
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, right) in (
        sheet.merged_cell_ranges or () if look.merged is None else look.merged
    ):
        if column == right and 0 <= column - left < sheet.width:
            merged.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[str, int]] = {}
    for number, values in enumerate(sheet.iter_rows()):
        cells = [value.strip() if type(value) is str else _as_text(value) for value in values]
        fractional.update(at for at, v in enumerate(values) if type(v) is float and v % 1)
        for column, show in look.shown.get(number, ()):
            if 0 <= column - left < len(cells):
                cells[column - left] = show(cells[column - left])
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
    if isinstance(value, float):
        # A spreadsheet keeps every number as a float, and shows 15 digits of it.
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _find_header(sheet: Sheet, names: frozenset[str]) -> tables.Row:
    """The row that names the columns: one with some of `names`, or else the first full row."""
    sample = list(islice(sheet.rows(), tables.SAMPLE_ROWS))
    full = tables.first_full_row(sample)
    known, _, place = tables.locate_header(sample, names, is_table=True)
    # A title such as "Summary" is a known name too, but it stands alone above wider rows.
    if not known or (place < full and sum(map(bool, sample[place][1])) == 1):
        known, _, place = tables.locate_header(sample[full:], names, is_table=True)
        place += full
    return sample[place][0], sample[place][1]


def records(
    sheet: Sheet, usual: frozenset[str], wanted: set[str], place: str
) -> tuple[dict[int, str], Iterator[tuple[int, dict[str, str]]]]:
    """The names of the columns by place, and each row below them by name.

    A column with no name is called by its place. A hidden one is left out, unless it is `wanted`.
    """
    first, names = _find_header(sheet, usual)
    asked_for = {at for at, name in enumerate(names) if plain(name) in wanted}
    hidden = sheet.hidden_columns - asked_for
    if unread := [name for at, name in enumerate(names) if name and at in hidden]:
        log.warning("%s: hidden columns were not read: %s", place, listing(unread))
    repeats: Counter[str] = Counter()
    keys = {}
    for at, name in enumerate(names):
        if name and at not in hidden:
            repeats[name] += 1
            keys[at] = f"{name} ({repeats[name]})" if repeats[name] > 1 else name

    def rows() -> Iterator[tuple[int, dict[str, str]]]:
        for number, cells in sheet.rows():
            if number > first and cells != names:
                filled = {
                    keys.get(at) or f"column {at + 1}": cell
                    for at, cell in enumerate(cells)
                    if cell and at not in hidden
                }
                if filled:
                    yield number, dict.fromkeys(keys.values(), "") | filled

    return keys, rows()
