"""Copy one whole commit of an index to a new folder, whatever is being written meanwhile."""

import sqlite3
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from corpora.errors import StorageError, UsageError
from indexer.store import database, files
from indexer.store.damage import verify_rows
from indexer.store.manifest import Manifest, write_snapshot
from indexer.store.sql import Tables
from indexer.store.store import Commit, Store

_PARTIAL = f"{database.NAME}.partial"
_BLOCK = 1 << 20


def backup(store: Store, destination: Path) -> None:
    """`destination` must be new or empty. It holds no index until the copy is whole and checked."""
    destination = destination.expanduser()
    try:
        is_new = not destination.exists()
        if not is_new and (destination.is_file() or not files.is_vacant(destination)):
            raise UsageError(f"{destination} is in use; give the backup a new or empty folder")
        destination.mkdir(parents=True, exist_ok=True)
        mode = files.file_mode(store.folder)
        if mode != 0o666:
            destination.chmod(destination.stat().st_mode & (mode | mode >> 2 & 0o111))
        (destination / _PARTIAL).touch(mode, exist_ok=False)  # This stops a second backup to it.
        try:
            _copy_latest_commit(store, destination)
            files.sync_folder(destination)
            (destination / _PARTIAL).rename(destination / database.NAME)
        except BaseException:
            files.delete([*files.leftovers(destination, ()), *destination.glob(f"{_PARTIAL}*")])
            if is_new:
                with suppress(OSError):
                    destination.rmdir()
            raise
        files.ignore_in_git(destination)
        files.sync_folder(destination)
        files.sync_folder(destination.absolute().parent)
    except OSError as error:
        raise _failure(destination, error.strerror or error) from error


def _copy_latest_commit(store: Store, destination: Path) -> None:
    failed_on = None
    while True:
        with store.reading() as commit, ExitStack() as stack:
            if store.folder is None:
                manifest = write_snapshot(destination, commit.manifest, commit.snapshot)
                _copy_tables(commit, destination, manifest)
                return
            entries = commit.manifest.files
            try:
                # A file that is open can be read to its end even if a writer then deletes it.
                opened = [
                    stack.enter_context(files.whole(store.folder, entry).open("rb"))
                    for entry in entries
                ]
            except (StorageError, FileNotFoundError):
                if commit.manifest == failed_on:
                    raise
                failed_on = commit.manifest  # There may be a newer commit by now.
                continue
            _copy_tables(commit, destination)
            for entry, file in zip(entries, opened, strict=True):
                blocks = iter(partial(file.read, _BLOCK), b"")
                copy, mode = destination / entry["name"], files.file_mode(destination)
                if files.write_synced(copy, blocks, mode)[1] != entry["sha256"]:
                    raise _failure(destination, f"{file.name} fails its checksum")
            return


def _copy_tables(commit: Commit, destination: Path, manifest: Manifest | None = None) -> None:
    try:
        with closing(sqlite3.connect(destination / _PARTIAL, isolation_level=None)) as target:
            commit.tables.copy_to(target)
            target.execute("PRAGMA journal_mode = WAL").fetchall()
            tables = Tables(target)
            if manifest:
                tables.put_manifest(manifest.dumps())
            verify_rows(tables)
    except sqlite3.Error as error:
        raise _failure(destination, f"{database.NAME}: {error}") from error


def _failure(destination: Path, reason: object) -> StorageError:
    return StorageError(f"cannot back up to {destination} ({reason}); no backup was made")
