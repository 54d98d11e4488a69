"""One file of named arrays, which open as views of a memory map.

The file is an 8-byte mark, the length of a JSON table as 8 little-endian bytes, the table, and
then the arrays, each aligned to 64 bytes.
"""

import hashlib
import json
import math
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import StorageError
from indexer.arrays.named_arrays import Arrays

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
    try:
        start = 16 + int.from_bytes(memory[8:16], "little")
        table = json.loads(memory[16:start])
        arrays = {
            name: np.frombuffer(memory, dtype, math.prod(shape), start + offset).reshape(shape)
            for name, (dtype, shape, offset) in table["arrays"].items()
        }
        return arrays, table["header"]
    except (ValueError, TypeError, KeyError, SyntaxError) as error:
        raise StorageError(f"{path} is damaged or cut off; restore it or build it again") from error


def checksum(arrays: Arrays, header: Any) -> str:
    digest = hashlib.sha256()
    for piece in pack(dict(sorted(arrays.items())), header):
        digest.update(piece)
    return digest.hexdigest()
