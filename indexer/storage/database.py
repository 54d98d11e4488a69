"""Connections to an index's SQLite file, for any number of threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpora.errors import BusyError, StorageError
from indexer.storage.tables import SCHEMA

NAME = "index.sqlite"
_APPLICATION_ID = int.from_bytes(b"hdlr")
_PAGE = 16_384


class Database:
    """With no folder it lives in memory, and its users take turns."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder / NAME
        self._idle: list[tuple[int, sqlite3.Connection]] = []
        self._turn = threading.RLock()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """A write is kept only if the caller commits it."""
        try:
            with self._connection() as connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                try:
                    yield connection
                finally:
                    connection.rollback()
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def create(self) -> None:
        """Make the tables, unless they are there."""
        if self.path and not self.path.exists():
            self.path.touch()
        with self.transaction(write=False) as connection:
            if has_tables(connection):
                return
            connection.rollback()  # neither setting can change inside a transaction
            connection.execute(f"PRAGMA page_size = {_PAGE}")
            connection.execute("PRAGMA journal_mode = WAL")  # so that readers never wait
            connection.execute("BEGIN IMMEDIATE")
            for statement in (f"PRAGMA application_id = {_APPLICATION_ID}", *SCHEMA):
                connection.execute(statement)
            connection.commit()

    def close(self) -> None:
        while self.path and self._idle:
            self._idle.pop()[1].close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self.path is None:
            with self._turn:
                if not self._idle:
                    self._idle.append((0, _connect(":memory:")))
                yield self._idle[0][1]
            return
        try:
            inode = self.path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            raise no_index(self.path.parent) from None
        try:
            opened_on, connection = self._idle.pop()
        except IndexError:
            opened_on, connection = inode, self._open(self.path)
        if opened_on != inode:  # the folder was deleted and built again
            connection.close()
            connection = self._open(self.path)
        try:
            yield connection
        finally:
            self._idle.append((inode, connection))

    def _open(self, path: Path) -> sqlite3.Connection:
        # With no log to replay, a folder that cannot be written is read without locks.
        logged = path.with_name(f"{NAME}-wal").exists()
        mode = "mode=rw" if logged or os.access(path.parent, os.W_OK) else "immutable=1"
        connection = _connect(f"{path.as_uri()}?{mode}")
        try:
            # SQLite notices missing pages by itself, but pads a part of one with zeros.
            if not logged and path.stat().st_size % _PAGE and _is_ours(connection):
                raise sqlite3.DatabaseError("it is cut off")
            if not _is_ours(connection) and has_tables(connection):
                raise StorageError(f"{path} is not an hdilr index; choose another --index folder")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = FAST")
            connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _explained(self, error: sqlite3.Error) -> StorageError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return BusyError(f"{self.path} is being written; try again when that has finished")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return StorageError(
                f"cannot use {self.path}: {error}; check the disk's space and permissions"
            )
        reason = str(error).splitlines()[0][:80]
        return StorageError(
            f"{self.path} is damaged ({reason}); restore it, or index into a new folder"
        )


def has_tables(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchone() is not None


def no_index(folder: Path | None) -> StorageError:
    return StorageError(f"there is no index at {folder}; build one with `index`, or name --index")


def _is_ours(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
