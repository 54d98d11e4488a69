"""What every encoder offers, and what an index stores in order to recognise its encoder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from corpora.errors import HdilrError, InputError, UsageError

# Stored indexes hold this text's vector, so it never changes.
PROBE_TEXT = "How do I find the red book that a friend left on the train in 2019, and get it back?"
# Distances between unit vectors. The first allows for rounding and for another machine, so that
# old and new vectors may be mixed. The second, a cosine of .98, also allows for quantised weights.
_SAME_VECTORS, _SAME_MODEL = 0.02, 0.2


class ModelError(InputError):
    """An encoder or a reranker cannot be used. That is no fault of a query's."""


@contextmanager
def as_model_error(what_failed: str, advice: str = "") -> Iterator[None]:
    """For the user's code and the models' libraries, whose errors share no narrower base.

    An OSError of theirs would otherwise pass for a fault of the index.
    """
    try:
        yield
    except HdilrError:
        raise
    except Exception as error:
        line = str(error).strip().partition("\n")[0]
        raise ModelError(f"{what_failed} {type(error).__name__}: {line}{advice}") from error


@dataclass(frozen=True, kw_only=True)
class EncoderIdentity:
    """Everything that decides an encoder's vectors, as values that JSON can hold."""

    name: str
    dimension: int
    fingerprint: str | None = None  # SHA-256 of the model's files; a function has none
    revision: str | None = None  # the hub's commit of the tokenizer and the settings
    weights: str | None = None  # their file, as a path inside the model
    weights_revision: str | None = None  # differs when the ONNX file is in another repository
    output: str | None = None  # the graph's output that is read
    url: str | None = None  # where it runs, unless that is this process
    query_prompt: str = ""
    passage_prompt: str = ""
    probe: tuple[float, ...] = ()  # a function's vector for PROBE_TEXT

    def __post_init__(self) -> None:
        object.__setattr__(self, "probe", tuple(self.probe))

    @property
    def is_unknown(self) -> bool:
        """Whether the vectors were made elsewhere, by a model that the index has never met."""
        return not (self.fingerprint or self.probe)

    @property
    def has_name(self) -> bool:
        """Whether it can be loaded by its name."""
        return bool(self.fingerprint or self.url)

    @property
    def is_distinctive(self) -> bool:
        """Whether it tells its encoder from others. A probe of zeros does not."""
        return bool(self.fingerprint) or any(self.probe)

    def makes_same_vectors(self, other: "EncoderIdentity") -> bool:
        """Whether both give a passage the same vector."""
        ours, theirs = (
            (each.dimension, each.fingerprint, each.output, each.passage_prompt, len(each.probe))
            for each in (self, other)
        )
        return ours == theirs and math.dist(self.probe, other.probe) <= _SAME_VECTORS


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


def changed_encoder(name: str, difference: str) -> ModelError:
    """The error for an encoder whose vectors cannot be compared with the stored ones."""
    return ModelError(
        f"the encoder {name} is not the one that the index was built with: {difference}. "
        "Restore the original encoder, or build the index again."
    )


def check_dimension(name: str, dimension: int, expected: int) -> None:
    if dimension != expected:
        raise changed_encoder(name, f"its vectors have {dimension} dimensions, not {expected}")


def probe_of(encoder: Encoder) -> tuple[float, ...]:
    return tuple(round(value, 5) for value in encoder.encode([PROBE_TEXT])[0].tolist())


def check_probe(name: str, probe: tuple[float, ...], expected: tuple[float, ...]) -> None:
    if math.dist(probe, expected) > _SAME_MODEL:
        raise changed_encoder(name, "it gives a test sentence another vector")


def with_prompt(prompt: str, texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise UsageError("encode takes a list of texts, not one string")
    return [prompt + text for text in texts]


def unit_rows(name: str, vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit length, in place. A row of zeros stays as it is."""
    if not np.isfinite(vectors).all():
        raise ModelError(f"the encoder {name} returned a vector that holds NaN or infinity")
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=vectors, where=lengths > 0)
