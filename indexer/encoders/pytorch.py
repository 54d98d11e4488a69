"""Models that ONNX Runtime cannot run, through sentence-transformers."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corpora.extras import require
from indexer.encoders.encoder import EncoderIdentity, as_model_error
from indexer.encoders.function import FunctionEncoder
from indexer.encoders.model_files import ModelFiles

_EXTRA = "sentence-transformers"


class TorchEncoder:
    """An `Encoder` that is known by its files. Use `load_encoder`."""

    def __init__(
        self, name: str, files: ModelFiles, prompts: tuple[str, str], fingerprint: str
    ) -> None:
        model = _load("SentenceTransformer", f"encoder {name}", files.folder)
        model.prompts, model.default_prompt_name = {}, None  # The stored ones alone apply.
        self._encoder = FunctionEncoder(model, *prompts, None, name=name)
        self._turn = threading.Lock()  # Its tokenizer fails if threads share it.
        self.dimension = self._encoder.dimension
        self.identity: EncoderIdentity = replace(
            self._encoder.identity,
            probe=(),
            fingerprint=fingerprint,
            revision=files.revisions[0],
            weights=files.weights,
        )

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        with self._turn:
            return self._encoder.encode(texts, query=query)


class TorchCrossEncoder:
    def __init__(self, model: Any) -> None:
        self._model, self._turn = model, threading.Lock()

    @classmethod
    def load(cls, name: str, folder: Path) -> "TorchCrossEncoder":
        return cls(_load("CrossEncoder", f"reranker {name}", folder))

    def __call__(self, query: str, texts: Sequence[str]) -> Any:
        """Its logits. Small batches of like length waste little on padding."""
        order = np.argsort(list(map(len, texts)), kind="stable")
        pairs = [(query, texts[place]) for place in order]
        size = 4 if self._model.device.type == "cpu" else len(pairs)
        options = {"activation_fn": lambda logits: logits, "show_progress_bar": False}
        with self._turn:
            return self._model.predict(pairs, batch_size=size, **options)[order.argsort()]


def _load(kind: str, what: str, folder: Path) -> Any:
    library = require("sentence_transformers", _EXTRA)
    logs = require("transformers", _EXTRA).logging
    had_bars = logs.is_progress_bar_enabled()
    try:
        logs.disable_progress_bar()
        with as_model_error(f"cannot load the {what}:"):
            return getattr(library, kind)(str(folder), local_files_only=True)
    finally:
        if had_bars:
            logs.enable_progress_bar()
