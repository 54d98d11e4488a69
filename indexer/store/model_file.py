"""A model in one file of its own, without the documents."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from corpora.errors import StorageError
from indexer.arrays.named_arrays import nested, under
from indexer.index.lexicon import Lexicon
from indexer.model.model import Model
from indexer.store import codec, files
from indexer.store.files import checksum, pack, unpack
from indexer.store.manifest import FORMAT, check_format
from indexer.store.pins import Pin


def write_model(
    model: Model,
    path: Path,
    lexicons: Sequence[Lexicon] = (),
    mode: int = 0o666,
    pins: Sequence[Pin] = (),
) -> None:
    """A file that is already there is replaced only once the new one is whole.

    The `lexicons` and `pins` go with the model, for the clients of a published collection.
    """
    arrays, header = codec.model_arrays(model), codec.model_header(model)
    if lexicons:
        arrays = {**arrays, **nested("lexicon", Lexicon.merged(lexicons).arrays)}
    if pins:
        arrays = {**arrays, "pins": np.frombuffer(json.dumps(pins).encode(), np.uint8)}
    whole = {"format": FORMAT, "model": header, "sha256": checksum(arrays, header)}
    partial = path.parent / f".{path.name}.{os.urandom(4).hex()}"
    try:
        try:
            files.write_synced(partial, pack(arrays, whole), mode)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def read_model(path: Path) -> Model:
    try:
        arrays, header = unpack(path)
    except OSError as error:
        raise StorageError(f"cannot read the model {path}: {error.strerror}") from error
    if not isinstance(header, dict) or "format" not in header:
        raise StorageError(f"{path} is no saved model; write one with `export --model`")
    check_format(header["format"], path)
    if header.get("sha256") != checksum(arrays, header.get("model")):
        raise StorageError(f"{path} fails its checksum; save the model again")
    if header["format"] < FORMAT:
        from indexer.store.old_models import converted_model

        return converted_model(header["format"], header["model"], arrays)
    return codec.read_model(header["model"], arrays)


def read_lexicons(path: Path) -> tuple[Lexicon, ...]:
    """The words in a file that `read_model` has accepted."""
    arrays, header = unpack(path)
    if not (words := under("lexicon", arrays)):
        return ()
    if header["format"] < FORMAT:
        from indexer.store.old_models import converted_lexicon

        return (converted_lexicon(words),)
    return (Lexicon.standing_alone(words),)


def read_pins(path: Path) -> list[Pin]:
    """The pins in a file that `read_model` has accepted."""
    stored = unpack(path)[0].get("pins")
    return [] if stored is None else list(map(Pin._make, json.loads(stored.tobytes())))


def fingerprint(model: Model, layout: int) -> str:
    """A short name that differs for every model, and for each layout of it in an engine."""
    if model.published_as and layout == 1:  # the only layout that older formats were published in
        return model.published_as
    return checksum(codec.model_arrays(model), [layout, codec.model_header(model)])[:16]
