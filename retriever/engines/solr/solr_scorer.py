"""Run one plan in Solr: one request for the best by terms, and one for a formula's candidates."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from retriever.engines.remote.entries import rows_in
from retriever.engines.remote.remote_scorer import RemoteScorer, cuts_a_tie, graph_depth
from retriever.engines.solr.client import Parameters
from retriever.engines.solr.schema import STEPS, Fields, Schema
from retriever.engines.solr.syntax import number, weighted
from retriever.query.plan import Plan
from retriever.ranking.backend import Formula

_TIES_BY_KEY = {"sort": "score desc,key asc"}
_SECOND_PASS = (
    "{!rerank reRankQuery=$total reRankDocs=$window reRankWeight=1 reRankOperator=replace}"
)
_ABOVE_ALL_TERMS = 10**15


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

    def leading(self, depth: int) -> list[Fields]:
        function = _Function()
        # Without an exact count to give, Lucene skips the passages that cannot reach the top.
        asked = {"q": self._by_terms(function), "minExactCount": depth} | function.parameters
        is_light = self.reads_only_keys
        found = self._select(asked, depth, "key") if is_light else []
        if not is_light or cuts_a_tie(found, depth, self.model.config.feedback_hits):
            found = self._select(asked | _TIES_BY_KEY, depth, f"{self._schema.row},norm")
        return [row | {"terms": row["score"] / STEPS} for row in found]

    def scored(self, formula: Formula, depth: int, count: int) -> list[Fields]:
        """A first pass takes the nearest and then the best by terms, and a second scores them.

        Solr turns a negative score into 0, so its sums are too high by an offset.
        """
        function, window, offset = _Function(), self.width(depth), 0.0
        asked = function.parameters
        total = asked["term_score"] = function.sum_of(
            formula.term_scale / STEPS, self._term_queries
        )
        sources = {"by_terms": self._by_terms(function)} if self.plan.matching else {}
        if formula.vector is not None:
            asked["vector"], offset = self._schema.query_vector(formula.vector)
            similarity = f"vectorSimilarity({self._schema.factors},$vector)"
            total = f"sum({total},product({number(2 * offset)},{similarity}))"
            sources["first"] = f"({{!query v=$nearest}})^={_ABOVE_ALL_TERMS}"
            asked |= {"nearest": self._nearest(depth), "where": self._filters}
            window += graph_depth(self.model, depth)
        either = " ".join(f"should=${name}" for name in sources)
        asked |= sources | {"q": f"{{!bool {either}}}", "minExactCount": window}
        asked |= {"rq": _SECOND_PASS, "window": window, "total": f"{{!func}}{total}"}
        # The last stage wants the factors, if it weighs several blocks of them apart.
        fields = "terms:sum($term_score)" + ",feedback" * (len(self.model.ranks) > 1)
        found = self._candidates(asked, count, fields)
        if cuts_a_tie(found, count):
            found = self._candidates(asked | _TIES_BY_KEY, window, fields)
        for passage in found:
            rest = passage["score"] - offset - passage["terms"]
            passage["factor"] = 0.0 if formula.vector is None else rest
            passage["terms"] /= formula.term_scale
        return found

    def _candidates(self, asked: Parameters, count: int, fields: str) -> list[Fields]:
        if self._schema.has_evidence:
            found = self._select(asked, count, f"evidence,{fields}")
            if all("evidence" in row for row in found):  # The alias may have been turned back.
                rows = rows_in(row["evidence"] for row in found)
                return [row | own for row, own in zip(rows, found, strict=True)]
        return self._select(asked, count, f"{self._schema.row},{fields}")

    def _by_terms(self, function: _Function) -> str:
        if len(self._term_queries) == 1:
            return self._term_queries[0]
        total = function.sum_of(1, self._term_queries)
        function.parameters |= {
            "summed": f"{{!func}}{total}",
            "held": f"{{!frange l=0 incl=false}}{total}",
        }
        return "{!bool must=$summed filter=$held}"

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

    def _select(self, asked: Parameters, rows: int, fields: str) -> list[Fields]:
        page = {"fq": self._filters, "rows": rows, "fl": f"score,{fields}"}
        return self._send({**asked, **page, "distrib.singlePass": "true"})["docs"]
