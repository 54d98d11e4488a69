"""What running a plan has in common in every engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from indexer.arrays.ordering import best_places
from indexer.model.model import Model
from retriever.engines.remote.entries import needs_norms
from retriever.engines.remote.published import Row
from retriever.query.plan import Plan, query_vector
from retriever.ranking.backend import Candidates, Cut, Formula, Scored

# Under the paper's distances, HNSW misses about 1 in 150 of the top ten unless it looks wider.
_WIDER_BY_DISTANCE = 4
# A passage that is fairly good by terms and by factors may be among the best by neither, and an
# engine is asked only once. So it gives this many times more by terms, which are the cheap ones.
_WIDER_BY_TERMS = 4
_SPARE = 10  # rows
_WIDEST = 2000  # a list that is longer than this already reaches far below the first page


class RemoteScorer(ABC):
    def __init__(self, model: Model, plan: Plan) -> None:
        self.model, self.plan, self._has_scored = model, plan, False

    @abstractmethod
    def leading(self, depth: int) -> list[Row]:
        """The best `depth` or more passages, each with its term score as "terms".

        A row is dear, so if the ranking `reads_only_keys`, it may have nothing else.
        """

    @abstractmethod
    def scored(self, formula: Formula, depth: int, count: int) -> list[Row]:
        """The best `count` by the formula, of the `width` best by terms and the `depth` nearest.

        Each has its term score as "terms", and its dot product with any vector as "factor".
        """

    @cached_property
    def reads_only_keys(self) -> bool:
        """Untaught, the best by terms serve only for feedback, and to tell sections together."""
        model = self.model
        if model.supervised.classifier or needs_norms(model) or not model.spaces:
            return False
        return query_vector(model, self.plan.query) is not None  # or they may be the candidates

    def width(self, depth: int) -> int:
        return max(depth, min(depth * _WIDER_BY_TERMS, _WIDEST)) if self.model.spaces else depth

    def best_by_terms(self, depth: int) -> Scored:
        found = self.leading(depth) if self.plan.matching else []
        rows, scores = np.array(found, object), column(found, "terms")
        places = _best_first(rows, scores)
        bound = float(scores.min()) if len(found) >= depth else 0.0
        return Scored(rows[places], scores[places], bound)

    def best(
        self, formula: Formula, by_terms: Scored, depth: int, cut: Cut
    ) -> tuple[Candidates, float]:
        rows, count = [], depth if self._has_scored else min(depth, _enough(by_terms, cut))
        if len(by_terms.rows) or formula.vector is not None:
            rows, self._has_scored = self.scored(formula, depth, count), True
        terms = column(rows, "terms") * np.float32(formula.term_scale)
        found = Candidates(np.array(rows, object), terms, column(rows, "factor"))
        bound = float(found.scores().min()) if len(rows) >= count else -math.inf
        found = found.take(_best_first(found.rows, found.scores()))
        found = found.take(np.flatnonzero((found.scores() > cut.least) | (found.terms > 0)))
        places = best_places(found.scores(), keys_of(found.rows), cut.size, cut.by_document)
        return found.take(places), bound

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        """An engine does not hold the signals, so boosts only reorder the usual candidates."""
        return Candidates(np.zeros(0, object), *np.zeros((2, 0), np.float32))


def _enough(by_terms: Scored, cut: Cut) -> int:
    """How many passages should fill the cut, if as many share a document as do by terms."""
    documents = len(set(keys_of(by_terms.rows).tolist()))
    each = len(by_terms.rows) / documents if documents and cut.by_document else 1
    return math.ceil(cut.size * each**2) + _SPARE


def cuts_a_tie(found: Sequence[Row], asked: int, needed: int | None = None) -> bool:
    """Whether rows that score as well as the first `needed` may have been left out.

    To settle ties by key costs Lucene more than the search does, so it is asked to only then.
    """
    needed = max(asked - _SPARE if needed is None else needed, 1)
    return len(found) >= asked and found[needed - 1]["score"] == found[-1]["score"]


def graph_depth(model: Model, depth: int) -> int:
    """How many vectors to ask of HNSW, for the `depth` nearest."""
    return depth * (_WIDER_BY_DISTANCE if model.config.by_distance else 1)


def keys_of(rows: Iterable[Row]) -> np.ndarray:
    """Those that `indexer.arrays.ordering` describes, from the start of the engine's own."""
    return np.frombuffer(bytes.fromhex("".join([row["key"][:16] for row in rows])), ">u8").astype(
        "u8"
    )


def _best_first(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places in `rows`. A key starts with a hash of the id, so it orders equal scores."""
    return np.lexsort((np.array([passage["key"] for passage in rows], str), -scores))


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], np.float32)
