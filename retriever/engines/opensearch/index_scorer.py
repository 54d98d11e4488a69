"""Run one plan in OpenSearch. The scripts never change: a query is only ever their parameters."""

import math
from collections.abc import Callable
from functools import cached_property, partial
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
    row_fields,
    term_hash,
)
from retriever.engines.remote.entries import longest_factor
from retriever.engines.remote.filter_labels import label_tests
from retriever.engines.remote.published import Row, Selection
from retriever.engines.remote.remote_scorer import RemoteScorer, cuts_a_tie
from retriever.query.plan import Plan
from retriever.ranking.backend import Formula, share_of_lists

_FUNCTIONS = (files(__package__) / "scores.painless").read_text("utf-8")
_TERMS, _FACTOR = "termScore(doc['packed'], params)", "factorScore(doc['factor'], params.vector)"
_SKETCH = "params.unit * sketchScore(doc['sketch'], params.vector)"
_MOST_CLAUSES = 1000  # of the 1,024 that a query may have, nested ones too
_LEAST_SCORE = 1e-30
_MARGIN = 10  # rows
_BROADER = 1.1  # The nearest lists may hold this many times the passages that were expected.


class IndexScorer(RemoteScorer):
    """Rank features are a little coarse, so they only fill a window, which a script then scores.

    A query past the limit on clauses has its terms scored by the script instead, and drops none.
    """

    def __init__(
        self,
        model: Model,
        ask: Callable[[Callable[[Layout], Json]], list[Row]],
        count: Callable[[Json], int],
        plan: Plan,
        selection: Selection,
    ) -> None:
        super().__init__(model, plan)
        self._ask, self._count, self._is_filtered = ask, count, bool(selection.conditions)
        tests = label_tests(selection)
        self._filters = list(map(passing, tests))
        self._fits = len(plan.terms) + sum(test.clauses for test in tests) <= _MOST_CLAUSES
        self._least_leading = 0.0  # a score by rank features that every leader has

    def leading(self, depth: int) -> list[Row]:
        model, script, is_light = self.model, self._script(_TERMS), self.reads_only_keys

        def body(layout: Layout, by_key: bool) -> Json:
            fields = [layout.key, *([] if is_light else row_fields(model))]
            if by_key:
                found = self._scan(layout, self._among_leaders(), script)
                found["min_score"] = _LEAST_SCORE
            else:
                window = depth + 2 * _MARGIN
                found = self._window(self._by_features(), window, {"match_all": {}}, script)
            return found | {"size": depth + _MARGIN * (not is_light), "docvalue_fields": fields}

        self._least_leading = 0.0
        if found := self._ask(partial(body, by_key=not self._fits)):
            self._least_leading = 0.99 * found[-1]["score"] * STEPS
        size, needed = (depth, model.config.feedback_hits) if is_light else (depth + _MARGIN, depth)
        if self._fits and cuts_a_tie(found, size, needed):
            found = self._ask(partial(body, by_key=True))
        for row in found:
            row["terms"] = row["score"]
        return sorted(found, key=lambda row: (-row["terms"], row["key"]))[:depth]

    def scored(self, formula: Formula, depth: int, count: int) -> list[Row]:
        scale, vector = formula
        given = [] if vector is None else vector.astype(float).round(7).tolist()
        # A score may not be negative, so each is raised by more than any can fall short.
        longest = longest_factor(self.model)
        offset = 1.1 * float(np.linalg.norm(given)) * longest
        total = partial(self._script, vector=given, offset=offset, scale=float(scale))
        exactly = total(f"params.offset + params.scale * {_TERMS} + {_FACTOR}")
        roughly = total(f"params.offset + params.scale * _score / {STEPS} + {_SKETCH}")
        roughly["params"]["unit"] = longest / 127**2
        parts = {"parts": {"script": total(f"[{_TERMS}, {_FACTOR}]")}}
        has_lists = True

        def body(layout: Layout, by_key: bool, probes: bool) -> Json:
            nonlocal has_lists
            labels, held = self._lists(layout, vector, depth) if probes else ([], 0)
            near: Json = {"terms": {"labels": labels}}
            if not (has_lists := bool(labels)):
                near = {"match_none": {}} if vector is None else {"term": {"empty": False}}
            if by_key or not (labels and self._fits):
                among = {"bool": {"should": [near, self._among_leaders()]}}
                found = self._scan(layout, among, exactly)
            else:  # In the window come the leaders, then the lists, and then others by their terms.
                listed = {"constant_score": {"filter": near, "boost": self._least_leading}}
                window = self.width(depth) + math.ceil(_BROADER * held / layout.shards)
                either = {"dis_max": {"queries": [listed, self._by_features()]}}
                every = {"bool": {"filter": {"match_all": {}}, "should": self._by_features()}}
                found = self._window(either, window, every, roughly)
            fields = [layout.key, *row_fields(self.model)]
            if layout.has_evidence and self.model.config.last_stage_depth:
                fields = ["evidence"]
            # The last stage wants the factors, if it weighs several blocks of them apart.
            found["docvalue_fields"] = fields + ["factor"] * (len(self.model.ranks) > 1)
            return found | {"size": count, "script_fields": parts}

        found = self._ask(partial(body, by_key=False, probes=True))
        if has_lists and (len(found) < count or cuts_a_tie(found, count)):
            # A filter may have left those lists empty.
            found = self._ask(partial(body, by_key=True, probes=len(found) >= count))
        for row in found:
            row["terms"], row["factor"] = row["parts"]
        return found

    def _window(self, query: Json, size: int, inner: Json, script: Json) -> Json:
        """The script scores the first so many again. Its `_score` is that of the `inner` query."""
        again = {"script_score": {"query": inner, "script": script}}
        rescore = {"window_size": size, "query": {"rescore_query": again, "query_weight": 0}}
        return {"query": {"bool": {"must": query, "filter": self._filters}}, "rescore": rescore}

    def _scan(self, layout: Layout, query: Json, script: Json) -> Json:
        """Unlike a window, it can settle ties by key."""
        among = {"bool": {"filter": [query, *self._filters]}}
        query = {"script_score": {"query": among, "script": script}}
        return {"query": query, "sort": ["_score", layout.key]}

    def _lists(
        self, layout: Layout, vector: np.ndarray | None, depth: int
    ) -> tuple[list[str], float]:
        if vector is None or not layout.lists:
            return [], 0
        among = (
            self._count({"bool": {"filter": self._filters}}) if self._is_filtered else layout.size
        )
        size, share = max(layout.size, among), share_of_lists(self.model)
        labels, held = layout.lists.nearest(vector, depth, size, among, share)
        if labels and (self._is_filtered or layout.has_streamed):  # A guess could be far too low.
            held = self._count(
                {"bool": {"filter": [{"terms": {"labels": labels}}, *self._filters]}}
            )
        return labels, held

    def _among_leaders(self) -> Json:
        if not self._fits:
            return {"term": {"empty": False}}
        return {"function_score": {"query": self._by_features(), "min_score": self._least_leading}}

    def _by_features(self) -> Json:
        if not (plan := self.plan).matching:
            return {"match_none": {}}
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
