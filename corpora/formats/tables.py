"""CSV and TSV as spreadsheets and people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from corpora import limits
from corpora.columns import plain
from corpora.streams import Stream, quote

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".psv"})

Row = tuple[int, list[str]]  # the line where it starts, and its cells

_DELIMITERS = "\t,;|"
_DECLARED = re.compile(r'"?sep=(.)"?\s*\n', re.IGNORECASE)  # Excel's own first line
_SAMPLE_ROWS = 30


@dataclass(frozen=True)
class Table:
    """How a table is laid out. `header` is None if no row holds a known name."""

    stream: Stream
    delimiter: str
    header: list[str] | None
    first_line: int  # of the header, or else of the data
    sample: list[list[str]]  # the first rows from there on

    def rows(self) -> Iterator[Row]:
        """The rows from `first_line` on, with their cells stripped, but for blank ones."""
        lines = islice(self.stream.lines(), self.first_line - 1, None)
        parse = _tabbed_rows if self.delimiter == "\t" else _quoted_rows
        for line, cells in parse(self.stream, lines, self.first_line, self.delimiter):
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells

    def records(self, header: list[str] | None = None) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row by column name. `header` names the columns of a table that has none."""
        rows = self.rows()
        if header is None:
            line, header = next(rows, (0, []))
            repeated = [name for name, count in Counter(header).items() if name and count > 1]
            if repeated:
                problem = f"two columns are named {quote(repeated[0])}; rename one"
                raise self.stream.error(line, problem)
        width = max((at for at, name in enumerate(header, 1) if name), default=0)
        columns = [(at, name) for at, name in enumerate(header) if name]
        for line, cells in rows:
            if cells == header:  # exports that were joined end to end
                continue
            if cells[0].startswith("#") and len(cells) < width:
                continue
            if any(cells[len(header) :]) or any(cells[width:]) or len(cells) == 1 < width:
                raise self.stream.error(
                    line,
                    f"expected {width} cells but found {len(cells)}, starting {quote(cells[0])}; "
                    f"a cell that holds {self.delimiter!r} or a line break needs double quotes",
                )
            cells += [""] * (width - len(cells))
            yield line, {name: cells[at] for at, name in columns}


def find_table(stream: Stream, names: frozenset[str]) -> Table:
    """Work out the delimiter and the header, which is the row with the most known `names`."""
    declared = _DECLARED.match(stream.head)
    delimiters = declared[1] if declared else _DELIMITERS
    if stream.suffix == ".csv" and not declared:
        delimiters = ",;\t|"
    samples = {d: _sample(stream.head, d)[1 if declared else 0 :] for d in delimiters}
    best, table = (0, 0), None
    for delimiter, rows in samples.items():
        widest = 0
        for at, (line, cells) in enumerate(rows):
            known = len({plain(cell) for cell in cells if len(cell) < 100} & names)
            filled = sum(map(bool, cells))
            # One known word further down is just a value, unless all above it is a mere title.
            plausible = known > 1 or (known == 1 and filled > widest)
            if plausible and (known, filled) > best and (table is None or known > best[0] or at):
                best = (known, filled)
                table = Table(stream, delimiter, cells, line, [row for _, row in rows[at:]])
            if not cells[0].startswith("#"):
                widest = max(widest, filled)
    if table:
        return table
    for rows in samples.values():
        while rows and rows[0][1][0].startswith("#"):
            del rows[0]
    delimiter = max(samples, key=lambda d: _regularity(samples[d]))
    rows = samples[delimiter]
    return Table(stream, delimiter, None, rows[0][0] if rows else 1, [row for _, row in rows])


def _regularity(rows: list[Row]) -> float:
    """The share of rows that have the commonest width above one."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths.values()) / len(rows) if widths else 0.0


def _reader(lines: Iterator[str], delimiter: str, *, strict: bool) -> "csv._reader":
    # The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_LENGTH))
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sample(head: str, delimiter: str) -> list[Row]:
    reader = _reader(iter(head.split("\n", 2000)[:2000]), delimiter, strict=False)
    rows: list[Row] = []
    line = 1
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append((line, cells))
        if len(rows) == _SAMPLE_ROWS:
            break
        line = reader.line_num + 1
    return rows


def _quoted_rows(stream: Stream, lines: Iterator[str], first: int, delimiter: str) -> Iterator[Row]:
    reader = _reader(lines, delimiter, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            limits.check_length(limits.TEXT_LENGTH + 1, stream.place(line), "a cell")
        raise stream.error(
            line,
            "a quoted cell is not closed, or has more after its closing quote; "
            'inside a cell, write a quote twice: ""',
        ) from None


_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_OPEN = re.compile(r'"(?:[^"]|"")*+')


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _tabbed_rows(stream: Stream, lines: Iterator[str], first: int, delimiter: str) -> Iterator[Row]:
    """Spreadsheets quote the cells of a TSV file; programs mostly do not, whatever they hold."""
    numbered = enumerate(lines, first)
    ahead: list[tuple[int, str]] = []
    width = 0
    while row := ahead.pop(0) if ahead else next(numbered, None):
        line, text = row
        cells = text.split("\t")
        if any(_OPEN.fullmatch(cell) for cell in cells if cell.startswith('"')):
            # The cell runs on past a tab or a line end, unless the row is whole as it stands.
            if len(cells) == width and not ahead:
                ahead.extend(islice(numbered, 1))
            if len(cells) != width or (ahead and ahead[0][1].count("\t") + 1 < width):
                rest = chain((ahead.pop(0) for _ in range(len(ahead))), numbered)
                more = chain([text], (following for _, following in rest))
                yield next(_quoted_rows(stream, more, line, delimiter))
                continue
        width = width or len(cells)
        if '"' in text:
            cells = [unquoted(cell) for cell in cells]
        yield line, cells


def bare_rows(table: Table) -> Iterator[Row]:
    """The rows of a table that has no header, whose columns may be parted by mere white space."""
    sample = table.sample
    delimited = sum(len(row) > 1 for row in sample) > len(sample) / 2
    # TREC's columns may be parted by tabs here and spaces there, and its ids may hold commas.
    spaced = [" ".join(row).split() if table.delimiter == "\t" else None for row in sample]
    if table.delimiter == "\t":
        trec = all(cells and len(cells) == 4 and _is_trec(cells) for cells in spaced)
    else:
        lines = [line.split() for line in table.stream.head.split("\n", _SAMPLE_ROWS)[:-1]]
        trec = any(lines) and all(len(cells) == 4 and _is_trec(cells) for cells in lines if cells)
    if delimited and not trec:
        rows = table.rows()
    else:
        rows = ((number, line.split()) for number, line in enumerate(table.stream.lines(), 1))
    for line, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("#"):
            yield line, cells


def _is_trec(cells: list[str]) -> bool:
    return cells[1] in ("0", "Q0") or cells[2] == "0"
