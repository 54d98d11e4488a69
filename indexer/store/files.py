"""The immutable files of an index: written and synced once, and deleted only when unnamed.

A pack is one file of named arrays, which open as views of a memory map. It is an 8-byte mark, the
length of a JSON table as 8 little-endian bytes, the table, and the arrays, aligned to 64 bytes.
"""

import hashlib
import json
import math
import mmap
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from corpora.errors import StorageError
from indexer.arrays.named_arrays import Arrays

_OURS = re.compile(r"(model|segment|factors|live)-[0-9a-f]{16}\.(pack|faiss)")
# What a folder may hold before an index is put in it.
HARMLESS = (".DS_Store", ".gitignore", ".gitkeep", "lost+found")
_GROUP, _OTHERS = 0o070, 0o007


class Entry(TypedDict):
    """How the manifest names a file."""

    name: str
    size: int
    sha256: str


def write(folder: Path, kind: str, pieces: Iterable[bytes | memoryview]) -> Entry:
    name = f"{kind}-{os.urandom(8).hex()}.{'faiss' if kind == 'factors' else 'pack'}"
    size, checksum = write_synced(folder / name, pieces, file_mode(folder))
    return {"name": name, "size": size, "sha256": checksum}


def write_synced(path: Path, pieces: Iterable[bytes | memoryview], mode: int) -> tuple[int, str]:
    """Write a new file through to the disk, and return its size and checksum."""
    digest = hashlib.sha256()
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        for piece in pieces:
            file.write(piece)
            digest.update(piece)
        file.flush()
        os.fsync(file.fileno())
        return file.tell(), digest.hexdigest()


def file_mode(folder: Path | None) -> int:
    """For a file of this index, or a copy of it: closed to those who cannot enter its folder."""
    mode = folder.stat().st_mode if folder else 0o777
    return 0o666 & ~sum(bits for bits in (_GROUP, _OTHERS) if not mode & bits)


class Privacy:
    """Keeps an index's folder and files closed to whoever cannot read one of its sources."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder = folder and folder.resolve()
        self._open = _GROUP | _OTHERS if folder else 0
        self._group = folder.stat().st_gid if folder else None
        self._passed = set(folder.parents if folder else ())  # These guard the index too.

    def follow(self, source: Path) -> None:
        if not self._open:
            return
        try:
            closed = self._closed(source, 0o444)
            for above in (source.resolve() if source.is_symlink() else source).parents:
                if above in self._passed:
                    break
                self._passed.add(above)
                closed |= self._closed(above, 0o111)
        except OSError:
            return  # Nothing will be read from it.
        if self._folder and closed & self._open:
            self._open &= ~closed
            for path in (self._folder, *self._folder.iterdir()):
                with suppress(FileNotFoundError):  # SQLite's log comes and goes.
                    if (mode := path.stat().st_mode) & closed and path.name != "lost+found":
                        path.chmod(stat.S_IMODE(mode) & ~closed)

    def _closed(self, path: Path, needed: int) -> int:
        status = path.stat()
        granted = status.st_mode & needed
        if granted & _OTHERS and granted & _GROUP:
            return 0
        return _OTHERS if granted & _GROUP and status.st_gid == self._group else _GROUP | _OTHERS


def ignore_in_git(folder: Path) -> None:
    """An index holds all its documents' text, and must not be committed by accident."""
    with suppress(OSError):  # A full disk must not stop a removal.
        if not (path := folder / ".gitignore").exists() or not path.stat().st_size:
            path.write_text("*\n")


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


_MARK = b"hdilr\x00pk"
_ALIGNMENT = 64


def pack(arrays: Arrays, header: Any = None) -> Iterator[bytes | memoryview]:
    """The bytes of the file, piece by piece."""
    layout, offset = {}, 0
    for name, array in arrays.items():
        layout[name] = [array.dtype.str, array.shape, offset]
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
    table = json.dumps({"header": header, "arrays": layout}).encode()
    table += b" " * (-(16 + len(table)) % _ALIGNMENT)
    yield _MARK + len(table).to_bytes(8, "little") + table
    for array in arrays.values():
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def unpack(path: Path) -> tuple[dict[str, np.ndarray], Any]:
    """The arrays and the header."""
    with path.open("rb") as file:
        if file.read(8) != _MARK:
            raise StorageError(f"{path} is not a file that hdilr wrote, or is damaged")
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with decoding(path):
        start = 16 + int.from_bytes(memory[8:16], "little")
        table = json.loads(memory[16:start])
        arrays = {
            name: np.frombuffer(memory, dtype, math.prod(shape), start + offset).reshape(shape)
            for name, (dtype, shape, offset) in table["arrays"].items()
        }
        return arrays, table["header"]


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Whatever in the block makes no sense of the file's content is reported as its damage."""
    try:
        yield
    except (ValueError, TypeError, LookupError, SyntaxError) as error:
        raise StorageError(f"{path} is damaged or cut off; restore it or build it again") from error


def checksum(arrays: Arrays, header: Any) -> str:
    digest = hashlib.sha256()
    for piece in pack(dict(sorted(arrays.items())), header):
        digest.update(piece)
    return digest.hexdigest()
