"""The sorted dictionary of a segment's words as they were written, for spelling and prefixes."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from indexer.arrays.strings import Strings
from indexer.index.edits import MOST_EDITS, EditIndex, edit_distance, edit_index_arrays

# For each count of bytes up to 8, the mask that keeps so many of a big-endian number's first.
_FIRST_BYTES = np.array([2**64 - 256 ** (8 - count) for count in range(9)], np.uint64)


class Word(NamedTuple):
    """A form, and how often it occurs."""

    form: str
    frequency: int


class NearWord(NamedTuple):
    """A form, how often it occurs, and its distance from the word asked for."""

    form: str
    frequency: int
    edits: int


class Lexicon:
    """The distinct strings of a table of forms, with their frequencies.

    A word is known by its rank in code point order, and `arrays` are:

    - `forms`: for each rank, the word's number in the table of forms, which is not copied;
    - `bytes` and `offsets`: further words, whose numbers follow those of the table;
    - `frequencies`: for each rank, the word's frequency;
    - `backward`: the ranks in the order of the words' bytes read backward;
    - those of an `EditIndex` over the ranks.
    """

    def __init__(self, forms: Strings, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self._table = forms.arrays["bytes"].data, forms.arrays["offsets"].data
        self._table_size = len(forms)
        self._further = arrays["bytes"].data, arrays["offsets"].data
        self._forms = arrays["forms"].data
        self._frequencies = arrays["frequencies"]
        self._backward = arrays["backward"]
        self._edit_index = EditIndex(arrays)

    @classmethod
    def build(
        cls, forms: Strings, frequencies: np.ndarray, further: Mapping[str, int] | None = None
    ) -> "Lexicon":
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
        order, is_first = _byte_order(text, offsets[numbers], offsets[numbers + 1])
        numbers, firsts = numbers[order], np.flatnonzero(is_first)
        distinct = numbers[firsts]
        starts, ends = offsets[distinct], offsets[distinct + 1]
        backward, _ = _byte_order(text[::-1], len(text) - ends, len(text) - starts)
        arrays = {
            "forms": distinct.astype(np.uint32),
            "frequencies": np.add.reduceat(frequencies[numbers], firsts, dtype=np.uint32),
            "backward": backward.astype(np.uint32),
            "bytes": own["bytes"],
            "offsets": own["offsets"].astype(np.uint32),
        }
        return cls(forms, arrays | edit_index_arrays(text, starts, ends))

    @classmethod
    def merged(cls, lexicons: Iterable["Lexicon"]) -> "Lexicon":
        """All their words, in a lexicon that needs no table of forms."""
        totals: Counter[str] = Counter()
        for lexicon in lexicons:
            totals.update(dict(lexicon))
        return cls.build(Strings.build([]), np.zeros(0, np.int64), totals)

    @classmethod
    def standing_alone(cls, arrays: Mapping[str, np.ndarray]) -> "Lexicon":
        """From the arrays of a lexicon that `merged` gave."""
        return cls(Strings.build([]), arrays)

    def __iter__(self) -> Iterator[tuple[str, int]]:
        """Each word with its frequency, in order."""
        return zip(map(self._text, self._forms), self._frequencies.tolist(), strict=True)

    def __len__(self) -> int:
        return len(self._forms)

    def frequency(self, form: str) -> int:
        """How often `form` occurs, which is 0 if it is not in the lexicon."""
        rank = bisect_left(self._forms, form, key=self._text)
        return int(self._frequencies[rank]) if rank < len(self) and self._form(rank) == form else 0

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        """The `limit` commonest words that start with `prefix`, which may be one of them."""
        start, end = _range(self._forms, _utf8(prefix), self._bytes)
        return self._commonest(np.arange(start, end), limit)

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        """The `limit` commonest words that end with `suffix`, which may be one of them."""
        start, end = _range(
            self._backward.data,
            _utf8(suffix)[::-1],
            lambda rank: self._bytes(self._forms[rank])[::-1],
        )
        return self._commonest(self._backward[start:end], limit)

    def near(self, word: str, edits: int) -> list[NearWord]:
        """The words within one or two `edits` of `word`: the nearest first, then the commonest.

        Words with a digit, and very short or long ones, are not found; see `indexer.index.edits`.
        """
        if not 1 <= edits <= MOST_EDITS:
            raise ValueError(f"edits must be from 1 to {MOST_EDITS}, not {edits}")
        found = []
        for rank in self._edit_index.candidates(word, edits):
            form = self._form(rank)
            distance = edit_distance(word, form)
            if distance <= edits:
                found.append(NearWord(form, int(self._frequencies[rank]), distance))
        return sorted(found, key=lambda near: (near.edits, -near.frequency, near.form))

    def _form(self, rank: int) -> str:
        return self._text(self._forms[rank])

    def _text(self, number: int) -> str:
        return self._bytes(number).decode()

    def _bytes(self, number: int) -> bytes:
        text, offsets = self._table
        if number >= self._table_size:
            (text, offsets), number = self._further, number - self._table_size
        return text[offsets[number] : offsets[number + 1]].tobytes()

    def _commonest(self, ranks: np.ndarray, limit: int) -> list[Word]:
        if not len(ranks):
            return []
        # One number orders by falling frequency and then by rank, so ties are broken one way.
        keys = (-self._frequencies[ranks].astype(np.int64) << 32) + ranks
        if len(keys) > limit:
            keys = np.partition(keys, limit)[:limit]
        return [Word(self._form(key & 0xFFFFFFFF), -(key >> 32)) for key in sorted(keys.tolist())]


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _range(order: memoryview, prefix: bytes, bytes_of: Callable[[int], bytes]) -> tuple[int, int]:
    """Where the texts that start with `prefix` lie in a sorted order. UTF-8 has no byte 0xFF."""
    start = bisect_left(order, prefix, key=bytes_of)
    if start == len(order) or not bytes_of(order[start]).startswith(prefix):
        return start, start
    return start, bisect_left(order, prefix + b"\xff", start, key=bytes_of)


def _byte_order(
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
