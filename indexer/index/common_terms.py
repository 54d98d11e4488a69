"""The few terms that many passages hold, kept by row so that a search need not read their postings.

They weigh too little to lift a passage far. So a search first ranks by its other terms, and looks
these up only for the passages that are near the top.
"""

from collections.abc import Callable, Sequence

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.index.segment import Segment

_LEAST_ROWS = 10_000  # With fewer, any postings are quick to read.
_LEAST_SHARE = 1 / 12  # of the first segment's passages
_MOST_TERMS = 12
_CONSIDERED = 200  # of that segment's terms, which are numbered commonest first


class CommonTerms:
    """`gains` has a row for each term, which takes neither time nor memory until it is loaded.

    A gain is BM25's saturated count, which is below 1.
    """

    def __init__(
        self, segments: Sequence[Segment], saturated: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> None:
        self._segments, self._saturated = segments, saturated
        self.terms = _commonest(segments[0]) if segments else []
        self.gains = np.zeros((len(self.terms), sum(map(len, segments))), np.float32)
        self._loaded: dict[str, int] = {}

    def load(self, term: str) -> int:
        """Fill in the term's row of `gains`, and return its number."""
        if (number := self._loaded.get(term)) is None:
            number, start = self.terms.index(term), 0
            for segment in self._segments:
                rows, counts, _ = segment.postings.read(segment.vocabulary.find_all([term]), True)
                rows = rows.clip(0, len(segment) - 1)  # in case the file is damaged
                self.gains[number, start + rows] = self._saturated(counts, segment.lengths[rows])
                start += len(segment)
            self._loaded[term] = number
        return number


def _commonest(segment: Segment) -> list[str]:
    if len(segment) < _LEAST_ROWS:
        return []
    numbers = np.arange(min(len(segment.vocabulary), _CONSIDERED))
    is_common = segment.postings.frequencies(numbers) >= _LEAST_SHARE * len(segment)
    terms = segment.vocabulary.take(numbers[is_common].tolist())
    return [term for term in terms if not is_stop(term)][:_MOST_TERMS]
