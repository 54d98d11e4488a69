"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpora.errors import UsageError

if TYPE_CHECKING:
    from retriever import Retriever

DEFAULT_INDEX = Path(".hdilr")

IndexPath = Annotated[
    Path, typer.Option("--index", metavar="DIR", envvar="HDILR_INDEX", help="The index's folder.")
]
Exact = Annotated[bool, typer.Option("--exact", help="Score every passage, not only candidates.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=VALUE",
        help="Filter by metadata: tag=a,b  year>=2020  date=2024-01-01..2024-06-30. Repeatable.",
    ),
]
SolrUrl = Annotated[
    str | None,
    typer.Option(
        "--solr",
        metavar="URL",
        help="Use a published collection. --index gives the model; it may be a saved model.",
    ),
]
Collection = Annotated[str | None, typer.Option(metavar="NAME", help="The collection in Solr.")]


def open_index(index: Path, *, few_queries: bool = False) -> "Retriever":
    """For `few_queries`, loading the compiled kernels would take longer than it saves."""
    from retriever import Retriever

    opened = Retriever.open(index)
    return Retriever(opened.store, compiled=False) if few_queries else opened


def open_searcher(
    index: Path, solr: str | None, collection: str | None, *, few_queries: bool = False
) -> Any:
    """The local index, or a collection in Solr."""
    if (solr is None) != (collection is None):
        raise UsageError("--solr and --collection go together")
    if solr is None or collection is None:
        return open_index(index, few_queries=few_queries)
    from retriever.integrations.solr import SolrRetriever

    return SolrRetriever(solr, collection, index)
