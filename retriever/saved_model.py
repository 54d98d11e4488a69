"""A learned model on its own, without the documents."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import UsageError
from indexer.encoders.given import GivenModels
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.model.projection import project, vectors_of
from indexer.store.model_file import read_model
from indexer.write.analyzing import analyze_unstored
from indexer.write.intake import Record, as_documents
from retriever.hits import Hit
from retriever.local.backend import LocalBackend
from retriever.query.plan import query_vector
from retriever.query.request import checked_list, checked_text
from retriever.reranking import rerank


class SavedModel:
    """Reranks texts, and gives vectors to another store. `Retriever.save_model` writes one."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        *,
        encoder: Any = None,
        encoder_url: str | None = None,
        reranker: Any = None,
        reranker_url: str | None = None,
    ) -> "SavedModel":
        """The keywords are those of `Retriever.open`."""
        given = GivenModels.of(encoder, encoder_url, reranker, reranker_url)
        return cls(read_model(Path(path).expanduser()).with_given(given))

    def rerank(
        self,
        text: str,
        candidates: Iterable[Record],
        *,
        vector: Any = None,
        vectors: Any = None,
        min_confidence: float | None = None,
    ) -> list[Hit]:
        """Order texts or records, best first. A bare text is its own id."""
        backend = LocalBackend(Snapshot(self.model, []), self.model, None)
        return rerank(backend, text, candidates, vector, vectors, min_confidence)

    def document_vectors(self, documents: Iterable[Record]) -> np.ndarray:
        """A float32 row for each document; its dot product with a query's row is a factor score.

        Under `auto`, documents given together are drawn toward their neighbours among them.
        """
        model = self._with_factors()
        numbered = dict(enumerate(as_documents(checked_list(documents), model.settings)))
        # A document gets one row, however an index would divide it.
        settings, config = replace(model.settings, split=None), replace(model.config, sections=None)
        passages = analyze_unstored(numbered, replace(model, settings=settings, config=config))
        return np.vstack(list(project(vectors_of(passages, model)[0], passages, model)))

    def query_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """A float32 row for each query."""
        model = self._with_factors()
        queries = (model.analyze(checked_text(text)) for text in checked_list(texts))
        vectors = (query_vector(model, query) for query in queries)
        rows = [np.zeros(model.width) if vector is None else vector for vector in vectors]
        return np.array(rows, np.float32).reshape(len(rows), model.width)

    def _with_factors(self) -> Model:
        if not self.model.spaces:
            raise UsageError(f"a {self.model.settings.method} model has no factors to give")
        return self.model
