"""The locks of an index: among its writers, on SQLite's log, and against a fork.

There is one writer at a time, and one learner, who makes the next model while others write. Those
of one process queue, and another process is refused. The system frees a lock when its holder dies.
"""

import mmap
import os
import platform
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakValueDictionary

from corpora.errors import BusyError

WRITER, LEARNER = "writer", "learner"
LOCKS, HOLDERS = ([f"{role}.{kind}" for role in (WRITER, LEARNER)] for kind in ("lock", "holder"))

_turns: "WeakValueDictionary[tuple[str, str], threading.RLock]" = WeakValueDictionary()
_making_a_turn = threading.Lock()


def turn(folder: Path, queue: str) -> AbstractContextManager[object]:
    """A thread that already has the turn gets it again, and is refused by the lock behind it."""
    key = os.path.realpath(folder), queue
    with _making_a_turn:
        return _turns.setdefault(key, threading.RLock())


def _after_fork() -> None:
    """The threads that had a turn are not in the child."""
    global _turns, _making_a_turn
    _turns, _making_a_turn = WeakValueDictionary(), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def held(folder: Path, purpose: str, role: str = WRITER, patience: float = 0) -> Iterator[None]:
    """It waits `patience` seconds for another process, or for good if that is negative."""
    from filelock import FileLock, Timeout

    lock, holder = FileLock(folder / f"{role}.lock"), folder / f"{role}.holder"
    try:
        lock.acquire(patience, poll_interval=_POLL_SECONDS)
    except Timeout:
        who = ""
        with suppress(OSError):
            who = holder.read_text("utf-8", "replace")
        raise BusyError(
            f"{folder} is held by {who or 'another writer'}; try again when it has finished"
        ) from None
    try:
        with suppress(OSError):  # only a courtesy: a full disk must not stop a removal
            since = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
            who = f"`{purpose}` (process {os.getpid()} on {platform.node()}, since {since})"
            holder.write_text(who, "utf-8")
        yield
    finally:
        with suppress(OSError):
            holder.unlink()
        lock.release()


if sys.platform != "win32":
    import fcntl

# The bytes on which each connection holds a shared lock while it is open, as (file suffix, start,
# length). They are part of SQLite's file format.
_IN_USE = (("", 0x4000_0002, 510), ("-shm", 128, 1))
# The "-shm" file starts with the header of the log's index, whose counter every commit raises.
_HEADER_BYTES = 48
_POLL_SECONDS = 0.005


class LogGuard:
    """Tells other processes that this one uses a database and its log.

    On POSIX, a process loses all its locks on a file when it closes any descriptor of that file, as
    it does when it copies an open index. Another process would then take itself for the last user
    and delete the log, or write to it at the same time. The guard's locks belong to a descriptor
    instead of the process, so nothing else that the process does can drop them.

    A process has one guard for each database, since releasing it drops SQLite's own locks too.
    """

    def __init__(self) -> None:
        self.connections = 0
        self.holds = sys.platform == "win32"  # There, SQLite's own locks cannot be lost.
        self._descriptors: list[int] = []
        self._header: mmap.mmap | None = None

    def acquire(self, database: Path) -> None:
        """Call this once a connection has opened the log. Not every system can grant it."""
        if self.holds or self._descriptors or not hasattr(fcntl, "F_OFD_SETLK"):
            return
        with suppress(OSError):
            for suffix, start, length in _IN_USE:
                self._descriptors.append(os.open(f"{database}{suffix}", os.O_RDONLY))
                fcntl.fcntl(self._descriptors[-1], fcntl.F_OFD_SETLK, _shared_lock(start, length))
            self.holds = True
        if self.holds:  # Now no other process will cut the file short.
            with suppress(OSError, ValueError):
                shared = self._descriptors[-1]
                self._header = mmap.mmap(shared, _HEADER_BYTES, access=mmap.ACCESS_READ)

    def log_state(self) -> bytes | None:
        """While it stays the same, nobody has committed. It is None if that cannot be told."""
        return None if self._header is None else self._header[:]

    def release(self) -> None:
        if self._header is not None:
            self._header.close()
            self._header = None
        while self._descriptors:
            os.close(self._descriptors.pop())

    def log_was_deleted(self) -> bool:
        return any(os.fstat(descriptor).st_nlink == 0 for descriptor in self._descriptors)


def _shared_lock(start: int, length: int) -> bytes:
    """A `struct flock`, whose members Linux and macOS order differently."""
    if sys.platform == "linux":
        return struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, start, length, 0)
    return struct.pack("qqihh", start, length, 0, fcntl.F_RDLCK, os.SEEK_SET)


@contextmanager
def sole_transaction(folder: Path, seconds: float) -> Iterator[None]:
    """Hold the folder for one write transaction. Raises TimeoutError if another keeps it."""
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + seconds
        while not _try_to_lock(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(descriptor)


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # This file system cannot lock a folder, so SQLite's own lock must do.
    return True


Ticket = tuple[int, float]  # a thread, and how many seconds a fork waits for it


class ForkGate:
    """Any number of threads may be inside at once. A fork shuts the gate and lets them leave.

    A child has only the thread that forked. Any lock that another thread held at that moment, in
    SQLite, NumPy or Python itself, stays held in the child for good.

    While nobody forks, no lock is taken. A thread announces itself before it looks for a fork, and
    a fork does the reverse, so at least one of the two sees the other.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[Ticket] = []
        self._forking: set[int] = set()

    def enter(self, patience: float) -> Ticket:
        """A fork waits at most `patience` seconds for this thread, which may be waiting for it."""
        ticket = threading.get_ident(), patience
        self._inside.append(ticket)
        if self._forking:
            self._wait_outside(ticket)
        return ticket

    def leave(self, ticket: Ticket) -> None:
        try:
            self._inside.remove(ticket)
        except ValueError:  # It was given to a thread of the parent process.
            return
        if self._forking:
            with self._changed:
                self._changed.notify_all()

    def shut(self) -> None:
        started = time.monotonic()
        with self._changed:
            self._forking.add(threading.get_ident())
            self._changed.notify_all()
            while (left := started + self._patience() - time.monotonic()) > 0:
                self._changed.wait(left)

    def open_in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def open_in_child(self) -> None:
        own = threading.get_ident()
        self._changed, self._forking = threading.Condition(), set()
        self._inside = [ticket for ticket in self._inside if ticket[0] == own]
        # OpenMP would wait for ever for the threads that it had started in the parent.
        if set_threads := getattr(sys.modules.get("faiss"), "omp_set_num_threads", None):
            set_threads(1)

    def _wait_outside(self, ticket: Ticket) -> None:
        """A thread that was inside already, or is itself forking, goes on."""
        thread = ticket[0]
        with self._changed:
            self.leave(ticket)
            while self._forking and thread not in self._forking and thread not in self._threads():
                self._changed.wait()
            self._inside.append(ticket)

    def _threads(self) -> dict[int, float]:
        """Those that are inside, each with the patience of its outermost entry."""
        return dict(self._inside[::-1])

    def _patience(self) -> float:
        others = (wait for thread, wait in self._threads().items() if thread not in self._forking)
        return max(others, default=0.0)
