"""Find the words that are one or two edits from a given word, without reading the others.

An edit inserts, deletes or replaces a character, or swaps two that are next to each other.

Each word is cut into a head, a middle and a tail, and is filed in a hash table under each of the
three, together with its length. Two edits leave one part whole, or whole but for a swap across
its edge, so a few dozen look-ups reach every near word. A bit set of each word's letters then
rejects most of the words that merely share a part, and the few that remain are compared in full.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import cython
import numpy as np
from cython import address, cast
from cython.cimports.indexer.arrays.pointers import (
    Offsets,
    i64,
    i64s,
    offsets_of,
    p_u32,
    p_u64,
    prefetch,
    span_of,
    u32,
    u32s,
    u64,
    u64s,
)

MOST_EDITS = 2
# The lengths of the words that can be found. Nor can a word with a digit be found: it is a code.
SHORTEST_WORD = 3
LONGEST_WORD = 40

_HEAD = cython.declare(u32, 0)
_MIDDLE = cython.declare(u32, 1)
_TAIL = cython.declare(u32, 2)
_MULTIPLIER = cython.declare(u32, 1_000_003)
_WORDS_PER_BUCKET = 2


@cython.final
@cython.cclass
class EditIndex:
    """Gives the candidates for a word, as places in the list from which it was built."""

    _arrays: object
    _buckets: Offsets
    _members: p_u32
    _letters: p_u64
    _words: i64

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays, self._members = arrays, u32s(arrays["members"])
        self._buckets = offsets_of(arrays["buckets"], len(arrays["members"]))
        self._letters, self._words = u64s(arrays["letters"]), len(arrays["letters"])

    def __reduce__(self) -> tuple[Any, ...]:
        return EditIndex, (self._arrays,)

    def candidates(self, word: str, edits: i64) -> set[int]:
        """Every word within `edits` of `word`, and a few that are not."""
        ours = _letter_set(word)
        found: set[int] = set()
        code: u32
        for code in _codes_near(word, edits):
            span = span_of(address(self._buckets), code % max(self._buckets.rows, 1))
            for place in range(span.start, span.end):
                prefetch(self._letters + self._members[min(place + 16, span.end - 1)])
                member = self._members[place]
                if member < self._words:
                    # An edit takes away at most one letter, and brings in at most one.
                    lost, gained = ours & ~self._letters[member], self._letters[member] & ~ours
                    for _ in range(edits):
                        lost, gained = lost & (lost - 1), gained & (gained - 1)
                    if not lost | gained:
                        found.add(member)
        return found


def edit_index_arrays(words: Iterable[str], count: i64) -> dict[str, np.ndarray]:
    """The arrays of an `EditIndex` over so many words."""
    size: i64 = count // _WORDS_PER_BUCKET + 1
    letters, entries = np.zeros(count, np.uint64), np.empty(3 * count, np.int64)
    own_letters, filed = u64s(letters), i64s(entries)
    used: i64 = 0
    place: i64
    word: str
    for place, word in zip(range(count), words, strict=True):
        length = len(word)
        if SHORTEST_WORD <= length <= LONGEST_WORD and not _has_digit(word):
            own_letters[place] = _letter_set(word)
            start, end = length // 3, _tail_start(length)
            filed[used] = _code(length, _HEAD, word, 0, start) % size << 32 | place
            filed[used + 1] = _code(length, _MIDDLE, word, start, end) % size << 32 | place
            filed[used + 2] = _code(length, _TAIL, word, end, length) % size << 32 | place
            used += 3
    entries = np.sort(entries[:used])
    return {
        "buckets": entries.searchsorted(np.arange(size + 1) << 32).astype(np.uint32),
        "members": (entries & 0xFFFFFFFF).astype(np.uint32),
        "letters": letters,
    }


def edit_distance(first: str, second: str) -> int:
    """The optimal string alignment distance, or `MOST_EDITS + 1` if it is greater than that."""
    for edits in range(MOST_EDITS + 1):
        if _is_within(first, 0, second, 0, edits):
            return edits
    return MOST_EDITS + 1


@cython.cfunc
def _is_within(first: str, at: i64, second: str, other: i64, edits: i64) -> cython.bint:
    """Whether so many edits turn the rest of one text into the rest of the other."""
    while at < len(first) and other < len(second) and first[at] == second[other]:
        at, other = at + 1, other + 1
    left, right = len(first) - at, len(second) - other
    if not (left and right and edits) or abs(left - right) > edits:
        return max(left, right) <= edits
    is_swap = left > 1 < right and first[at] == second[other + 1] and first[at + 1] == second[other]
    return (
        _is_within(first, at + 1, second, other + 1, edits - 1)
        or _is_within(first, at + 1, second, other, edits - 1)
        or _is_within(first, at, second, other + 1, edits - 1)
        or (is_swap and _is_within(first, at + 2, second, other + 2, edits - 1))
    )


@cython.cfunc
def _tail_start(length: i64) -> i64:
    """The tail is the longest part, since endings vary least."""
    return length - (length + 2) // 3


@cython.cfunc
def _codes_near(word: str, edits: i64) -> set:
    """The codes of a length, a part and its text, under one of which each near word is filed."""
    codes, size = set(), len(word)
    length: i64
    for length in range(max(size - edits, SHORTEST_WORD), min(size + edits, LONGEST_WORD) + 1):
        start, end, growth = length // 3, _tail_start(length), size - length
        tail = max(end + growth, 0)
        codes.add(_code(length, _HEAD, word, 0, start))
        codes.add(_code(length, _TAIL, word, tail, size))
        if edits < 2:
            continue
        # With one edit in the head and one in the tail, the middle has moved by one at most.
        for shift in range(-1, 2):
            if abs(growth - shift) <= 1:
                codes.add(_code(length, _MIDDLE, word, start + shift, end + shift))
        # A swap across a cut spoils two parts, and the other edit may spoil the third.
        if abs(growth) <= 1:
            head = word[: start - 1] + word[start : start + 1]
            ending = word[tail - 1 : tail] + word[tail + 1 :]
            codes.add(_code(length, _HEAD, head, 0, size))
            codes.add(_code(length, _TAIL, ending, 0, size))
    return codes


@cython.cfunc
def _code(length: i64, part: u32, word: str, start: i64, end: i64) -> i64:
    code: u32 = 3 * length + part
    for place in range(start, min(end, len(word))):
        code = code * _MULTIPLIER + ord(word[place])
    return code


@cython.cfunc
def _letter_set(word: str) -> u64:
    """The low 32 bits mark the letters that occur, and the high 32 those that occur again."""
    once: u64 = 0
    twice: u64 = 0
    for character in word:
        bit: u64 = cast(u64, 1) << (ord(character) & 31)
        once, twice = once | bit, twice | once & bit
    return twice << 32 | once


@cython.cfunc
def _has_digit(word: str) -> cython.bint:
    for character in word:  # noqa: SIM110, since a generator would not be compiled to a loop
        if "0" <= character <= "9":
            return True
    return False
