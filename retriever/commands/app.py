"""The Typer app, and the one place where an error becomes a line and an exit code."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from corpora.errors import HdilrError, UsageError
from retriever.commands import build, change, inspect, publish, search, serve
from retriever.commands.evaluate import evaluate
from retriever.commands.output import note, showing_notes

app = typer.Typer(
    name="hdilr",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Build": [build.index, build.learn, change.add, change.remove, change.sync],
    "Search": [search.query, search.batch, search.rerank],
    "Serve": [serve.serve, serve.mcp, publish.cluster],
    "Inspect": [evaluate, inspect.info, inspect.check, inspect.export],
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


def main(arguments: list[str] | None = None) -> None:
    """Exit 0 on success, 1 for bad data, and 2 for a wrong call."""
    sys.stdout, sys.stderr = (s or io.StringIO() for s in (sys.stdout, sys.stderr))  # if closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A run or JSON file is UTF-8 everywhere; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        with showing_notes():
            app(arguments)
    except HdilrError as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        note("error: out of memory; try a lower --rank or fewer documents. Nothing was changed.")
        sys.exit(1)
    except OSError as error:  # such as a full disk under standard output
        note(f"error: {error}")
        sys.exit(1)
