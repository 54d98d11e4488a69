"""A segment: some passages' postings, tokens and factors. It never changes once built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np

from indexer.analysis.layout import Layout
from indexer.analysis.passages import Passages
from indexer.arrays.strings import Strings, Vocabulary
from indexer.fields.columns import Columns
from indexer.index.joined_words import joined_words
from indexer.index.lexicon import Lexicon, byte_order
from indexer.index.postings import Postings
from indexer.index.stored_streams import StoredStreams
from indexer.index.vectors import COMPRESS_ABOVE, Factors
from indexer.model.boosts import Boost
from indexer.model.model import Model
from indexer.model.projection import project, vectors_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Segment:
    """Its arrays have a row for each passage, unless they say otherwise."""

    vocabulary: Vocabulary
    postings: Postings
    streams: StoredStreams
    lengths: np.ndarray
    total_length: float
    empty_rows: np.ndarray  # the passages that hold nothing that the ranking can see
    norms: np.ndarray
    ids: Strings
    numbers: np.ndarray
    spans: np.ndarray
    encodings: np.ndarray
    ties: np.ndarray  # a hash of the id orders equal scores, so the index's history does not
    factors: Factors | None
    columns: Columns  # of its documents
    stored_lexicon: Lexicon | None = None
    name: str = ""  # of the file that it was read from

    def __post_init__(self) -> None:
        """Kernels rely on this, so that a damaged file cannot make one read outside an array."""
        by_row = [self.numbers, self.spans, self.ties, self.norms if len(self.norms) else self]
        by_row += [self.factors.values, self.factors.scales] if self.factors else []
        if any(len(each) != len(self) for each in by_row):
            raise ValueError("its arrays differ in length")

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def build(cls, passages: Passages, model: Model, *, compress: bool | None = None) -> Segment:
        size, config, factors = len(passages), model.config, None
        vectors, norms = vectors_of(passages, model)
        blocks = project(vectors, passages, model)
        del vectors  # so that `project` can free them
        if model.spaces:
            if compress is None:
                chosen = model.settings.compress
                compress = size > COMPRESS_ABOVE if chosen is None else chosen
            shape = (size, model.width)
            factors = Factors.build(blocks, shape, compress=compress, unit=not config.by_distance)
        del blocks
        empty = np.diff(passages.counts.indptr) == 0
        if factors and config.factors == "low-rank":  # it sees only the words of its basis
            empty |= ~factors.values.any(axis=1)
        return cls(
            vocabulary=passages.vocabulary,
            postings=Postings.build(passages.counts),
            streams=StoredStreams.build(passages.streams),
            lengths=passages.lengths,
            total_length=float(passages.lengths.sum(dtype=np.float64)),
            empty_rows=np.flatnonzero(empty),
            norms=norms,
            ids=Strings.build(passages.ids),
            numbers=passages.numbers,
            spans=passages.spans,
            encodings=passages.encodings,
            ties=np.fromiter(map(crc32, map(str.encode, passages.ids)), np.uint32, size),
            factors=factors,
            columns=Columns.gathered(passages.columns, np.unique(passages.numbers)),
        )

    def passages(self, layout: Layout) -> Passages:
        """What it was built from. Merging needs nothing else."""
        streams = self.streams.read(np.arange(len(self)))
        ids, columns = list(self.ids), (self.columns,)
        return Passages(layout, streams, self.numbers, ids, self.spans, self.encodings, columns)

    def postings_of(self, terms: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The rows that hold each of these terms in turn, and its count in each."""
        return self.postings.read(list(map(self.vocabulary.find, terms)), len(self))

    def boost(self, boost: Boost) -> np.ndarray:
        """Its signal for each passage. That is kept here, as a segment outlasts many commits."""
        if (known := self._boosts.get(boost)) is None:
            numbers = self.columns.numbers
            signals = boost.of_column(self.columns.get(boost.field), len(numbers))
            known = self._boosts[boost] = signals.take(numbers.searchsorted(self.numbers))
        return known

    @cached_property
    def _boosts(self) -> dict[Boost, np.ndarray]:
        return {}

    @cached_property
    def terms_in_order(self) -> np.ndarray:
        """The terms' numbers, in the order of their bytes."""
        arrays = self.vocabulary.arrays
        offsets = arrays["offsets"].astype(np.int64)
        return byte_order(arrays["bytes"], offsets[:-1], offsets[1:])[0]

    @cached_property
    def short_prefixes(self) -> dict[str, np.ndarray]:
        """The merged postings of the words that start with a letter or two, once they are typed."""
        return {}

    @cached_property
    def lexicon(self) -> Lexicon:
        """Its words as they are written, with how often each occurs."""
        if self.stored_lexicon is not None:
            return self.stored_lexicon
        streams = self.streams.read(np.arange(len(self)))
        occurrences = streams.occurrences()
        return Lexicon.build(streams.forms, occurrences, joined_words(streams, occurrences))
