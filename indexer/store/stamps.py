"""What is stored of a source file, to tell later whether it has changed."""

import hashlib
import os
import stat
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

from corpora.streams import STANDARD_INPUT
from indexer.store.sql import ReadTables
from indexer.store.store import Store

_FEW = 4  # files, which are quicker to look at than to find out which of them some hits came from
# For each state of an index with so few: their paths, each with the status that was stored.
_few_files = WeakKeyDictionary[ReadTables, dict[bytes, str] | None]()


def status_of(path: Path | bytes) -> str:
    """Changes whenever the file may have; "" for what cannot be read again, such as a pipe."""
    try:
        status = os.stat(path)  # noqa: PTH116, as every search of a server comes here
    except OSError:
        return ""
    if not stat.S_ISREG(status.st_mode) or (isinstance(path, Path) and path == STANDARD_INPUT):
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


def stale_ids(store: Store, ids: Iterable[str]) -> set[str]:
    with store.reading(needs_tables=False) as (tables, manifest, _):
        few = _few_files.get(tables) if manifest.sources else {}
    if few is not None and all(status_of(name) == status for name, status in few.items()):
        return set()
    with store.reading() as (tables, _, _):
        stamps = tables.stamps_of(set(ids))
        if tables not in _few_files:
            rows = tables.execute("SELECT path, stamp FROM files LIMIT ?", [_FEW + 1]).fetchall()
            few = {name: stamp.partition("|")[0] for name, stamp in rows}
            _few_files[tables] = few if len(few) <= _FEW else None
    changed = {file for file in set(stamps.values()) if _has_changed(*file)}
    return {id for id, file in stamps.items() if file in changed}


def _has_changed(name: bytes, stamp: str) -> bool:
    """A file that was only touched has not."""
    (stored, _, digest), status = stamp.partition("|"), status_of(name)
    if status == stored:
        return False
    has_same_size = status.partition(" ")[0] == stored.partition(" ")[0]
    return not (has_same_size and digest and digest == _digest(name, status))


@lru_cache(4096)
def _digest(name: bytes, status: str) -> str:
    """A large file is read once for each status, and not for every search."""
    return stamp_of(Path(os.fsdecode(name))).partition("|")[2]
