"""Documents that are pinned or hidden for a query. They apply as soon as they are stored."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from corpora.decoding import encodable
from corpora.errors import InputError
from indexer.analysis.analyzer import Analyzer
from indexer.model.supervision import query_key
from indexer.model.verdicts import wording
from indexer.store.sql import PinRow, ReadTables, Tables
from indexer.store.store import Store


class Pin(NamedTuple):
    query: str  # in lower case, with single spaces
    id: str
    hidden: bool


@dataclass(slots=True)
class PinLookup:
    tables: ReadTables | None  # None for a client that has only the pins that came with a model
    analyzer: Analyzer
    saved: dict[str, list[Pin]] = field(default_factory=dict)

    @classmethod
    def of(cls, pins: Iterable[Pin], analyzer: Analyzer) -> "PinLookup":
        lookup = cls(None, analyzer)
        for pin in pins:
            lookup.saved.setdefault(_key(analyzer, pin.query), []).append(pin)
        return lookup

    def about(self, text: str) -> list[Pin]:
        """Those that were given for this query or a trivial rewording of it, oldest first."""
        if self.tables is None:
            return self.saved.get(_key(self.analyzer, text), [])
        if not self.tables.has_pins:
            return []
        key, loaded = _key(self.analyzer, text), self.tables.pins_by_wording
        return list(map(_pin, self.tables.pins(key) if loaded is None else loaded.get(key, ())))

    def in_memory(self) -> "PinLookup":
        """One for many queries, which another thread or a forked process may use too."""
        if self.tables is not None:
            self.tables.load_pins()
        return self


def stored_pins(tables: Tables) -> list[Pin]:
    """All of them, oldest first."""
    return list(map(_pin, tables.pins()))


def put_pin(store: Store, pin: Pin) -> None:
    """It replaces any other on the same document for the same query, and comes last."""
    if not (query := query_key(pin.query)):
        raise InputError("pinning or hiding a document needs the query that it is for")
    with _changing(store) as (tables, analyzer):
        if not (known := list(tables.numbers_by_id([pin.id]))):
            raise InputError(f"the index has no document {pin.id!r}")
        tables.put_pin(_key(analyzer, query), known[0], query, pin.hidden)
        tables.commit()


def delete_pin(store: Store, query: str, id: str) -> bool:
    with _changing(store) as (tables, analyzer):
        existed = tables.delete_pin(_key(analyzer, query), encodable(id))
        tables.commit()
    return existed


def rename_in_pins(tables: Tables, new_ids: Mapping[str, str]) -> None:
    rows = tables.pins()
    if any(id in new_ids for _, id, *_ in rows):
        tables.replace_pins([(key, new_ids.get(id, id), *rest) for key, id, *rest in rows])


def reword_pins(tables: Tables, analyzer: Analyzer) -> None:
    """A pin is found by its query's stems, which a new analyser may change."""
    if rows := tables.pins():
        tables.replace_pins([(_key(analyzer, row[2]), *row[1:]) for row in rows])


def _pin(row: PinRow) -> Pin:
    _, id, query, hidden, _ = row
    return Pin(query, id, bool(hidden))


def _key(analyzer: Analyzer, query: str) -> str:
    return wording(analyzer, query_key(query))


@contextmanager
def _changing(store: Store) -> Iterator[tuple[Tables, Analyzer]]:
    """The tables, with the analyser of their commit. No writer's lock is needed."""
    while True:
        with store.reading() as commit:
            token, analyzer = commit.tables.commit_token(), commit.snapshot.model.analyzer
        with store.changing() as tables:
            if tables.commit_token() == token:
                yield tables, analyzer
                return
