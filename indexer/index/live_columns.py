"""The columns of a snapshot's segments as one: counts of values, and keys to sort by."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from indexer.analysis.folding import strip_accents
from indexer.arrays.ragged import gather, offsets
from indexer.fields.columns import TEXT, TITLES, Column
from indexer.fields.metadata import as_number, field_name
from indexer.fields.notations import EXACT_BELOW, read_numbers, read_times
from indexer.index.segment import Segment

_DIGITS = re.compile(r"0*(\d+)")
_ZEROS = re.compile(r"^(-?\d+)\.0+$")
_WORD = re.compile(r"[^\W_]+")
_UNSPACED = "\u0e00"  # From Thai on, a word seldom follows a space.


class Field(NamedTuple):
    """One field over all the segments. It has an entry for each value of each document."""

    texts: list[str]  # the distinct values, in alphabetical order
    codes: np.ndarray  # each entry's place among them
    holders: np.ndarray  # each entry's document, ascending
    starts: np.ndarray  # where each document's entries start; empty if each has one


class SortKeys(NamedTuple):
    keys: np.ndarray  # one for each document, to be put in ascending order; infinite if it has none
    unread: list[str]  # the values that are not numbers, or not dates, though most others are


class LiveColumns:
    """A document is known by its place among those of all the segments, removed ones included.

    What is worked out for a field is kept. Threads share that with no lock, since a miss only
    costs time.
    """

    def __init__(
        self, segments: Sequence[Segment], live: np.ndarray | None, title_field: str | None
    ) -> None:
        self._segments, self._live_rows, self._title_field = segments, live, title_field
        self._parts = [segment.columns for segment in segments]
        self._firsts = offsets(np.array([len(part.numbers) for part in self._parts], np.int64))
        self.size = int(self._firsts[-1])
        self._fields: dict[str, Field] = {}
        self._folded_texts: dict[str, list[str]] = {}
        self._numbers: dict[str, np.ndarray] = {}
        self._groups: dict[str, np.ndarray] = {}
        self._sort_keys: dict[tuple[str, bool], SortKeys] = {}

    def stored_name(self, name: str) -> str | None:
        """The column that a user's name means, if any. Metadata comes before the title."""
        wanted = field_name(name)
        if wanted and self._has(wanted):
            return wanted
        is_title = wanted in ("title", field_name(self._title_field or "title"))
        return TITLES if is_title and self._has(TITLES) else None

    def names(self, documents: np.ndarray | None = None) -> list[str]:
        """The fields of these documents, or of all."""
        names = {name for part in self._parts for name in part.names}
        return sorted({n.strip() for n in names if documents is None or self.any_has(n, documents)})

    def any_has(self, name: str, documents: np.ndarray) -> bool:
        holders = self._holders([part.get(name) for part in self._parts])
        return bool(np.isin(holders, documents, kind="table").any())

    def documents_of(self, rows: np.ndarray) -> np.ndarray:
        """The document of each passage."""
        return rows if self._row_documents is None else self._row_documents.take(rows)

    def numbers_with(self, name: str, is_wanted: Callable[[str], bool]) -> list[int]:
        """The store's numbers for the documents that have a wanted value."""
        numbers = []
        for part in self._parts:
            column = part.get(name)
            codes = [code for code, text in enumerate(column.values.texts) if is_wanted(text)]
            numbers += part.numbers[column.places()[np.isin(column.codes, codes)]].tolist()
        return numbers

    def counts(
        self,
        name: str,
        documents: np.ndarray,
        limit: int | None = None,
        sought: str = "",
        groups: np.ndarray | None = None,
    ) -> dict[str, int]:
        """How many of these distinct documents, or of their groups, have each value.

        The commonest come first. Each word of `sought` must start a word of the value.
        """
        texts, codes, _, starts = self._field(name)
        held = gather(codes, starts, documents)[0] if len(starts) else codes.take(documents)
        if groups is not None:
            sizes = np.diff(starts).take(documents) if len(starts) else 1
            held = np.unique(groups.take(documents).repeat(sizes) << 32 | held) & 0xFFFFFFFF
        counts = np.bincount(held, minlength=len(texts))
        for word in _WORD.findall(_alphabetical(sought)[0]):
            fits = re.compile(rf"(?<![^\W_]){word}" if word < _UNSPACED else word).search
            folded = self._folded(name)
            counts[[code for code in counts.nonzero()[0].tolist() if not fits(folded[code])]] = 0
        found = counts.nonzero()[0]
        # One number orders by falling count and then alphabetically.
        found = np.sort(found - (counts[found] << 32))[:limit] & 0xFFFFFFFF
        values = map(texts.__getitem__, found.tolist())
        return dict(zip(values, counts[found].tolist(), strict=True))

    def span(self, name: str, documents: np.ndarray) -> tuple[float, float] | None:
        """The least and the greatest of the plain numbers that these documents have."""
        _, codes, _, starts = self._field(name)
        if (numbers := self._numbers.get(name)) is None:
            read = [as_number(text) for text in self._field(name).texts]
            has_any = read.count(None) < len(read)
            numbers = self._numbers[name] = np.array(read if has_any else [], float)
        if not len(numbers):
            return None
        held = gather(codes, starts, documents)[0] if len(starts) else codes.take(documents)
        points = numbers.take(held)
        points = points[~np.isnan(points)]
        return (float(points.min()), float(points.max())) if len(points) else None

    def groups(self, name: str) -> np.ndarray:
        """A number for each document, which is the same for those with the same first value."""
        if (groups := self._groups.get(name)) is None:
            texts, codes, holders, _ = self._field(name)
            groups = np.arange(self.size) + len(texts)
            np.minimum.at(groups, holders, codes)
            self._groups[name] = groups
        return groups

    def sort_keys(self, name: str, descending: bool) -> SortKeys:
        """A document with several values is placed by the one that comes first."""
        if (known := self._sort_keys.get((name, descending))) is None:
            holders, points, unread = self._ordered_entries(name)
            keys = np.full(self.size, np.inf)
            np.fmin.at(keys, holders, -points if descending else points)
            known = self._sort_keys[name, descending] = SortKeys(keys, unread)
        return known

    def first_texts(self, name: str, rows: np.ndarray) -> list[str]:
        """The first value of each passage's document, or ""."""
        documents, texts = self.documents_of(rows), [""] * len(rows)
        for part, (first, end) in zip(self._parts, pairwise(self._firsts.tolist()), strict=True):
            column = part.get(name)
            places = np.flatnonzero((documents >= first) & (documents < end))
            entries = own = documents[places] - first
            if column.holders is not None:
                entries = column.holders.searchsorted(own)
                has_one = entries < column.holders.searchsorted(own, "right")
                places, entries = places[has_one], entries[has_one]
            for place, code in zip(places.tolist(), column.codes[entries].tolist(), strict=True):
                texts[place] = column.values.texts[code]
        return texts

    def _folded(self, name: str) -> list[str]:
        if name not in self._folded_texts:
            self._folded_texts[name] = [_alphabetical(text)[0] for text in self._field(name).texts]
        return self._folded_texts[name]

    def _has(self, name: str) -> bool:
        return any(part.names.find(name) >= 0 for part in self._parts)

    @cached_property
    def _row_documents(self) -> np.ndarray | None:
        if sum(map(len, self._segments)) == self.size:
            return None
        parts = zip(self._segments, self._parts, self._firsts, strict=False)
        return np.concatenate(
            [part.numbers.searchsorted(segment.numbers) + first for segment, part, first in parts]
        )

    @cached_property
    def _live(self) -> np.ndarray:
        live = np.full(self.size, self._live_rows is None)
        if self._live_rows is not None:
            live[self.documents_of(self._live_rows.nonzero()[0])] = True
        return live

    def _holders(self, columns: Sequence[Column]) -> np.ndarray:
        firsts = self._firsts[:-1]
        pairs = zip(columns, firsts, strict=True)
        return np.concatenate([column.places().astype(np.int64) + first for column, first in pairs])

    def _field(self, name: str) -> Field:
        if (known := self._fields.get(name)) is not None:
            return known
        columns = [part.get(name) for part in self._parts]
        own_texts = [_shown(list(column.values.texts)) for column in columns]
        texts = sorted(set().union(*own_texts), key=_alphabetical)
        places = {text: place for place, text in enumerate(texts)}
        codes = np.concatenate(
            [
                np.fromiter(map(places.__getitem__, own), np.uint32, len(own)).take(column.codes)
                for column, own in zip(columns, own_texts, strict=True)
            ]
        )
        holders, starts = self._holders(columns), np.zeros(0, np.int64)
        if any(column.holders is not None for column in columns):
            starts = offsets(np.bincount(holders, minlength=self.size))
        field = self._fields[name] = Field(texts, codes, holders, starts)
        return field

    def _ordered_entries(self, name: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Each entry's document, a float that orders its value, and the values that have none."""
        columns = [part.get(name) for part in self._parts]
        kinds = np.concatenate([column.values.kinds for column in columns])
        points = np.concatenate([column.values.points.take(column.codes) for column in columns])
        if kinds.min() == kinds.max() != TEXT and np.abs(points).max() < EXACT_BELOW:
            return self._holders(columns), points, []
        field = self._field(name)
        # Only live values count, so that the order does not depend on what was once removed.
        used = np.unique(field.codes[self._live[field.holders]]).tolist()
        texts = [field.texts[code] for code in used]
        read = _orderable(texts)
        ranks = {value: rank for rank, value in enumerate(sorted(set(read.values())))}
        points = np.full(len(field.texts), np.nan)
        points[used] = [ranks[read[text]] if text in read else np.nan for text in texts]
        return field.holders, points.take(field.codes), [text for text in texts if text not in read]


def _shown(texts: list[str]) -> list[str]:
    """Tables often write the year 2011 as 2011.0, and a filter takes the two for one value."""
    return [_ZEROS.sub(r"\1", text) if text.endswith((".0", ".00")) else text for text in texts]


def _orderable(texts: Sequence[str]) -> Mapping[str, Any]:
    """The values as numbers or as times, if at least half are such. Otherwise they are texts."""
    possible = [text for text in texts if _DIGITS.search(text)]
    if 2 * len(possible) >= len(texts):
        # A value with two readings counts, though it is left out. Its letters would misplace it.
        for read, example in ((read_numbers, "0.5"), (read_times, "31/01/2000")):
            if 2 * len(values := read(possible)) >= len(texts):
                return values
            is_kind = 2 * (len(read([*possible, example])) - 1) >= len(texts)
            if is_kind and (values or read is read_times):
                return values
    return {text: _natural(text) for text in texts}


def _natural(text: str) -> tuple[str, str]:
    """Each number is led by its length, so that "Part 2" comes before "Part 10"."""
    folded, _ = _alphabetical(text)
    return _DIGITS.sub(lambda digits: f"{len(digits[1]):03}{digits[1]}", folded), text


def _alphabetical(text: str) -> tuple[str, str]:
    return text.lower() if text.isascii() else strip_accents(text.casefold()), text
