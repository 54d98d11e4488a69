"""Run one plan in SQL. The query's words and the filter's labels are only ever arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from indexer.model.model import Model
from retriever.engines.postgres.table_layout import TableLayout, as_vector
from retriever.engines.remote.filter_labels import label_tests
from retriever.engines.remote.published import Row, Selection
from retriever.engines.remote.remote_scorer import RemoteScorer, graph_depth
from retriever.query.plan import Plan
from retriever.ranking.backend import Formula

_WIDEST_SEARCH = 1000  # the most that `hnsw.ef_search` may be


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

    def leading(self, depth: int, width: int) -> list[Row]:
        """OFFSET 0 makes the filter test each passage once, and not each of its postings."""
        statement = f"""
            WITH best AS (
                SELECT passage, terms FROM ({self._term_scores("true")} OFFSET 0) AS found
                WHERE {self._passing} ORDER BY terms DESC, passage LIMIT %(width)s)
            SELECT {self._layout.row}, terms, CASE WHEN row_number() OVER () = 1 THEN
                (SELECT array_agg(passage)::text || ' ' || array_agg(terms)::text FROM best)
                END AS kept
            FROM (SELECT * FROM best ORDER BY terms DESC, passage LIMIT %(depth)s) AS first
            JOIN {self._layout.passages} USING (passage)
        """
        found = self._read(statement, self._arguments | {"depth": depth, "width": width})
        if kept := next((row["kept"] for row in found if row["kept"]), None):
            self._arguments["kept"], self._arguments["sums"] = kept.split()
        return as_rows(found)

    def scored(self, formula: Formula, depth: int, count: int) -> list[Row]:
        """HNSW may stop short, above all under a filter. A scan then gives the whole answer."""
        arguments = self._arguments | {"depth": depth, "count": count, "scale": formula.term_scale}
        if formula.vector is None:
            return as_rows(self._read(self._scoring("0", "false"), arguments))
        arguments["vector"] = as_vector(np.append(formula.vector, 0) * self._layout.longest_factor)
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
