"""A learned model on its own, without the documents."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from corpora.errors import StorageError, UsageError
from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.intake import Record, as_documents, encoded
from indexer.model.model import Model
from indexer.model.projection import project, vectors_of
from indexer.settings import Settings
from indexer.store import files
from indexer.store.manifest import FORMAT, check_format
from indexer.store.packs import checksum, pack, unpack
from retriever.answering import checked_list, question
from retriever.hits import Hit
from retriever.reranking import rerank
from retriever.search.scoring import query_factor


class SavedModel:
    """Reranks texts, and gives vectors to another store. `Retriever.save_model` writes one."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(cls, path: str | os.PathLike) -> "SavedModel":
        path = Path(path).expanduser()
        try:
            arrays, header = unpack(path)
        except OSError as error:
            raise StorageError(f"cannot read the model {path}: {error.strerror}") from error
        if not isinstance(header, dict) or "format" not in header:
            raise StorageError(f"{path} is no saved model; write one with `export --model`")
        check_format(header["format"], path)
        if header.get("sha256") != checksum(arrays, header.get("model")):
            raise StorageError(f"{path} fails its checksum; save the model again")
        return cls(Model.restore(header["model"], arrays))

    def rerank(self, text: str, candidates: Iterable[Record]) -> list[Hit]:
        """Order texts or records, best first. A bare text is its own id."""
        return rerank(Snapshot(self._model, []), None, self._model, text, candidates)

    def document_vectors(self, documents: Iterable[Record]) -> np.ndarray:
        """A float32 row for each document; its dot product with a query's row is a factor score.

        Under `auto`, documents given together are drawn toward their neighbours among them.
        """
        model = self._with_factors()
        numbered = dict(enumerate(as_documents(checked_list(documents), model.settings)))
        passages = Passages.of(numbered.items(), model.analyzer, None)
        passages = encoded(passages, model.settings.encoder, lambda _: numbered)
        return np.vstack(list(project(vectors_of(passages, model)[0], passages.ids, model)))

    def query_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """A float32 row for each query."""
        model = self._with_factors()
        no_hits = np.zeros(0, np.float32), np.zeros((0, model.width), np.float32)
        rows = [
            query_factor(model, question(model, text), *no_hits) for text in checked_list(texts)
        ]
        return np.array(rows, np.float32).reshape(len(rows), model.width)

    def _settings(self) -> Settings:
        return self._model.settings

    def _with_factors(self) -> Model:
        if not self._model.spaces:
            raise UsageError(f"a {self._model.settings.method} model has no factors to give")
        return self._model


def save(model: Model, path: Path) -> None:
    """Replace the file only once the new one is whole."""
    arrays, header = model.arrays(), model.header()
    whole = {"format": FORMAT, "model": header, "sha256": checksum(arrays, header)}
    partial = path.parent / f".{path.name}.{os.urandom(4).hex()}"
    try:
        try:
            files.write_synced(partial, pack(arrays, whole))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
