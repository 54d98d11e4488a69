"""An encoder that the caller hands in, since an index cannot store code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from indexer.encoders.encoder import Encoder, EncoderIdentity
from indexer.encoders.loading import load_encoder


class GivenEncoder:
    """A function, an object or a model's folder. It is checked once against each identity."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._checked: dict[EncoderIdentity, Encoder] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenEncoder, (self.source,)

    def matching(self, identity: EncoderIdentity) -> Encoder:
        """The encoder, unless it is not the one with this identity."""
        if identity not in self._checked:
            self._checked[identity] = load_encoder(self.source, expected=identity)
        return self._checked[identity]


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
