"""PyTerrier transformers: a first stage, and a reranker of any other."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from corpora.errors import InputError, UsageError
from corpora.extras import require
from retriever import Hit, Retriever
from retriever.integrations.exchange import Index, Ranker, open_index, open_ranker, reranked
from retriever.query.filters import Where

require("pyterrier", "pyterrier")

# ruff: noqa: E402
import pandas as pd
import pyterrier as pt

__all__ = ["HdilrReranker", "HdilrRetriever"]


class HdilrRetriever(pt.Transformer):
    """Queries to results, a row for each document. `index` is a `Retriever` or its folder.

    `metadata` names further columns: `title`, `text`, or any of the documents' fields.
    """

    def __init__(
        self,
        index: Index,
        *,
        num_results: int = 1000,
        where: Where | None = None,
        metadata: Sequence[str] = (),
    ) -> None:
        if isinstance(metadata, str):
            raise UsageError(f"metadata takes a list of columns, such as [{metadata!r}]")
        self.index = open_index(index)
        self.num_results = num_results
        self.where = where
        self.metadata = metadata

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        pt.validate.query_frame(inp, extra_columns=["query"], context=self)
        names = [name for name in self.metadata if name not in ("docno", "score", "rank")]
        answers = [self._rows(query, names) for query in inp["query"]]
        found = pd.DataFrame(chain.from_iterable(answers), columns=["docno", "score", *names])
        results = inp.iloc[[place for place, rows in enumerate(answers) for _ in rows]]
        results = results.reset_index(drop=True)
        results[found.columns] = found.astype({"docno": str, "score": float})
        return pt.model.add_ranks(results)

    def _rows(self, query: str, names: list[str]) -> list[tuple]:
        if not names:  # so no text need be read
            return list(self.index.run({"": query}, self.num_results, where=self.where)[""].items())
        hits = self.index.search(query, self.num_results, where=self.where, group=True)
        return [(hit.id, hit.score, *(_column(hit, name) for name in names)) for hit in hits]


class HdilrReranker(pt.Transformer):
    """Results to results, scored by their `text` and `title` or, with no `text`, by `docno`.

    `model` is a `Retriever`, a `SavedModel`, or the path of either.
    """

    def __init__(self, model: Ranker) -> None:
        self.model = open_ranker(model)

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        needed = ["query"] if isinstance(self.model, Retriever) else ["query", "text"]
        pt.validate.result_frame(inp, extra_columns=needed, context=self)
        results = inp.reset_index(drop=True)
        scored = [
            (rows.index[place], score)
            for _, rows in results.groupby("qid", sort=False)
            for place, score in self._scores(rows)
        ]
        results = results.loc[[row for row, _ in scored]].reset_index(drop=True)
        results["score"] = pd.Series([score for _, score in scored], dtype=float)
        return pt.model.add_ranks(results)

    def _scores(self, rows: pd.DataFrame) -> list[tuple[int, float]]:
        query, ids = rows["query"].iloc[0], [str(id) for id in rows["docno"]]
        if "text" in rows:
            titles = rows["title"] if "title" in rows else [""] * len(rows)
            return reranked(self.model, query, zip(ids, titles, rows["text"], strict=True))
        assert isinstance(self.model, Retriever)
        hits = {hit.id: hit for hit in self.model.rerank(query, ids)}
        for hit in hits.values():
            # The library takes an unknown id for a text.
            if hit.text in hit.id and self.model.get(hit.id) is None:
                raise InputError(f"the index has no document {hit.id!r}; add a `text` column")
        return sorted(enumerate(hits[id].score for id in ids), key=lambda entry: -entry[1])


def _column(hit: Hit, name: str) -> Any:
    return getattr(hit, name) if name in ("title", "text") else hit.metadata.get(name)
