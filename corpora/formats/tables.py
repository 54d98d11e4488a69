"""CSV and TSV as spreadsheets and people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from corpora import limits
from corpora.columns import plain
from corpora.notes import log
from corpora.streams import Stream, UnreadableError, quote

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".psv"})

Row = tuple[int, list[str]]  # the line where it starts, and its cells

_DECLARED = re.compile(r'"?sep=([^"\w\n])"?\s*\n', re.IGNORECASE)  # Excel's own first line
SAMPLE_ROWS = 30


@dataclass(frozen=True)
class Table:
    """How a table is laid out. `header` is None if no row holds a known name."""

    stream: Stream
    delimiter: str
    header: list[str] | None
    sample: list[list[str]]  # the first rows, from the header on
    sample_lines: list[int]

    @property
    def first_line(self) -> int:
        return self.sample_lines[0] if self.sample_lines else 1

    def rows(self) -> Iterator[Row]:
        """The rows from `first_line` on, with their cells stripped, but for blank ones."""
        lines = islice(self.stream.lines(), self.first_line - 1, None)
        parse = _tabbed_rows if self.delimiter == "\t" else _quoted_rows
        for line, cells in parse(self.stream, lines, self.first_line, self.delimiter):
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells

    def below(self, count: int) -> "Table":
        """The same table without the first rows of its sample."""
        lines, sample = self.sample_lines[count:], self.sample[count:]
        return replace(self, sample_lines=lines, sample=sample)

    def records(self, header: list[str] | None = None) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row by column name. `header` names the columns of a table that has none."""
        rows = self.rows()
        if header is None:
            line, header = next(rows, (0, []))
            repeated = [name for name, count in Counter(header).items() if name and count > 1]
            if repeated:
                problem = f"two columns are named {quote(repeated[0])}; rename one"
                raise UnreadableError(self.stream.place(line), problem)
        width = max((at for at, name in enumerate(header, 1) if name), default=0)
        columns = [(at, name) for at, name in enumerate(header) if name]
        short: list[int] = []
        for line, cells in rows:
            if cells == header:  # exports that were joined end to end
                continue
            if len(cells) < width and is_remark(cells):
                continue
            if any(cells[width:]) or len(cells) == 1 < width:
                problem = (
                    f"expected {width} cells but found {len(cells)}, starting {quote(cells[0])}; "
                    f"a cell that holds {self.delimiter!r} or a line break needs double quotes"
                )
                self.stream.reject(self.stream.error(line, problem))
                continue
            if len(cells) < width:
                short.append(line)
                cells += [""] * (width - len(cells))
            yield line, {name: cells[at] for at, name in columns}
        if short:
            log.warning(
                "rows with too few cells, read as ending in empty ones: %d, the first at %s",
                *(len(short), self.stream.place(short[0])),
            )


def find_table(stream: Stream, names: frozenset[str] = frozenset()) -> Table:
    """Work out the delimiter, and the header if a row near the top holds some of `names`."""
    declared = _DECLARED.match(stream.head)
    delimiters = declared[1] if declared else ",;\t|" if stream.suffix == ".csv" else "\t,;|"
    samples = {d: _sample(stream.head, d)[1 if declared else 0 :] for d in delimiters}
    headers = {
        d: locate_header(rows, names, stream.suffix in SUFFIXES) for d, rows in samples.items()
    }
    delimiter = max(delimiters, key=lambda d: headers[d][:2])
    known, _, at = headers[delimiter]
    if not known:
        delimiter = max(delimiters, key=lambda d: _regularity(samples[d]))
    rows = samples[delimiter][at:]
    sample = [cells for _, cells in rows]
    return Table(stream, delimiter, sample[0] if known else None, sample, [n for n, _ in rows])


def count_known(cells: Iterable[str], names: frozenset[str]) -> int:
    return len({plain(cell) for cell in cells if len(cell) < 100} & names)


def is_remark(cells: list[str]) -> bool:
    """A comment, or the fence of a table that was copied out of Markdown. `#1042` is an id."""
    return cells[0] == "#" or cells[0].startswith(("# ", "```"))


