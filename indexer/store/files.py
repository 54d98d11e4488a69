"""The immutable files of an index: written and synced once, and deleted only when unnamed."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from corpora.errors import StorageError

_OURS = re.compile(r"(model|segment|factors|live)-[0-9a-f]{16}\.(pack|faiss)")
# What a folder may hold before an index is put in it.
HARMLESS = (".DS_Store", ".gitignore", ".gitkeep", "lost+found")


class Entry(TypedDict):
    """How the manifest names a file."""

    name: str
    size: int
    sha256: str


def write(folder: Path, kind: str, pieces: Iterable[bytes | memoryview]) -> Entry:
    name = f"{kind}-{os.urandom(8).hex()}.{'faiss' if kind == 'factors' else 'pack'}"
    size, checksum = write_synced(folder / name, pieces)
    return {"name": name, "size": size, "sha256": checksum}


def write_synced(path: Path, pieces: Iterable[bytes | memoryview]) -> tuple[int, str]:
    """Write a new file through to the disk, and return its size and checksum."""
    digest = hashlib.sha256()
    with path.open("xb") as file:
        for piece in pieces:
            file.write(piece)
            digest.update(piece)
        file.flush()
        os.fsync(file.fileno())
        return file.tell(), digest.hexdigest()


def sync_folder(folder: Path) -> None:
    if os.name == "posix":  # elsewhere a folder cannot be opened, and needs no sync
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def whole(folder: Path, entry: Entry) -> Path:
    """The file's path, once it is seen to be there at its full size."""
    path = folder / entry["name"]
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        raise StorageError(f"{path} is missing; restore it, or run `index` again") from None
    if size != entry["size"]:
        raise StorageError(
            f"{path} has {size:,} bytes, not {entry['size']:,}; restore it, or run `index` again"
        )
    return path


def verify(folder: Path, entry: Entry) -> None:
    path = whole(folder, entry)
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != entry["sha256"]:
            raise StorageError(f"{path} fails its checksum; restore it, or run `index` again")


def is_ours(name: str) -> bool:
    return bool(_OURS.fullmatch(name))


def is_vacant(folder: Path) -> bool:
    return all(path.name in HARMLESS for path in folder.iterdir())


def leftovers(folder: Path, named: Iterable[Entry]) -> list[Path]:
    """What earlier commits and interrupted writes left."""
    kept = {entry["name"] for entry in named}
    return [path for path in folder.iterdir() if is_ours(path.name) and path.name not in kept]


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # Windows keeps a file that a reader has mapped
            path.unlink()
