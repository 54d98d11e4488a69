"""`pin`, `hide`, `unpin` and `pins`."""

from typing import Annotated

import typer

from corpora.errors import InputError
from retriever.commands.options import DEFAULT_INDEX, AsJson, IndexPath, open_index
from retriever.commands.output import note, plain, print_json

Query = Annotated[str, typer.Argument(metavar="QUERY", help="The query, in quotes.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The document's id.")]


def pin(query: Query, id: Id, index: IndexPath = DEFAULT_INDEX) -> None:
    """Put a document first for a query, after any that were pinned before."""
    with open_index(index) as opened:
        opened.pin(query, id)
    note(f"Pinned {id!r} for {query!r}.")


def hide(query: Query, id: Id, index: IndexPath = DEFAULT_INDEX) -> None:
    """Leave a document out of a query's hits."""
    with open_index(index) as opened:
        opened.hide(query, id)
    note(f"Hid {id!r} for {query!r}.")


def unpin(query: Query, id: Id, index: IndexPath = DEFAULT_INDEX) -> None:
    """Take back a `pin` or a `hide`."""
    with open_index(index) as opened:
        if not opened.unpin(query, id):
            raise InputError(f"{id!r} is neither pinned nor hidden for {query!r}; see `pins`")
    note(f"{id!r} has its usual place for {query!r} again.")


def pins(
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="List only those for this query.")
    ] = None,
    as_json: AsJson = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """List the pinned and the hidden documents."""
    with open_index(index) as opened:
        found = opened.pins(query)
    if as_json:
        print_json([pin._asdict() for pin in found])
        return
    if not found:
        note("No document is pinned or hidden" + ("." if query is None else f" for {query!r}."))
    for text, id, hidden in found:
        print(f"{'hidden' if hidden else 'pinned'}\t{plain(text)}\t{plain(id)}")
