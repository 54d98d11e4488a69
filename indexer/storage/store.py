"""Reading one commit of an index, and making the next."""

import copy
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpora.errors import StorageError
from indexer.model.model import Model
from indexer.storage import database, files, lock
from indexer.storage.manifest import Manifest
from indexer.storage.packs import pack, unpack
from indexer.storage.segment import Segment
from indexer.storage.snapshot import Snapshot
from indexer.storage.tables import Tables, checksum


class Commit(NamedTuple):
    tables: Tables
    manifest: Manifest
    snapshot: Snapshot


class _Loaded(NamedTuple):
    body: str
    manifest: Manifest
    snapshot: Snapshot


class Store:
    """An index in a folder or, with None, in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder and folder.expanduser().absolute()
        self.database = database.Database(self.folder)
        self._loaded: _Loaded | None = None
        self._stand_in: Snapshot | None = None
        self._memory_writer = threading.Lock()

    def viewed_as(self, snapshot: Snapshot) -> "Store":
        """The same documents under another snapshot, for reading."""
        view = copy.copy(self)
        view._stand_in = snapshot
        return view

    @contextmanager
    def reading(self) -> Iterator[Commit]:
        """The latest commit, which stays whole until the block ends, whatever a writer does."""
        failed_on = None
        while True:
            with self.database.transaction(write=False) as connection:
                body = self.manifest_body(connection)
                try:
                    _, manifest, snapshot = self._load(body)
                except (StorageError, OSError) as error:
                    # A writer may have just swept this commit's files; then there is a newer one.
                    if body == failed_on:
                        raise self._explained(error, "read") from None
                    failed_on = body
                    continue
                yield Commit(Tables(connection), manifest, self._stand_in or snapshot)
                return

    @contextmanager
    def locked(self, purpose: str, *, create: bool = False) -> Iterator[None]:
        """Be the one writer. With `create`, make the index's folder if need be."""
        if self.folder is None:
            with self._memory_writer:
                self.database.create()
                yield
            return
        try:
            new = create and _claim(self.folder)
            if not create and not (self.folder / database.NAME).exists():
                raise database.no_index(self.folder)
            with lock.held(self.folder, purpose):
                try:
                    if create:
                        self.database.create()
                    yield
                except BaseException:
                    self._clear_up(self.folder, new)
                    raise
        except OSError as error:
            raise self._explained(error, "write") from error

    @contextmanager
    def changing(self) -> Iterator[Tables]:
        """Change the tables; unless the block calls `commit`, nothing is kept."""
        with self.database.transaction(write=True) as connection:
            yield Tables(connection)

    def last_manifest(self, tables: Tables) -> Manifest | None:
        """Opens no other file, so a damaged index can still be rebuilt."""
        row = tables.execute("SELECT body, checksum FROM manifest").fetchone()
        sound = row and checksum(row[:1]) == row[1]
        return Manifest.loads(row[0], self.folder) if sound else None

    def commit(self, tables: Tables, manifest: Manifest, snapshot: Snapshot) -> None:
        """Write whatever `snapshot` holds that is new, then name it: the only commit point."""
        manifest = replace(manifest, commit=manifest.commit + 1, model=snapshot.model.header())
        if self.folder:
            manifest = self._write_files(self.folder, manifest, snapshot)
        body = manifest.dumps()
        tables.put_manifest(body)
        tables.execute("COMMIT")
        if self.folder:
            with suppress(OSError):  # the commit stands, and the next write sweeps again
                files.sweep(self.folder, {entry["name"] for entry in manifest.files})
        else:
            self._loaded = _Loaded(body, manifest, snapshot)

    def close(self) -> None:
        self.database.close()
        if self.folder:
            self._loaded = None

    def manifest_body(self, connection: sqlite3.Connection) -> str:
        try:
            row = connection.execute("SELECT body, checksum FROM manifest").fetchone()
        except sqlite3.OperationalError:
            if database.has_tables(connection):
                raise
            row = None
        if row is None:
            raise database.no_index(self.folder)
        if not (self._loaded and row[0] == self._loaded.body) and checksum(row[:1]) != row[1]:
            raise sqlite3.DatabaseError("the manifest fails its checksum")
        return row[0]

    def _load(self, body: str) -> _Loaded:
        """Files that the last commit also named stay open."""
        last, folder = self._loaded, self.folder
        if last and last.body == body:
            return last
        manifest = Manifest.loads(body, folder)
        assert folder and manifest.model_file  # in memory, the last commit is always loaded
        if last and last.manifest.model_file == manifest.model_file:
            model = last.snapshot.model
        else:
            arrays, _ = unpack(files.whole(folder, manifest.model_file))
            model = Model.restore(manifest.model, arrays)
        opened = {s.stored[0]["name"]: s for s in last.snapshot.segments} if last else {}
        segments = [opened.get(s[0]["name"]) or Segment.read(folder, s) for s in manifest.segments]
        live = None
        if manifest.live_file:
            live = unpack(files.whole(folder, manifest.live_file))[0]["live"]
        self._loaded = loaded = _Loaded(body, manifest, Snapshot(model, segments, live))
        return loaded

    def _write_files(self, folder: Path, manifest: Manifest, snapshot: Snapshot) -> Manifest:
        """A manifest that names no model file has a new model."""
        for segment in snapshot.segments:
            if not segment.stored:
                segment.write(folder)
        model_file = manifest.model_file or files.write(
            folder, "model", pack(snapshot.model.arrays())
        )
        live_file = None
        if snapshot.live is not None:
            live_file = files.write(folder, "live", pack({"live": np.asarray(snapshot.live)}))
        files.sync_folder(folder)
        segments = [segment.stored for segment in snapshot.segments]
        return replace(manifest, model_file=model_file, segments=segments, live_file=live_file)

    def _clear_up(self, folder: Path, new: bool) -> None:
        """After a failed write, delete what it wrote, and the folder too if it made that."""
        with suppress(OSError, StorageError):
            with self.database.transaction(write=False) as connection:
                manifest = self.last_manifest(Tables(connection))
            if manifest or new:
                files.sweep(folder, {entry["name"] for entry in manifest.files} if manifest else ())
            if new and not manifest:
                self.database.close()
                for name in (database.NAME, lock.HOLDER, lock.LOCK):
                    (folder / name).unlink(missing_ok=True)
                folder.rmdir()

    def _explained(self, error: Exception, verb: str) -> Exception:
        if not isinstance(error, OSError):
            return error
        return StorageError(
            f"cannot {verb} {error.filename or self.folder}: {error.strerror or error}; "
            "the index is as it was"
        )


def _claim(folder: Path) -> bool:
    """Make sure that the folder is ours to write in, and say whether it had to be made."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        files.sync_folder(folder.parent)
        return True
    if not folder.is_dir():
        raise StorageError(f"{folder} is a file; --index takes a folder")
    names = {path.name for path in folder.iterdir()}
    if database.NAME not in names and lock.LOCK not in names and names:
        raise StorageError(f"{folder} holds other files and is no index; choose another --index")
    return False
