"""Pretrained models on ONNX Runtime, each with its own pooling, limit and prompts."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from corpora.decoding import encodable
from corpora.extras import require
from corpora.notes import log, progress
from indexer.encoders.encoder import (
    EncoderIdentity,
    ModelError,
    as_model_error,
    unit_rows,
    with_prompt,
)
from indexer.encoders.model_files import ModelFiles
from indexer.encoders.model_settings import POOLINGS, ModelSettings

BATCH_TOKENS = 512  # padding included; small, so that the texts in a batch are of like length
CHUNK_TEXTS = 4096  # tokenised at a time, which bounds the memory
_MANY_TEXTS = 500  # past which progress is shown
_SENTENCE_OUTPUT = "sentence_embedding"
_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")


class PartialGraphError(ModelError):
    """The ONNX file lacks some of the model's layers."""


class OnnxEncoder:
    """An `Encoder` whose vector for a text depends on that text alone. Use `load_encoder`."""

    def __init__(
        self,
        name: str,
        files: ModelFiles,
        settings: ModelSettings,
        *,
        fingerprint: str,
        output: str | None,
        pool_in_graph: bool = True,
    ) -> None:
        self._name = name
        self._settings = settings
        with as_model_error(f"cannot load the encoder {name}:"):
            self._tokenizer = _load_tokenizer(files.folder / "tokenizer.json", settings.max_tokens)
            self._session = _start_session(files.weights_folder / files.weights)
            self._output = output or self._choose_output(pool_in_graph)
            probe = self._tokenize("a")
            self._graph_pools = self._run([probe]).ndim == 2
            self.dimension: int = self._embed([probe]).shape[1]
        self.identity = EncoderIdentity(
            name=name,
            dimension=self.dimension,
            fingerprint=fingerprint,
            revision=files.revisions[0],
            weights=files.weights,
            weights_revision=files.revisions[1],
            output=self._output,
            query_prompt=settings.query_prompt,
            passage_prompt=settings.passage_prompt,
        )

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        """Return float32 rows of unit length. Text past the model's limit is cut off."""
        settings = self._settings
        prompt = settings.query_prompt if query else settings.passage_prompt
        # The prompt's tokens, less the closing one that the tokenizer puts after any text.
        skip = len(self._tokenize(prompt)) - 1 if prompt and not settings.pool_prompt else 0
        vectors = np.zeros((len(texts), self.dimension), dtype=np.float32)
        done = 0
        for start in range(0, len(texts), CHUNK_TEXTS):
            chunk = with_prompt(prompt, texts[start : start + CHUNK_TEXTS])
            for rows, embedded in self._embed_batches(list(map(self._tokenize, chunk)), skip):
                vectors[start + rows] = embedded
                done += len(rows)
                if len(texts) > max(done, _MANY_TEXTS):
                    progress.info("Encoding text %s of %s", f"{done:,}", f"{len(texts):,}")
        return unit_rows(self._name, vectors)

    def note_guesses(self) -> None:
        """Tell the user about each setting that the model's files left open."""
        if not (self._settings.pooling_is_stated or self._graph_pools):
            log.warning(
                "The encoder %s does not state its pooling, so the mean of its tokens is a guess. "
                "If it was trained with another, add its 1_Pooling/config.json.",
                self._name,
            )
        if not self._settings.length_is_stated:
            log.warning(
                "The encoder %s does not state the length that it was trained on, so %d tokens is "
                "a guess. To set another, give max_seq_length in its sentence_bert_config.json.",
                self._name,
                self._settings.max_tokens,
            )

    def _choose_output(self, pool_in_graph: bool) -> str:
        names = [node.name for node in self._session.get_outputs()]
        layers = self._settings.other_layers
        # An exported graph pools over the prompt too, even when the model should leave it out.
        if _SENTENCE_OUTPUT in names and (layers or (pool_in_graph and self._settings.pool_prompt)):
            return _SENTENCE_OUTPUT
        if layers:
            raise PartialGraphError(
                f"the encoder {self._name} has a {layers[0]} layer that its ONNX file "
                f"lacks; export it whole, with a {_SENTENCE_OUTPUT} output"
            )
        return next((name for name in names if name in _TOKEN_OUTPUTS), names[0])

    def _tokenize(self, text: str) -> list[int]:
        # The tokenizer refuses lone surrogates, which JSON and file names can hold.
        text = encodable(text.strip())
        return self._tokenizer.encode(text.lower() if self._settings.lowercase else text).ids

    @cached_property
    def _batch_tokens(self) -> int:
        """The size of a batch, which is one text if the graph lets texts affect each other.

        An int8 graph usually does, because it scales its activations by the whole batch's range.
        """
        texts = [self._tokenize("a short text"), self._tokenize("another, of 7 or more tokens!")]
        alone = np.concatenate([self._embed([text]) for text in texts])
        try:
            error = np.abs(self._embed(texts) - alone).max()
        except ModelError:  # the graph was exported for one text at a time
            return 1
        return BATCH_TOKENS if error <= 1e-5 * np.abs(alone).max() else 1

    def _embed_batches(
        self, tokens: list[list[int]], skip: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows and the vectors of each batch. Each thread runs whole batches."""

        def embed(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return rows, self._embed([tokens[row] for row in rows], skip)

        size = self._batch_tokens if len(tokens) > 1 else 1
        return _in_threads(embed, list(_batches_by_length([len(ids) for ids in tokens], size)))

    def _embed(self, tokens: list[list[int]], skip: int = 0) -> np.ndarray:
        states = self._run(tokens)
        if self._graph_pools:
            return states
        return np.stack(
            [self._pool(states[row, : len(text)], skip) for row, text in enumerate(tokens)]
        )

    def _run(self, tokens: list[list[int]]) -> np.ndarray:
        ids = np.zeros((len(tokens), max(map(len, tokens))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, text in enumerate(tokens):
            ids[row, : len(text)] = text
            mask[row, : len(text)] = 1
        with as_model_error(f"cannot run the encoder {self._name}:"):
            return _output_of(self._session, self._output, ids, mask, np.zeros_like(ids))

    def _pool(self, states: np.ndarray, skip: int) -> np.ndarray:
        text = states[min(skip, len(states) - 1) :]
        return np.concatenate(
            [POOLINGS[mode](states if mode == "cls" else text) for mode in self._settings.poolings]
        )


class OnnxCrossEncoder:
    """It runs one pair at a time, so that a score depends on that pair alone."""

    def __init__(self, name: str, files: ModelFiles, max_tokens: int) -> None:
        with as_model_error(f"cannot load the reranker {name}:"):
            self._tokenizer = _load_tokenizer(files.folder / "tokenizer.json", max_tokens)
            self._session = _start_session(files.weights_folder / files.weights)

    def __call__(self, query: str, texts: list[str]) -> list[np.ndarray]:
        """The logits of each text."""
        output = self._session.get_outputs()[0].name

        def logits(text: str) -> np.ndarray:
            pair = self._tokenizer.encode(query, text)
            ids, sides = np.array([[pair.ids], [pair.type_ids]], np.int64)
            return _output_of(self._session, output, ids, np.ones_like(ids), sides)[0]

        return list(_in_threads(logits, texts))


def _output_of(
    session: Any, output: str, ids: np.ndarray, mask: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": sides}
    feed["position_ids"] = mask.cumsum(axis=1) - 1
    wanted = {node.name for node in session.get_inputs()}
    return session.run([output], {name: feed[name] for name in wanted & feed.keys()})[0]


def _in_threads(work: Callable[[Any], Any], tasks: list) -> Iterator[Any]:
    threads = min(_thread_count(), len(tasks))
    if threads <= 1:
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def _batches_by_length(lengths: list[int], batch_tokens: int) -> Iterator[np.ndarray]:
    """Group rows of like length, so that little is padding. Rows with no tokens are left out."""
    order = np.argsort(lengths, kind="stable")[::-1][: np.count_nonzero(lengths)]
    while len(order):
        size = max(1, batch_tokens // lengths[order[0]])
        yield order[:size]
        order = order[size:]


def _thread_count() -> int:
    """The limit that NumPy and FAISS obey, or else the cores that this process may use."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _load_tokenizer(path: Path, max_tokens: int) -> Any:
    tokenizers = require("tokenizers", "encoder")
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_tokens)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer


def _start_session(weights: Path) -> Any:
    runtime = require("onnxruntime", "encoder")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    # Threads that each take a batch waste less time than threads that share every operator,
    # and a session with no threads of its own still works in a forked child.
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
