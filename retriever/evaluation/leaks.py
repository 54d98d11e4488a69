"""Warnings for figures that come from queries which the index learned from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from heapq import nlargest
from typing import TYPE_CHECKING

from corpora.ids import escape
from corpora.records import Qrels, Queries, Run
from indexer.model.supervision import query_key

if TYPE_CHECKING:
    from retriever import Retriever

MOST_SEARCHED = 5000  # taught queries; a click log may hold millions
ADVICE = "Score other queries, or use --queries with --folds 5"


def check_queries(name: str, retriever: Retriever, queries: Queries) -> Iterator[str]:
    taught = set(retriever.model.taught)
    if count := sum(query_key(text) in taught for text in queries.values()):
        yield (
            f"the figures for {name} are inflated: the index learned from {count:,} of these "
            f"{len(queries):,} queries. {ADVICE}"
        )


def check_runs(runs: Mapping[str, Run], retriever: Retriever, qrels: Qrels) -> Iterator[str]:
    """A run holds no query's text, but the index's own answer to a taught query gives it away."""
    if not runs or not (taught := sorted(retriever.model.taught)[:MOST_SEARCHED]):
        return
    answers = retriever.run({text: text for text in taught}).values()
    known = {_fingerprint(results) for results in answers if results}
    for name, run in runs.items():
        if count := sum(_fingerprint(run.get(query, {})) in known for query in qrels):
            yield (
                f"the figures for {name} are inflated: it came from this index, which learned "
                f"from at least {count:,} of its {len(qrels):,} judged queries. {ADVICE}"
            )


def _fingerprint(results: Mapping[str, float]) -> tuple[tuple[float, str], ...]:
    best = nlargest(3, ((score, document) for document, score in results.items()))
    return tuple((round(score, 5), escape(document)) for score, document in best)
