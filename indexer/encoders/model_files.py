"""Find a pretrained model's files in a folder, in the hub's cache or on the hub."""

import hashlib
import logging
import mmap
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from corpora.extras import check_installed, require
from corpora.notes import progress
from indexer.encoders.encoder import EncoderIdentity, ModelError, as_model_error, changed_encoder
from indexer.encoders.model_settings import is_static

FLOAT_WEIGHTS = ("onnx/model.onnx", "model.onnx")
INT8_WEIGHTS = (
    "onnx/model_quantized.onnx",
    "onnx/model_int8.onnx",
    "onnx/model_quint8_avx2.onnx",
    "model_quantized.onnx",
)
# This stands for all of a model's safetensors files. PyTorch's older format is a pickle.
TORCH_WEIGHTS = "model.safetensors"
_TENSORS = ("*.safetensors", "0_*/*.safetensors")
_LAYER_FILES = ("[0-9]*_*/*.json", "[1-9]*_*/*.safetensors")
# Where an ONNX graph names a file of tensors: the key "location", and a value after its length.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff]\x01)")
_TOKENIZER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_POOLING_FILES = ("modules.json", "*Pooling/config.json", "sentence_bert_config.json")
_PROMPT_FILE = "config_sentence_transformers.json"  # not fingerprinted: the prompts are stored
# Only this publisher's models are looked for under another name: a fine-tuned model that kept
# its parent's name must never be swapped for the parent.
_PUBLISHER, _ONNX_PUBLISHER = "sentence-transformers/", "Xenova/"
_OFFLINE = "; check the name and the network, or give a local folder"
_WITHOUT_WEIGHTS = "; save it with either kind of weights, or in Python give the loaded model"

_downloading = threading.Lock()


@dataclass(frozen=True)
class ModelFiles:
    folder: Path  # holds the tokenizer and the settings
    weights_folder: Path
    weights: str  # the ONNX file's path inside weights_folder, or TORCH_WEIGHTS
    from_hub: bool

    @property
    def revisions(self) -> tuple[str | None, str | None]:
        """The hub's commits of the settings and of the weights, which name their folders."""
        return (self.folder.name, self.weights_folder.name) if self.from_hub else (None, None)

    def fingerprint(self, *, as_format_2: bool = False) -> str:
        """A digest of the files that decide the vectors, wherever they are kept."""
        patterns: tuple[str, ...] = (*_TOKENIZER_FILES, *_POOLING_FILES)
        if self.weights == TORCH_WEIGHTS:
            patterns += (*_LAYER_FILES, *_TENSORS)
        paths = [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]
        if self.weights != TORCH_WEIGHTS:
            graph = self.weights_folder / self.weights
            paths += [graph, *sorted(graph.parent.glob(f"{graph.name}?data*"))]
            paths += [] if as_format_2 else [p for p in _external_files(graph) if p not in paths]
        digest = hashlib.sha256()
        try:
            for path in paths:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise ModelError(f"cannot read {error.filename}: {error.strerror}") from error
        return digest.hexdigest()


