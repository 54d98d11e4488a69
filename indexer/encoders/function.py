"""The user's own encoder: a function, or an object with `encode` or `embed_documents`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from corpora.errors import InputError, UsageError
from indexer.encoders.interface import EncoderIdentity, check_dimension, unit_rows, with_prompt


class FunctionEncoder:
    """Checks and normalises the vectors of the user's code. Only their dimension identifies it."""

    def __init__(
        self, source: Any, query_prompt: str, passage_prompt: str, dimension: int | None
    ) -> None:
        if not (callable(source) or any(hasattr(source, m) for m in ("encode", "embed_documents"))):
            raise UsageError(
                "encoder must be a hub name, a folder, a function from texts to vectors, or an "
                f"object with encode or embed_documents, not {type(source).__name__}"
            )
        self._source = source
        self._name: str = getattr(source, "__name__", type(source).__name__)
        self._query_prompt = query_prompt
        self._passage_prompt = passage_prompt
        self._dimension = dimension

    @property
    def dimension(self) -> int:
        return self._dimension or self.encode(["text"]).shape[1]

    @property
    def identity(self) -> EncoderIdentity:
        return EncoderIdentity(
            name=self._name,
            dimension=self.dimension,
            query_prompt=self._query_prompt,
            passage_prompt=self._passage_prompt,
        )

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        prompted = with_prompt(self._query_prompt if query else self._passage_prompt, texts)
        if not prompted:
            return np.zeros((0, self.dimension), dtype=np.float32)
        returned = self._call(prompted, query)
        try:
            vectors = np.array(returned, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the encoder {self._name} must return rows of numbers, all of one length"
            ) from error
        if vectors.ndim != 2 or len(vectors) != len(prompted) or not vectors.size:
            raise InputError(
                f"the encoder {self._name} must return one vector for each text, but for "
                f"{len(prompted)} it returned an array of shape {vectors.shape}"
            )
        self._dimension = self._dimension or vectors.shape[1]
        check_dimension(self._name, vectors.shape[1], self._dimension)
        return unit_rows(self._name, vectors)

    def _call(self, texts: list[str], query: bool) -> Any:
        source = self._source
        if hasattr(source, "embed_documents"):
            if query and hasattr(source, "embed_query"):
                return [source.embed_query(text) for text in texts]
            return source.embed_documents(texts)
        return getattr(source, "encode", source)(texts)
