"""The rows of a snapshot that meet a query's condition."""

from collections import defaultdict

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.index.phrases import passages_with
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from retriever.query.tree import Boolean, Field, Query, Terms

_PASSAGES_AT_ONCE = 8_192  # whose tokens are decoded together
_PAIR_SAMPLE = 32  # passages


def rows_meeting(
    snapshot: Snapshot, condition: Query, allowed: np.ndarray | None, compiled: bool
) -> np.ndarray:
    """True at the allowed rows that meet the condition.

    A document that is scored by its best section meets a condition as a whole: one section may
    hold one required word and another the next, and any section excludes it.
    """
    everything = np.ones(snapshot.rows, bool) if snapshot.live is None else snapshot.live
    within = everything if allowed is None else allowed
    matcher = _Matcher(snapshot, compiled)
    return matcher.rows(condition, matcher.widened(within), None) & within


def pair_frequency(snapshot: Snapshot, first: str, second: str, compiled: bool) -> int:
    """An estimate from the first few passages that may hold the pair."""
    pair, total = Terms((((first, 1),), ((second, 1),))), 0.0
    for segment, span in snapshot.parts:
        numbers = segment.vocabulary.find_all([first, second])
        rarer, commoner = numbers[segment.postings.frequencies(numbers).argsort(), None]
        rows = segment.postings.read(rarer, compiled).rows
        if len(rows) > _PAIR_SAMPLE:
            others = segment.postings.read(commoner, compiled).rows
            rows = rows[others.take(others.searchsorted(rows), mode="clip") == rows]
        if snapshot.live is not None:
            rows = rows[snapshot.live[span][rows]]
        if len(rows):
            sample = rows[:_PAIR_SAMPLE].astype(np.int64)
            total += len(rows) * _in_order(segment, sample, pair, None, compiled).mean()
    return round(total)


class _Matcher:
    """Each clause is tried only on the rows `within` that are still in question."""

    def __init__(self, snapshot: Snapshot, compiled: bool) -> None:
        self._snapshot, self._compiled = snapshot, compiled
        self._layout = snapshot.model.layout
        self._has_sections = bool(self._layout.sections) and snapshot.divides_documents

    def rows(self, query: Query, within: np.ndarray, field: int | None) -> np.ndarray:
        if not within.any():
            return within
        match query:
            case Field(name, inner):
                return self.rows(inner, within, list(self._layout.field_weights).index(name))
            case Boolean(must, should, must_not):
                for clause in must:
                    within = self.rows(clause, within, field)
                if should and not must:
                    unmatched = within
                    for clause in should:
                        unmatched = unmatched & ~self.rows(clause, unmatched, field)
                    within = within & ~unmatched
                for clause in must_not:
                    within = within & ~self.rows(clause, within, field)
                return within
        assert isinstance(query, Terms)
        return self.widened(self._terms(query, within, field))

    def widened(self, rows: np.ndarray) -> np.ndarray:
        """With every section of the documents that have one of these rows."""
        if not self._has_sections or rows.all():
            return rows
        numbers = self._snapshot.numbers
        documents = np.zeros(numbers.max() + 1, bool)
        documents[numbers[rows]] = True
        return documents.take(numbers)

    def _terms(self, terms: Terms, within: np.ndarray, field: int | None) -> np.ndarray:
        has_stop_words = self._layout.stop_words
        needs_text = field is not None or terms.needs_text(has_stop_words)
        found = within.copy()
        for segment, span in self._snapshot.parts:
            found[span] &= _holding_terms(segment, terms, has_stop_words, self._compiled)
            if needs_text and len(rows := np.flatnonzero(found[span])):
                found[span][rows] = _in_order(segment, rows, terms, field, self._compiled)
        return found


def _holding_terms(
    segment: Segment, terms: Terms, has_stop_words: bool, compiled: bool
) -> np.ndarray:
    """The rows that hold all the words somewhere, as far as the postings can tell."""
    reached = {0: np.ones(len(segment), bool)}
    for position, steps in enumerate(terms.positions):
        here = reached.pop(position, None)
        if here is None or not here.any():
            continue
        for width, some in _by_width(steps).items():
            held = np.full(len(segment), not has_stop_words and any(map(is_stop, some)))
            rows = segment.postings.read(segment.vocabulary.find_all(some), compiled).rows
            held.put(rows, True, mode="clip")
            after = min(position + width, len(terms.positions))
            reached[after] = here & held | reached.get(after, False)
    return reached.get(len(terms.positions), np.zeros(len(segment), bool))


def _in_order(
    segment: Segment, rows: np.ndarray, terms: Terms, field: int | None, compiled: bool
) -> np.ndarray:
    """For each of these rows, whether its text has the words in order."""
    pattern = [
        {width: segment.vocabulary.find_all(some) for width, some in _by_width(steps).items()}
        for steps in terms.positions
    ]
    blocks = np.split(rows, range(_PASSAGES_AT_ONCE, len(rows), _PASSAGES_AT_ONCE))
    streams = (segment.streams.read(block, compiled) for block in blocks)
    return np.concatenate([passages_with(some, pattern, field, terms.prefix) for some in streams])


def _by_width(steps: tuple[tuple[str, int], ...]) -> dict[int, list[str]]:
    terms = defaultdict(list)
    for term, width in steps:
        terms[width].append(term)
    return terms
