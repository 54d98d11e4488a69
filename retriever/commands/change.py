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
    Collection,
    EncoderUrl,
    IndexPath,
    OpenSearchUrl,
    PostgresDsn,
    SolrUrl,
    Watch,
    Where,
    chosen_remote,
    open_index,
    open_searcher,
)
from retriever.commands.output import note

if TYPE_CHECKING:
    from indexer.write.intake import Changes
    from retriever import Retriever
    from retriever.engines.remote.updates import Counts
    from retriever.integrations.published_retriever import PublishedRetriever


def add(
    sources: Sources,
    vectors: VectorsFile = None,
    encoder_url: EncoderUrl = None,
    index: IndexPath = DEFAULT_INDEX,
    solr: SolrUrl = None,
    postgres: PostgresDsn = None,
    opensearch: OpenSearchUrl = None,
    collection: Collection = None,
) -> None:
    """Add documents without a rebuild. A known id replaces its document."""
    remote = chosen_remote(solr, postgres, opensearch, collection)
    with open_searcher(index, remote, encoder_url=encoder_url) as opened:
        (_report_remote if remote else _report)(opened.add(sources, vectors=vectors), opened)


def remove(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="The documents' ids.")
    ] = None,
    where: Where = None,
    index: IndexPath = DEFAULT_INDEX,
    solr: SolrUrl = None,
    postgres: PostgresDsn = None,
    opensearch: OpenSearchUrl = None,
    collection: Collection = None,
) -> None:
    """Remove documents, by their ids or by a filter. Their files are not touched."""
    from retriever.query.filters import parse_where

    if bool(ids) == bool(where):
        raise UsageError("give either the ids of the documents to remove, or --where")
    remote = chosen_remote(solr, postgres, opensearch, collection)
    with open_searcher(index, remote) as opened:
        changes = opened.remove(ids, where=parse_where(where) if where else None)
        (_report_remote if remote else _report)(changes, opened)


def sync(
    force: Annotated[
        bool, typer.Option("--force", help="Also follow a source that is suddenly empty.")
    ] = False,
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
