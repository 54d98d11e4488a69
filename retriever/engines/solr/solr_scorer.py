"""Run one plan in Solr: one request for the best by terms, and one for a formula's candidates."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from retriever.engines.remote.remote_scorer import (
    RemoteScorer,
    graph_depth,
)
from retriever.engines.solr.client import Parameters
from retriever.engines.solr.schema import STEPS, Fields, Schema
from retriever.engines.solr.syntax import any_of, number, weighted
from retriever.query.plan import Plan
from retriever.ranking.backend import Formula


class _Function:
    """A function query's named parts. Each has a limit on clauses to itself, so any query fits."""

    def __init__(self) -> None:
        self.parameters: dict[str, Any] = {}

    def sum_of(self, weight: float, queries: Sequence[str]) -> str:
        names = [f"part{len(self.parameters) + place}" for place in range(len(queries))]
        self.parameters.update(zip(names, queries, strict=True))
        if not names:
            return "0"
        scores = ",".join(f"def(query(${name}),0)" for name in names)
        return f"product({number(weight)},sum({scores}))"


class SolrScorer(RemoteScorer):
    def __init__(
        self, select: Callable[[Parameters], Any], schema: Schema, plan: Plan, filters: list[str]
    ) -> None:
        super().__init__(schema.model, plan)
        self._send, self._filters, self._schema = select, filters, schema
        self._kept: list[str] = []

    def leading(self, depth: int, width: int) -> list[Fields]:
        # Without an exact count to give, Lucene skips the passages that cannot reach the top.
        asked: dict[str, Any] = {"q": self._term_queries[0], "minExactCount": width}
        if len(self._term_queries) > 1:
            function = _Function()
            asked = {"q": "{!func}" + function.sum_of(1, self._term_queries)} | function.parameters
        found = [p for p in self._select(asked, [], width, "norm") if p["score"] > 0]
        self._kept = [passage["key"] for passage in found]
        for passage in found[:depth]:
            passage["terms"] = passage["score"] / STEPS
        return found[:depth]

    def scored(self, formula: Formula, depth: int, count: int) -> list[Fields]:
        """Solr turns a negative score into 0, so its sums are too high by an offset."""
        function = _Function()
        terms = function.sum_of(formula.term_scale / STEPS, self._term_queries)
        offset, parts, sources = 0.0, [terms], {}
        asked = function.parameters
        if self._kept:
            sources["by_terms"] = any_of("key", self._kept)
        if formula.vector is not None:
            vector, offset = self._schema.query_vector(formula.vector)
            similarity = f"vectorSimilarity({self._schema.factors},$vector)"
            parts.append(f"product({number(2 * offset)},{similarity})")
            sources["nearest"] = self._nearest(depth)
            asked |= {"vector": json.dumps(vector, separators=(",", ":")), "where": self._filters}
        asked |= sources | {"q": f"{{!func}}sum({','.join(parts)})", "term_score": terms}
        either = " ".join(f"should=${name}" for name in sources)
        among = f"{{!bool cache=false {either} must_not=empty:true}}"
        # The last stage wants the factors, if it weighs several blocks of them apart.
        fields = "terms:sum($term_score)" + ",feedback" * (len(self.model.ranks) > 1)
        found = self._select(asked, [among], count, fields)
        for passage in found:
            rest = passage["score"] - offset - passage["terms"]
            passage["factor"] = 0.0 if formula.vector is None else rest
            passage["terms"] /= formula.term_scale
        return found

    @cached_property
    def _term_queries(self) -> list[str]:
        plan, field = self.plan, self._schema.terms
        terms, weights = plan.terms[: plan.matching], plan.weights[: plan.matching]
        queries = weighted(field, terms, weights, "^")
        if others := weighted(
            field, plan.terms[plan.matching :], plan.weights[plan.matching :], "^"
        ):
            queries[0] = f"(+{queries[0]} {others[0]})"
        return queries

    def _nearest(self, depth: int) -> str:
        count = graph_depth(self.model, depth)
        kept = "$where" if self._filters else "''"
        return f"{{!knn f={self._schema.factors} topK={count} preFilter={kept} v=$vector}}"

    def _select(
        self, asked: dict[str, Any], among: list[str], rows: int, fields: str
    ) -> list[Fields]:
        usual = "key,id,score" + ",start,end" * self.model.layout.divides_documents
        asked |= {"fq": [*self._filters, *among], "rows": rows, "fl": f"{usual},{fields}"}
        asked |= {"sort": "score desc,key asc", "distrib.singlePass": "true"}
        return self._send(asked)["docs"]
