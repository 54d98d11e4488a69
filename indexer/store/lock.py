"""One writer at a time. Those of one process queue, and another process is refused.

The system frees the lock when its holder dies.
"""

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakValueDictionary

from corpora.errors import BusyError

LOCK, HOLDER = "writer.lock", "writer.holder"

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
def held(folder: Path, purpose: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock, holder = FileLock(folder / LOCK), folder / HOLDER
    try:
        lock.acquire(blocking=False)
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
