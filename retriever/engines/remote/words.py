"""The words of a published collection, or of only the documents that pass a filter."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.index.lexicon import Lexicon
from retriever.engines.remote.published import Published, Row, Selection
from retriever.query.dictionary import FilteredLexicon, WordList, remember, written_words
from retriever.query.plan import Statistics

_TERMS_AT_ONCE = 500  # Lucene allows 1,024 clauses in a query, and the filter takes some
_SAMPLE = 50  # passages that are read to see how their words are written


@dataclass
class RemoteWords:
    """It serves one query, since documents may come and go at any moment."""

    collection: Published
    published: tuple[Lexicon, ...]  # the words of the collection as it was published
    selection: Selection
    read: Callable[[list[Row]], TokenStreams]
    corrections: dict = field(default_factory=dict)

    @property
    def statistics(self) -> Statistics:
        return self.collection.model

    def frequency(self, term: str) -> int:
        frozen = self.statistics.frequency(term)
        return self._count(term) if frozen and self.selection.conditions else frozen

    def lexicons(self) -> Sequence[WordList]:
        if not self.selection.conditions:
            return self.published
        analyzer = self.collection.model.analyzer
        return [FilteredLexicon(self.published, analyzer, self._written, self.corrections)]

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        """Documents that were added after the model was learned may have brought new words."""
        return np.array(list(map(self._count, terms)), np.int64)

    def pair_frequency(self, first: str, second: str) -> int:
        """Without positions, all that can be told is whether some passage holds both."""
        return min(self._count(first, second), 1)

    def _count(self, *terms: str) -> int:
        count = self.collection.count_holding
        return remember(self.corrections, terms, lambda: count(terms, self.selection))

    def _written(self, terms: Sequence[str]) -> Counter[str]:
        """An engine holds only stems, so the spellings come from some texts that pass."""
        rows: list[Row] = []
        for start in range(0, len(terms), _TERMS_AT_ONCE):
            if len(rows) < _SAMPLE:
                some = terms[start : start + _TERMS_AT_ONCE]
                rows += self.collection.rows_holding(some, self.selection, _SAMPLE)
        return written_words(self.read(rows), terms) if rows else Counter()
