"""A reranker reads a query together with a passage, and says how well the passage answers it."""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from corpora.decoding import encodable
from corpora.errors import UsageError
from indexer.encoders.arrays import as_array
from indexer.encoders.encoder import ModelError, as_model_error
from indexer.encoders.function import is_a, name_of
from indexer.encoders.model_files import FLOAT_WEIGHTS, TORCH_WEIGHTS, locate
from indexer.encoders.model_settings import is_cross_encoder, longest_input
from indexer.encoders.onnx import OnnxCrossEncoder
from indexer.encoders.pytorch import TorchCrossEncoder
from indexer.encoders.remote import Address, RemoteModel

_REMEMBERED = 50_000  # scores, in about 7 MB; teaching asks for most of its own several times
_LONGEST_QUERY, _LONGEST_TEXT = 1_000, 4_000  # characters that are read
_SUREST = 1e-6  # how near to 0 or 1 a probability may come


class Reranker:
    """It checks and remembers scores, so a later page costs nothing. Threads may share it."""

    def __init__(self, name: str, score: Callable[[str, list[str]], Any]) -> None:
        self.name, self._score = name, score
        self._known: dict[bytes, float] = {}
        self._turn = threading.Lock()

    def log_odds(self, query: str, texts: Sequence[str]) -> np.ndarray:
        """A score for each text. If all lie from 0 to 1, they are taken as probabilities."""
        query = encodable(query[:_LONGEST_QUERY])
        texts = [encodable(text[:_LONGEST_TEXT]) for text in texts]
        keys = {text: hashlib.sha256(repr((query, text)).encode()).digest()[:16] for text in texts}
        known = {text: self._known.get(key) for text, key in keys.items()}
        if new := [text for text, score in known.items() if score is None]:
            scores = self._checked_scores(query, new)
            with self._turn:
                if len(self._known) > _REMEMBERED:
                    self._known = dict(list(self._known.items())[_REMEMBERED // 2 :])
                for text, score in zip(new, scores, strict=True):
                    known[text] = self._known.setdefault(keys[text], score)
        found = np.array([known[text] for text in texts], np.float64)
        if ((found < 0) | (found > 1)).any():
            return found
        found = found.clip(_SUREST, 1 - _SUREST)
        return np.log(found / (1 - found))

    def _checked_scores(self, query: str, texts: list[str]) -> list[float]:
        with as_model_error(f"the reranker {self.name} failed with"):
            returned = self._score(query, list(texts))
        try:
            scores = as_array(returned).astype(np.float64)
        except (RuntimeError, TypeError, ValueError) as error:
            raise ModelError(f"the reranker {self.name} must return numbers") from error
        if scores.shape == (len(texts), 2):  # the logits of "no" and "yes"
            scores = scores[:, 1] - scores[:, 0]
        if scores.shape not in ((len(texts),), (len(texts), 1)):
            raise ModelError(
                f"the reranker {self.name} must return one number for each text, but for "
                f"{len(texts)} it returned an array of shape {scores.shape}"
            )
        if not np.isfinite(scores).all():
            raise ModelError(f"the reranker {self.name} returned NaN or infinity")
        return scores.ravel().tolist()


def load_reranker(source: Any, address: Address | None = None) -> Reranker:
    """From a hub name, a folder, a name at an address, a CrossEncoder, or a function."""
    if address:
        return Reranker(source, RemoteModel(source, address).rerank)
    if is_a(source, "CrossEncoder"):
        return Reranker(name_of(source), TorchCrossEncoder(source))
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, type) or is_a(source, "SentenceTransformer") or not callable(source):
            raise UsageError(
                "reranker must be a hub name, a folder, a CrossEncoder, or a function from a "
                f"query and texts to a score for each text, not {name_of(source)}"
            )
        return Reranker(name_of(source), source)
    name = os.fspath(source)
    # Float weights give the same scores in either runtime, so every machine ranks alike.
    files = locate(name, (*FLOAT_WEIGHTS, TORCH_WEIGHTS), None, "reranker")
    if not is_cross_encoder(files.folder):
        raise ModelError(
            f"the reranker {name} is no cross-encoder, such as "
            "cross-encoder/ms-marco-MiniLM-L6-v2; a model that gives vectors goes in --encoder"
        )
    if files.weights == TORCH_WEIGHTS:
        return Reranker(name, TorchCrossEncoder.load(name, files.folder))
    return Reranker(name, OnnxCrossEncoder(name, files, longest_input(files.folder)))
