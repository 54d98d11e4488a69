"""Number the distinct chunks of many texts, so that each is analysed only once."""

from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import EDGES
from indexer.compiling import compiled

_SPACE, _HASH, _CAPITAL_A, _CAPITAL_Z, _SMALL_A, _SMALL_Z = b" #AZaz"


class NumberedChunks(NamedTuple):
    distinct: list[bytes]  # in the order in which they first appear
    numbers: np.ndarray  # each chunk's place in `distinct`
    ends: np.ndarray  # where each text's chunks end in `numbers`


def number_chunks(texts: list[bytes]) -> NumberedChunks:
    """The chunks of spaced texts, where "word", "word," and "Word" are one: their tokens are."""
    whole = np.frombuffer(bytearray(b" ").join([*texts, b""]), np.uint8)
    edges = np.flatnonzero(np.diff(whole != _SPACE, prepend=False))
    starts, stops = edges[::2].copy(), edges[1::2].copy()
    slots = np.zeros(1 << len(starts).bit_length(), np.int32)  # never full
    is_edge = np.isin(np.arange(256), list(EDGES))
    numbers, pool = _number(whole, starts, stops, slots, is_edge)
    text_ends = (np.fromiter(map(len, texts), np.int64) + 1).cumsum()
    return NumberedChunks(pool.tobytes().split(), numbers, starts.searchsorted(text_ends))


@compiled()
def _number(
    whole: np.ndarray, starts: np.ndarray, stops: np.ndarray, slots: np.ndarray, is_edge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each chunk's number, and the distinct chunks with a space after each.

    `slots` is an open-addressed hash table of numbers plus 1.
    """
    numbers, places = np.empty(len(starts), np.int32), np.zeros(len(starts) + 1, np.int64)
    pool, distinct, mask = np.full(len(whole) + 1, _SPACE, np.uint8), 0, len(slots) - 1
    for chunk in range(len(starts)):
        start, stop = starts[chunk], stops[chunk]
        while stop - start > 1 and is_edge[whole[start]]:
            start += 1
        # What follows a # decides whether it ends a name such as C#.
        while stop - start > 1 and is_edge[whole[stop - 1]] and whole[stop - 2] != _HASH:
            stop -= 1
        text, code = whole[start:stop], 0
        if _CAPITAL_A <= text[0] <= _CAPITAL_Z:
            small = 1
            while small < len(text) and _SMALL_A <= text[small] <= _SMALL_Z:
                small += 1
            if small == len(text):
                text[0] += _SMALL_A - _CAPITAL_A
        for byte in text:
            code = (code ^ byte) * 1099511628211  # FNV
        slot = (code ^ (code >> 29)) & mask
        while slots[slot]:
            known, same = pool[places[slots[slot] - 1] :], 0
            while same < len(text) and known[same] == text[same]:
                same += 1
            if same == len(text) and known[same] == _SPACE:
                break
            slot = (slot + 1) & mask
        if not slots[slot]:
            for offset in range(len(text)):
                pool[places[distinct] + offset] = text[offset]
            places[distinct + 1] = places[distinct] + len(text) + 1
            slots[slot] = distinct = distinct + 1
        numbers[chunk] = slots[slot] - 1
    return numbers, pool[: places[distinct]]
