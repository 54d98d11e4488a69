"""The words of a snapshot, or of only the rows that pass a filter."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.index.phrases import Pattern
from indexer.index.snapshot import Snapshot
from retriever.query.dictionary import FilteredLexicon, WordList, remember, written_words
from retriever.query.plan import Statistics

_PAIR_SAMPLE = 32  # passages
_PASSAGES_AT_ONCE = 16_384  # whose tokens are decoded together


@dataclass(slots=True)
class LocalWords:
    """The words of every live row."""

    snapshot: Snapshot
    statistics: Statistics  # the snapshot's own, unless it holds only a part of the collection

    @property
    def frequency(self) -> Callable[[str], int]:
        return self.statistics.frequency

    @property
    def corrections(self) -> dict:
        return self.snapshot.correction_cache if self.statistics is self.snapshot else {}

    def lexicons(self) -> Sequence[WordList]:
        return self.snapshot.lexicons()

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        if self.statistics is self.snapshot:
            return np.zeros(len(terms), np.int64)
        return self.snapshot.frequencies_of(terms)

    def pair_frequency(self, first: str, second: str) -> int:
        return pair_frequency(self.snapshot, first, second, self.snapshot.live)


@dataclass(slots=True)
class FilteredWords:
    """The words of the `allowed` rows, as if the snapshot had no others."""

    snapshot: Snapshot
    allowed: np.ndarray
    corrections: dict  # It belongs to this filter alone, and also keeps what is counted here.

    @property
    def statistics(self) -> Statistics:
        return self.snapshot

    @property
    def frequency(self) -> Callable[[str], int]:
        masks = [self.allowed[span] for _, span in self.snapshot.parts]
        return remember(self.corrections, "frequency", lambda: self.snapshot.frequency_among(masks))

    def lexicons(self) -> Sequence[WordList]:
        lexicons, analyzer = self.snapshot.lexicons(), self.snapshot.model.analyzer
        return [FilteredLexicon(lexicons, analyzer, self._written, self.corrections)]

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        return np.zeros(len(terms), np.int64)

    def pair_frequency(self, first: str, second: str) -> int:
        return pair_frequency(self.snapshot, first, second, self.allowed)

    def _rows_holding(self, terms: Sequence[str]) -> list[np.ndarray]:
        """For each segment, its allowed rows that hold one of the terms, once for each term."""
        found = []
        for segment, span in self.snapshot.parts:
            rows = segment.postings_of(terms)[0]
            found.append(rows[self.allowed[span].take(rows)])
        return found

    def _written(self, terms: Sequence[str]) -> Counter[str]:
        snapshot, words = self.snapshot, Counter[str]()
        if snapshot.model.layout.stop_words or not any(map(is_stop, terms)):
            holding = list(map(np.unique, self._rows_holding(terms)))
        else:  # Under this method, stop words have no postings.
            holding = [self.allowed[span].nonzero()[0] for _, span in snapshot.parts]
        for segment, rows in zip(snapshot.segments, holding, strict=True):
            for start in range(0, len(rows), _PASSAGES_AT_ONCE):
                some = rows[start : start + _PASSAGES_AT_ONCE]
                words.update(written_words(segment.streams.read(some), terms))
        return words


def pair_frequency(snapshot: Snapshot, first: str, second: str, allowed: np.ndarray | None) -> int:
    """An estimate from the first few allowed passages that may hold the pair."""
    total = 0.0
    for segment, span in snapshot.parts:
        pair = Pattern((((first, 1),), ((second, 1),)), segment)
        rows = pair.rows_holding((0, 1), None if allowed is None else allowed[span])
        if len(sample := rows[:_PAIR_SAMPLE]):
            total += len(rows) * (len(pair.rows_matching(sample)) / len(sample))
    return round(total)
