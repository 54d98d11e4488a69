"""Number the distinct chunks of many texts, so that each is analysed only once."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokenizer import Tokenizer
from indexer.analysis.tokens import EDGES
from indexer.arrays.ragged import newest, number_in, offsets
from indexer.compiling import compiled, inlined

_SPACE, _HASH, _CAPITAL_A, _CAPITAL_Z, _SMALL_A, _SMALL_Z = b" #AZaz"
_IS_EDGE = np.array([byte in EDGES for byte in range(256)])
_EXACT_KEY = 7  # bytes; a chunk of no more is its own key, and any other's key is negative
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # Knuth's multiplier, as a signed number
_DICT_ENTRY_BYTES = 130


class NumberedChunks(NamedTuple):
    new: list[bytes]  # those that were not seen before, which take the next numbers in turn
    numbers: np.ndarray  # of every chunk
    starts: np.ndarray  # where each text's chunks start in `numbers`, and where the last ones end


class ChunkDict:
    """Numbers chunks without numba, which takes longer to load than a few texts take to read."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._numbers: dict[bytes, int] = {}
        self.nbytes = 0

    def number(self, texts: list[str]) -> NumberedChunks:
        known = len(self._numbers)
        each = [self._tokenizer.spaced(text).split() for text in texts]
        numbers = np.fromiter(number_in(self._numbers, chain.from_iterable(each)), np.int32)
        new = newest(self._numbers, known)
        self.nbytes += _DICT_ENTRY_BYTES * len(new) + sum(map(len, new))
        return NumberedChunks(new, numbers, offsets(np.fromiter(map(len, each), np.int64)))


class ChunkTable:
    """Numbers chunks in compiled code. "word", "word," and "Word" are one, as their tokens are."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._slots = np.zeros((1, 2), np.int64)  # open addressing: a key, or 0, and a number
        self._pool = np.zeros(0, np.uint8)  # the distinct chunks, with a space after each
        self._places = np.zeros(1, np.int64)  # where each starts in the pool
        self._size = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._pool.nbytes + self._places.nbytes

    def number(self, texts: list[str]) -> NumberedChunks:
        spaced = self._tokenizer.spaced(" ".join([*texts, ""]))
        whole = np.frombuffer(bytearray(spaced), np.uint8)
        text_starts = offsets(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
        if len(whole) > text_starts[-1]:  # from offsets in characters to offsets in bytes
            text_starts = np.append(np.flatnonzero(whole & 0xC0 != 0x80), len(whole))[text_starts]
        edges = np.flatnonzero(np.diff(whole != _SPACE, prepend=False))
        numbers, done = np.empty(len(edges) // 2, np.int32), 0
        used = self._places[self._size]
        self._pool = _with_room(self._pool, used + len(whole))
        while done < len(numbers):
            if 2 * self._size + 2 > len(self._slots):
                self._slots = _rehashed(self._slots, max(1024, 2 * len(self._slots)))
                self._places = _with_room(self._places, len(self._slots) // 2 + 1)
            done, self._size = _number(
                whole, edges, numbers, done, self._slots, self._pool, self._places, self._size
            )
        new = self._pool[used : self._places[self._size]].tobytes().split()
        return NumberedChunks(new, numbers, edges.searchsorted(text_starts) // 2)


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    return array if size <= len(array) else np.pad(array, (0, max(size - len(array), size // 4)))


@compiled()
def _number(
    whole: np.ndarray,
    edges: np.ndarray,
    numbers: np.ndarray,
    done: int,
    slots: np.ndarray,
    pool: np.ndarray,
    places: np.ndarray,
    size: int,
) -> tuple[int, int]:
    """Fill `numbers` on from `done` until the table is half full. Returns `done` and `size`."""
    while done < len(numbers) and 2 * size < len(slots):
        start, stop = edges[2 * done], edges[2 * done + 1]
        while _IS_EDGE[whole[start]] and stop - start > 1:
            start += 1
        # What follows a # decides whether it ends a name such as C#.
        while _IS_EDGE[whole[stop - 1]] and stop - start > 1 and whole[stop - 2] != _HASH:
            stop -= 1
        if _CAPITAL_A <= whole[start] <= _CAPITAL_Z:
            small = start + 1
            while small < stop and _SMALL_A <= whole[small] <= _SMALL_Z:
                small += 1
            if small == stop:
                whole[start] += _SMALL_A - _CAPITAL_A
        key = _key(whole, start, stop)
        slot = _first_slot(key, len(slots))
        while slots[slot, 0] and not (
            slots[slot, 0] == key
            and (key > 0 or _is_at(pool, places[slots[slot, 1]], whole, start, stop))
        ):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot, 0]:
            end = places[size] + stop - start
            for offset in range(stop - start):
                pool[places[size] + offset] = whole[start + offset]
            pool[end], places[size + 1] = _SPACE, end + 1
            slots[slot, 0], slots[slot, 1] = key, size
            size += 1
        numbers[done] = slots[slot, 1]
        done += 1
    return done, size


@compiled()
def _rehashed(slots: np.ndarray, length: int) -> np.ndarray:
    larger = np.zeros((length, 2), np.int64)
    for old in range(len(slots)):
        if slots[old, 0]:
            slot = _first_slot(slots[old, 0], length)
            while larger[slot, 0]:
                slot = (slot + 1) & (length - 1)
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]
    return larger


@inlined
def _key(text: np.ndarray, start: int, stop: int) -> int:
    """It is never 0, because no chunk holds a zero byte."""
    key, is_long = 0, stop - start > _EXACT_KEY
    factor = 1099511628211 if is_long else 256  # FNV's prime
    for place in range(np.uint64(start), np.uint64(stop)):
        key = key * factor + text[place]
    return key | (-1 << 63) if is_long else key


@inlined
def _first_slot(key: int, slots: int) -> int:
    return ((key ^ key >> 29) * _GOLDEN >> 32) & (slots - 1)


@inlined
def _is_at(pool: np.ndarray, place: int, text: np.ndarray, start: int, stop: int) -> bool:
    while start < stop and pool[place] == text[start]:
        place, start = place + 1, start + 1
    return start == stop and pool[place] == _SPACE
