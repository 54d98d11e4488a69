"""`add`, `remove` and `sync`."""

import threading
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from corpora.errors import UsageError
from retriever.commands.build import Sources, VectorsFile
from retriever.commands.inspect import drift_line
from retriever.commands.options import (
    DEFAULT_INDEX,
    EncoderUrl,
    IndexPath,
    Target,
    Watch,
    Where,
    flag,
    open_index,
)
from retriever.commands.output import note

if TYPE_CHECKING:
    from indexer.write.intake import Changes
    from retriever import Retriever
    from retriever.engines.remote.updates import Counts
    from retriever.integrations.published_retriever import PublishedRetriever


def add(
    sources: Sources, target: Target, vectors: VectorsFile = None, encoder_url: EncoderUrl = None
) -> None:
    """Add documents without a rebuild. A known id replaces its document."""
    with target.open(encoder_url=encoder_url) as opened:
        (_report_remote if target.engine else _report)(opened.add(sources, vectors=vectors), opened)


def remove(
    target: Target,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="The documents' ids.")
    ] = None,
    where: Where = None,
) -> None:
    """Remove documents, by their ids or by a filter. Their files are not touched."""
    from retriever.query.filters import parse_where

    if bool(ids) == bool(where):
        raise UsageError("give either the ids of the documents to remove, or --where")
    with target.open() as opened:
        changes = opened.remove(ids, where=parse_where(where) if where else None)
        (_report_remote if target.engine else _report)(changes, opened)


def sync(
    force: Annotated[bool, flag("--force", "Also follow a source that is suddenly empty.")] = False,
    watch: Watch = False,
    encoder_url: EncoderUrl = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Follow new, changed and deleted files in the indexed sources."""
    with open_index(index, encoder_url=encoder_url) as opened:
        if not watch:
            _report(opened.sync(force=force), opened)
            return
        from retriever import watching

        watching.watch(opened, partial(_report, opened=opened), threading.Event(), force=force)


def _report(changes: "Changes", opened: "Retriever") -> None:
    info = opened.info()
    note(
        f"Added {len(changes.added):,}, replaced {len(changes.replaced):,}, removed "
        f"{len(changes.removed):,}; the index holds {info['documents']:,}."
    )
    if info["learn_again"]:
        note(drift_line(info))


def _report_remote(counts: "Counts", opened: "PublishedRetriever") -> None:
    note(
        f"Added {counts.added:,}, replaced {counts.replaced:,}, removed {counts.removed:,}; "
        f"the collection holds {opened.info()['documents']:,}."
    )
