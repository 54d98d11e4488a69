"""Connections to an index's SQLite file, for any number of threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet, finalize

from corpora.errors import BusyError, StorageError
from indexer.store.lock import ForkGate, LogGuard, Ticket, sole_transaction
from indexer.store.sql import SCHEMA, ReadTables

NAME = "index.sqlite"
FILES = (NAME, f"{NAME}-wal", f"{NAME}-shm", f"{NAME}-journal")

_APPLICATION_ID = int.from_bytes(b"hdlr")
PAGE = 16_384
_MAPPED_BYTES = 256 << 20  # A mapped page is read in place, and any other is copied whole.
_READER_WAITS = 60_000  # milliseconds; it only ever waits while the log is replayed or removed
_WRITER_WAITS = 5_000
_FORK_WAITS_FOR_READ, _FORK_WAITS_FOR_WRITE = 60.0, 5.0  # seconds
_UNUSABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")

# Ways to open the file. The last two write nothing, for a read-only folder or a full disk.
_WRITABLE, _READ_ONLY, _UNLOCKED = "mode=rw", "mode=ro&readonly_shm=1", "immutable=1"


class DamagedDatabaseError(StorageError):
    """The SQLite file is damaged, as opposed to busy, out of reach or someone else's."""


class _Connection(sqlite3.Connection):
    mode = _WRITABLE
    opened_on: object = None  # once the file's identity differs from this, it is stale
    guarded: tuple[int, int] | None = None  # the device and inode, if it counts toward a guard
    may_idle = True  # False if its locks could be lost while it waits for its next use
    _guard: LogGuard | None = None
    # The tables as they were last read, and SQLite's `data_version` and the log's state then.
    _read: ReadTables | None = None
    _version: object = None
    _log_state: bytes | None = None

    def begin_reading(self) -> ReadTables:
        """The same object, with all that it remembers, for as long as nobody commits."""
        # This comes first, so that it is never newer than what the transaction sees.
        self._log_state = self._guard.log_state() if self._guard else None
        if not self.in_transaction:
            self.execute("BEGIN")
        version = self.execute("PRAGMA data_version").fetchone()
        if self._read is None or version != self._version:
            self._read, self._version = ReadTables(self), version
        return self._read

    def unchanged_tables(self) -> ReadTables | None:
        """Those that were last read, if it is sure without asking SQLite that they still hold."""
        guard, state = self._guard, self._log_state
        return self._read if guard and state and guard.log_state() == state else None

    def forget_tables(self) -> None:
        """Its own commits do not change the `data_version` that a connection sees."""
        self._read = None

    def close(self) -> None:
        self.forget_tables()
        with _process.lock:
            guarded, self.guarded = self.guarded, None
            if guarded:
                guard = _process.guards[guarded]
                guard.connections -= 1
                if not guard.connections:  # The last one to close may fold the log in.
                    _process.guards.pop(guarded).release()
            super().close()

    def guard(self, path: Path) -> None:
        status = path.stat()
        self.guarded = status.st_dev, status.st_ino
        guard = self._guard = _process.guards.setdefault(self.guarded, LogGuard())
        guard.connections += 1
        guard.acquire(path)
        self.may_idle = guard.holds

    def lost_its_log(self) -> bool:
        return self.guarded is not None and _process.guards[self.guarded].log_was_deleted()


# A connection that is in use, its ticket at the fork gate, and whether an outer use shares it.
Lease = tuple[_Connection, Ticket, bool]


