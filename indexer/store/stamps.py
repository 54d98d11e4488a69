"""What is stored of a source file, to tell later whether it has changed."""

import hashlib
import os
import stat
from functools import lru_cache
from pathlib import Path

from corpora.streams import STANDARD_INPUT


def status_of(path: Path) -> str:
    """Changes whenever the file may have; "" for what cannot be read again, such as a pipe."""
    try:
        status = path.stat()
    except OSError:
        return ""
    if path == STANDARD_INPUT or not stat.S_ISREG(status.st_mode):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamp_of(path: Path) -> str:
    """The status, which spares most files a second reading, and then a digest of the bytes."""
    if not (status := status_of(path)):
        return ""
    try:
        with path.open("rb") as file:
            digest = hashlib.sha256()
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return status  # Reading its documents will name the error.
    return f"{status}|{digest.hexdigest()[:32]}"


def has_changed(name: bytes, stamp: str) -> bool:
    """A file that was only touched has not."""
    path = Path(os.fsdecode(name))
    (stored, _, digest), status = stamp.partition("|"), status_of(path)
    if status == stored:
        return False
    has_same_size = status.partition(" ")[0] == stored.partition(" ")[0]
    return not (has_same_size and digest and digest == _digest(path, status))


@lru_cache(4096)
def _digest(path: Path, status: str) -> str:
    """A large file is read once for each status, and not for every search."""
    return stamp_of(path).partition("|")[2]
