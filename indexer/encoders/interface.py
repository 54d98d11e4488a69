"""What every encoder offers, and what an index stores in order to recognise its encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from corpora.errors import InputError, UsageError


@dataclass(frozen=True, kw_only=True)
class EncoderIdentity:
    """Everything that decides an encoder's vectors. Each value is text, an integer or None."""

    name: str
    dimension: int
    fingerprint: str | None = None  # SHA-256 of the model's files; a function has none
    revision: str | None = None  # the hub's commit of the tokenizer and the settings
    weights: str | None = None  # the ONNX file, as a path inside the model
    weights_revision: str | None = None  # differs when the ONNX file is in another repository
    output: str | None = None  # the graph's output that is read
    query_prompt: str = ""
    passage_prompt: str = ""


class Encoder(Protocol):
    """Turns texts into unit vectors. One encoder may be used from many threads."""

    @property
    def dimension(self) -> int: ...

    @property
    def identity(self) -> EncoderIdentity: ...

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        """Return float32 rows of unit length, shape (len(texts), dimension).

        `query` chooses the prompt for queries instead of the prompt for passages.
        """


def changed_encoder(name: str, difference: str) -> InputError:
    """The error for an encoder whose vectors cannot be compared with the stored ones."""
    return InputError(
        f"the encoder {name} is not the one that the index was built with: {difference}. "
        "Restore the original encoder, or build the index again."
    )


def check_dimension(name: str, dimension: int, expected: int) -> None:
    if dimension != expected:
        raise changed_encoder(name, f"its vectors have {dimension} dimensions, not {expected}")


def with_prompt(prompt: str, texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise UsageError("encode takes a list of texts, not one string")
    return [prompt + text for text in texts]


def unit_rows(name: str, vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit length, in place. A row of zeros stays as it is."""
    if not np.isfinite(vectors).all():
        raise InputError(f"the encoder {name} returned a vector that holds NaN or infinity")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=vectors, where=lengths > 0)
