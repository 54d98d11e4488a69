"""One commit's searchable state: a model, its segments, and which of their rows still count."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from corpora.formats.code import SUFFIXES
from indexer.analysis.passages import Passages
from indexer.index.lexicon import Lexicon
from indexer.index.live_columns import LiveColumns
from indexer.index.postings import Frequencies
from indexer.index.segment import Segment
from indexer.model.model import Model

_MOST_REMOVED = 0.3  # the share of a segment past which it is rewritten


class Snapshot:
    """Immutable, so any number of threads may search it. Rows run on through the segments."""

    def __init__(
        self, model: Model, segments: Sequence[Segment], live: np.ndarray | None = None
    ) -> None:
        self.model = model
        self.segments = tuple(segments)
        self.live = live  # None if no row was removed
        self._starts = [0, *accumulate(map(len, segments))]
        self.rows = self._starts[-1]
        self.parts = [
            (segment, slice(*edges))
            for segment, edges in zip(segments, pairwise(self._starts), strict=True)
        ]
        self.filter_cache: dict[Any, Any] = {}  # what recent filters let through
        self.correction_cache: dict[Any, Any] = {}  # and what recent slips were taken to mean

    @classmethod
    def build(cls, passages: Passages, model: Model, *, compress: bool | None = None) -> "Snapshot":
        return cls(model, [Segment.build(passages, model, compress=compress)])

    @cached_property
    def size(self) -> int:
        """The number of live passages."""
        return self.rows if self.live is None else int(np.count_nonzero(self.live))

    @cached_property
    def average_length(self) -> float:
        total = sum(segment.total_length for segment in self.segments)
        if self.live is not None:
            total -= sum(s.lengths[~self.live[rows]].sum(dtype=float) for s, rows in self.parts)
        return total / max(self.size, 1)

    @cached_property
    def frequency(self) -> Callable[[str], int]:
        """In how many live passages a term is."""
        live = self.live
        masks = [None if live is None or live[rows].all() else live[rows] for _, rows in self.parts]
        return self.frequency_among(masks)

    def frequency_among(self, masks: Sequence[np.ndarray | None]) -> Callable[[str], int]:
        """The same among the rows that a mask for each segment marks. None marks them all."""
        parts = zip(self.segments, masks, strict=True)
        return Frequencies([(s.vocabulary, s.postings, mask) for s, mask in parts]).of

    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray:
        return np.array(list(map(self.frequency, terms)), np.int64)

    @cached_property
    def divides_documents(self) -> bool:
        """Whether any document has more than one passage."""
        return self.model.layout.divides_documents and not np.diff(self.numbers).all()

    @cached_property
    def may_hold_code(self) -> bool:
        """Whether any id has the suffix of source code in it."""
        suffix = re.compile("|".join(map(re.escape, SUFFIXES)).encode())
        return any(suffix.search(segment.ids.arrays["bytes"].data) for segment in self.segments)

    @cached_property
    def findable(self) -> np.ndarray | None:
        """The live rows that hold a term; None if all do.

        A passage with no terms has a zero vector, which is nearer to a query than most others.
        """
        if not any(len(segment.empty_rows) for segment in self.segments):
            return self.live
        findable = np.ones(self.rows, bool) if self.live is None else self.live.copy()
        for segment, rows in self.parts:
            findable[rows][segment.empty_rows] = False
        return findable

    @cached_property
    def numbers(self) -> np.ndarray:
        return _joined([segment.numbers for segment in self.segments], np.int64)

    @cached_property
    def ties(self) -> np.ndarray:
        return _joined([segment.ties for segment in self.segments], np.uint32)

    @cached_property
    def keys(self) -> np.ndarray:
        """Each row's, as `indexer.arrays.ordering` describes them."""
        return self.ties.astype(np.uint64) << 32 | self.numbers.astype(np.uint32)

    @cached_property
    def norms(self) -> np.ndarray:
        return _joined([segment.norms for segment in self.segments], np.float32)

    @cached_property
    def spans(self) -> np.ndarray:
        return _joined([segment.spans for segment in self.segments], np.int64).reshape(-1, 2)

    @cached_property
    def approximate(self) -> bool:
        return any(segment.factors and segment.factors.approximate for segment in self.segments)

    @cached_property
    def columns(self) -> LiveColumns:
        return LiveColumns(self.segments, self.live, self.model.settings.title_field)

    def lexicons(self) -> tuple[Lexicon, ...]:
        """Each segment's words as they are written."""
        return tuple(segment.lexicon for segment in self.segments)

    @cached_property
    def boost_totals(self) -> np.ndarray:
        """For each row, the weighted sum of the signals that `--boost` gives."""
        totals, config = np.zeros(self.rows, np.float32), self.model.config
        for boost in config.boosts:
            for segment, rows in self.parts:
                totals[rows] += config.signal_weights[boost.signal] * segment.boost(boost)
        return totals

    def mask(self, numbers: Iterable[int]) -> np.ndarray:
        """True at every row of these documents."""
        return np.isin(self.numbers, np.fromiter(numbers, np.int64))

    def by_segment(self, rows: np.ndarray) -> list[tuple[Segment, np.ndarray, np.ndarray | slice]]:
        """Each segment that holds some of `rows`, its own numbers for those, and their places."""
        if len(self.parts) == 1:
            return [(self.segments[0], rows, slice(None))]
        found: list[tuple[Segment, np.ndarray, np.ndarray | slice]] = []
        for segment, span in self.parts:
            places = np.flatnonzero((rows >= span.start) & (rows < span.stop))
            if len(places):
                found.append((segment, rows[places] - span.start, places))
        return found

    def locate(self, row: int) -> tuple[Segment, int]:
        return next((segment, row - span.start) for segment, span in self.parts if row < span.stop)

    def ids(self, rows: np.ndarray) -> list[str]:
        if len(self.segments) == 1:
            return self.segments[0].ids.take(rows.tolist())
        ids = np.empty(len(rows), object)
        for segment, own, places in self.by_segment(rows):
            ids[places] = segment.ids.take(own.tolist())
        return ids.tolist()

    def factors(self, rows: np.ndarray) -> np.ndarray:
        if len(self.segments) == 1 and (stored := self.segments[0].factors):
            return stored.rows(rows)
        factors = np.empty((len(rows), self.model.width), np.float32)
        for segment, own, places in self.by_segment(rows):
            if segment.factors:
                factors[places] = segment.factors.rows(own)
        return factors

    def passages(self, first_segment: int = 0) -> Passages:
        """The live passages, from the given segment on."""
        parts = []
        for segment, rows in self.parts[first_segment:]:
            passages = segment.passages(self.model.layout)
            parts.append(
                passages if self.live is None else passages.take(self.live[rows].nonzero()[0])
            )
        return parts[0] if len(parts) == 1 and self.live is None else Passages.joined(parts)

    def without(self, numbers: Sequence[int]) -> "Snapshot":
        if not numbers:
            return self
        kept = ~self.mask(numbers)
        return Snapshot(self.model, self.segments, kept if self.live is None else kept & self.live)

    def followed_by(self, segment: Segment) -> "Snapshot":
        live = None if self.live is None else np.append(self.live, np.ones(len(segment), bool))
        return Snapshot(self.model, [*self.segments, segment], live)

    def merged(self) -> "Snapshot":
        """Each segment stays over twice the size of the next, so there are few of them, and a
        passage is rewritten only a logarithmic number of times."""
        sizes = [len(s) if self.live is None else int(self.live[r].sum()) for s, r in self.parts]
        worn = [i for i, s in enumerate(self.segments) if sizes[i] < (1 - _MOST_REMOVED) * len(s)]
        first = min([*worn, len(sizes) - 1])
        while first > 0 and sizes[first - 1] <= 2 * sum(sizes[first:]):
            first -= 1
        if first < 0 or (first == len(sizes) - 1 and not worn):
            return self
        live = None if self.live is None else self.live[: self._starts[first]]
        kept = Snapshot(
            self.model, self.segments[:first], None if live is None or live.all() else live
        )
        if not sum(sizes[first:]):
            return kept
        return kept.followed_by(Segment.build(self.passages(first), self.model))


def _joined(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.zeros(0, dtype)])
