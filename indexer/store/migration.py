"""Open an index, and move one that an older release wrote to today's format, in one commit.

The segments are built again from the stored text. Only the vectors are taken from the old ones.
"""

import os
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import BusyError, StorageError
from corpora.notes import log, progress
from indexer.analysis.passages import Encoded, Passages
from indexer.encoders.given import NONE_GIVEN, GivenModels
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.store import codec, files
from indexer.store.files import pack, unpack
from indexer.store.manifest import FORMAT, Manifest
from indexer.store.pins import reword_pins
from indexer.store.sql import Tables
from indexer.store.store import Store

_RETRY_AFTER = 0.1  # seconds
_COMPARED = 4  # passages
_LEAST_SAMENESS = 0.99  # the cosine of two vectors that one encoder made of one text


def open_store(folder: Path, given: GivenModels = NONE_GIVEN) -> Store:
    """An older index that cannot be written, as on a full disk, is migrated in memory."""
    store = Store(folder, given)
    try:
        migrate(store)
        return store
    except StorageError as error:
        refusal = str(error)
        if not _old_manifest(store):
            raise
    copy = _ReadOnlyCopy(store, given, refusal)
    log.warning(
        f"{store.folder} has an older format, and is migrated in memory each time that it is "
        f"opened, until it can be written ({refusal})."
    )
    return copy


def migrate(store: Store) -> None:
    """Of several processes, one does the work and the others wait for it."""
    has_waited = False
    while _old_manifest(store):
        assert store.database.path
        if not os.access(store.database.path, os.W_OK):
            raise StorageError(f"cannot write {store.database.path}; check its permissions")
        try:
            with store.locked("migrate"):
                if old := _old_manifest(store):
                    _migrate_in_place(store, old)
        except BusyError:
            if not has_waited:
                log.info(f"Waiting for another process, to migrate {store.folder}.")
            has_waited = True
            time.sleep(_RETRY_AFTER)


def _old_manifest(store: Store) -> Manifest | None:
    if store.folder is None:
        return None
    with store.database.transaction(write=False) as connection:
        manifest = store.manifest(Tables(connection))
    return manifest if manifest.format < FORMAT else None


def _migrate_in_place(store: Store, old: Manifest) -> None:
    assert store.folder
    log.warning(
        f"Migrating {store.folder} from format {old.format} to {FORMAT}. This happens once, and "
        "older versions of hdilr cannot read the result."
    )
    with store.database.transaction(write=False) as connection:
        manifest, snapshot = _rebuilt(store.folder, old, Tables(connection))
    manifest = replace(manifest, previous=_way_back(store.folder, old))
    progress.info("Writing the index")
    _commit(store, manifest, snapshot)
    if old.format == 1 and snapshot.model.config.last_stage_depth:
        log.warning("Run `learn` to have sections and stop words searched too, as in a new index.")
    if not snapshot.model.analyzer.folds_scripts:
        log.warning("Run `learn` to find the other spellings of kana, Chinese and Hindi too.")


class _ReadOnlyCopy(Store):
    """An index that is migrated in memory. It refuses changes, as they would be lost."""

    def __init__(self, source: Store, given: GivenModels, refusal: str) -> None:
        super().__init__(None, given)
        assert source.folder
        self.origin, self._refusal = source.folder, refusal
        with source.database.transaction(write=False) as connection:
            tables = Tables(connection)
            manifest, snapshot = _rebuilt(source.folder, source.manifest(tables), tables)
            with self.database.transaction(write=False) as target:
                target.rollback()  # SQLite copies only into a database that is not in use.
                tables.copy_to(target)
        source.close()
        model, writable = replace(snapshot.model, given=given), Store(None)
        writable.database = self.database
        _commit(writable, manifest, Snapshot(model, snapshot.segments))
        self._loaded = writable._loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return open_store, (self.origin, self._given)

    def __deepcopy__(self, memo: dict[int, Any]) -> Store:
        return self

    def locked(self, purpose: str, **_: object) -> AbstractContextManager[None]:  # type: ignore[override]
        raise StorageError(self._refusal)

    def changing(self) -> AbstractContextManager[Tables]:  # type: ignore[override]
        raise StorageError(self._refusal)


def _commit(store: Store, manifest: Manifest, snapshot: Snapshot) -> None:
    with store.changing() as tables:
        tables.rebuild_fields()
        reword_pins(tables, snapshot.model.analyzer)
        store.commit(tables, manifest, snapshot)


def _rebuilt(folder: Path, old: Manifest, tables: Tables) -> tuple[Manifest, Snapshot]:
    assert old.model_file
    model = _converted(folder, old.format, old.model, old.model_file)
    manifest = replace(old, model_file=None, segments=[], live_file=None, previous=None)
    if not old.documents:
        return manifest, Snapshot(model, [])
    passages = Passages.build(tables.documents(), model.analyzer, model.layout)
    if model.encoding_width:
        stored = [_encoded(folder, entries[0]) for entries in old.segments]
        if old.format == 1 and model.can_encode:
            model = _checked_encoder(model, stored, tables)
        passages = passages.with_encodings_of(stored)
        if not _are_cut_alike(passages, stored):
            manifest = replace(manifest, borrowed_vectors=True)
    return manifest, Snapshot.build(passages, model)


def _converted(folder: Path, format: int, header: dict[str, Any], file: files.Entry) -> Model:
    from indexer.store.old_models import converted_model

    return converted_model(format, header, _verified_arrays(folder, file))


def _encoded(folder: Path, file: files.Entry) -> Encoded:
    arrays = _verified_arrays(folder, file)
    return Encoded(arrays["numbers"], arrays["spans"], arrays["encodings"])


def _verified_arrays(folder: Path, file: files.Entry) -> dict[str, np.ndarray]:
    """The new files' checksums would hide any damage."""
    files.verify(folder, file)
    return unpack(folder / file["name"])[0]


def _are_cut_alike(passages: Passages, stored: list[Encoded]) -> bool:
    numbers = np.concatenate([part.numbers for part in stored])
    spans = np.concatenate([part.spans for part in stored])
    return np.array_equal(spans[np.isin(numbers, passages.numbers)], passages.spans)


def _checked_encoder(model: Model, stored: list[Encoded], tables: Tables) -> Model:
    """Format 1 could not tell whether the files under its encoder's name had changed."""
    from indexer.store.old_models import without_its_encoder

    numbers, spans, encodings = max(stored, key=lambda part: len(part.numbers))
    rows = np.linspace(0, len(numbers) - 1, _COMPARED).astype(int).tolist()
    documents = tables.documents_by_number(numbers[rows].tolist())
    for row in rows:
        if (document := documents.get(int(numbers[row]))) and encodings[row].any():
            text = f"{document.title} {document.text[slice(*spans[row])]}".strip()
            if model.encode([text], query=False)[0] @ encodings[row] < _LEAST_SAMENESS:
                reason = "it gives the stored documents other vectors"
                return without_its_encoder(model, model.encoding_width, reason)
    return model


def _way_back(folder: Path, old: Manifest) -> dict[str, Any] | None:
    """The model that `learn --undo` restores, converted too. Damage to it stops nothing else."""
    if not (previous := old.previous):
        return None
    with suppress(StorageError):
        model = _converted(folder, previous["format"], previous["model"], previous["model_file"])
        return {
            "model": codec.model_header(model),
            "model_file": files.write(folder, "model", pack(codec.model_arrays(model))),
            "learned_from": previous["learned_from"],
            "changed": previous["changed"],
        }
    log.warning("The model that `learn --undo` would restore is damaged, and is left out.")
    return None
