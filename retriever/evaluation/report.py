"""An evaluation for people: as tables in a terminal, or as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Callable
from html import escape
from importlib.resources import files

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from retriever.evaluation import plots, summary
from retriever.evaluation.results import Results

MOVERS = 10
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
SHOWN_MOVERS = 3
SHOWN_UNFOUND = 20
STYLES = {"": "", "best": "bold", "gain": "green", "loss": "red"}


def show(result: Results, console: Console, plain: Callable[[str], str]) -> None:
    """`plain` makes the user's text harmless to the terminal."""
    tables = [summary.means(result), summary.differences(result), summary.precision_recall(result)]
    if result.differences:
        tables += summary.movers(result, next(iter(result.differences)), SHOWN_MOVERS)
    tables += [summary.learning_curve(result), summary.unfound(result, SHOWN_UNFOUND)]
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


def page(result: Results) -> str:
    def picture(
        panel: plots.Panel, description: str, size: tuple[float, float] = plots.SIZE
    ) -> str:
        source = b64encode(plots.draw(result, [panel], "svg", size)).decode()
        return f'<img alt="{description}" src="data:image/svg+xml;base64,{source}">'

    finding, _, figures = summary.verdict(result).rpartition(": ")
    parts = [
        '<header><p class="kind">Search evaluation</p>',
        f"<h1>{escape(finding)} <span>{escape(figures)}</span></h1>",
        f"<p>{escape(result.protocol)}</p></header>",
        *(f'<p class="warning"><b>Warning:</b> {escape(text)}</p>' for text in result.warnings),
        _section(summary.means(result)),
        _section(summary.unfound(result, len(result.unfound))),
    ]
    if result.differences:
        rows = len(result.differences) * len(result.measures)
        size = (4.8, min(1.4 + 0.3 * rows, 12))  # about as tall as the table beside it
        intervals = picture(plots.differences, "The differences and their intervals", size)
        parts.append(_section(summary.differences(result), intervals))
    curves = picture(plots.precision_recall, "Each system's precision against recall")
    parts.append(_section(summary.precision_recall(result), curves))
    if result.learning_curve:
        curve = picture(plots.learning_curve, "Quality against the number of judged queries")
        parts.append(_section(summary.learning_curve(result), curve))
    for place, system in enumerate(result.differences):
        tables = "".join(map(_section, summary.movers(result, system, MOVERS)))
        if place == 0 and tables:
            spread = picture(plots.changes, "Each query's gain or loss, sorted", (12, 3))
            parts.append(f"<section><h2>Gains and losses</h2>{spread}{tables}</section>")
        elif tables:
            title = escape(f"Gains and losses with {system}")
            parts.append(f"<details><summary>{title}</summary>{tables}</details>")
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Search evaluation: {escape(', '.join(result.scores))}</title>",
            f"<style>\n{style}</style></head><body>",
            *parts,
            "<footer>Made with hdilr.</footer></body></html>\n",
        ]
    )


def _section(table: summary.Table, picture: str = "") -> str:
    if not table.rows:
        return ""

    def row(tag: str, cells: list[summary.Cell]) -> str:
        kinds = ("words" if place in table.words else "number" for place in range(len(cells)))
        return "<tr>{}</tr>\n".format(
            "".join(
                f'<{tag} class="{kind} {cell.tone}">{escape(cell.text)}</{tag}>'
                for kind, cell in zip(kinds, cells, strict=True)
            )
        )

    head = row("th", [summary.Cell(text) for text in table.header])
    body = "".join(row("td", cells) for cells in table.rows)
    note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
    return (
        f'<section><h2>{escape(table.title)}</h2><div class="pair">{picture}<div class="table">'
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{note}</div></div></section>"
    )
