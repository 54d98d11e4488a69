"""Locks that keep SQLite's log safe when SQLite's own locks are lost.

On POSIX, a process loses all its locks on a file when it closes any descriptor of that file, as it
does when it copies an open index. Another process would then take itself for the last user and
delete the log, or write to it at the same time. The locks here belong to a descriptor instead of
the process, so nothing else that the process does can drop them.
"""

import mmap
import os
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
