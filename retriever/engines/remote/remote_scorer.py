"""What running a plan has in common in every engine."""

from collections.abc import Sequence

import numpy as np

from indexer.model.model import Model
from retriever.backends.interface import Candidates, Formula, Matches, Scored
from retriever.engines.remote.published import Row

# Under the paper's distances, HNSW misses about 1 in 150 of the top ten unless it looks wider.
_WIDER_BY_DISTANCE = 4
# A passage that is fairly good by terms and by factors may be among the best by neither, and an
# engine is asked only once. So it gives this many times more by terms, which are the cheap ones.
_WIDER_BY_TERMS = 4
_WIDEST = 2000  # a list that is longer than this already reaches far below the first page


class RemoteScorer:
    """An engine's scorer adds `top_by_terms` and `candidates`."""

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        """An engine does not hold the signals, so boosts only reorder the usual candidates."""
        return Candidates(np.zeros(0, object), *np.zeros((2, 0), np.float32))

    def all_candidates(self, formula: Formula) -> Candidates:
        raise AssertionError("RemoteBackend.check refuses an exact search")

    def matches(self, added: np.ndarray, removed: np.ndarray) -> Matches:
        raise AssertionError("RemoteBackend.check refuses a sort and counts")

    def scores_by_term(self, rows: np.ndarray) -> np.ndarray:
        raise AssertionError("RemoteBackend.check refuses an explanation")


def term_depth(model: Model, depth: int) -> int:
    """How many passages to ask for, as the best `depth` or more by terms."""
    return max(depth, min(depth * _WIDER_BY_TERMS, _WIDEST)) if model.spaces else depth


def graph_depth(model: Model, depth: int) -> int:
    """How many vectors to ask of HNSW, for the `depth` nearest."""
    return depth * (_WIDER_BY_DISTANCE if model.config.by_distance else 1)


def best_first(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places in `rows`. A key starts with a hash of the id, so it orders equal scores."""
    return np.lexsort((np.array([passage["key"] for passage in rows], str), -scores))


def in_order(found: Sequence[Row], scores: np.ndarray) -> Scored:
    rows = np.array(found, object)
    places = best_first(rows, scores)
    return Scored(rows[places], scores[places])


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], np.float32)
