"""Run one plan in Solr: one request for the best by terms, and one for a formula's candidates."""

import json
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from retriever.engines.remote.remote_scorer import (
    RemoteScorer,
    column,
    graph_depth,
    in_order,
    term_depth,
)
from retriever.engines.solr.client import Parameters
from retriever.engines.solr.schema import STEPS, Fields, Schema
from retriever.engines.solr.syntax import any_of, number, weighted
from retriever.query.plan import Plan
from retriever.ranking.backend import Candidates, Formula, Scored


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
        self._send, self._plan, self._filters = select, plan, filters
        self._schema, self._model = schema, schema.model

    def best_by_terms(self, depth: int) -> Scored:
        found, queries, depth = [], self._term_queries, term_depth(self._model, depth)
        if queries:
            # Without an exact count to give, Lucene skips the passages that cannot reach the top.
            asked: dict[str, Any] = {"q": queries[0], "minExactCount": depth}
            if len(queries) > 1:
                function = _Function()
                asked = {"q": "{!func}" + function.sum_of(1, queries)} | function.parameters
            found = [p for p in self._select(asked, [], depth, "norm") if p["score"] > 0]
        return in_order(found, column(found, "score") / STEPS, depth)

    def candidates(
        self, formula: Formula, by_terms: Scored, depth: int
    ) -> tuple[Candidates, float]:
        """Solr turns a negative score into 0, so its sums are too high by an offset."""
        function = _Function()
        terms = function.sum_of(formula.term_scale / STEPS, self._term_queries)
        offset, parts, sources = 0.0, [terms], {}
        asked = function.parameters
        if len(by_terms.rows):
            sources["by_terms"] = any_of("key", (passage["key"] for passage in by_terms.rows))
        if formula.vector is not None:
            vector, size = self._schema.query_vector(formula.vector)
            similarity = f"vectorSimilarity({self._schema.factors},$vector)"
            parts.append(f"product({number(2 * size)},{similarity})")
            offset += size
            sources["nearest"] = self._nearest(depth)
            asked |= {"vector": json.dumps(vector, separators=(",", ":")), "where": self._filters}
        found = []
        if sources:
            asked |= sources | {"q": f"{{!func}}sum({','.join(parts)})", "term_score": terms}
            either = " ".join(f"should=${name}" for name in sources)
            among = f"{{!bool cache=false {either} must_not=empty:true}}"
            # Without a vector, these are the hits for feedback, so their factors are wanted next.
            # The last stage wants them too, if it weighs several blocks of a factor apart.
            are_wanted = formula.vector is None or len(self._model.ranks) > 1
            fields = "terms:sum($term_score)" + ",feedback" * are_wanted
            found = self._select(asked, [among], depth, fields)
        totals, term_scores = column(found, "score") - offset, column(found, "terms")
        factors = (totals - term_scores) * (formula.vector is not None)
        bound = float(totals[-1]) if len(found) == depth else -math.inf
        return Candidates(np.array(found, object), term_scores, factors), bound

    @cached_property
    def _term_queries(self) -> list[str]:
        plan, field = self._plan, self._schema.terms
        terms, weights = plan.terms[: plan.matching], plan.weights[: plan.matching]
        queries = weighted(field, terms, weights, "^")
        if others := weighted(
            field, plan.terms[plan.matching :], plan.weights[plan.matching :], "^"
        ):
            queries[0] = f"(+{queries[0]} {others[0]})"
        return queries

    def _nearest(self, depth: int) -> str:
        count = graph_depth(self._model, depth)
        kept = "$where" if self._filters else "''"
        return f"{{!knn f={self._schema.factors} topK={count} preFilter={kept} v=$vector}}"

    def _select(
        self, asked: dict[str, Any], among: list[str], rows: int, fields: str
    ) -> list[Fields]:
        usual = "key,id,score" + ",start,end" * self._model.layout.divides_documents
        asked |= {"fq": [*self._filters, *among], "rows": rows, "fl": f"{usual},{fields}"}
        asked |= {"sort": "score desc,key asc", "distrib.singlePass": "true"}
        return self._send(asked)["docs"]
