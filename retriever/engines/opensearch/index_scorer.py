"""Run one plan in OpenSearch. The scripts never change: a query is only ever their parameters."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from importlib.resources import files
from typing import Any

import numpy as np

from indexer.model.model import Model
from retriever.engines.opensearch.mapping import (
    STEPS,
    WEIGHT_BITS,
    Json,
    Layout,
    holding,
    passing,
    term_hash,
)
from retriever.engines.remote.entries import longest_factor, needs_norms
from retriever.engines.remote.filter_labels import label_tests
from retriever.engines.remote.published import Row, Selection
from retriever.engines.remote.remote_scorer import RemoteScorer
from retriever.query.plan import Plan, query_vector
from retriever.ranking.backend import Formula, share_of_lists

_FUNCTIONS = (files(__package__) / "scores.painless").read_text("utf-8")
_TERMS, _FACTOR = "termScore(doc['packed'], params)", "factorScore(doc['factor'], params.vector)"
_MOST_CLAUSES = 1000  # of the 1,024 that a query may have, nested ones too
_LEAST_SCORE = 1e-30
_MARGIN = 5  # rows
_FEW = 30  # rows, whose factors cost less than another request for those of the feedback


class IndexScorer(RemoteScorer):
    """Rank features are a little coarse, so a few more rows are read, and exact scores decide.

    A query past the limit on clauses has its terms scored by the script instead, and drops none.
    """

    def __init__(
        self,
        model: Model,
        find: Callable[..., list[Row]],
        count: Callable[[Json], int],
        plan: Plan,
        selection: Selection,
    ) -> None:
        super().__init__(model, plan)
        self._find, self._count, self._is_filtered = find, count, bool(selection.conditions)
        tests = label_tests(selection)
        self._filters = list(map(passing, tests))
        self._fits = len(plan.terms) + sum(test.clauses for test in tests) <= _MOST_CLAUSES
        self._kept: list[str] = []
        self._has_probed = False

    def leading(self, depth: int, width: int) -> list[Row]:
        query: Json = {"bool": {"must": self._by_features(), "filter": self._filters}}
        if not self._fits:
            among = {"bool": {"filter": self._filters}}
            script = self._script(_TERMS)
            query = {"script_score": {"query": among, "script": script, "min_score": _LEAST_SCORE}}
        coarse = self._find(query, max(width, _with_margin(depth)), fields=(), by_score=True)
        self._kept = [row["key"] for row in coarse]
        if not (rows := {row["key"]: row for row in coarse[: _with_margin(depth)]}):
            return []
        keys = self._read_closely(list(rows))
        asked: Json = {"script": self._script(f"[{_TERMS}]"), "with_factor": len(keys) <= _FEW}
        for row in rows.values():
            row["terms"] = row["score"] / STEPS
        for key in keys:  # It may be gone by now.
            del rows[key]
        for row in self._find({"ids": {"values": keys}}, len(keys), **asked):
            rows[row["key"]] = row | {"terms": row["scores"][0]}
        return sorted(rows.values(), key=lambda row: (-row["terms"], row["key"]))[:depth]

    def _read_closely(self, keys: list[str]) -> list[str]:
        """Untaught, the ranking reads only the hits for feedback, and sections of one document."""
        model, taught = self.model, self.model.supervised
        if taught.classifier or needs_norms(model) or not (model.spaces and self._fits):
            return keys
        if query_vector(model, self.plan.query) is None:  # Then these are the candidates.
            return keys
        names = [key.partition("!")[0] for key in keys]
        counts, first = Counter(names), model.config.feedback_hits + _MARGIN
        return [key for n, key in enumerate(keys) if n < first or counts[names[n]] > 1]

    def scored(self, formula: Formula, depth: int, count: int) -> list[Row]:
        scale, vector = formula
        given: Json = {"vector": [] if vector is None else vector.astype(float).round(7).tolist()}
        # A score may not be negative, so each is raised by more than any can fall short.
        offset = 1.01 * float(np.linalg.norm(given["vector"])) * longest_factor(self.model)
        terms = f"_score / {STEPS}" if self._fits else _TERMS
        total = f"params.offset + params.scale * {terms} + {_FACTOR}"
        scoring = self._script(total, **given, offset=offset, scale=float(scale))
        should = [self._by_features()] if self._fits and self.plan.matching else []

        def query(layout: Layout | None) -> Json:
            sources: list[Json] = [{"ids": {"values": self._kept}}]
            if vector is not None:
                sources.append(self._nearest(layout, vector, depth))
            among = {"filter": [{"bool": {"should": sources}}, *self._filters], "should": should}
            return {"script_score": {"query": {"bool": among}, "script": scoring}}

        parts = self._script(f"[{_TERMS}, {_FACTOR}]", **given)
        found = self._find(query, _with_margin(count), script=parts, by_score=True)
        if len(found) < count and self._has_probed:  # A filter has left those lists empty.
            found = self._find(query(None), _with_margin(count), script=parts, by_score=True)
        for row in found:
            row["terms"], row["factor"] = row["scores"]
        return sorted(found, key=lambda r: (-scale * r["terms"] - r["factor"], r["key"]))[:count]

    def _nearest(self, layout: Layout | None, vector: np.ndarray, depth: int) -> Json:
        if layout and layout.lists:
            among = self._count({"bool": {"filter": self._filters}}) if self._is_filtered else None
            share = share_of_lists(self.model)
            if labels := layout.lists.nearest(vector, depth, layout.size, among, share):
                self._has_probed = True
                return {"terms": {"labels": labels}}
        return {"term": {"empty": False}}

    def _by_features(self) -> Json:
        plan = self.plan
        each = list(map(holding, plan.terms, plan.weights.tolist()))
        matching = {"bool": {"should": each[: plan.matching]}}
        return {"bool": {"must": matching, "should": each[plan.matching :]}}

    def _script(self, value: str, **parameters: Any) -> Json:
        return {"source": f"{_FUNCTIONS}return {value};", "params": self._terms | parameters}

    @cached_property
    def _terms(self) -> Json:
        plan = self.plan
        hashes = np.array([term_hash(term) for term in plan.terms], np.int64)
        places = hashes.argsort()
        return {
            "hashes": hashes[places].tolist(),
            "weights": plan.weights[places].tolist(),
            "places": places.tolist(),
            "matching": plan.matching,
            "bits": WEIGHT_BITS,
        }


def _with_margin(depth: int) -> int:
    return depth + max(depth // 10, _MARGIN)
