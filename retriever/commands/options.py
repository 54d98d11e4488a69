"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from corpora.errors import UsageError

if TYPE_CHECKING:
    from retriever import Retriever
    from retriever.integrations.published_retriever import PublishedRetriever

DEFAULT_INDEX = Path(".hdilr")

Watch = Annotated[bool, typer.Option("--watch", help="Follow changes to the files as they happen.")]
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
EncoderUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Where the index's encoder runs; it gets any key.")
]
RerankerName = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="Use this cross-encoder, whatever the index has."),
]
RerankerUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Where the reranker runs; it gets any key.")
]


def _engine_option(name: str, metavar: str, engine: str) -> Any:
    words = f"Use a collection in {engine}. --index gives the model; it may be a saved model."
    return typer.Option(name, metavar=metavar, help=words)


SolrUrl = Annotated[str | None, _engine_option("--solr", "URL", "Solr")]
PostgresDsn = Annotated[str | None, _engine_option("--postgres", "DSN", "PostgreSQL")]
OpenSearchUrl = Annotated[str | None, _engine_option("--opensearch", "URL", "OpenSearch")]
Collection = Annotated[str | None, typer.Option(metavar="NAME", help="The published collection.")]


class Remote(NamedTuple):
    """A published collection, and the engine that holds it."""

    option: str
    address: str
    collection: str


def chosen_remote(
    solr: str | None, postgres: str | None, opensearch: str | None, collection: str | None
) -> Remote | None:
    engines = {"--solr": solr, "--postgres": postgres, "--opensearch": opensearch}
    given = {option: address for option, address in engines.items() if address is not None}
    if len(given) > 1:
        raise UsageError(f"give only one of {' and '.join(given)}")
    if not given and collection is not None:
        raise UsageError("--collection goes with --solr, --postgres or --opensearch")
    for option, address in given.items():
        if collection is None:
            raise UsageError(f"{option} and --collection go together")
        return Remote(option, address, collection)
    return None


def open_index(index: Path, **models: Any) -> "Retriever":
    from retriever import Retriever

    return Retriever.open(index, **models)


def open_searcher(index: Path, remote: Remote | None, **models: Any) -> Any:
    """The local index, or a published collection."""
    return open_index(index, **models) if remote is None else _open_published(index, remote, models)


def _open_published(index: Path, remote: Remote, models: dict[str, Any]) -> "PublishedRetriever":
    option, address, collection = remote
    match option:
        case "--solr":
            from retriever.integrations.solr import SolrRetriever

            return SolrRetriever(address, collection, index, **models)
        case "--postgres":
            from retriever.integrations.postgres import PostgresRetriever

            return PostgresRetriever(address, collection, index, **models)
        case _:
            from retriever.integrations.opensearch import OpenSearchRetriever

            return OpenSearchRetriever(address, collection, index, **models)
