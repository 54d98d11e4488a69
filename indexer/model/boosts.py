"""A number or a date in the metadata as a signal: how a document stands among all the others."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from corpora.errors import InputError
from indexer.fields.columns import NUMBER, TIME, Column, Columns, Values, read_values
from indexer.fields.metadata import field_name, flattened
from indexer.fields.notations import read_numbers, read_times

# The knots lie closer together toward the ends, which tells a best-seller from the next.
_TAIL = 2.0 ** -np.arange(6.5, 24, 0.5)
_KNOTS = np.concatenate([np.linspace(0, 1, 65), _TAIL, 1 - _TAIL])
_BEYOND = 0.25  # the most that a value gains by being better than all those that were learned
_YEAR = 365 * 86_400
_Reader = Callable[[Collection[str]], Mapping[str, Decimal | float]]
_READERS: dict[int, _Reader] = {NUMBER: partial(read_numbers, with_unit=False), TIME: read_times}
_DOUBTFUL = {NUMBER: "1,200", TIME: "01/02/2003"}  # each has two readings


@dataclass(frozen=True, kw_only=True)
class Boost:
    """The signal is the share of the documents whose value is worse, so it runs from 0 to about 1.

    The shares are frozen when the model is learned. So the signal needs nothing but a document's
    own metadata, and neither the field's unit nor an outlier changes its strength.
    """

    field: str
    reversed: bool  # whether less, or earlier, is better
    kind: int  # NUMBER or TIME
    example: str  # a value that shows the field's notation, or ""
    points: tuple[float, ...]  # some of the field's values, ascending
    shares: tuple[float, ...]  # of the documents that lie below each of those

    @classmethod
    def fit(cls, given: str, columns: Columns) -> Boost:
        """`given` is the field's name, after a minus sign if it is reversed."""
        name = field_name(given.removeprefix("-"))
        column = columns.get(name)
        if not len(column.codes):
            names = ", ".join(sorted(n for n in columns.names if n == n.strip())[:20]) or "none"
            raise InputError(f"no document has the field {name!r} for --boost; they have: {names}")
        for kind in (NUMBER, TIME):
            example = _example(column.values, kind)
            points = _points(column.values, kind, example).take(column.codes)
            if 2 * len(known := np.sort(points[np.isfinite(points)])) >= len(points):
                break
        else:
            raise InputError(
                f"--boost needs numbers or dates, and most values of {name!r} are neither, such "
                f"as {column.values.texts[int(column.values.kinds.argmin())][:80]!r}"
            )
        knots = np.unique(known[(_KNOTS * (len(known) - 1)).round().astype(int)])
        below = known.searchsorted(knots) + known.searchsorted(knots, "right")  # ties count half
        return cls(
            field=name,
            reversed=given.startswith("-"),
            kind=kind,
            example=example,
            points=tuple(knots.tolist()),
            shares=tuple((below / (2 * len(known))).tolist()),
        )

    @property
    def signal(self) -> str:
        return f"boost {'-' * self.reversed}{self.field}"

    @property
    def description(self) -> str:
        better = ("high", "low") if self.kind == NUMBER else ("late", "early")
        return f"its {self.field} is {better[self.reversed]}"

    def of_column(self, column: Column, documents: int) -> np.ndarray:
        """Each document's signal. With several values the best counts, and with none it is 0."""
        signals = np.zeros(documents, np.float32)
        np.maximum.at(signals, column.places(), self._of_values(column.values).take(column.codes))
        return signals

    def of_metadata(self, metadata: Mapping[str, Any]) -> float:
        """The same, for one document."""
        texts = [text for name, text in flattened(metadata) if name == self.field and text]
        return float(self._of_values(read_values(texts)).max(initial=0))

    def _of_values(self, values: Values) -> np.ndarray:
        points = _points(values, self.kind, self.example)
        shares = np.interp(points, self.points, self.shares)
        # Values beyond those that were learned, as new dates are, keep their order.
        first, last = self.points[0], self.points[-1]
        beyond = (points - points.clip(first, last)) / (
            last - first or _YEAR * (self.kind == TIME) or 1
        )
        if self.reversed:
            shares, beyond = 1 - shares, -beyond
        gain = beyond / (1 + np.abs(beyond) / _BEYOND)
        signals = shares + np.where(beyond > 0, gain, shares * gain / _BEYOND)
        return np.nan_to_num(signals).astype(np.float32)


def _example(values: Values, kind: int) -> str:
    """Plainly written values need none."""
    texts = list(values.texts) if (values.kinds != kind).any() else []
    read, doubtful = _READERS[kind], _DOUBTFUL[kind]
    known = read(texts)
    if all(values.kinds[place] == kind for place, text in enumerate(texts) if text in known):
        return ""
    return next((text for text in known if doubtful in read([text, doubtful])), "")


def _points(values: Values, kind: int, example: str) -> np.ndarray:
    """Each value as a number or a time, or NaN. None depends on which others it is read with."""
    points = np.where(values.kinds == kind, values.points, np.nan)
    read, examples = _READERS[kind], [example] if example else []
    for place in range(len(points)) if example else np.isnan(points).nonzero()[0].tolist():
        text = values.texts[place]
        points[place] = float(read([*examples, text]).get(text, np.nan))
    return points
