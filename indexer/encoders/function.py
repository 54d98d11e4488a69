"""The user's own encoder: a function, or an object with `encode` or `embed_documents`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from corpora.errors import UsageError
from indexer.encoders.arrays import as_array
from indexer.encoders.encoder import (
    EncoderIdentity,
    ModelError,
    as_model_error,
    check_dimension,
    probe_of,
    unit_rows,
    with_prompt,
)

_METHODS = ("encode", "embed_documents", "get_text_embedding_batch")


def name_of(source: Any) -> str:
    return str(getattr(source, "__name__", type(source).__name__))


class FunctionEncoder:
    """Checks and normalises the vectors of the user's code. One text's vector identifies it."""

    def __init__(
        self,
        source: Any,
        query_prompt: str,
        passage_prompt: str,
        dimension: int | None,
        name: str = "",
    ) -> None:
        if isinstance(source, type):
            raise UsageError(f"encoder is the class {name_of(source)}; give an object of it")
        if is_a(source, "CrossEncoder"):
            raise UsageError(
                "a CrossEncoder scores pairs of texts, and encoder needs a model that gives each "
                "text a vector, such as a SentenceTransformer; give this one as reranker"
            )
        if not (callable(source) or any(hasattr(source, method) for method in _METHODS)):
            raise UsageError(
                "encoder must be a hub name, a folder, a function from texts to vectors, or an "
                f"object with encode or embed_documents, not {type(source).__name__}"
            )
        self._source = source
        self._name = name or name_of(source)
        self._query_prompt = query_prompt
        self._passage_prompt = passage_prompt
        self._dimension = dimension

    @property
    def dimension(self) -> int:
        return self._dimension or self.identity.dimension

    @cached_property
    def identity(self) -> EncoderIdentity:
        probe = probe_of(self)
        return EncoderIdentity(
            name=self._name,
            dimension=len(probe),
            query_prompt=self._query_prompt,
            passage_prompt=self._passage_prompt,
            probe=probe,
        )

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        prompt = self._query_prompt if query else self._passage_prompt
        prompted = with_prompt(prompt, texts)
        if not prompted:
            return np.zeros((0, self.dimension), dtype=np.float32)
        with as_model_error(f"the encoder {self._name} failed with"):
            if is_a(self._source, "SentenceTransformer"):
                returned = self._call_sentence_transformer(list(texts), prompt, query)
            else:
                returned = self._call(prompted, query)
        try:
            vectors = as_array(returned).astype(np.float32)
        except (RuntimeError, TypeError, ValueError) as error:
            raise ModelError(
                f"the encoder {self._name} must return rows of numbers, all of one length"
            ) from error
        if vectors.ndim != 2 or len(vectors) != len(prompted) or not vectors.size:
            raise ModelError(
                f"the encoder {self._name} must return one vector for each text, but for "
                f"{len(prompted)} it returned an array of shape {vectors.shape}"
            )
        self._dimension = self._dimension or vectors.shape[1]
        check_dimension(self._name, vectors.shape[1], self._dimension)
        return unit_rows(self._name, vectors)

    def _call(self, texts: list[str], query: bool) -> Any:
        source = self._source
        if hasattr(source, "embed_documents"):  # LangChain
            if query and hasattr(source, "embed_query"):
                return [source.embed_query(text) for text in texts]
            return source.embed_documents(texts)
        if hasattr(source, "get_text_embedding_batch"):  # LlamaIndex
            if query:
                return [source.get_query_embedding(text) for text in texts]
            return source.get_text_embedding_batch(texts)
        return getattr(source, "encode", source)(texts)

    def _call_sentence_transformer(self, texts: list[str], prompt: str, query: bool) -> Any:
        """It adds the prompt that the model declares, unless it is given one to add instead.

        Its progress bar would appear for every query in a program that logs at the level INFO.
        """
        source = self._source
        encode = getattr(source, "encode_query" if query else "encode_document", source.encode)
        return encode(texts, prompt=prompt or None, show_progress_bar=False)


def is_a(source: Any, class_name: str) -> bool:
    """By name, so that the library is not imported."""
    return any(base.__name__ == class_name for base in type(source).__mro__)
