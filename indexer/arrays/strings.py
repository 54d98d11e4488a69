"""Tables of strings that are read straight from a memory map."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self
from zlib import crc32

import cython
import numpy as np
from cython.cimports.cpython.unicode import (
    PyUnicode_AsUTF8AndSize,
    PyUnicode_DATA,
    PyUnicode_DecodeUTF8,
    PyUnicode_KIND,
)
from cython.cimports.indexer.arrays.pointers import (
    i32s,
    i64,
    i64s,
    new_i64s,
    offsets_of,
    span_of,
    u8,
    u8s,
    u32,
)
from cython.cimports.libc.string import memcmp

# What each byte adds to zlib's CRC-32, which is the hash of the stored tables.
_CRC_STEPS = cython.declare(u32[256])
for _byte in range(256):
    _CRC_STEPS[_byte] = crc32(bytes([_byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF


class Strings:
    """An immutable list of strings, kept as UTF-8 bytes and offsets."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        if arrays["offsets"].itemsize < 4:  # A column of few values stores them in less.
            arrays = {**arrays, "offsets": arrays["offsets"].astype(np.int32)}
        self.arrays = arrays
        self.text = u8s(arrays["bytes"])
        self.offsets = offsets_of(arrays["offsets"], len(arrays["bytes"]))

    @classmethod
    def build(cls, strings: Sequence[str]) -> Self:
        return cls(_packed([string.encode() for string in strings]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.arrays,)

    def __len__(self) -> int:
        return self.offsets.rows

    def __getitem__(self, number: i64) -> str:
        return self.at(number)

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def take(self, numbers: Iterable[int]) -> list[str]:
        return [self.at(number) for number in numbers]

    def at(self, number: i64) -> str:
        if not 0 <= number < self.offsets.rows:
            raise IndexError(f"there is no string {number} among {self.offsets.rows}")
        span = span_of(cython.address(self.offsets), number)
        text = cython.cast(cython.p_const_char, self.text + span.start)
        return PyUnicode_DecodeUTF8(text, span.end - span.start, "replace")


class Vocabulary(Strings):
    """Distinct strings, with a hash table from each to its number."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self.members = i32s(arrays["members"])
        self.buckets = offsets_of(arrays["buckets"], len(arrays["members"]))

    @classmethod
    def build(cls, strings: Sequence[str]) -> Self:
        return cls.of(Strings.build(strings))

    @classmethod
    def of(cls, strings: Strings) -> Self:
        size = strings.offsets.rows + 1
        hashed = new_i64s(size - 1)
        buckets = i64s(hashed)
        for number in range(size - 1):
            span = span_of(cython.address(strings.offsets), number)
            buckets[number] = _checksum(strings.text + span.start, span.end - span.start) % size
        starts = np.append(0, np.bincount(hashed, minlength=size).cumsum()).astype(np.int32)
        members = np.sort(hashed << 32 | np.arange(size - 1)).astype(np.int32)  # the low halves
        offsets = narrowed(strings.arrays["offsets"])
        return cls({**strings.arrays, "offsets": offsets, "buckets": starts, "members": members})

    def renamed(self, new_names: Mapping[str, str | None]) -> Self:
        """Every string keeps its number. One that is renamed to None, or displaced, is hidden."""
        taken = {new_names[name] for name in self if name in new_names}
        names = [new_names.get(name, None if name in taken else name) for name in self]
        return self.build([name or f"\0{number}" for number, name in enumerate(names)])

    def find(self, string: str) -> i64:
        """The string's number, or -1."""
        size: cython.Py_ssize_t = 0
        try:
            sought = PyUnicode_AsUTF8AndSize(string, cython.address(size))
        except UnicodeEncodeError:  # No stored string has a lone surrogate.
            return -1
        return self.find_bytes(cython.cast(cython.p_const_uchar, sought), size)

    def find_all(self, strings: Sequence[str] | Strings) -> np.ndarray:
        if strings is self:
            return np.arange(len(self))
        numbers = new_i64s(len(strings))
        found = i64s(numbers)
        place: i64
        if isinstance(strings, Strings):
            table: Strings = strings
            for place in range(table.offsets.rows):
                span = span_of(cython.address(table.offsets), place)
                found[place] = self.find_bytes(table.text + span.start, span.end - span.start)
        else:
            for place in range(len(numbers)):
                found[place] = self.find(str(strings[place]))
        return numbers

    def find_bytes(self, sought: cython.pointer[cython.const[u8]], size: i64) -> i64:
        number = _checksum(sought, size) % max(self.buckets.rows, 1)
        bucket = span_of(cython.address(self.buckets), number)
        for member in range(bucket.start, bucket.end):
            span = span_of(cython.address(self.offsets), self.members[member])
            if span.end - span.start == size and not memcmp(self.text + span.start, sought, size):
                return self.members[member]
        return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _checksum(text: cython.pointer[cython.const[u8]], size: i64) -> u32:
    checksum: u32 = 0xFFFFFFFF
    for place in range(size):
        checksum = _CRC_STEPS[(checksum ^ text[place]) & 255] ^ checksum >> 8
    return ~checksum


def count_lines(text: str, start: i64, end: i64) -> int:
    """`text.count("\\n", start, end)`, which looks at only one character at a time."""
    if PyUnicode_KIND(text) != 1 or not 0 <= start <= end <= len(text):
        return text.count("\n", start, end)
    characters = cython.cast(cython.pointer[u8], PyUnicode_DATA(text))
    count: i64 = 0
    for first in range(start, end, 240):
        some: u8 = 0  # So narrow a sum lets the compiler take 16 characters at a time.
        for place in range(first, min(first + 240, end)):
            some += characters[place] == 10
        count += some
    return count


def narrowed(starts: np.ndarray) -> np.ndarray:
    """Ascending offsets in 32 bits, if they fit."""
    return starts.astype(np.int32 if starts.max(initial=0) < 2**31 else np.int64)


def _packed(encoded: list[bytes]) -> dict[str, np.ndarray]:
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    return {"bytes": np.frombuffer(b"".join(encoded), np.uint8), "offsets": narrowed(offsets)}
