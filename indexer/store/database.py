"""Connections to an index's SQLite file, for any number of threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from corpora.errors import BusyError, StorageError
from indexer.store.sql import SCHEMA

NAME = "index.sqlite"
FILES = (NAME, f"{NAME}-wal", f"{NAME}-shm", f"{NAME}-journal")

_APPLICATION_ID = int.from_bytes(b"hdlr")
_PAGE = 16_384
_READER_WAITS = 60_000  # milliseconds; it only ever waits while the log is replayed or removed
_WRITER_WAITS = 5_000
_UNUSABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")

# Ways to open the file. The last two write nothing, for a read-only folder or a full disk.
_WRITABLE, _READ_ONLY, _UNLOCKED = "mode=rw", "mode=ro&readonly_shm=1", "immutable=1"


class _Connection(sqlite3.Connection):
    mode = _WRITABLE
    opened_on: object = None  # once the file's identity differs from this, it is stale


class Database:
    """With no folder it lives in memory, and its users take turns."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder / NAME
        self._file = str(self.path)
        self._idle: list[_Connection] = [] if folder else [_connect(":memory:")]
        self._turn = threading.RLock()
        _databases.add(self)

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """A write is kept only if the caller commits it."""
        try:
            connection, reusable = self._take(write), False
            try:
                if write:
                    _begin_writing(connection)
                else:
                    connection.execute("BEGIN")
                yield connection
                reusable = True  # whereas a traceback may hold a cursor, and so an old commit
            finally:
                self._give_back(connection, reusable)
        except sqlite3.Error as error:
            self.close()  # so that the next attempt starts afresh
            raise self._explained(error) from error

    def create(self) -> None:
        """Make the tables, unless they are there."""
        if self.path and not self.path.exists():
            self.path.touch()
        with self.transaction(write=False) as connection:
            if has_tables(connection):
                return
            connection.rollback()  # these settings cannot change inside a transaction
            connection.execute(f"PRAGMA page_size = {_PAGE}")
            connection.execute("PRAGMA auto_vacuum = FULL")  # so that the file also shrinks
            connection.execute("PRAGMA journal_mode = WAL").fetchall()  # so readers never wait
            _begin_writing(connection)
            for statement in (f"PRAGMA application_id = {_APPLICATION_ID}", *SCHEMA):
                connection.execute(statement)
            connection.commit()

    def settle(self) -> None:
        """Make sure that an interrupted commit can never take effect.

        One may lie whole in the log though no reader sees it, and be replayed after a crash.
        Any later commit overwrites it; and if there is no room for that, there is none there.
        """
        with self.transaction(write=True) as connection:
            try:
                connection.execute("PRAGMA user_version = 0")
                connection.commit()
            except sqlite3.Error as error:
                if _code(error) != "SQLITE_FULL":
                    raise

    def close(self) -> None:
        while self.path and (connection := self._pop()):
            connection.close()

    def _pop(self) -> _Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take(self, write: bool) -> _Connection:
        if self.path is None:
            self._turn.acquire()
            return self._idle[0]
        if connection := self._pop():
            fit = connection.mode == _WRITABLE or not write
            if fit and connection.opened_on == self._identity(connection.mode):
                return connection
            connection.close()
            self.close()
        if self._identity(_WRITABLE) is None:
            raise no_index(self.path.parent)
        # SQLite would give a log that it made the permissions of a read-only file.
        modes = [_WRITABLE] if write or os.access(self._file, os.W_OK) else []
        *modes, last = modes if write else [*modes, _READ_ONLY, _UNLOCKED]
        for mode in modes:
            try:
                return self._open(self.path, mode)
            except sqlite3.Error as error:
                if not _code(error).startswith(_UNUSABLE):
                    raise
                if mode == _READ_ONLY and self._log_size():  # the file alone is out of date
                    raise
        return self._open(self.path, last)

    def _give_back(self, connection: _Connection, reusable: bool) -> None:
        try:
            connection.rollback()
        finally:
            if self.path is None:
                self._turn.release()
            elif reusable:
                self._idle.append(connection)
            else:
                connection.close()

    def _identity(self, mode: str) -> object:
        """It changes when the index is deleted or swapped; without locks, also when written."""
        try:
            status = os.stat(self._file)  # noqa: PTH116, as every query comes here
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StorageError(f"cannot read {self.path}: {error.strerror}") from error
        if mode == _UNLOCKED:
            return status.st_ino, status.st_size, status.st_mtime_ns, self._log_size()
        return status.st_ino

    def _log_size(self) -> int | None:
        try:
            return Path(f"{self._file}-wal").stat().st_size
        except OSError:
            return None

    def _open(self, path: Path, mode: str) -> _Connection:
        identity = self._identity(mode)
        connection = _connect(f"{path.as_uri()}?{mode}")
        connection.mode, connection.opened_on = mode, identity
        try:
            if not is_ours(connection) and has_tables(connection):
                raise StorageError(f"{path} is not an hdilr index; choose another --index folder")
            # SQLite notices missing pages by itself, but pads a part of one with zeros.
            if is_ours(connection) and path.stat().st_size % _PAGE and not self._log_size():
                raise sqlite3.DatabaseError("it is cut off")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = FAST")
            connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's complaint quotes the bad bytes
                raise sqlite3.DatabaseError("its schema is garbled") from error
            raise
        return connection

    def _explained(self, error: sqlite3.Error) -> StorageError:
        code, name = _code(error), self.path or "the index"
        if code.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL")):
            return BusyError(f"{name} is being written; try again when that has finished")
        if code.startswith(_UNUSABLE):
            return StorageError(
                f"cannot use {name}: {error}; check the disk's space and permissions"
            )
        reason = str(error).partition("\n")[0][:80]
        return StorageError(f"{name} is damaged ({reason}); restore it, or index into a new folder")


def is_ours(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID


def has_tables(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchone() is not None


def no_index(folder: Path | None) -> StorageError:
    """For a folder with no SQLite file, or with one that has no commit."""
    if folder and any(folder.glob("model-*.pack")):
        return StorageError(
            f"there is no index at {folder}: {NAME} is missing or empty, or the first build did "
            "not finish; restore it, or run `index` again"
        )
    return StorageError(f"there is no index at {folder}; build one with `index`, or name --index")


def _code(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "")


def _connect(address: str) -> _Connection:
    return sqlite3.connect(
        address,
        timeout=_READER_WAITS / 1000,
        factory=_Connection,
        uri=True,
        isolation_level=None,
        check_same_thread=False,
    )


def _begin_writing(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA busy_timeout = {_WRITER_WAITS}")
    connection.execute("BEGIN IMMEDIATE")
    connection.execute(f"PRAGMA busy_timeout = {_READER_WAITS}")


def _close_all() -> None:
    """A forked child would believe that it held its parent's locks, and could lose commits."""
    for database in list(_databases):
        database.close()


_databases: WeakSet[Database] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all)
