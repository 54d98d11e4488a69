"""A scorer for an engine that gives two lists, by terms and by factors, and scores named rows."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from retriever.engines.remote.filter_labels import label_tests
from retriever.engines.remote.published import Published, Row, Selection
from retriever.engines.remote.remote_scorer import (
    RemoteScorer,
    column,
    in_order,
    term_depth,
)
from retriever.query.plan import Plan
from retriever.ranking.backend import Candidates, Formula, Scored


class ListScorer(RemoteScorer):
    def __init__(self, collection: Published, plan: Plan, selection: Selection) -> None:
        self.plan, self.tests = plan, label_tests(selection)
        self._collection, self._selection = collection, selection

    @abstractmethod
    def leading(self, depth: int) -> list[Row]:
        """The best passages that pass the tests, each with its term score as "terms"."""

    @abstractmethod
    def nearest(self, vector: np.ndarray, depth: int) -> list[str]:
        """The keys of the nearest that pass the tests; fewer than `depth` only if that is all."""

    @abstractmethod
    def scored(self, keys: Sequence[str], vector: np.ndarray | None) -> list[Row]:
        """These passages, each with its "terms", and its dot product with `vector` as "factor"."""

    def best_by_terms(self, depth: int) -> Scored:
        depth = term_depth(self._collection.model, depth)
        found = self.leading(depth) if self.plan.matching else []
        return in_order(found, column(found, "terms"), depth)

    def candidates(
        self, formula: Formula, by_terms: Scored, depth: int
    ) -> tuple[Candidates, float]:
        nearest = set() if formula.vector is None else set(self.nearest(formula.vector, depth))
        keys = nearest | {row["key"] for row in by_terms.rows}
        found = []
        if formula.vector is None:  # Then all is known of those that were found by terms.
            found = [row | {"factor": 0.0} for row in by_terms.rows]
            keys -= {row["key"] for row in found}
        if keys:
            found += self.scored(sorted(keys), formula.vector)
        terms = column(found, "terms") * np.float32(formula.term_scale)
        bound = 0.0 if formula.vector is None else -math.inf
        if len(nearest) >= depth:
            bound = min((row["factor"] for row in found if row["key"] in nearest), default=bound)
        return Candidates(np.array(found, object), terms, column(found, "factor")), bound
