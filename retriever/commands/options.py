"""Options that several commands share. A dataclass among a command's parameters is a group."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpora.errors import UsageError

if TYPE_CHECKING:
    from retriever import Retriever

DEFAULT_INDEX = Path(".hdilr")


def option(
    metavar: str, help: str, default: str | bool = True, *, name: str = "", panel: str | None = None
) -> Any:
    """`default` is what the help shows as that. `name` is needed unless the parameter gives it."""
    names = name.split()
    return typer.Option(
        *names, metavar=metavar, help=help, show_default=default, rich_help_panel=panel
    )


def flag(name: str, help: str, default: str | bool = True, *, panel: str | None = None) -> Any:
    return option("", help, default, name=name, panel=panel)


Watch = Annotated[bool, flag("--watch", "Follow changes to the files as they happen.")]
IndexPath = Annotated[
    Path, typer.Option("--index", metavar="DIR", envvar="HDILR_INDEX", help="The index's folder.")
]
Exact = Annotated[bool, flag("--exact", "Score every passage, not only candidates.")]
AsJson = Annotated[bool, flag("--json", "Print JSON.")]
Where = Annotated[
    list[str] | None,
    option(
        "FIELD=VALUE",
        "Filter by metadata: tag=a,b  year>=2020  date=2024-01-01..2024-06-30. Repeatable.",
    ),
]
EncoderUrl = Annotated[
    str | None, option("URL", "Where the index's encoder runs; it gets any key.")
]
RerankerName = Annotated[
    str | None, option("MODEL", "Use this cross-encoder, whatever the index has.")
]
RerankerUrl = Annotated[str | None, option("URL", "Where the reranker runs; it gets any key.")]

_ENGINES = {"solr": "Solr", "postgres": "Postgres", "opensearch": "OpenSearch"}  # module: class
_IN_ENGINE = "Use a collection in {}. --index gives the model; it may be a saved model."


@dataclass
class Models:
    """The keywords of `Retriever.open`."""

    encoder_url: EncoderUrl = None
    reranker: RerankerName = None
    reranker_url: RerankerUrl = None


@dataclass
class Target:
    """The local index, or a published collection."""

    index: IndexPath = DEFAULT_INDEX
    solr: Annotated[str | None, option("URL", _IN_ENGINE.format("Solr"))] = None
    postgres: Annotated[str | None, option("DSN", _IN_ENGINE.format("PostgreSQL"))] = None
    opensearch: Annotated[str | None, option("URL", _IN_ENGINE.format("OpenSearch"))] = None
    collection: Annotated[str | None, option("NAME", "The published collection.")] = None

    @property
    def engine(self) -> str | None:
        given = [name for name in _ENGINES if getattr(self, name) is not None]
        if len(given) > 1:
            raise UsageError(f"give only one of --{' and --'.join(given)}")
        if given and self.collection is None:
            raise UsageError(f"--{given[0]} and --collection go together")
        if not given and self.collection is not None:
            raise UsageError("--collection goes with --solr, --postgres or --opensearch")
        return given[0] if given else None

    def open(self, **models: Any) -> Any:
        if not (engine := self.engine):
            return open_index(self.index, **models)
        module = import_module(f"retriever.integrations.{engine}")
        published = getattr(module, f"{_ENGINES[engine]}Retriever")
        return published(getattr(self, engine), self.collection, self.index, **models)


def open_index(index: Path, **models: Any) -> "Retriever":
    from retriever import Retriever

    return Retriever.open(index, **models)
