"""What running a plan has in common in every engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from indexer.arrays.ordering import best_places
from indexer.model.model import Model
from retriever.engines.remote.published import Row
from retriever.ranking.backend import Candidates, Cut, Formula, Scored

# Under the paper's distances, HNSW misses about 1 in 150 of the top ten unless it looks wider.
_WIDER_BY_DISTANCE = 4
# A passage that is fairly good by terms and by factors may be among the best by neither, and an
# engine is asked only once. So it gives this many times more by terms, which are the cheap ones.
_WIDER_BY_TERMS = 4
_WIDEST = 2000  # a list that is longer than this already reaches far below the first page


class RemoteScorer(ABC):
    @abstractmethod
    def best_by_terms(self, depth: int) -> Scored: ...

    @abstractmethod
    def candidates(
        self, formula: Formula, by_terms: Scored, depth: int
    ) -> tuple[Candidates, float]:
        """What `best` chooses from, in any order. It may keep only the best `depth` of them."""

    def best(
        self, formula: Formula, by_terms: Scored, depth: int, cut: Cut
    ) -> tuple[Candidates, float]:
        found, bound = self.candidates(formula, by_terms, depth)
        found = found.take(_best_first(found.rows, found.scores()))
        found = found.take(np.flatnonzero((found.scores() > cut.least) | (found.terms > 0)))
        places = best_places(found.scores(), keys_of(found.rows), cut.size, cut.by_document)
        return found.take(places), bound

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        """An engine does not hold the signals, so boosts only reorder the usual candidates."""
        return Candidates(np.zeros(0, object), *np.zeros((2, 0), np.float32))


def term_depth(model: Model, depth: int) -> int:
    """How many passages to ask for, as the best `depth` or more by terms."""
    return max(depth, min(depth * _WIDER_BY_TERMS, _WIDEST)) if model.spaces else depth


def graph_depth(model: Model, depth: int) -> int:
    """How many vectors to ask of HNSW, for the `depth` nearest."""
    return depth * (_WIDER_BY_DISTANCE if model.config.by_distance else 1)


def keys_of(rows: Iterable[Row]) -> np.ndarray:
    """Those that `indexer.arrays.ordering` describes, from the start of the engine's own."""
    return np.array([int(row["key"][:16], 16) for row in rows], np.uint64)


def _best_first(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places in `rows`. A key starts with a hash of the id, so it orders equal scores."""
    return np.lexsort((np.array([passage["key"] for passage in rows], str), -scores))


def in_order(found: Sequence[Row], scores: np.ndarray, asked: int) -> Scored:
    rows = np.array(found, object)
    places = _best_first(rows, scores)
    return Scored(rows[places], scores[places], float(scores.min()) if len(rows) >= asked else 0.0)


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], np.float32)
