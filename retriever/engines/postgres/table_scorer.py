"""Run one plan in SQL. The query's words and the filter's labels are only ever arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from retriever.engines.postgres.table_layout import TableLayout, as_vector, number_of
from retriever.engines.remote.list_scorer import ListScorer
from retriever.engines.remote.published import Published, Row, Selection
from retriever.engines.remote.remote_scorer import graph_depth
from retriever.query.plan import Plan

ROW = 'key, id, start, "end", norm'

_WIDEST_SEARCH = 1000  # the most that `hnsw.ef_search` may be


class TableScorer(ListScorer):
    def __init__(
        self,
        collection: Published,
        read: Callable[..., list[Row]],
        layout: TableLayout,
        plan: Plan,
        selection: Selection,
    ) -> None:
        super().__init__(collection, plan, selection)
        self._read, self._layout, self._model = read, layout, collection.model
        self._summed: dict[str, float] = {}  # by key, the term scores that are known already

    def leading(self, depth: int) -> list[Row]:
        """OFFSET 0 makes the filter test each passage once, and not each of its postings."""
        arguments = self._term_arguments() | {"depth": depth}
        statement = f"""
            SELECT {ROW}, terms
            FROM (SELECT passage, terms FROM ({self._term_scores("true")} OFFSET 0) AS found
                  WHERE {self._layout.passing(self.tests, arguments)}
                  ORDER BY terms DESC, passage LIMIT %(depth)s) AS best
            JOIN {self._layout.passages} USING (passage)
        """
        found = as_rows(self._read(statement, arguments))
        self._summed = {row["key"]: row["terms"] for row in found}
        return found

    def nearest(self, vector: np.ndarray, depth: int) -> list[str]:
        """HNSW may stop short, above all under a filter. A scan then gives the whole answer."""
        direction = np.append(vector / np.linalg.norm(vector), 0)
        arguments: dict[str, Any] = {"vector": as_vector(direction), "depth": depth}
        statement = (
            f"SELECT key FROM {self._layout.passages} AS found "
            f"WHERE factor IS NOT NULL AND {self._layout.passing(self.tests, arguments)} "
            "ORDER BY (factor <#> %(vector)s::vector)"
        )
        found = []
        if depth <= _WIDEST_SEARCH:
            settings = {
                "hnsw.ef_search": str(min(graph_depth(self._model, depth), _WIDEST_SEARCH)),
                "hnsw.iterative_scan": "relaxed_order",
            }
            found = self._read(f"{statement} LIMIT %(depth)s", arguments, settings)
        if len(found) < depth:  # Adding 0 hides the index from the planner.
            found = self._read(f"{statement} + 0 LIMIT %(depth)s", arguments)
        return [row["key"] for row in found]

    def scored(self, keys: Sequence[str], vector: np.ndarray | None) -> list[Row]:
        """A sum takes a look-up for each of the query's terms, so none is made twice."""
        arguments = self._term_arguments() | {"passages": [number_of(key) for key in keys]}
        arguments["unsummed"] = [number_of(key) for key in keys if key not in self._summed]
        sums, factor = self._term_scores("passage = ANY(%(unsummed)s::bigint[])"), "0"
        if vector is not None:
            arguments["vector"] = as_vector(np.append(vector, 0) * self._layout.longest_factor)
            factor = "coalesce(-(factor <#> %(vector)s::vector), 0)"
        statement = f"""
            SELECT {ROW}, coalesce(terms, 0) AS terms, {factor} AS factor
            FROM {self._layout.passages} LEFT JOIN ({sums}) AS sums USING (passage)
            WHERE passage = ANY(%(passages)s::bigint[])
        """
        found = as_rows(self._read(statement, arguments))
        return [row | {"terms": self._summed.get(row["key"], row["terms"])} for row in found]

    def _term_scores(self, among: str) -> str:
        return f"""
            SELECT passage, sum(weight * emphasis) AS terms
            FROM unnest(%(terms)s::text[], %(weights)s::float8[]) WITH ORDINALITY
                AS asked (term, emphasis, place)
            JOIN {self._layout.postings} USING (term) WHERE {among}
            GROUP BY passage HAVING min(place) <= %(matching)s
        """

    def _term_arguments(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "terms": list(plan.terms),
            "weights": plan.weights.tolist(),
            "matching": plan.matching,
        }


def as_rows(found: list[Row]) -> list[Row]:
    """Without the columns that the model has no use for, and with the id as a string."""
    return [
        {name: value for name, value in row.items() if value is not None}
        | {"id": row["id"].decode()}
        for row in found
    ]