class Database:
    """With no folder it lives in memory, and its users take turns."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder / NAME
        self._file = str(self.path)
        self._idle: list[_Connection] = [] if folder else [_connect(":memory:")]
        self._turn = threading.RLock()
        self._is_writing = False  # in memory, whether the open transaction is a write
        with _process.lock:
            _process.databases.add(self)
        # Files are closed at exit too, while the modules that this needs are still whole.
        finalize(self, _close_all, self._idle).atexit = folder is not None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """A write is kept only if the caller commits it."""
        lease = self.borrow(write)
        try:
            if write:
                with self._writing(lease[0]):
                    yield lease[0]
            else:
                if not lease[0].in_transaction:
                    lease[0].execute("BEGIN")
                yield lease[0]
        except BaseException as error:
            self.give_back(lease, error)
            raise
        self.give_back(lease, None)

    def borrow(self, write: bool) -> Lease:
        """A connection on the file that is at the path now. It must go to `give_back`."""
        if self.path is None:
            return self._borrow_in_memory(write)
        ticket = _process.gate.enter(_FORK_WAITS_FOR_WRITE if write else _FORK_WAITS_FOR_READ)
        try:
            connection = self._take(self.path, write)
        except BaseException as error:
            try:
                self._raise_if_sqlites(error)
            finally:
                _process.gate.leave(ticket)
            raise
        return connection, ticket, False

    def give_back(self, lease: Lease, error: BaseException | None) -> None:
        """If the `error` that ended its use is SQLite's, this raises one that explains it."""
        connection, ticket, is_shared = lease
        try:
            try:
                if connection.in_transaction and not is_shared:
                    connection.execute("ROLLBACK")  # Unlike `rollback`, this is compiled once.
            except sqlite3.Error as failure:
                error = failure
            if self.path:
                # A traceback may hold a cursor, and so an old commit.
                if error is None and connection.may_idle:
                    self._idle.append(connection)
                else:
                    connection.close()
            if connection.mode == _UNLOCKED and self._was_rewritten(connection.opened_on):
                raise self._busy()
            if error is not None:
                self._raise_if_sqlites(error)
        finally:
            _process.gate.leave(ticket)
            if self.path is None:
                self._turn.release()

    def _borrow_in_memory(self, write: bool) -> Lease:
        """There is one connection, so a read within a read shares its transaction."""
        self._turn.acquire()
        connection = self._idle[0]
        is_shared = connection.in_transaction
        if is_shared and (write or self._is_writing):
            self._turn.release()
            raise BusyError(
                "an index in memory cannot be read and written at once; finish the one before "
                "the other, or build the index with a path"
            )
        ticket = _process.gate.enter(_FORK_WAITS_FOR_WRITE if write else _FORK_WAITS_FOR_READ)
        self._is_writing = write
        return connection, ticket, is_shared

    def _raise_if_sqlites(self, error: BaseException) -> None:
        if isinstance(error, sqlite3.Error):
            self.close()  # so that the next attempt starts afresh
            raise self._explained(error) from error

    @contextmanager
    def _writing(self, connection: _Connection) -> Iterator[None]:
        with ExitStack() as stack:
            if self.path:
                try:
                    stack.enter_context(sole_transaction(self.path.parent, _WRITER_WAITS / 1000))
                except TimeoutError:
                    raise self._busy() from None
            stack.callback(connection.rollback)
            connection.forget_tables()
            _begin_writing(connection)
            if connection.lost_its_log():
                raise StorageError(
                    f"{self.path}-shm was deleted while the index was in use; try again"
                )
            yield

    def create(self) -> None:
        """Make the tables, unless they are there."""
        if self.path and not self.path.exists():
            self.path.touch()
        with self.transaction(write=False) as connection:
            if has_tables(connection):
                return
            connection.rollback()  # these settings cannot change inside a transaction
            create_tables(connection)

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

    def after_fork(self) -> None:
        """In the child, free a turn that a thread of the parent had just taken."""
        if self._turn.acquire(blocking=False):
            self._turn.release()
        else:
            self._turn = threading.RLock()

    def _pop(self) -> _Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take(self, path: Path, write: bool) -> _Connection:
        if connection := self._pop():
            fit = not write or (connection.mode == _WRITABLE and not connection.lost_its_log())
            if fit and connection.opened_on == self._identity(connection.mode):
                return connection
            connection.close()
            _process.close_idle(path)  # SQLite shares one log among them all.
        if self._identity(_WRITABLE) is None:
            raise no_index(path.parent)
        # SQLite would give a log that it made the permissions of a read-only file.
        modes = [_WRITABLE] if write or os.access(self._file, os.W_OK) else []
        *modes, last = modes if write else [*modes, _READ_ONLY, _UNLOCKED]
        for mode in modes:
            try:
                return self._open(path, mode)
            except sqlite3.Error as error:
                if not _code(error).startswith(_UNUSABLE):
                    raise
                if mode == _READ_ONLY and self._log_size():  # the file alone is out of date
                    raise
        return self._open(path, last)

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

    def _was_rewritten(self, identity: Any) -> bool:
        """Then a read that took no locks may have seen parts of two commits."""
        now: Any = self._identity(_UNLOCKED)
        return now is None or now[:-1] != identity[:-1]  # A new log alone does it no harm.

    def _log_size(self) -> int | None:
        try:
            return Path(f"{self._file}-wal").stat().st_size
        except OSError:
            return None

    def _open(self, path: Path, mode: str) -> _Connection:
        with _process.lock:
            return self._open_and_guard(path, mode)

    def _open_and_guard(self, path: Path, mode: str) -> _Connection:
        identity = self._identity(mode)
        connection = _connect(f"{path.as_uri()}?{mode}")
        connection.mode, connection.opened_on = mode, identity
        try:
            if not is_ours(connection) and has_tables(connection):
                raise StorageError(f"{path} is not an hdilr index; choose another --index folder")
            # SQLite notices missing pages by itself, but pads a part of one with zeros.
            if is_ours(connection) and path.stat().st_size % PAGE and not self._log_size():
                raise sqlite3.DatabaseError("it is cut off")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = FAST")
            connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")
            connection.execute(f"PRAGMA mmap_size = {_MAPPED_BYTES}")
            if not is_ours(connection):
                connection.may_idle = False  # It has no log to guard yet.
            elif mode == _WRITABLE:
                connection.guard(path)
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's complaint quotes the bad bytes
                raise sqlite3.DatabaseError("its schema is garbled") from error
            raise
        return connection

    def _busy(self) -> BusyError:
        name = self.path or "the index"
        return BusyError(f"{name} is being written; try again when that has finished")

    def _explained(self, error: sqlite3.Error) -> StorageError:
        code, name = _code(error), self.path or "the index"
        if code.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL")):
            return self._busy()
        if code.startswith(_UNUSABLE):
            return StorageError(
                f"cannot use {name}: {error}; check the disk's space and permissions"
            )
        reason = str(error).partition("\n")[0][:80]
        return DamagedDatabaseError(
            f"{name} is damaged ({reason}); restore it, or run `index` again, which saves what "
            "can still be read"
        )


