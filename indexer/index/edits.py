"""Find the words that are one or two edits from a given word, without reading the others.

An edit inserts, deletes or replaces a character, or swaps two that are next to each other.

Each word is cut into a head, a middle and a tail, and is filed in a hash table under each of the
three, together with its length. Two edits leave one part whole, or whole but for a swap across
its edge, so a few dozen look-ups reach every near word. A bit set of each word's letters then
rejects most of the words that merely share a part, and the few that remain are compared in full.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

MOST_EDITS = 2
# The lengths of the words that can be found. Nor can a word with a digit be found: it is a code.
SHORTEST_WORD = 3
LONGEST_WORD = 40

_HEAD, _MIDDLE, _TAIL = range(3)
_MULTIPLIER = 1_000_003
_WORDS_PER_BUCKET = 2
# By the difference in length, what remains of two texts after an edit at each end but a swap.
_MIDDLES: dict[int, Sequence[tuple[slice, slice]]] = {
    2: [np.s_[1:-1, :]],
    1: [np.s_[1:-1, 1:], np.s_[1:-1, :-1]],
    0: [np.s_[1:-1, 1:-1], np.s_[1:, :-1], np.s_[:-1, 1:]],
    -1: [np.s_[1:, 1:-1], np.s_[:-1, 1:-1]],
    -2: [np.s_[:, 1:-1]],
}


class EditIndex:
    """Gives the candidates for a word, as places in the list from which it was built."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._buckets = arrays["buckets"].data
        self._members = arrays["members"]
        self._letters = arrays["letters"]

    def candidates(self, word: str, edits: int) -> list[int]:
        """Every word within `edits` of `word`, and a few that are not."""
        size = len(self._buckets) - 1
        buckets = {_hash(*key) % size for key in _keys(word, edits)}
        if not buckets:
            return []
        filed = np.concatenate(
            [self._members[self._buckets[bucket] : self._buckets[bucket + 1]] for bucket in buckets]
        )
        # An edit takes away at most one letter, and brings in at most one.
        ours, theirs = np.uint64(_letter_set(word)), self._letters.take(filed)
        differences = np.maximum(np.bitwise_count(ours & ~theirs), np.bitwise_count(theirs & ~ours))
        return sorted(set(filed[differences <= edits].tolist()))


def edit_index_arrays(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> dict[str, np.ndarray]:
    """The arrays of an `EditIndex` over the words that lie at these offsets in UTF-8 `text`."""
    characters = np.frombuffer(str(text.data, "utf-8").encode("utf-32-le"), "<u4")
    continuations = np.flatnonzero(text >> 6 == 0b10)
    starts, ends = (offsets - continuations.searchsorted(offsets) for offsets in (starts, ends))
    lengths = ends - starts
    letters = np.zeros(len(lengths), np.uint64)
    hashes, members = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    for length in range(SHORTEST_WORD, min(lengths.max(initial=0), LONGEST_WORD) + 1):
        places = np.flatnonzero(lengths == length)
        if not len(places):
            continue
        columns = characters[starts[places] + np.arange(length)[:, None]]
        without_digits = ~((columns >= ord("0")) & (columns <= ord("9"))).any(axis=0)
        places, columns = places[without_digits], columns[:, without_digits]
        letters[places] = _letter_sets(columns)
        for part, rows in enumerate(np.split(columns, _cuts(length))):
            hashes.append(_hashes(length, part, rows))
            members.append(places)
    size = len(lengths) // _WORDS_PER_BUCKET + 1
    buckets = (np.concatenate(hashes) % size).astype(np.int64)
    # Sorting a bucket and its member as one number is much quicker than a stable argsort.
    filed = np.sort(buckets << 32 | np.concatenate(members))
    ends = np.bincount(buckets, minlength=size).cumsum()
    return {
        "buckets": np.concatenate([[0], ends]).astype(np.uint32),
        "members": (filed & 0xFFFFFFFF).astype(np.uint32),
        "letters": letters,
    }


def edit_distance(first: str, second: str) -> int:
    """The optimal string alignment distance, or `MOST_EDITS + 1` if it is greater than that."""
    start, first_end, second_end = 0, len(first), len(second)
    shorter = min(first_end, second_end)
    while start < shorter and first[start] == second[start]:
        start += 1
    while first_end > start < second_end and first[first_end - 1] == second[second_end - 1]:
        first_end -= 1
        second_end -= 1
    first, second = first[start:first_end], second[start:second_end]
    if len(first) <= 2 and len(second) <= 2:
        return 1 if len(first) == 2 and first == second[::-1] else max(len(first), len(second))
    # What is left differs at both ends, so it takes one edit at each, with equal text between.
    for first_middle, second_middle in _MIDDLES.get(len(first) - len(second), ()):
        if first[first_middle] == second[second_middle]:
            return 2
    if first[:2] == second[1::-1] and _one_edit_at_end(first[2:], second[2:]):
        return 2
    if first[:-3:-1] == second[-2:] and _one_edit_at_end(first[-3::-1], second[-3::-1]):
        return 2
    return MOST_EDITS + 1


def _one_edit_at_end(first: str, second: str) -> bool:
    if first[:-1] in (second, second[:-1]) or first == second[:-1]:
        return True
    return first[:-2] == second[:-2] and first[:-3:-1] == second[-2:]


def _cuts(length: int) -> tuple[int, int]:
    """Where the middle starts and ends. The tail is the longest part, since endings vary least."""
    return length // 3, length - (length + 2) // 3


def _keys(word: str, edits: int) -> Iterator[tuple[int, int, str]]:
    """The length, the part and its text, under one of which each near word is filed."""
    shortest = max(len(word) - edits, SHORTEST_WORD)
    for length in range(shortest, min(len(word) + edits, LONGEST_WORD) + 1):
        start, end = _cuts(length)
        growth = len(word) - length
        tail = max(end + growth, 0)
        yield length, _HEAD, word[:start]
        yield length, _TAIL, word[tail:]
        if edits < 2:
            continue
        # With one edit in the head and one in the tail, the middle has moved by one at most.
        for shift in (-1, 0, 1):
            if abs(growth - shift) <= 1:
                yield length, _MIDDLE, word[start + shift : end + shift]
        # A swap across a cut spoils two parts, and the other edit may spoil the third.
        if abs(growth) <= 1:
            yield length, _HEAD, word[: start - 1] + word[start : start + 1]
            yield length, _TAIL, word[tail - 1 : tail] + word[tail + 1 :]


def _hash(length: int, part: int, text: str) -> int:
    value = 3 * length + part
    for character in text:
        value = value * _MULTIPLIER + ord(character)
    return value & 0xFFFFFFFF


def _hashes(length: int, part: int, rows: np.ndarray) -> np.ndarray:
    """`_hash` of many texts, whose characters are the columns of `rows`."""
    values = np.full(rows.shape[1], 3 * length + part, np.uint32)
    for row in rows:
        values = values * np.uint32(_MULTIPLIER) + row
    return values


def _letter_set(word: str) -> int:
    """The low 32 bits mark the letters that occur, and the high 32 those that occur again."""
    once = twice = 0
    for character in word:
        bit = 1 << (ord(character) & 31)
        twice |= once & bit
        once |= bit
    return twice << 32 | once


def _letter_sets(rows: np.ndarray) -> np.ndarray:
    """`_letter_set` of many words, whose characters are the columns of `rows`."""
    once, twice = np.zeros((2, rows.shape[1]), np.uint64)
    for bits in np.uint64(1) << (rows & 31):
        twice |= once & bits
        once |= bits
    return twice << np.uint64(32) | once
