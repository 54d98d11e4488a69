"""The rows of a snapshot that meet a query's condition."""

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.compiling import Twins, compiled
from indexer.index.intersections import rows_holding
from indexer.index.patterns import Pattern
from indexer.index.phrases import rows_with
from indexer.index.snapshot import Snapshot
from retriever.query.tree import Boolean, Field, Query, Terms

# Looking for a phrase in a passage costs about as much as decoding so many postings, and one more
# for every two of its words.
_POSTINGS_PER_PASSAGE = 8


def rows_meeting(
    snapshot: Snapshot, condition: Query, allowed: np.ndarray | None, compiled: bool
) -> np.ndarray:
    """True at the allowed rows that meet the condition.

    A document that is scored by its best section meets a condition as a whole: one section may
    hold one required word and another the next, and any section excludes it. So `allowed` has to
    treat a document's sections alike, unless they are empty.
    """
    within = snapshot.live if allowed is None else allowed
    return _Matcher(snapshot, compiled).rows(condition, within, None)


class _Matcher:
    """Each clause is tried only on the rows `within` that are still in question; None is all."""

    def __init__(self, snapshot: Snapshot, compiled: bool) -> None:
        self._snapshot, self._compiled = snapshot, compiled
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
        found, compiled = np.zeros(self._snapshot.rows, bool), self._compiled
        if within is not None and not within.any():
            return found
        has_stop_words = self._layout.stop_words
        needs_text = field is not None or terms.needs_text(has_stop_words)
        listed = range(len(terms.positions)) if has_stop_words else _without_stop_words(terms)
        worth = _POSTINGS_PER_PASSAGE + int(self._snapshot.average_length) // 2
        for segment, span in self._snapshot.parts:
            pattern = Pattern.build(terms.positions, segment.vocabulary)
            rows = rows_holding(
                segment.postings, len(segment), pattern, listed, compiled, postings_per_row=worth
            )
            if within is not None:
                rows = rows[within[span].take(rows)]
            if needs_text:
                rows = rows_with(segment, rows, pattern, compiled, field, terms.prefix)
            if self._has_sections:
                mark_documents.pick(compiled)(found[span], rows, segment.numbers)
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


@compiled()
def _mark_documents(found: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> None:
    """Set every row of the documents that have one of these. A document's rows are adjacent."""
    for row in rows:
        if not found[row]:
            at = row
            while at > 0 and numbers[at - 1] == numbers[row]:
                at -= 1
            while at < len(numbers) and numbers[at] == numbers[row]:
                found[at] = True
                at += 1


def _mark_documents_plain(found: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> None:
    found |= np.isin(numbers, numbers[rows])


mark_documents = Twins(_mark_documents, _mark_documents_plain)
