"""Tables of strings that are read straight from a memory map."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from zlib import crc32

import numpy as np

from indexer.memo import Memo

_FEW = 256


class Strings:
    """An immutable list of strings, kept as UTF-8 bytes and offsets."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self._bytes = arrays["bytes"].data
        self._offsets = arrays["offsets"].data

    @classmethod
    def build(cls, strings: Sequence[str]) -> "Strings":
        return cls(_packed([string.encode() for string in strings]))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: int) -> str:
        return str(self._bytes[self._offsets[number] : self._offsets[number + 1]], "utf-8")

    def take(self, numbers: Iterable[int]) -> list[str]:
        text, offsets = self._bytes, self._offsets
        return [str(text[offsets[number] : offsets[number + 1]], "utf-8") for number in numbers]

    def __iter__(self) -> Iterator[str]:
        first = self._offsets[0]  # They may be a few of those that the bytes hold.
        own = bytes(self._bytes[first : self._offsets[-1]])
        return (own[start - first : end - first].decode() for start, end in pairwise(self._offsets))


class Vocabulary(Strings):
    """Distinct strings, with a hash table from each to its number."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        table = arrays["buckets"].data, arrays["members"].data
        self.find = partial(_find, *table, self._bytes, self._offsets)  # a string's number, or -1
        self.number = Memo(self.find).__getitem__  # the same, for strings that will come again

    @classmethod
    def build(cls, strings: Sequence[str]) -> "Vocabulary":
        encoded = [string.encode() for string in strings]
        size = len(encoded) + 1
        bucket = np.fromiter(map(crc32, encoded), np.int64, len(encoded)) % size
        starts = np.concatenate([[0], np.bincount(bucket, minlength=size).cumsum()])
        table = {
            "buckets": starts.astype(np.int32),
            "members": bucket.argsort(kind="stable").astype(np.int32),
        }
        return cls(_packed(encoded) | table)

    def renamed(self, new_names: Mapping[str, str | None]) -> "Vocabulary":
        """Every string keeps its number. One that is renamed to None, or displaced, is hidden."""
        taken = {new_names[name] for name in self if name in new_names}
        names = [new_names.get(name, None if name in taken else name) for name in self]
        return Vocabulary.build([name or f"\0{number}" for number, name in enumerate(names)])

    def find_all(self, strings: "Sequence[str] | Strings") -> np.ndarray:
        if strings is self:
            return np.arange(len(self))
        if isinstance(strings, Strings) and len(strings) > _FEW:
            return _find_together(self.arrays, strings.arrays)
        if len(strings) > _FEW:
            return np.fromiter(map(self.find, strings), np.int64, len(strings))
        return np.array(list(map(self.number, strings)), np.int64)


def _find(
    buckets: memoryview, members: memoryview, text: memoryview, offsets: memoryview, string: str
) -> int:
    encoded = string.encode("utf-8", "replace")
    bucket = crc32(encoded) % (len(buckets) - 1)
    for number in members[buckets[bucket] : buckets[bucket + 1]]:
        if text[offsets[number] : offsets[number + 1]] == encoded:
            return number
    return -1


def narrowed(starts: np.ndarray) -> np.ndarray:
    """Ascending offsets in 32 bits, if they fit."""
    return starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)


def _packed(encoded: list[bytes]) -> dict[str, np.ndarray]:
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    return {"bytes": np.frombuffer(b"".join(encoded), np.uint8), "offsets": narrowed(offsets)}


def _find_together(table: Mapping[str, np.ndarray], sought: Mapping[str, np.ndarray]) -> np.ndarray:
    """What a vocabulary's `find` gives for each of some strings, with no loop in Python."""
    edges = sought["offsets"].astype(np.int64)
    text, places = sought["bytes"][: edges[-1]].tobytes(), edges.tolist()
    hashes = map(crc32, map(text.__getitem__, map(slice, places, places[1:])))
    buckets = np.fromiter(hashes, np.int64, len(edges) - 1) % (len(table["buckets"]) - 1)
    # Each string is paired with every member of its bucket that is as long as itself.
    asked, slots = _runs(table["buckets"][buckets], table["buckets"][buckets + 1])
    members = table["members"][slots]
    starts = table["offsets"][members]
    as_long = table["offsets"][members + 1] - starts == np.diff(edges)[asked]
    asked, members, starts = asked[as_long], members[as_long], starts[as_long]
    pairs, ours = _runs(edges[asked], edges[asked + 1])
    theirs = ours + (starts - edges[asked])[pairs]
    same = np.ones(len(asked), bool)
    same[pairs[sought["bytes"][ours] != table["bytes"][theirs]]] = False
    numbers = np.full(len(edges) - 1, -1, np.int64)
    numbers[asked[same]] = members[same]
    return numbers


def _runs(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For all the numbers in some ranges, which range each is in, and the number itself."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (ends - sizes.cumsum())[owners]
