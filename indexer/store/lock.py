"""One writer at a time. The system frees the lock when its holder dies."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from corpora.errors import BusyError

LOCK, HOLDER = "writer.lock", "writer.holder"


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