def _external_files(graph: Path) -> list[Path]:
    """The files beside a large graph that hold its tensors. It may give them any names."""
    with (
        suppress(OSError, ValueError),  # Loading the graph will say what is wrong with it.
        graph.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        ends = [(found.end(), found[1][0]) for found in _LOCATION.finditer(data)]
        names = sorted({Path(data[end : end + size].decode()) for end, size in ends})
        return [graph.parent / n for n in names if not n.is_absolute() and ".." not in n.parts]
    return []


def _has_tensors(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _TENSORS)


def locate(
    name: str, choices: Sequence[str], expected: EncoderIdentity | None, role: str = "encoder"
) -> ModelFiles:
    """The files of a folder or a hub model, with the first of the `choices` that it has."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return _in_folder(name, folder, choices, expected, role)
    if name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise ModelError(
            f"the {role} {name!r} is neither a folder nor a hub name such as publisher/model; "
            f"for a model that runs at an address, add --{role}-url"
        )
    model = _HubModel(name, role)
    with _downloading:
        if expected and expected.revision:
            revisions = (expected.revision, expected.weights_revision)
            # If that revision is gone, the newest one may still have the same fingerprint.
            with suppress(ModelError):
                return model.cached(choices, *revisions) or model.download(choices, *revisions)
        preferred = [file for file in choices if file in INT8_WEIGHTS] or list(choices)
        if TORCH_WEIGHTS in preferred and not find_spec("sentence_transformers"):
            preferred.remove(TORCH_WEIGHTS)
        try:
            return model.cached(preferred) or model.download(choices)
        except ModelError:
            if files := model.cached(choices):  # without a network, any weights will do
                return files
            raise


def _in_folder(
    name: str, folder: Path, choices: Sequence[str], expected: EncoderIdentity | None, role: str
) -> ModelFiles:
    graph = next((file for file in _graphs(choices, folder) if (folder / file).is_file()), None)
    if graph and (folder / "tokenizer.json").is_file():
        return ModelFiles(folder, folder, graph, from_hub=False)
    if TORCH_WEIGHTS in choices and _has_tensors(folder):
        return ModelFiles(folder, folder, TORCH_WEIGHTS, from_hub=False)
    if expected and expected.weights:
        raise changed_encoder(name, f"it has no {'tokenizer.json' if graph else choices[0]}")
    lacking = f"{FLOAT_WEIGHTS[0]} or {TORCH_WEIGHTS}{_WITHOUT_WEIGHTS}"
    raise ModelError(f"the {role} folder {name} has no {'tokenizer.json' if graph else lacking}")


def _graphs(choices: Sequence[str], folder: Path) -> list[str]:
    """A static model's graph takes other inputs than a transformer's."""
    return [] if is_static(folder) else [file for file in choices if file != TORCH_WEIGHTS]


class _HubModel:
    """A model on the hub, whose ONNX files may be in a second repository."""

    def __init__(self, name: str, role: str) -> None:
        self._hub = require("huggingface_hub", "encoder")
        self._name, self._role = name, role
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
        if (folder := folders[0]) and all(folders):
            for weights, repo in product(_graphs(choices, folder), self._repos):
                found = self._cached_folder(repo, weights, weights_revision)
                if found and all(map(Path.exists, _external_files(found / weights))):
                    return ModelFiles(folder, found, weights, from_hub=True)
        layers = self._cached_folder(self._name, "modules.json", revision)
        folder = layers if layers and is_static(layers) else folder if all(folders) else None
        if TORCH_WEIGHTS in choices and folder and _has_tensors(folder):
            return ModelFiles(folder, folder, TORCH_WEIGHTS, from_hub=True)
        return None

    def download(
        self,
        choices: Sequence[str],
        revision: str | None = None,
        weights_revision: str | None = None,
    ) -> ModelFiles:
        progress.info("Downloading %s", self._name)
        settings = [*_TOKENIZER_FILES, *_POOLING_FILES, _PROMPT_FILE]
        failure = f"cannot download the {self._role} {self._name}:"
        with as_model_error(failure, _OFFLINE), _quiet(self._hub):
            listings = {repo: self._listing(repo, weights_revision) for repo in self._repos}
            folder = self._snapshot(self._name, revision, settings)
            for weights, repo in product(_graphs(choices, folder), self._repos):
                if weights in listings[repo] and (folder / "tokenizer.json").exists():
                    found = self._snapshot(repo, weights_revision, [weights])
                    data = [p.relative_to(found) for p in _external_files(found / weights)]
                    if data:
                        self._snapshot(repo, found.name, [p.as_posix() for p in data])
                    return ModelFiles(folder, found, weights, from_hub=True)
            has_tensors = any(file.endswith(".safetensors") for file in listings[self._name])
            if TORCH_WEIGHTS in choices and has_tensors:
                check_installed("sentence_transformers", "sentence-transformers")
                # The weights come last, so once they are in the cache, the rest is too.
                for patterns in (["*.json", "*.txt", "*.model", *_LAYER_FILES], [*_TENSORS]):
                    self._snapshot(self._name, folder.name, patterns)
                return ModelFiles(folder, folder, TORCH_WEIGHTS, from_hub=True)
        wanted = f"{FLOAT_WEIGHTS[0]} or {TORCH_WEIGHTS}" if len(choices) > 2 else choices[0]
        raise ModelError(f"the {self._role} {self._name} has no {wanted}{_WITHOUT_WEIGHTS}")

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
