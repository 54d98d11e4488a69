"""Run one plan in OpenSearch. The scripts never change: a query is only ever their parameters."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.resources import files

import numpy as np

from retriever.engines.opensearch.mapping import WEIGHT_BITS, Json, holding, passing, term_hash
from retriever.engines.remote.entries import longest_factor
from retriever.engines.remote.list_scorer import ListScorer
from retriever.engines.remote.published import Published, Row, Selection
from retriever.query.plan import Plan

_TERM_SCORE, _FACTOR_SCORE = (
    (files(__package__) / f"{name}.painless").read_text("utf-8")
    for name in ("term_score", "factor_score")
)
_MOST_CLAUSES = 1000  # of the 1,024 that a query may have, nested ones too
_LEAST_SCORE = 1e-30


class IndexScorer(ListScorer):
    def __init__(
        self,
        collection: Published,
        find: Callable[..., list[Row]],
        plan: Plan,
        selection: Selection,
    ) -> None:
        super().__init__(collection, plan, selection)
        self._find, self._model = find, collection.model
        self._filters = [passing(test) for test in self.tests]

    def leading(self, depth: int) -> list[Row]:
        """The features are a little coarse, so a few more are found, and their exact scores decide.

        A query past the limit on clauses scans the passages instead, and drops no word.
        """
        plan = self.plan
        clauses = len(plan.terms)
        if clauses + sum(test.clauses for test in self.tests) <= _MOST_CLAUSES:
            query = self._by_features()
        else:
            query = self._scan([], self._term_script)
            query["script_score"]["min_score"] = _LEAST_SCORE
        scripts = {"terms": self._term_script}
        found = self._find(query, depth + depth // 10 + 10, scripts=scripts, by_score=True)
        return sorted(found, key=lambda row: (-row["terms"], row["key"]))[:depth]

    def nearest(self, vector: np.ndarray, depth: int) -> list[str]:
        """A score may not be negative, so each is raised by more than any can fall short."""
        offset = 1.01 * float(np.linalg.norm(vector)) * longest_factor(self._model)
        query = self._scan([{"term": {"empty": False}}], _factor_script(vector, offset))
        return [row["key"] for row in self._find(query, depth, fields=(), by_score=True)]

    def scored(self, keys: Sequence[str], vector: np.ndarray | None) -> list[Row]:
        scripts = {"terms": self._term_script}
        if vector is not None:
            scripts["factor"] = _factor_script(vector, 0.0)
        found = self._find({"ids": {"values": keys}}, len(keys), scripts=scripts)
        return [{"factor": 0.0} | row for row in found]

    def _by_features(self) -> Json:
        plan = self.plan
        each = list(map(holding, plan.terms, plan.weights.tolist()))
        adding = each[plan.matching :]
        matching = {"bool": {"should": each[: plan.matching]}}
        return {"bool": {"must": matching, "should": adding, "filter": self._filters}}

    def _scan(self, filters: list[Json], script: Json) -> Json:
        among = {"bool": {"filter": [*filters, *self._filters]}}
        return {"script_score": {"query": among, "script": script}}

    @cached_property
    def _term_script(self) -> Json:
        plan = self.plan
        hashes = np.array([term_hash(term) for term in plan.terms], np.int64)
        places = hashes.argsort()
        parameters = {
            "hashes": hashes[places].tolist(),
            "weights": plan.weights[places].tolist(),
            "places": places.tolist(),
            "matching": plan.matching,
            "bits": WEIGHT_BITS,
        }
        return {"source": _TERM_SCORE, "params": parameters}


def _factor_script(vector: np.ndarray, offset: float) -> Json:
    return {"source": _FACTOR_SCORE, "params": {"vector": vector.tolist(), "offset": offset}}
