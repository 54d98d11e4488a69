"""A pretrained sentence encoder, run through ONNX with its own pooling, limit and prompts."""

import json
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.extras import require
from corpora.notes import progress

WEIGHTS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json")
SETTINGS = (
    "modules.json",
    "*Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)
# Only this publisher's models are looked for under another name: a fine-tuned model that kept
# its parent's name must never be swapped for the parent.
PUBLISHER, TWIN_PUBLISHER = "sentence-transformers/", "Xenova/"

BATCH_TOKENS = 1024  # padding included; small, so that the texts in a batch are of like length
CHUNK_TEXTS = 4096  # tokenised at a time, which bounds the memory

# Each takes one text's token vectors, (tokens, dimension). They are in the order in which
# sentence-transformers joins them.
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, axis=0, weights=np.arange(len(tokens)) + 1),
    "lasttoken": lambda tokens: tokens[-1],
}
POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}

_downloading = threading.Lock()


class Encoder:
    """Turns texts into unit vectors. `name` is a model hub name or a local folder.

    A model that was downloaded before is read from the hub's cache, without the network.
    One encoder may be used from many threads.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        runtime = require("onnxruntime", "encoder")
        tokenizers = require("tokenizers", "encoder")
        folder, weights = _locate(name)
        try:
            self._read_settings(folder)
            tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json")
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(self.max_tokens)
            self._tokenizer = tokenizer.compile()
            self._session = _start(runtime, weights)
            self._inputs = [node.name for node in self._session.get_inputs()]
            self._output = self._choose_output()
            self.dimension: int = self._embed([self._tokenizer.encode("a").ids], 0).shape[1]
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"cannot load the encoder {name}: {_first_line(error)}") from error

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        """Return float32 rows of unit length, shape (len(texts), dimension).

        Text past the model's limit is cut off. `query` chooses the model's prompt for queries
        instead of that for documents.
        """
        if isinstance(texts, str):
            raise UsageError("encode takes a list of texts, not one string")
        prompt = self._query_prompt if query else self._document_prompt
        # The prompt's tokens, less the closing one that the tokenizer puts after any text.
        skip = len(self._tokenize([prompt])[0]) - 1 if prompt and not self._pool_prompt else 0
        vectors = np.zeros((len(texts), self.dimension), dtype=np.float32)
        done = 0
        for start in range(0, len(texts), CHUNK_TEXTS):
            tokens = self._tokenize([prompt + text for text in texts[start : start + CHUNK_TEXTS]])
            for batch in _batches([len(ids) for ids in tokens]):
                if 0 < done < len(texts):
                    progress.info("Encoding text %s of %s", f"{done:,}", f"{len(texts):,}")
                vectors[start + batch] = self._embed([tokens[row] for row in batch], skip)
                done += len(batch)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.divide(vectors, lengths, out=vectors, where=lengths > 0)

    def _read_settings(self, folder: Path) -> None:
        modules = {
            module["type"].rpartition(".")[2]: module["path"]
            for module in _read_json(folder / "modules.json")
        }
        self._other_layers = sorted(set(modules) - {"Transformer", "Pooling", "Normalize"})

        pooling = _read_json(folder / modules.get("Pooling", "1_Pooling") / "config.json")
        modes = pooling.get("pooling_mode") or [
            mode
            for mode in POOLINGS
            if pooling.get(f"pooling_mode_{POOLING_FLAGS.get(mode, mode)}")
        ]
        self._modes = [modes] if isinstance(modes, str) else modes or ["mean"]
        if unknown := [mode for mode in self._modes if mode not in POOLINGS]:
            raise InputError(f"the encoder {self.name} has an unknown pooling, {unknown[0]!r}")
        self._pool_prompt = pooling.get("include_prompt", True)

        transformer = _read_json(folder / "sentence_bert_config.json")
        self._lowercase = transformer.get("do_lower_case", False)
        limits = (
            _read_json(folder / "tokenizer_config.json").get("model_max_length"),
            _read_json(folder / "config.json").get("max_position_embeddings"),
        )
        # "No limit" is written as 1e30.
        stated = [int(limit) for limit in limits if limit and 0 < limit < 1e9]
        self.max_tokens: int = transformer.get("max_seq_length") or min(stated, default=512)

        model = _read_json(folder / "config_sentence_transformers.json")
        prompts = model.get("prompts") or {}
        default = prompts.get(model.get("default_prompt_name")) or ""
        self._query_prompt = prompts.get("query") or default
        self._document_prompt = next(
            (prompts[key] for key in ("document", "passage", "corpus") if prompts.get(key)), default
        )

    def _choose_output(self) -> str:
        names = [node.name for node in self._session.get_outputs()]
        if not self._other_layers:
            return next(
                (n for n in names if n in ("last_hidden_state", "token_embeddings")), names[0]
            )
        if "sentence_embedding" not in names:
            raise InputError(
                f"the encoder {self.name} has a {self._other_layers[0]} layer that its ONNX file "
                "lacks; export it whole, with a sentence_embedding output"
            )
        return "sentence_embedding"

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        # The tokenizer refuses lone surrogates, which JSON and file names can hold.
        texts = [text.strip().encode(errors="replace").decode() for text in texts]
        if self._lowercase:
            texts = [text.lower() for text in texts]
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]

    def _embed(self, tokens: list[list[int]], skip: int) -> np.ndarray:
        ids = np.zeros((len(tokens), max(map(len, tokens))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, text in enumerate(tokens):
            ids[row, : len(text)] = text
            mask[row, : len(text)] = 1
        feed = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(ids),
            "position_ids": mask.cumsum(axis=1) - 1,
        }
        (states,) = self._session.run(
            [self._output], {name: feed[name] for name in self._inputs if name in feed}
        )
        if states.ndim == 2:  # the graph did the pooling
            return states
        return np.stack(
            [self._pool(states[row, : len(text)], skip) for row, text in enumerate(tokens)]
        )

    def _pool(self, states: np.ndarray, skip: int) -> np.ndarray:
        text = states[min(skip, len(states) - 1) :]
        return np.concatenate(
            [POOLINGS[mode](states if mode == "cls" else text) for mode in self._modes]
        )


def _batches(lengths: list[int]) -> Iterator[np.ndarray]:
    """Group rows of like length, so that little is padding. Rows with no tokens are left out."""
    order = np.argsort(lengths, kind="stable")[::-1][: np.count_nonzero(lengths)]
    while len(order):
        size = max(1, BATCH_TOKENS // lengths[order[0]])
        yield order[:size]
        order = order[size:]


def _start(runtime: Any, weights: Path) -> Any:
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    # onnxruntime has its own thread pool; hold it to the limit that NumPy and FAISS obey.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    return runtime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])


def _read_json(path: Path) -> Any:
    """A settings file's content; an absent file sets nothing."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def _locate(name: str) -> tuple[Path, Path]:
    """The folder of the model's settings, and its ONNX file."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        weights = _weights_in(folder)
        if weights is None or not (folder / "tokenizer.json").is_file():
            lacking = "tokenizer.json" if weights else " or ".join(WEIGHTS)
            raise InputError(f"the encoder folder {name} has no {lacking}")
        return folder, weights
    if name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise InputError(
            f"the encoder {name!r} is neither a folder nor a hub name such as "
            f"{PUBLISHER}all-MiniLM-L6-v2"
        )
    hub = require("huggingface_hub", "encoder")
    repos = [name]
    if name.startswith(PUBLISHER):
        repos.append(name.replace(PUBLISHER, TWIN_PUBLISHER, 1))
    with _downloading:
        return _cached(hub, repos) or _download(hub, repos)


def _weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


def _cached(hub: Any, repos: list[str]) -> tuple[Path, Path] | None:
    def find(repo: str, file: str) -> Path | None:
        try:
            path = hub.try_to_load_from_cache(repo, file)
        except ValueError:  # not a valid name, which the download will report
            return None
        return Path(path) if isinstance(path, str) else None

    # Another program may have cached part of the model, without its pooling and limit.
    needed = (*TOKENIZER, "modules.json") if repos[0].startswith(PUBLISHER) else TOKENIZER
    settings = [path for file in needed if (path := find(repos[0], file))]
    weights = [path for repo in repos for file in WEIGHTS if (path := find(repo, file))]
    return (settings[0].parent, weights[0]) if weights and len(settings) == len(needed) else None


def _download(hub: Any, repos: list[str]) -> tuple[Path, Path]:
    name = repos[0]
    progress.info("Downloading %s", name)
    try:
        with _quiet(hub):
            files = hub.list_repo_files(name)
            for file in files:
                if file in TOKENIZER or any(Path(file).match(pattern) for pattern in SETTINGS):
                    hub.hf_hub_download(name, file)
            folder = Path(hub.hf_hub_download(name, "tokenizer.json")).parent
            # The weights come last: once they are in the cache, the rest is too.
            for repo in repos:
                listed = files if repo == name else hub.list_repo_files(repo)
                for weights in (file for file in WEIGHTS if file in listed):
                    for file in listed:
                        if file.startswith(weights) and file != weights:  # a large model's data
                            hub.hf_hub_download(repo, file)
                    return folder, Path(hub.hf_hub_download(repo, weights))
    except Exception as error:  # the hub's and its HTTP client's errors share no narrower base
        raise InputError(
            f"cannot download the encoder {name} ({_first_line(error)}); "
            "check the name and the network, or give a local folder"
        ) from error
    raise InputError(f"{name} has no {WEIGHTS[0]}; export it to ONNX and give the folder")


@contextmanager
def _quiet(hub: Any) -> Iterator[None]:
    """Keep the hub client's progress bars and warnings off standard error."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    # The client warns when told to override this variable.
    bars = "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ
    bars = bars and not hub.utils.are_progress_bars_disabled()
    logger.setLevel(logging.CRITICAL)
    if bars:
        hub.utils.disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if bars:
            hub.utils.enable_progress_bars()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
