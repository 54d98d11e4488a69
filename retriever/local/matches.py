"""The documents of a snapshot that match a query: how many, with what values, in what order."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from indexer.index.live_columns import LiveColumns
from indexer.index.snapshot import Snapshot
from retriever.query.request import SortKey
from retriever.ranking.backend import Scored


class Matches:
    """A set of documents. Each counts once, however many of its passages match."""

    def __init__(
        self,
        snapshot: Snapshot,
        rows: np.ndarray,
        scores: np.ndarray,
        allowed: np.ndarray | None,
    ) -> None:
        """`rows` are the matching passages, ascending. `scores` has a value for every row."""
        self._snapshot, self._rows, self._scores = snapshot, rows, scores
        self._allowed = allowed

    def total(self) -> int:
        return len(self._first_rows)

    def counts(self, field: str, limit: int | None) -> dict[str, int]:
        """How many have each value of a field, commonest first."""
        columns = self._snapshot.columns
        name = columns.stored_name(field)
        counts = columns.counts(name, self._documents, limit) if name is not None else {}
        if not counts and (lack := self._why_lacking(columns, field)):
            log.warning(f"No {lack}.")
        return counts

    def first(self, count: int, sort: Sequence[SortKey]) -> Scored:
        """The best passage of each of the first so many, by the sort and then by score."""
        rows = self._best_rows()
        if not self._snapshot.size:  # It has no fields, so none can be said to be unknown.
            return Scored(rows, self._scores[rows])
        keys = [self._keys(key) for key in sort] + [-self._scores.take(rows)]
        # Among equals, a sort follows a hash of the id, so an update does not move a document.
        keys += [self._snapshot.ties.take(rows)] if sort else []
        rows = rows[_first_places([*keys, rows], count)]
        return Scored(rows, self._scores[rows])

    @cached_property
    def _is_first(self) -> np.ndarray:
        """A document's passages lie side by side, so each run of one number is one document."""
        numbers = self._snapshot.numbers.take(self._rows)
        is_first = np.ones(len(numbers), bool)
        np.not_equal(numbers[1:], numbers[:-1], out=is_first[1:])
        return is_first

    @cached_property
    def _first_rows(self) -> np.ndarray:
        """The first matching passage of each document."""
        divided = self._snapshot.divides_documents
        return self._rows.compress(self._is_first) if divided else self._rows

    @cached_property
    def _documents(self) -> np.ndarray:
        return self._snapshot.columns.documents_of(self._first_rows)

    def _best_rows(self) -> np.ndarray:
        """Each document's passage with the highest score, or the first of several such."""
        if len(self._first_rows) == len(self._rows):
            return self._rows
        scores, runs = self._scores.take(self._rows), self._is_first.cumsum() - 1
        highest = np.maximum.reduceat(scores, self._is_first.nonzero()[0])
        best = (scores == highest.take(runs)).nonzero()[0]
        return self._rows[best[np.diff(runs[best], prepend=-1) != 0]]

    def _keys(self, key: SortKey) -> np.ndarray:
        columns = self._snapshot.columns
        if (name := columns.stored_name(key.field)) is None:
            keys = np.full(len(self._documents), np.inf)
        else:
            every, unread = columns.sort_keys(name, key.descending)
            keys = every.take(self._documents)
            if unread:
                self._note_unread(columns, name, key.field, unread)
        if not np.isfinite(keys).any() and (lack := self._why_lacking(columns, key.field)):
            # A sound field may be missing under a filter, and an error would tell the two apart.
            if not self._is_filtered:
                raise UsageError(f"cannot sort, as no {lack}")
            log.warning(f"No {lack}.")
        return keys

    @property
    def _is_filtered(self) -> bool:
        allowed, snapshot = self._allowed, self._snapshot
        return allowed is not snapshot.findable and allowed is not snapshot.live

    def _why_lacking(self, columns: LiveColumns, field: str) -> str | None:
        """It names only the fields of documents that pass the filter."""
        name, among = columns.stored_name(field), ""
        if self._allowed is not None and self._is_filtered:
            documents, among = (
                columns.documents_of(self._allowed.nonzero()[0]),
                " that passes the filter",
            )
            if name is not None and columns.any_has(name, documents):
                return None
            names = columns.names(documents)
        elif name is not None:
            return None
        else:
            names = columns.names()
        return (
            f"document{among} has the field {field!r}; they have: {', '.join(names[:20]) or 'none'}"
        )

    def _note_unread(self, columns: LiveColumns, name: str, field: str, unread: list[str]) -> None:
        held = columns.counts(name, self._documents, None)
        if unread := [text for text in unread if text in held]:
            log.warning(
                f"The sort puts last {len(unread):,} of the values of {field!r}, such as "
                f"{unread[0][:80]!r}, which cannot be compared with its numbers or dates."
            )


def _first_places(keys: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The first `count` places in the order of the first key, then of the next, and so on.

    Only those places are sorted. The last key has no ties.
    """
    chosen, tied = [], np.arange(len(keys[0]))
    for key in keys:
        if len(tied) <= count:
            break
        values = key.take(tied)
        last = np.partition(values, count - 1)[count - 1]
        chosen.append(tied[values < last])
        tied, count = tied[values == last], count - len(chosen[-1])
    places = np.concatenate([*chosen, tied])
    return places[np.lexsort([key.take(places) for key in reversed(keys)])]
