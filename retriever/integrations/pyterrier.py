"""PyTerrier transformers: a first stage, and a reranker of any other."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from corpora.errors import InputError, UsageError
from corpora.extras import require
from retriever import Hit, Retriever
from retriever.integrations.exchange import (
    Index,
    Ranker,
    confidence_field,
    open_index,
    open_ranker,
    reranked,
)
from retriever.query.filters import Where
from retriever.query.request import checked_confidence

require("pyterrier", "pyterrier")

# ruff: noqa: E402
import pandas as pd
import pyterrier as pt

__all__ = ["HdilrReranker", "HdilrRetriever"]


class HdilrRetriever(pt.Transformer):
    """Queries to results, a row for each document.

    `index` is a `Retriever`, its folder or a published collection.
    `metadata` names further columns: `title`, `text`, or any of the documents' fields.
    `min_confidence` adds the column `confidence`.
    """

    def __init__(
        self,
        index: Index,
        *,
        num_results: int = 1000,
        where: Where | None = None,
        metadata: Sequence[str] = (),
        min_confidence: float | None = None,
    ) -> None:
        if isinstance(metadata, str):
            raise UsageError(f"metadata takes a list of columns, such as [{metadata!r}]")
        self.index = open_index(index)
        self.num_results = num_results
        self.where = where
        self.metadata = metadata
        self.min_confidence = min_confidence

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        pt.validate.query_frame(inp, extra_columns=["query"], context=self)
        names = [name for name in self.metadata if name not in ("docno", "score", "rank")]
        if self.min_confidence is not None and "confidence" not in names:
            names.append("confidence")
        answers = [self._rows(query, names) for query in inp["query"]]
        found = pd.DataFrame(chain.from_iterable(answers), columns=["docno", "score", *names])
        results = inp.iloc[[place for place, rows in enumerate(answers) for _ in rows]]
        results = results.reset_index(drop=True)
        results[found.columns] = found.astype({"docno": str, "score": float})
        return pt.model.add_ranks(results)

    def _rows(self, query: str, names: list[str]) -> list[tuple]:
        if not names:  # so no text need be read
            return list(self.index.run({"": query}, self.num_results, where=self.where)[""].items())
        hits = self.index.search(
            query,
            self.num_results,
            where=self.where,
            group=True,
            min_confidence=self.min_confidence,
        )
        return [(hit.id, hit.score, *map(self._fields(hit).get, names)) for hit in hits]

    def _fields(self, hit: Hit) -> dict[str, Any]:
        own = {"title": hit.title, "text": hit.text} | confidence_field(hit, self.min_confidence)
        return {**hit.metadata, **own}


class HdilrReranker(pt.Transformer):
    """Results to results, scored by their `text` and `title` or, with no `text`, by `docno`.

    `model` is a `Retriever`, a `SavedModel`, or the path of either.
    """

    def __init__(self, model: Ranker, *, min_confidence: float | None = None) -> None:
        self.model = open_ranker(model)
        self.min_confidence = min_confidence

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        needed = ["query"] if isinstance(self.model, Retriever) else ["query", "text"]
        pt.validate.result_frame(inp, extra_columns=needed, context=self)
        results = inp.reset_index(drop=True)
        scored = [
            (rows.index[place], hit)
            for _, rows in results.groupby("qid", sort=False)
            for place, hit in self._hits(rows)
        ]
        results = results.loc[[row for row, _ in scored]].reset_index(drop=True)
        results["score"] = pd.Series([hit.score for _, hit in scored], dtype=float)
        if self.min_confidence is not None:
            results["confidence"] = pd.Series([hit.confidence for _, hit in scored], dtype=float)
        return pt.model.add_ranks(results)

    def _hits(self, rows: pd.DataFrame) -> list[tuple[int, Hit]]:
        query, ids = rows["query"].iloc[0], [str(id) for id in rows["docno"]]
        if "text" in rows:
            titles = rows["title"] if "title" in rows else [""] * len(rows)
            candidates = zip(ids, titles, rows["text"], strict=True)
            return reranked(self.model, query, candidates, self.min_confidence)
        assert isinstance(self.model, Retriever)
        hits = {hit.id: hit for hit in self.model.rerank(query, ids)}
        for hit in hits.values():
            # The library takes an unknown id for a text.
            if hit.text in hit.id and self.model.get(hit.id) is None:
                raise InputError(f"the index has no document {hit.id!r}; add a `text` column")
        least = checked_confidence(self.min_confidence)
        kept = [(place, hits[id]) for place, id in enumerate(ids) if hits[id].confidence >= least]
        return sorted(kept, key=lambda entry: -entry[1].score)
