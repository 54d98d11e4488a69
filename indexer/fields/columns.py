"""Documents' titles and metadata by field, for sorting, counting and boosting."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from corpora.limits import VALUE_LENGTH
from corpora.records import Document
from indexer.arrays.strings import Strings, Vocabulary
from indexer.fields.metadata import as_number, as_text, as_time, flattened

TITLES = " title"  # The name of a metadata field never starts with a space.
TEXT, NUMBER, TIME = 0, 1, 2  # what a value is, as it is written


class Values(NamedTuple):
    """The distinct values of one field."""

    texts: Strings
    kinds: np.ndarray  # TEXT, NUMBER or TIME
    points: np.ndarray  # the number, or the time in seconds since 1970; NaN for a text


class Column(NamedTuple):
    """One field. It has an entry for each value of each document, in the documents' order."""

    values: Values
    codes: np.ndarray  # each entry's place among the values
    holders: np.ndarray | None  # each entry's document, by its place; None if each has one entry

    def places(self) -> np.ndarray:
        return np.arange(len(self.codes)) if self.holders is None else self.holders


class _Entries(NamedTuple):
    """A column that is being put together."""

    codes_by_text: dict[str, int]
    codes: array[int]
    holders: array[int]

    @classmethod
    def empty(cls) -> _Entries:
        return cls({}, array("q"), array("q"))


class ColumnRecorder:
    def __init__(self) -> None:
        self._numbers = array("q")
        self._fields: dict[str, _Entries] = defaultdict(_Entries.empty)

    def add(self, number: int, document: Document) -> None:
        place = len(self._numbers)
        self._numbers.append(number)
        values = dict.fromkeys(flattened(document.metadata)) if document.metadata else {}
        if document.title:
            values[TITLES, as_text(document.title)] = None
        for name, text in values:
            if 0 < len(text) <= VALUE_LENGTH:
                codes_by_text, codes, holders = self._fields[name]
                codes.append(codes_by_text.setdefault(text, len(codes_by_text)))
                holders.append(place)

    def finish(self) -> Columns:
        return _packed(np.array(self._numbers, np.int64), self._fields)


class Columns:
    """The columns of some documents, one after another in arrays that may be mapped from a file.

    Row `f` of the array `starts` says where field `f` starts among the values, the codes and
    the holders.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.numbers = arrays["numbers"]  # of the documents, as the store numbers them
        self.names = Vocabulary(
            {name.removeprefix("names."): arrays[name] for name in arrays if "names." in name}
        )

    @classmethod
    def gathered(cls, parts: Sequence[Columns], numbers: np.ndarray) -> Columns:
        """The columns of just these documents, each of which is in one of the parts."""
        if len(parts) == 1 and np.array_equal(parts[0].numbers, numbers):
            return parts[0]
        order = numbers.argsort()
        fields: dict[str, _Entries] = defaultdict(_Entries.empty)
        for part in parts:
            is_kept = np.isin(part.numbers, numbers)
            new_places = np.full(len(is_kept), -1)
            new_places[is_kept] = order[numbers.searchsorted(part.numbers[is_kept], sorter=order)]
            for name in part.names:
                column = part.get(name)
                holders = new_places[column.places()]
                used, codes = np.unique(column.codes[holders >= 0], return_inverse=True)
                if len(used):
                    known, texts = fields[name].codes_by_text, column.values.texts
                    new_codes = [known.setdefault(texts[n], len(known)) for n in used.tolist()]
                    fields[name].codes.extend(np.array(new_codes)[codes].tolist())
                    fields[name].holders.extend(holders[holders >= 0].tolist())
        return _packed(numbers, fields)

    def get(self, name: str) -> Column:
        """A field that no document has gives a column with no entries."""
        arrays, field = self.arrays, self.names.find(name)
        edges = arrays["starts"][field : field + 2].T.tolist() if field >= 0 else [(0, 0)] * 3
        values, codes, holders = (slice(*edge) for edge in edges)
        offsets = arrays["offsets"][values.start : values.stop + 1]
        texts = Strings({"bytes": arrays["bytes"], "offsets": offsets})
        has_one_each = field >= 0 and holders.start == holders.stop
        return Column(
            Values(texts, arrays["kinds"][values], arrays["points"][values]),
            arrays["codes"][codes],
            None if has_one_each else arrays["holders"][holders],
        )


def read_values(texts: Sequence[str]) -> Values:
    kinds, points = bytearray(len(texts)), [math.nan] * len(texts)
    for place, text in enumerate(texts):
        if text[0].isalpha():
            continue
        if (point := as_number(text)) is not None:
            kinds[place], points[place] = NUMBER, point
        elif (point := as_time(text)) is not None:
            kinds[place], points[place] = TIME, point
    return Values(Strings.build(texts), np.frombuffer(kinds, np.uint8), np.array(points))


def _packed(numbers: np.ndarray, fields: Mapping[str, _Entries]) -> Columns:
    codes, holders, sizes = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [(0, 0, 0)]
    for entries in fields.values():
        places = np.array(entries.holders)
        order = places.argsort(kind="stable")
        has_one_each = len(places) == len(numbers) and np.diff(places[order]).all()
        codes.append(np.array(entries.codes)[order])
        holders.append(places[:0] if has_one_each else places[order])
        sizes.append((len(entries.codes_by_text), len(places), len(holders[-1])))
    values = read_values(list(chain.from_iterable(e.codes_by_text for e in fields.values())))
    arrays = {
        "numbers": numbers,
        "starts": np.cumsum(sizes, axis=0, dtype=np.int64),
        "bytes": values.texts.arrays["bytes"],
        "offsets": _narrowed(values.texts.arrays["offsets"]),
        "kinds": values.kinds,
        "points": values.points,
        "codes": _narrowed(np.concatenate(codes)),
        "holders": _narrowed(np.concatenate(holders)),
    }
    names = Vocabulary.build(list(fields)).arrays
    return Columns(arrays | {f"names.{name}": stored for name, stored in names.items()})


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)))
