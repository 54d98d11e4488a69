"""The sorted dictionary of a segment's words as they were written, for spelling and prefixes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import cython
import numpy as np
from cython import address, cast
from cython.cimports.indexer.arrays.pointers import i64, p_u8, p_u32, span_of, u32s
from cython.cimports.indexer.arrays.strings import Strings

from indexer.index.edits import MOST_EDITS, EditIndex, edit_distance, edit_index_arrays

# For each count of bytes up to 8, the mask that keeps so many of a big-endian number's first.
_FIRST_BYTES = np.array([int(("1" * 8 * count).ljust(64, "0"), 2) for count in range(9)], np.uint64)


class Word(NamedTuple):
    """A form, and how often it occurs."""

    form: str
    frequency: int


class NearWord(NamedTuple):
    """A form, how often it occurs, and its distance from the word asked for."""

    form: str
    frequency: int
    edits: int


@cython.final
@cython.cclass
class Lexicon:
    """The distinct strings of a table of forms, with their frequencies.

    A word is known by its rank in code point order, and `arrays` are:

    - `forms`: for each rank, the word's number in the table of forms, which is not copied;
    - `bytes` and `offsets`: further words, whose numbers follow those of the table;
    - `frequencies`: for each rank, the word's frequency;
    - `backward`: the ranks in the order of the words' bytes read backward;
    - those of an `EditIndex` over the ranks.
    """

    arrays = cython.declare(object, visibility="readonly")
    _table: Strings
    _further: Strings
    _size: i64
    _numbers: p_u32
    _frequencies: p_u32
    _backward: p_u32
    _edit_index: Any

    def __init__(self, forms: Strings, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays, self._table, self._further = arrays, forms, Strings(arrays)
        self._size = min([len(arrays[name]) for name in ("forms", "frequencies", "backward")])
        self._numbers, self._backward = u32s(arrays["forms"]), u32s(arrays["backward"])
        self._frequencies = u32s(arrays["frequencies"])
        self._edit_index = EditIndex(arrays)

    @classmethod
    def build(
        cls, forms: Strings, frequencies: np.ndarray, further: Mapping[str, int] | None = None
    ) -> Self:
        """A form that repeats gets the sum of its frequencies. One that has none is left out.

        `further` gives the frequencies of words that the table may lack.
        """
        further = further or {}
        own = Strings.build(list(further)).arrays
        text = np.concatenate([forms.arrays["bytes"], own["bytes"]])
        offsets = np.append(
            forms.arrays["offsets"][:-1], own["offsets"] + len(forms.arrays["bytes"])
        )
        frequencies = np.append(frequencies, np.fromiter(further.values(), np.int64, len(further)))
        numbers = np.flatnonzero(frequencies)
        order, is_first = byte_order(text, offsets[numbers], offsets[numbers + 1])
        numbers, firsts = numbers[order], np.flatnonzero(is_first)
        distinct = numbers[firsts]
        starts, ends = offsets[distinct], offsets[distinct + 1]
        backward, _ = byte_order(text[::-1], len(text) - ends, len(text) - starts)
        arrays = {
            "forms": distinct.astype(np.uint32),
            "frequencies": np.add.reduceat(frequencies[numbers], firsts, dtype=np.uint32),
            "backward": backward.astype(np.uint32),
            "bytes": own["bytes"],
            "offsets": own["offsets"].astype(np.uint32),
        }
        words = map(Strings({"bytes": text, "offsets": offsets}).__getitem__, distinct.data)
        return cls(forms, arrays | edit_index_arrays(words, len(distinct)))

    @classmethod
    def merged(cls, lexicons: Iterable[Self]) -> Self:
        """All their words, in a lexicon that needs no table of forms."""
        totals: Counter[str] = Counter()
        for lexicon in lexicons:
            totals.update(dict(lexicon))
        return cls.build(Strings.build([]), np.zeros(0, np.int64), totals)

    @classmethod
    def standing_alone(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """From the arrays of a lexicon that `merged` gave."""
        return cls(Strings.build([]), arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, (self._table, self.arrays)

    def __iter__(self) -> Iterator[tuple[str, int]]:
        """Each word with its frequency, in order."""
        for rank in range(self._size):
            yield self._form(rank), self._frequencies[rank]

    def __len__(self) -> int:
        return self._size

    def frequency(self, form: str) -> int:
        """How often `form` occurs, which is 0 if it is not in the lexicon."""
        rank = self._bound(_utf8(form), False, 0)
        return self._frequencies[rank] if rank < self._size and self._form(rank) == form else 0

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        """The `limit` commonest words that start with `prefix`, which may be one of them."""
        sought = _utf8(prefix)
        start, end = self._bound(sought, False, 0), self._bound(sought, False, 1)
        return self._commonest(np.arange(start, end), limit) if start < end else []

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        """The `limit` commonest words that end with `suffix`, which may be one of them."""
        sought = _utf8(suffix)[::-1]
        start, end = self._bound(sought, True, 0), self._bound(sought, True, 1)
        return self._commonest(self.arrays["backward"][start:end], limit) if start < end else []

    def near(self, word: str, edits: int) -> list[NearWord]:
        """The words within one or two `edits` of `word`: the nearest first, then the commonest.

        Words with a digit, and very short or long ones, are not found; see `indexer.index.edits`.
        """
        if not 1 <= edits <= MOST_EDITS:
            raise ValueError(f"edits must be from 1 to {MOST_EDITS}, not {edits}")
        found = []
        for rank in self._edit_index.candidates(word, edits):
            form = self._form(rank)
            if (distance := edit_distance(word, form)) <= edits:
                found.append((distance, -cast(i64, self._frequencies[rank]), form))
        return [NearWord(form, -fewer, distance) for distance, fewer, form in sorted(found)]

    def near_starts(self, word: str) -> list[str]:
        """The starts of words that are one edit from `word`, but for an edit of its last letter."""
        found: dict = {}
        for at in range(len(word) - 1):
            head, tail = word[:at], word[at:]
            tried = [head + tail[1:], head + tail[1] + tail[0] + tail[2:]]
            rank, end = self._bound(_utf8(head), False, 0), self._bound(_utf8(head), False, 1)
            if rank == end:
                break
            while at and rank < end:  # Each letter that follows the head in some word is tried.
                longer = self._form(rank)[: at + 1]
                if len(longer) > at:
                    tried += longer + tail, longer + tail[1:]
                rank = self._bound(_utf8(longer), False, 1) if len(longer) > at else rank + 1
            for start in tried:
                if self._bound(_utf8(start), False, 0) < self._bound(_utf8(start), False, 1):
                    found[start] = None
        return [start for start in found if not word.startswith(start)]

    @cython.cfunc
    def _form(self, rank: i64) -> str:
        if not 0 <= rank < self._size:
            raise IndexError(f"there is no word {rank} among {self._size}")
        number, own = self._numbers[rank], self._table.offsets.rows
        return self._table.at(number) if number < own else self._further.at(number - own)

    @cython.cfunc
    def _bound(self, sought: bytes, backward: cython.bint, least: i64) -> i64:
        """The first place in an order at which `_compare` gives at least `least`."""
        low: i64 = 0
        high = self._size
        while low < high:
            middle = (low + high) >> 1
            rank: i64 = min(self._backward[middle], self._size - 1) if backward else middle
            if self._compare(self._numbers[rank], sought, backward) < least:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.cfunc
    def _compare(self, number: i64, sought: bytes, backward: cython.bint) -> i64:
        """0 if the word starts with these bytes, and else below or above 0 as the word is."""
        table = self._table
        if number >= table.offsets.rows:
            table, number = self._further, number - table.offsets.rows
        span = span_of(address(table.offsets), number)
        own: p_u8 = sought
        for place in range(len(sought)):
            if place == span.end - span.start:
                return -1
            byte = table.text[span.end - 1 - place if backward else span.start + place]
            if byte != own[place]:
                return 1 if byte > own[place] else -1
        return 0

    @cython.cfunc
    def _commonest(self, ranks: np.ndarray, limit: int) -> list:
        # One number orders by falling frequency and then by rank, so ties are broken one way.
        keys = (-self.arrays["frequencies"][ranks].astype(np.int64) << 32) + ranks
        if len(keys) > limit:
            keys = np.partition(keys, limit)[:limit]
        return [Word(self._form(key & 0xFFFFFFFF), -(key >> 32)) for key in sorted(keys.tolist())]


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def byte_order(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts these pieces of `text`, and which in it differ from the one before.

    All are sorted by their first eight bytes, then those that are tied by their next eight, and
    so on. No piece may hold a zero byte.
    """
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(text, (0, 8)), 8)
    order, tied = np.arange(len(starts)), np.arange(len(starts))
    is_first, depth = order == 0, 0
    while len(tied):
        pieces = order[tied]
        places = starts[pieces] + depth
        keys = windows[places].view(">u8")[:, 0] & _FIRST_BYTES[(ends[pieces] - places).clip(0, 8)]
        ascending = np.lexsort((keys, is_first[tied].cumsum())) if depth else keys.argsort()
        order[tied], keys = pieces[ascending], keys[ascending]
        is_first[tied[1:]] |= keys[1:] != keys[:-1]
        is_alone = is_first[tied] & np.append(is_first[tied[1:]], True)
        tied, depth = tied[~is_alone & (keys & 0xFF > 0)], depth + 8
    return order, is_first
