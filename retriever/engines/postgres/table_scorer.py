"""Run one plan in SQL. The query's words and the filter's labels are only ever arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from indexer.model.model import Model
from retriever.engines.postgres.table_layout import TableLayout
from retriever.engines.remote.entries import as_text
from retriever.engines.remote.filter_labels import label_tests
from retriever.engines.remote.published import Row, Selection
from retriever.engines.remote.remote_scorer import RemoteScorer, graph_depth
from retriever.query.plan import Plan
from retriever.ranking.backend import Formula

_WIDEST_SEARCH = 1000  # the most that `hnsw.ef_search` may be
# Terms are passed over if they have so many postings, and together this share of a query's weight.
_MANY_POSTINGS, _SLIGHT_SHARE = 5000, 0.2
_DEEPEST_PRUNED = 200  # A longer list may need the passages that hold only those.


class TableScorer(RemoteScorer):
    def __init__(
        self,
        model: Model,
        read: Callable[..., list[Row]],
        layout: TableLayout,
        plan: Plan,
        selection: Selection,
    ) -> None:
        super().__init__(model, plan)
        self._read, self._layout = read, layout
        self._arguments: dict[str, Any] = {
            "terms": list(plan.terms),
            "weights": plan.weights.tolist(),
            "matching": plan.matching,
            "kept": "{}",  # The best passages by terms, and their scores, as the server wrote them.
            "sums": "{}",
        }
        self._passing = layout.passing(label_tests(selection), self._arguments)

    def leading(self, depth: int) -> list[Row]:
        """The postings of the commonest terms are only looked up, for the best by the others."""
        common = self._commonest() if depth <= _DEEPEST_PRUNED else []
        found = self._leading(depth, common)
        best = max(row["terms"] for row in found) if len(found) >= depth else 0
        if common and best < self.plan.weights[common].sum():
            return self._leading(depth, [])  # A passage with only those might be needed.
        return found

    def _commonest(self) -> list[int]:
        """Their places in the plan. A passage with no other term is left to its factor to find."""
        model, weights = self.model, self.plan.weights
        if not model.spaces or model.config.by_distance:
            return []
        frequencies = model.frequencies_of(self.plan.terms)
        order = np.argsort(-frequencies)
        is_slight = weights[order].cumsum() <= _SLIGHT_SHARE * weights.sum()
        return order[is_slight & (frequencies[order] > _MANY_POSTINGS)].tolist()

    def _leading(self, depth: int, common: list[int]) -> list[Row]:
        """OFFSET 0 makes the filter test each passage once, and not each of its postings."""
        sums = self._term_scores("place - 1 <> ALL(%(common)s::int[])")
        best = f"""
            SELECT passage, terms FROM ({sums} OFFSET 0) AS found
            WHERE {self._passing} ORDER BY terms DESC, passage LIMIT %(width)s"""
        if common:
            promising = f"SELECT passage FROM ({best} * 2) AS partial"
            whole = self._term_scores(f"passage = ANY(ARRAY({promising}))")
            best = f"{whole} ORDER BY terms DESC, passage LIMIT %(width)s"
        statement = f"""
            WITH best AS ({best})
            SELECT {self._layout.row}, terms, CASE WHEN row_number() OVER () = 1 THEN
                (SELECT array_agg(passage)::text || ' ' || array_agg(terms)::text FROM best)
                END AS kept
            FROM (SELECT * FROM best ORDER BY terms DESC, passage LIMIT %(depth)s) AS first
            JOIN {self._layout.passages} USING (passage)
        """
        sizes = {"depth": depth, "width": self.width(depth), "common": common}
        found = self._read(statement, self._arguments | sizes)
        if kept := next((row["kept"] for row in found if row["kept"]), None):
            self._arguments["kept"], self._arguments["sums"] = kept.split()
        return as_rows(found)

    def scored(self, formula: Formula, depth: int, count: int) -> list[Row]:
        """HNSW may stop short, above all under a filter. A scan then gives the whole answer."""
        arguments = self._arguments | {"depth": depth, "count": count, "scale": formula.term_scale}
        if formula.vector is None:
            return as_rows(self._read(self._scoring("0", "false"), arguments))
        arguments["vector"] = as_text(np.append(formula.vector, 0) * self._layout.longest_factor)
        distance = "(factor <#> %(vector)s::vector)"
        factor = f"coalesce(-{distance}, 0)"
        among = f"factor IS NOT NULL AND {self._passing} ORDER BY {distance}"
        if depth <= _WIDEST_SEARCH:
            settings = {
                "hnsw.ef_search": str(min(graph_depth(self.model, depth), _WIDEST_SEARCH)),
                "hnsw.iterative_scan": "relaxed_order",
            }
            found = self._read(self._scoring(factor, among), arguments, settings)
            if found and found[0]["near"] == depth:
                return as_rows(found)
        # Adding 0 hides the index from the planner.
        return as_rows(self._read(self._scoring(factor, f"{among} + 0"), arguments))

    def _scoring(self, factor: str, among: str) -> str:
        """A sum takes a look-up for each of the query's terms, so none is made twice."""
        return f"""
            WITH nearest AS (
                SELECT passage FROM {self._layout.passages} AS found WHERE {among} LIMIT %(depth)s),
            kept (passage, terms) AS (SELECT * FROM unnest(%(kept)s::bigint[], %(sums)s::float8[])),
            others AS (SELECT passage FROM nearest EXCEPT SELECT passage FROM kept),
            sums AS ({self._term_scores("passage = ANY(ARRAY(SELECT passage FROM others))")}),
            every AS (SELECT * FROM kept UNION ALL
                SELECT passage, coalesce(terms, 0) FROM others LEFT JOIN sums USING (passage))
            SELECT {self._layout.row}, terms, {factor}::float8 AS factor,
                (SELECT count(*) FROM nearest) AS near
            FROM every JOIN {self._layout.passages} USING (passage)
            ORDER BY terms * %(scale)s + {factor} DESC, passage LIMIT %(count)s
        """

    def _term_scores(self, among: str) -> str:
        return f"""
            SELECT passage, sum(weight * emphasis) AS terms
            FROM unnest(%(terms)s::text[], %(weights)s::float8[]) WITH ORDINALITY
                AS asked (term, emphasis, place)
            JOIN {self._layout.postings} USING (term) WHERE {among}
            GROUP BY passage HAVING min(place) <= %(matching)s
        """


def as_rows(found: list[Row]) -> list[Row]:
    """With the id as a string."""
    for row in found:
        row["id"] = row["id"].decode()
    return found