def create_tables(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA page_size = {PAGE}")
    connection.execute("PRAGMA auto_vacuum = FULL")  # so that the file also shrinks
    connection.execute("PRAGMA journal_mode = WAL").fetchall()  # so readers never wait
    _begin_writing(connection)
    for statement in (f"PRAGMA application_id = {_APPLICATION_ID}", *SCHEMA):
        connection.execute(statement)
    connection.commit()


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


def _close_all(connections: list[_Connection]) -> None:
    while connections:
        connections.pop().close()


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


class _Process:
    """What all databases of one process must share, since locks and forks concern all of it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # held while a connection is opened or closed
        self.guards: dict[tuple[int, int], LogGuard] = {}
        self.databases: WeakSet[Database] = WeakSet()
        self.gate = ForkGate()

    def close_idle(self, path: Path | None = None) -> None:
        with self.lock:
            for database in list(self.databases):
                if path in (None, database.path):
                    database.close()

    def before_fork(self) -> None:
        """A child would believe that it held the locks of the connections that it inherits."""
        self.gate.shut()
        self.lock.acquire()
        self.close_idle()

    def after_fork_in_parent(self) -> None:
        self.lock.release()
        self.gate.open_in_parent()

    def after_fork_in_child(self) -> None:
        self.lock = threading.RLock()
        self.gate.open_in_child()
        for database in self.databases:
            database.after_fork()


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_process.before_fork,
        after_in_parent=_process.after_fork_in_parent,
        after_in_child=_process.after_fork_in_child,
    )
