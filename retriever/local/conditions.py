"""The rows of a snapshot that meet a query's condition."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.index.phrases import Pattern, mark_documents
from indexer.index.snapshot import Snapshot
from retriever.query.tree import Boolean, Field, Query, Terms


def rows_meeting(snapshot: Snapshot, condition: Query, allowed: np.ndarray | None) -> np.ndarray:
    """True at the allowed rows that meet the condition.

    A document that is scored by its best section meets a condition as a whole: one section may
    hold one required word and another the next, and any section excludes it. So `allowed` has to
    treat a document's sections alike, unless they are empty.
    """
    within = snapshot.live if allowed is None else allowed
    return _Matcher(snapshot).rows(condition, within, None)


class _Matcher:
    """Each clause is tried only on the rows `within` that are still in question; None is all."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._layout = snapshot.model.layout
        self._has_sections = bool(self._layout.sections) and snapshot.divides_documents

    def rows(self, query: Query, within: np.ndarray | None, field: int | None) -> np.ndarray:
        if isinstance(query, Terms):
            return self._terms(query, within, field)
        if isinstance(query, Field):
            return self.rows(
                query.query, within, list(self._layout.field_weights).index(query.name)
            )
        assert isinstance(query, Boolean)
        for clause in query.must:
            within = self.rows(clause, within, field)
        if query.should and not query.must:
            matched = self.rows(query.should[0], within, field)
            for clause in query.should[1:]:
                matched = matched | self.rows(clause, _without(within, matched), field)
            within = matched
        for clause in query.must_not:
            within = _without(within, self.rows(clause, within, field))
        return np.ones(self._snapshot.rows, bool) if within is None else within

    def _terms(self, terms: Terms, within: np.ndarray | None, field: int | None) -> np.ndarray:
        found = np.zeros(self._snapshot.rows, bool)
        if within is not None and not within.any():
            return found
        has_stop_words = self._layout.stop_words
        fields: Sequence[int | None] = [field]
        if field is None and self._layout.written:  # A condition is on the document's own text.
            fields = range(len(self._layout.field_weights) - 1)
        needs_text = fields[0] is not None or terms.needs_text(has_stop_words)
        listed = range(len(terms.positions)) if has_stop_words else _without_stop_words(terms)
        for segment, span in self._snapshot.parts:
            pattern = Pattern(terms.positions, segment, terms.prefix)
            rows = pattern.rows_holding(listed, None if within is None else within[span])
            if needs_text and len(rows):
                rows = reduce(np.union1d, [pattern.rows_matching(rows, own) for own in fields])
            if self._has_sections:
                mark_documents(found[span], rows, self._snapshot.keys[span])
            else:
                found[span].put(rows, True)
        if self._has_sections and within is not None:
            found &= within
        return found


def _without(within: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    return ~rows if within is None else within & ~rows


def _without_stop_words(terms: Terms) -> list[int]:
    """The positions that no stop word can fill."""
    filled = {
        position
        for first, steps in enumerate(terms.positions)
        for term, width in steps
        if is_stop(term)
        for position in range(first, first + width)
    }
    return [position for position in range(len(terms.positions)) if position not in filled]
