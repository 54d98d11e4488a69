"""Find a pretrained model's files in a folder, in the hub's cache or on the hub."""

import hashlib
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.extras import require
from corpora.notes import progress
from indexer.encoders.encoder import EncoderIdentity, changed_encoder

FLOAT_WEIGHTS = ("onnx/model.onnx", "model.onnx")
INT8_WEIGHTS = (
    "onnx/model_quantized.onnx",
    "onnx/model_int8.onnx",
    "onnx/model_quint8_avx2.onnx",
    "model_quantized.onnx",
)
_TOKENIZER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_POOLING_FILES = ("modules.json", "*Pooling/config.json", "sentence_bert_config.json")
_PROMPT_FILE = "config_sentence_transformers.json"  # not fingerprinted: the prompts are stored
# Only this publisher's models are looked for under another name: a fine-tuned model that kept
# its parent's name must never be swapped for the parent.
_PUBLISHER, _ONNX_PUBLISHER = "sentence-transformers/", "Xenova/"
_WITHOUT_ONNX = (
    "; export it to ONNX and give the folder, or in Python give encoder= the loaded model"
)

_downloading = threading.Lock()


@dataclass(frozen=True)
class ModelFiles:
    folder: Path  # holds the tokenizer and the settings
    weights_folder: Path
    weights: str  # the ONNX file's path inside weights_folder
    from_hub: bool

    @property
    def revisions(self) -> tuple[str | None, str | None]:
        """The hub's commits of the settings and of the weights, which name their folders."""
        return (self.folder.name, self.weights_folder.name) if self.from_hub else (None, None)

    def fingerprint(self) -> str:
        """A digest of the files that decide the vectors, wherever they are kept."""
        graph = self.weights_folder / self.weights
        paths = [
            path
            for pattern in (*_TOKENIZER_FILES, *_POOLING_FILES)
            for path in sorted(self.folder.glob(pattern))
        ]
        # A large model keeps its tensors beside the graph, as model.onnx_data or model.onnx.data.
        paths += [graph, *sorted(graph.parent.glob(f"{graph.name}?data*"))]
        digest = hashlib.sha256()
        try:
            for path in paths:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        return digest.hexdigest()


def locate(name: str, choices: Sequence[str], expected: EncoderIdentity | None) -> ModelFiles:
    """The files of a folder or a hub model, with the first of the ONNX `choices` that it has."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return _in_folder(name, folder, choices, expected)
    if name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise InputError(
            f"the encoder {name!r} is neither a folder nor a hub name such as "
            f"{_PUBLISHER}all-MiniLM-L6-v2"
        )
    model = _HubModel(name)
    with _downloading:
        if expected and expected.revision:
            revisions = (expected.revision, expected.weights_revision)
            # If that revision is gone, the newest one may still have the same fingerprint.
            with suppress(InputError):
                return model.cached(choices, *revisions) or model.download(choices, *revisions)
        preferred = [file for file in choices if file in INT8_WEIGHTS] or choices
        try:
            return model.cached(preferred) or model.download(choices)
        except InputError:
            if files := model.cached(choices):  # without a network, float weights will do
                return files
            raise


def _in_folder(
    name: str, folder: Path, choices: Sequence[str], expected: EncoderIdentity | None
) -> ModelFiles:
    weights = next((file for file in choices if (folder / file).is_file()), None)
    if weights and (folder / "tokenizer.json").is_file():
        return ModelFiles(folder, folder, weights, from_hub=False)
    if expected:
        raise changed_encoder(name, f"it has no {'tokenizer.json' if weights else choices[0]}")
    lacking = "tokenizer.json" if weights else " or ".join(FLOAT_WEIGHTS)
    raise InputError(
        f"the encoder folder {name} has no {lacking}{'' if weights else _WITHOUT_ONNX}"
    )


class _HubModel:
    """A model on the hub, whose ONNX files may be in a second repository."""

    def __init__(self, name: str) -> None:
        self._hub = require("huggingface_hub", "encoder")
        self._name = name
        self._repos = [name]
        if name.startswith(_PUBLISHER):
            self._repos.append(name.replace(_PUBLISHER, _ONNX_PUBLISHER, 1))

    def cached(
        self,
        choices: Sequence[str],
        revision: str | None = None,
        weights_revision: str | None = None,
    ) -> ModelFiles | None:
        # Another program may have cached part of the model, without its pooling and limit.
        needed = _TOKENIZER_FILES + (("modules.json",) if len(self._repos) > 1 else ())
        folders = [self._cached_folder(self._name, file, revision) for file in needed]
        if folders[0] is None or not all(folders):
            return None
        for weights in choices:
            for repo in self._repos:
                if weights_folder := self._cached_folder(repo, weights, weights_revision):
                    return ModelFiles(folders[0], weights_folder, weights, from_hub=True)
        return None

    def download(
        self,
        choices: Sequence[str],
        revision: str | None = None,
        weights_revision: str | None = None,
    ) -> ModelFiles:
        progress.info("Downloading %s", self._name)
        settings = [*_TOKENIZER_FILES, *_POOLING_FILES, _PROMPT_FILE]
        try:
            with _quiet(self._hub):
                listings = {repo: self._listing(repo, weights_revision) for repo in self._repos}
                folder = self._snapshot(self._name, revision, settings)
                for weights in choices:
                    for repo in (repo for repo in self._repos if weights in listings[repo]):
                        # The graph comes last, so once it is in the cache, the rest is too.
                        if data := [f for f in listings[repo] if f.startswith(weights)][1:]:
                            self._snapshot(repo, weights_revision, data)
                        weights_folder = self._snapshot(repo, weights_revision, [weights])
                        return ModelFiles(folder, weights_folder, weights, from_hub=True)
        except Exception as error:  # the hub's and its HTTP client's errors share no narrower base
            raise InputError(
                f"cannot download the encoder {self._name} ({first_line(error)}); "
                "check the name and the network, or give a local folder"
            ) from error
        wanted = FLOAT_WEIGHTS[0] if FLOAT_WEIGHTS[0] in choices else choices[0]
        raise InputError(f"{self._name} has no {wanted}{_WITHOUT_ONNX}")

    def _cached_folder(self, repo: str, file: str, revision: str | None) -> Path | None:
        try:
            path = self._hub.try_to_load_from_cache(repo, file, revision=revision)
        except ValueError:  # not a valid name, which the download will report
            return None
        return Path(path).parents[file.count("/")] if isinstance(path, str) else None

    def _listing(self, repo: str, revision: str | None) -> list[str]:
        try:
            return sorted(self._hub.list_repo_files(repo, revision=revision))
        except self._hub.errors.HfHubHTTPError:
            # Not every model has a second repository, and a revision is in only one of the two.
            if repo == self._name and revision is None:
                raise
            return []

    def _snapshot(self, repo: str, revision: str | None, files: list[str]) -> Path:
        return Path(self._hub.snapshot_download(repo, revision=revision, allow_patterns=files))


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


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
