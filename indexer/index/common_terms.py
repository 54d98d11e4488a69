"""The few terms that many passages hold, kept by row so that a search need not read their postings.

They weigh too little to lift a passage far. So a search first ranks by its other terms, and looks
up these only for the passages that are near the top.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.index.segment import Segment

LEAST_ROWS = 10_000  # With fewer, any postings are quick to read.
_LEAST_SHARE = 1 / 12  # of the passages
_MOST_TERMS = 12
_CONSIDERED = 200  # of a segment's terms, which are numbered commonest first


class CommonTerms(NamedTuple):
    numbers: dict[str, int]
    gains: np.ndarray  # (terms, rows): BM25's saturated count, which is below 1

    @classmethod
    def build(
        cls,
        segments: Sequence[Segment],
        share_holding: Callable[[str], float],
        saturated: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> "CommonTerms":
        vocabulary = segments[0].vocabulary
        firsts = map(vocabulary.__getitem__, range(min(len(vocabulary), _CONSIDERED)))
        terms: list[str] = []
        for term in filter(lambda term: not is_stop(term), firsts):
            if len(terms) == _MOST_TERMS or share_holding(term) < _LEAST_SHARE:
                break
            terms.append(term)
        gains, start = np.zeros((len(terms), sum(map(len, segments))), np.float32), 0
        for segment in segments:
            for own, term in zip(gains, terms, strict=True):
                rows, counts, _ = segment.postings.read(segment.vocabulary.find_all([term]), True)
                rows = rows.clip(0, len(segment) - 1)  # in case the file is damaged
                own[start + rows] = saturated(counts, segment.lengths[rows])
            start += len(segment)
        return cls({term: number for number, term in enumerate(terms)}, gains)


NO_COMMON_TERMS = CommonTerms({}, np.zeros((0, 0), np.float32))
