"""`log`: report on the searches and clicks that `serve --log` kept, export them, or erase them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retriever.commands.options import DEFAULT_INDEX, AsJson, IndexPath, open_index
from retriever.commands.output import note, plain, print_json

if TYPE_CHECKING:
    from indexer.store.search_log import Report


def log(
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write it as JSONL, in User Behavior Insights' format."),
    ] = None,
    erase: Annotated[bool, typer.Option("--erase", help="Erase it, after any export.")] = False,
    k: Annotated[
        int, typer.Option("-k", metavar="N", min=1, help="The most queries in each list.")
    ] = 10,
    as_json: AsJson = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Show what was searched for, what found nothing, and what got no click."""
    from indexer.store import search_log

    store = open_index(index).store
    with store.reading() as commit:
        if export:
            with export.open("w", encoding="utf-8") as file:
                file.writelines(search_log.ubi_lines(commit.tables))
        elif not erase:
            report = search_log.report(commit.tables, k)
            print_json(report.to_json()) if as_json else _print_report(report)
    if erase:
        note(f"Searches erased from the log: {search_log.erase(store):,}.")


def _print_report(report: "Report") -> None:
    if not report.searches:
        note("The log is empty; `serve --log` keeps one.")
        return
    print(f"Searches: {report.searches:,}, of which {report.with_click:,} had a click.")
    lists = {
        "Commonest": [(each.searches, each.query) for each in report.commonest],
        "No hits": [(each.without_hits, each.query) for each in report.no_hits],
        "No click": [(each.without_click, each.query) for each in report.no_click],
    }
    for heading, rows in lists.items():
        if rows:
            print(f"\n{heading}", *(f"{n:7,}  {plain(query)}" for n, query in rows), sep="\n")
