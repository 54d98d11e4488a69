"""An evaluation as tables for a terminal."""

from collections.abc import Callable

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from retriever.evaluation import summary
from retriever.evaluation.results import Results

MOVERS = 3
UNFOUND = 20
STYLES = {"": "", "best": "bold", "gain": "green", "loss": "red"}


def show(result: Results, console: Console, plain: Callable[[str], str]) -> None:
    """`plain` makes the user's text harmless to the terminal."""
    tables = [summary.means(result), summary.differences(result), summary.precision_recall(result)]
    if result.differences:
        tables += summary.movers(result, next(iter(result.differences)), MOVERS)
    tables += [summary.learning_curve(result), summary.unfound(result, UNFOUND)]
    show_tables(result.protocol, tables, summary.verdict(result), console, plain)


def show_tables(
    protocol: str,
    tables: list[summary.Table],
    verdict: str,
    console: Console,
    plain: Callable[[str], str],
) -> None:
    console.print(Text(plain(protocol)), soft_wrap=True)
    for table in tables:
        if table.rows:
            console.print(Text("\n" + plain(table.title), "bold"), soft_wrap=True)
            for line in _lines(table, plain):
                # Only a query's text may be cut to fit: a figure is never cut.
                if table.header[-1] == "text" and console.width >= 72:
                    line.truncate(console.width, overflow="ellipsis")
                console.print(line, soft_wrap=True)
            if table.note:
                console.print(Text(plain(table.note), "dim"))
    console.print(Text("\n" + plain(verdict), "bold"), soft_wrap=True)


def _lines(table: summary.Table, plain: Callable[[str], str]) -> list[Text]:
    rows = [[Text(plain(text), "dim") for text in table.header]]
    rows += [[Text(plain(cell.text), STYLES[cell.tone]) for cell in row] for row in table.rows]
    for place, column in enumerate(zip(*rows, strict=True)):
        width = max(cell_len(cell.plain) for cell in column)
        for cell in column:
            cell.align("left" if place in table.words else "right", width)
    lines = [Text("  ").join(row) for row in rows]
    for line in lines:
        line.rstrip()
    return lines