def locate_header(rows: list[Row], names: frozenset[str], is_table: bool) -> tuple[int, int, int]:
    """The header's count of known names, its width and its place among `rows`; or zeros.

    A value may happen to be a known name, such as the label `review`. So a row is only taken
    if it stands out from what is above it, as a header does from a title.
    """
    best = (0, 0, 0)
    widest = 0
    for at, (line, cells) in enumerate(rows):
        known = count_known(cells, names)
        width = max(place for place, cell in enumerate(cells, 1) if cell)
        after_gap = at > 0 and line > rows[at - 1][0] + 1 + "".join(rows[at - 1][1]).count("\n")
        after_label = at > 0 and rows[at - 1][1][0].endswith(":")
        set_apart = (after_gap or after_label) and (width > 1 or is_table)
        if (known and width > widest and known >= best[0]) or (
            known > best[0] and (set_apart or (known > 1 and not best[0]))
        ):
            best = (known, width, at)
        widest = max(widest, width)
    return best


def first_full_row(rows: list[Row]) -> int:
    """The place of the first row that is about as full as most, and so is not a title."""
    counts = [sum(map(bool, cells)) for _, cells in rows]
    usual = sorted(counts)[len(counts) // 2]
    return next(at for at, count in enumerate(counts) if count >= min(usual, max(2, usual - 1)))


def _regularity(rows: list[Row]) -> float:
    """The share of rows that have the commonest width above one."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths.values()) / len(rows) if widths else 0.0


def _reader(lines: Iterator[str], delimiter: str, *, strict: bool) -> Any:
    # The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_LENGTH))
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sample(head: str, delimiter: str) -> list[Row]:
    reader = _reader(iter(head.split("\n", 2000)[:2000]), delimiter, strict=False)
    rows: list[Row] = []
    line = 1
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]) and (rows or not is_remark(cells)):
            rows.append((line, cells))
        if len(rows) == SAMPLE_ROWS:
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


def unquoted(cell: str) -> str:
    """The value of a cell that is quoted whole; any other cell as it is."""
    inside = cell[1:-1]
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', ""):
        return inside.replace('""', '"')
    return cell


def _is_left_open(cell: str) -> bool:
    return cell.startswith('"') and '"' not in cell[1:].replace('""', "")


def _tabbed_rows(stream: Stream, lines: Iterator[str], first: int, delimiter: str) -> Iterator[Row]:
    """Spreadsheets quote the cells of a TSV file; programs mostly do not, whatever they hold."""
    numbered = enumerate(lines, first)
    ahead: list[tuple[int, str]] = []
    width = 0
    while row := ahead.pop(0) if ahead else next(numbered, None):
        line, text = row
        cells = text.split("\t")
        width = width or len(cells)
        if '"' in text and any(map(_is_left_open, cells)):
            # The cell runs on past a tab or a line end, unless the row is whole as it stands.
            if len(cells) == width and not ahead:
                for following in numbered:
                    ahead.append(following)
                    if following[1].strip() or len(ahead) > SAMPLE_ROWS:
                        break
            after = ahead[-1][1] if ahead else ""
            if len(cells) != width or (after and after.count("\t") + 1 < max(width, 2)):
                rest = chain((ahead.pop(0) for _ in range(len(ahead))), numbered)
                more = chain([text], (later for _, later in rest))
                yield next(_quoted_rows(stream, more, line, delimiter))
                continue
        if '"' in text:
            cells = [unquoted(cell) for cell in cells]
        yield line, cells


def bare_rows(stream: Stream) -> Iterator[Row]:
    """The rows of a table that has no header, whose columns may be parted by mere white space."""
    table = find_table(stream)
    top = [
        cells
        for line in stream.head.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
        if (cells := line.split())
    ]
    # TREC's columns may be parted by tabs here and spaces there, and its ids may hold commas.
    trec = sum(len(cells) == 4 and bool({"0", "Q0"} & {*cells[1:3]}) for cells in top)
    delimited = sum(len(row) > 1 for row in table.sample) > len(table.sample) / 2
    rows: Iterator[Row]
    if delimited and trec <= len(top) / 2:
        rows = table.rows()
    else:
        rows = ((number, _spaced(line)) for number, line in enumerate(stream.lines(), 1))
    for line, cells in rows:
        if cells and not is_remark(cells):
            yield line, cells[: max(at for at, cell in enumerate(cells, 1) if cell)]


def _spaced(line: str) -> list[str]:
    cells = line.strip().split("\t")
    return [cell.strip() for cell in cells] if len(cells) == 4 and all(cells) else line.split()
