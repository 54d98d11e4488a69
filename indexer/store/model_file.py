"""A model in one file of its own, without the documents."""

import os
from collections.abc import Sequence
from pathlib import Path

from corpora.errors import StorageError
from indexer.arrays.named_arrays import nested, under
from indexer.index.lexicon import Lexicon
from indexer.model.model import Model
from indexer.store import files
from indexer.store.codecs import CODECS
from indexer.store.manifest import check_format
from indexer.store.packs import checksum, pack, unpack


def write_model(model: Model, path: Path, lexicons: Sequence[Lexicon] = ()) -> None:
    """A file that is already there is replaced only once the new one is whole.

    The `lexicons` go with the model, so that queries to another engine can be corrected.
    """
    codec = CODECS[model.format]
    arrays, header = codec.model_arrays(model), codec.model_header(model)
    if lexicons:
        arrays = {**arrays, **nested("lexicon", Lexicon.merged(lexicons).arrays)}
    whole = {"format": model.format, "model": header, "sha256": checksum(arrays, header)}
    partial = path.parent / f".{path.name}.{os.urandom(4).hex()}"
    try:
        try:
            files.write_synced(partial, pack(arrays, whole))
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
    return CODECS[header["format"]].read_model(header["model"], arrays)


def read_lexicons(path: Path) -> tuple[Lexicon, ...]:
    """The words in a file that `read_model` has accepted."""
    arrays = under("lexicon", unpack(path)[0])
    return (Lexicon.standing_alone(arrays),) if arrays else ()


def fingerprint(model: Model, layout: int) -> str:
    """A short name that differs for every model, and for each layout of it in an engine."""
    codec, config = CODECS[model.format], model.config
    # Collections of format 1 were named with a whole number for the title's weight.
    weighting = [*config.bm25, round(config.field_weights["title"])]
    return checksum(codec.model_arrays(model), [layout, weighting, codec.model_header(model)])[:16]
