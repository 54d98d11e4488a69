"""What a caller hands in, since an index cannot store code or vouch for an address."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from indexer.encoders.encoder import Encoder, EncoderIdentity
from indexer.encoders.loading import load_encoder
from indexer.encoders.remote import Address, chosen_address
from indexer.encoders.reranker import Reranker, load_reranker

CODE_MARK = "()"  # ends the stored name of a reranker that is the user's own code


@dataclass(frozen=True, eq=False)
class GivenModels:
    """Each takes the place of what the index names. A model is code, a hub name or a folder."""

    encoder: Any = None
    encoder_url: str | None = None
    reranker: Any = None
    reranker_url: str | None = None
    _loaded: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenModels.of, (self.encoder, self.encoder_url, self.reranker, self.reranker_url)

    @classmethod
    def of(cls, *values: Any) -> "GivenModels":
        return NONE_GIVEN if all(value is None for value in values) else cls(*values)

    def loaded_encoder(self, name: str, identity: EncoderIdentity) -> Encoder:
        """It is checked once against each identity."""
        if self.encoder is None:
            address = chosen_address("encoder", self.encoder_url, identity.url)
            return _named_encoder(name, address, identity)
        if identity not in self._loaded:
            address = chosen_address("encoder", self.encoder_url, None)
            self._loaded[identity] = load_encoder(self.encoder, address=address, expected=identity)
        return self._loaded[identity]

    def loaded_reranker(self, name: str | None, url: str | None) -> Reranker:
        if self.reranker is None:
            if name is None or name.endswith(CODE_MARK):
                raise _missing_reranker(name)
            return _named_reranker(name, chosen_address("reranker", self.reranker_url, url))
        if Reranker not in self._loaded:
            address = chosen_address("reranker", self.reranker_url, None)
            self._loaded[Reranker] = load_reranker(self.reranker, address)
        return self._loaded[Reranker]


NONE_GIVEN = GivenModels()

# Loading takes seconds, so the models of successive commits share the result.
_named_reranker = functools.lru_cache(2)(load_reranker)


@functools.lru_cache(2)
def _named_encoder(name: str, address: Address | None, identity: EncoderIdentity) -> Encoder:
    return load_encoder(name, address=address, expected=identity)


class BlankQueries:
    """Stands in for an encoder while an index that has none is taught. Its vectors are zero."""

    def __init__(self, dimension: int) -> None:
        self._dimension = dimension
        self._has_warned = False

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "The judged queries have no vectors, so teaching, and the test of what it gains, "
                "use their words alone. To use the vectors too, give `learn` the model that made "
                "them, as --encoder or encoder=."
            )
        return np.zeros((len(texts), self._dimension), np.float32)


def missing_encoder(identity: EncoderIdentity) -> UsageError:
    if identity.is_unknown:
        cause = "from vectors that were made elsewhere; give the model that made them"
    else:
        cause = f"with a Python encoder ({identity.name}), which it cannot store; give that again"
    return UsageError(
        f"this index was built {cause}, as in Retriever.open(path, encoder=...). Without it, a "
        "search needs the query's vector (vector= or --vector), and `add` needs the documents' "
        "(vectors= or --vectors)."
    )


def _missing_reranker(name: str | None) -> UsageError:
    if name is None:
        return UsageError("--reranker-url needs the model's name there; add --reranker NAME")
    return UsageError(
        f"this index was built with the Python reranker {name}, which it cannot store; give that "
        "again, as in Retriever.open(path, reranker=...), or drop it with `learn --reranker ''`"
    )
