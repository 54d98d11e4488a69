"""The documents of a snapshot that match a query: how many, with what values, in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from indexer.index.live_columns import LiveColumns
from indexer.index.phrases import mark_documents
from indexer.index.snapshot import Snapshot
from retriever.query.completions import Completions
from retriever.query.filters import FILE_FIELDS
from retriever.query.preparation import Readings
from retriever.query.request import SortKey
from retriever.ranking.backend import Scored


def rows_holding_most(
    snapshot: Snapshot,
    words: Sequence[Readings],
    prefix: Completions | None,
    allowed: np.ndarray | None,
    least: int,
) -> np.ndarray:
    """True at the allowed rows that hold the most of these words, if that is at least `least`.

    A document that is scored by its best section holds its words as a whole.
    """
    has_sections = snapshot.divides_documents and not snapshot.model.settings.split

    def holding(terms: Sequence[str]) -> np.ndarray:
        found = np.zeros(snapshot.rows, bool)
        for segment, span in snapshot.parts:
            found[span][segment.postings_of(terms)[0]] = True
        if prefix and prefix.term in terms:
            found[prefix.rows()] = True
        if has_sections:
            rows, found = found.nonzero()[0], np.zeros(snapshot.rows, bool)
            mark_documents(found, rows, snapshot.keys)
        return found

    counts = np.zeros(snapshot.rows, np.min_scalar_type(len(words)))
    for readings in words:
        held = holding([terms[0] for terms in readings if len(terms) == 1])
        for terms in (terms for terms in readings if len(terms) > 1):
            held |= reduce(np.logical_and, (holding([term]) for term in terms))
        counts += held
    if allowed is not None:
        counts *= allowed
    return counts >= max(counts.max(initial=0), least, 1)


@dataclass
class Matches:
    """A set of documents. Each counts once, however many of its passages match."""

    _snapshot: Snapshot
    mask: np.ndarray  # True at the matching passages
    _allowed: np.ndarray | None  # the rows that a note may speak of
    _groups: np.ndarray | None = None  # a number for each document; those that share it count once

    def within(self, masks: Sequence[np.ndarray]) -> "Matches":
        return replace(self, mask=reduce(np.logical_and, masks, self.mask))

    def distinct(self, field: str | None) -> "Matches":
        if field is None:
            return self
        columns = self._snapshot.columns
        name = columns.stored_name(field)
        if name is None or not columns.any_has(name, self._documents):
            self._refuse_lacking("distinct has no use", field)
        return replace(self, _groups=columns.groups(name) if name else np.arange(columns.size))

    def owners(self, rows: np.ndarray) -> np.ndarray:
        """A number for each passage, which is the same for those that count as one."""
        documents = self._snapshot.columns.documents_of(rows)
        return documents if self._groups is None else self._groups.take(documents)

    def total(self) -> int:
        return len(self._first_rows if self._groups is None else np.unique(self.owners(self._rows)))

    def counts(self, field: str, limit: int | None, sought: str = "") -> dict[str, int]:
        """How many have each value of a field, commonest first."""
        columns = self._snapshot.columns
        name = columns.stored_name(field)
        counts = columns.counts(name, self._documents, limit, sought, self._groups) if name else {}
        if not counts and (lack := self._why_lacking(columns, field)):
            log.warning(f"No {lack}.")
        return counts

    def span(self, field: str) -> tuple[float, float] | None:
        """The least and the greatest of a field's numbers."""
        name = self._snapshot.columns.stored_name(field)
        return self._snapshot.columns.span(name, self._documents) if name else None

    def first(self, count: int, sort: Sequence[SortKey], scores: np.ndarray) -> Scored:
        """The best passage of each of the first so many, by the sort and then by `scores`."""
        rows = self._best_rows(scores)
        if not self._snapshot.size:  # It has no fields, so none can be said to be unknown.
            return Scored(rows, scores[rows])
        keys = [self._keys(key) for key in sort] + [-scores.take(rows)]
        # Among equals, a sort follows a hash of the id, so an update does not move a document.
        keys += [self._snapshot.ties.take(rows)] if sort else []
        rows = rows[_first_places([*keys, rows], count if self._groups is None else len(rows))]
        if self._groups is not None:
            rows = rows[np.sort(np.unique(self.owners(rows), return_index=True)[1])[:count]]
        return Scored(rows, scores[rows])

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.mask.nonzero()[0]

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

    def _best_rows(self, every: np.ndarray) -> np.ndarray:
        """Each document's passage with the highest score, or the first of several such."""
        if len(self._first_rows) == len(self._rows):
            return self._rows
        scores, runs = every.take(self._rows), self._is_first.cumsum() - 1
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
        if not np.isfinite(keys).any():
            self._refuse_lacking("cannot sort", key.field)
        return keys

    def _refuse_lacking(self, problem: str, field: str) -> None:
        if self._snapshot.size and (lack := self._why_lacking(self._snapshot.columns, field)):
            # A sound field may be missing under a filter, and an error would tell the two apart.
            if not self._is_filtered:
                raise UsageError(f"{problem}, as no {lack}")
            log.warning(f"No {lack}.")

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
        if field in FILE_FIELDS:
            return (
                f"document{among} has the field {field!r}; a file's {field} serves only to filter"
            )
        return (
            f"document{among} has the field {field!r}; they have: {', '.join(names[:20]) or 'none'}"
        )

    def _note_unread(self, columns: LiveColumns, name: str, field: str, unread: list[str]) -> None:
        held = columns.counts(name, self._documents)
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
