"""All that an engine must do for a published collection. The rest is written once, beside this."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from corpora.errors import StorageError
from corpora.records import Document
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from retriever.engines.remote.entries import Entry, key_of, name_of
from retriever.query.filters import Clause
from retriever.query.plan import Plan
from retriever.ranking.backend import Scorer

# A passage as an engine gives it back: "key" and "id", and where the model has a use for them,
# "start", "end" and "norm". It may bring its "vector", and its "record" or its fields' "texts".
Row = dict[str, Any]
# A write, which after each batch yields the number of passages sent so far.
Sending = Generator[int, None, None]

CONNECTIONS = 4  # the searches that `search_many` runs at once


class OtherModelError(StorageError):
    """The collection was published with another model."""


class Selection(NamedTuple):
    """The documents that a search may find."""

    conditions: tuple[Clause, ...] = ()
    excluded_id: str | None = None


class Published(Protocol):
    """One collection, read and written under one model.

    Every request fails if the collection was published with another model, or if the engine can
    give only part of the answer.
    """

    engine: str  # its name in messages
    name: str
    model: Model

    @property
    def address(self) -> str:
        """Where the engine is, without any credentials."""

    def check_model(self) -> None: ...

    def scorer(self, plan: Plan, selection: Selection) -> Scorer: ...

    def rows_of(self, ids: Sequence[str], selection: Selection) -> list[Row]:
        """Every passage of these documents that is not empty."""

    def factors(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        """By key, for those that are still there."""

    def documents(self, names: Sequence[str]) -> Iterable[Document]:
        """Those that are there, of the documents whose ids have these `name_of`."""

    def passage_counts(self, ids: Sequence[str]) -> dict[str, int]:
        """By id, for those that are there."""

    def count_holding(self, terms: Sequence[str], selection: Selection) -> int:
        """The passages that hold every one of these terms, of which there may be none."""

    def rows_holding(self, terms: Sequence[str], selection: Selection, limit: int) -> list[Row]:
        """Some passages that hold any of these terms."""

    def has_field(self, name: str) -> bool: ...

    def sizes(self) -> tuple[int, int]:
        """The number of documents, and of passages."""

    def put(self, entries: Iterable[Entry], known: Mapping[str, int]) -> Sending:
        """Add entries, and make them visible.

        `known` has the `passage_counts` of the documents that they replace.
        """

    def remove(self, known: Mapping[str, int]) -> None:
        """Remove the documents that have these `passage_counts`."""

    def close(self) -> None: ...


class Site(Protocol):
    """An engine as `publish` sees it: it holds versions, and serves one of them under an alias."""

    engine: str

    def serving(self, alias: str) -> str | None:
        """What is behind the alias: a version, or anything else that has taken the name."""

    def create(self, version: str, snapshot: Snapshot, entries: Iterable[Entry]) -> Sending:
        """Make a version, and fill it."""

    def count_passages(self, version: str, model: Model) -> int: ...

    def switch(self, alias: str, version: str) -> None:
        """Serve the version under the alias, in one atomic step."""

    def versions(self) -> dict[str, bool]:
        """The engine's collections by name, each with whether any alias serves it."""

    def count_streamed(self, version: str, model: Model) -> int:
        """The documents that were added after it was published."""

    def drop(self, version: str) -> None: ...

    def close(self) -> None: ...


def surplus_keys(id: str, kept: int, held: int) -> list[str]:
    """The keys to delete, if a document that has `held` passages is to have `kept`.

    The last comes first: the first passage says how many there are, so it must outlive the others.
    """
    return [key_of(name_of(id), passage) for passage in reversed(range(kept, held))]


def no_collection(collection: Published, command: str) -> StorageError:
    return StorageError(
        f"there is no collection {collection.name!r} at {collection.address}; check the address, "
        f"or make it with `publish {command}`"
    )


def another_model(collection: Published) -> StorageError:
    return OtherModelError(
        f"the collection {collection.name!r} was not published with this model; use the "
        "index or saved model that it came from, or publish again"
    )
