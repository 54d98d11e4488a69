"""The Typer app: every command, under its heading in the help."""

from collections.abc import Callable
from typing import Annotated

import typer

from retriever.commands import build, change, inspect, log_report, pin, publish, search, serve
from retriever.commands.evaluate import evaluate

app = typer.Typer(
    name="hdilr",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Build": [build.index, build.learn, change.add, change.remove, change.sync],
    "Search": [search.query, search.batch, search.rerank, search.suggest],
    "Pin and hide": [pin.pin, pin.hide, pin.unpin, pin.pins],
    "Serve": [serve.serve, log_report.log, serve.mcp, publish.cluster],
    "Inspect": [evaluate, inspect.info, inspect.check, inspect.backup, inspect.export],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(publish.publish, name="publish", rich_help_panel="Serve")


def _show_version(asked: bool) -> None:
    if asked:
        from retriever import __version__

        print(f"hdilr {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Search that learns what relevant means in your collection."""
