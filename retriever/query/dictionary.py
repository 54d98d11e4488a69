"""What query rewriting needs to know about the words of a collection."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import Token
from indexer.index.lexicon import Lexicon, NearWord, Word
from retriever.query.plan import Statistics


class WordSource(Protocol):
    """The part of a backend that knows its words."""

    @property
    def statistics(self) -> Statistics: ...

    def lexicons(self) -> Sequence[Lexicon]:
        """The words as they are written. They may include those of removed passages."""

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        """For terms that `statistics` lacks, how many passages hold them nonetheless."""

    def pair_frequency(self, first: str, second: str) -> int:
        """About how many passages hold one term just before the other."""


class Dictionary:
    """A collection's words, for the length of one query. It looks each term up once."""

    def __init__(self, analyzer: Analyzer, source: WordSource) -> None:
        self.analyzer = analyzer
        self.pair_frequency = source.pair_frequency
        self._source = source
        self._frequencies: dict[str, int] = {}

    def look_up(self, terms: Iterable[str]) -> None:
        """Fetch many frequencies at once, which is quicker than one at a time."""
        if new := [term for term in terms if term not in self._frequencies]:
            found = self._source.statistics.frequencies_of(new).tolist()
            self._frequencies.update(zip(new, found, strict=True))

    def frequency(self, term: str) -> int:
        """How many passages hold the term."""
        if term not in self._frequencies:
            self.look_up([term])
        return self._frequencies[term]

    def idf(self, term: str) -> float:
        frequency = self.frequency(term)
        return math.log((max(self._source.statistics.size, frequency) + 1) / (frequency + 0.5))

    def token(self, form: str) -> Token:
        """The token of a single word. It has an empty term if the text is not a single word."""
        tokens = self.analyzer.tokens(form)
        return tokens[0] if len(tokens) == 1 else Token(form, "")

    def holds(self, token: Token) -> bool:
        return self.frequency(token.term) > 0 or any(map(self.frequency, token.extras))

    def lacks(self, token: Token) -> bool:
        """The opposite of `holds`, but sure even of frozen statistics. It may cost a request."""
        if not self.holds(token):
            terms = token.term, *token.extras
            newer = self._source.newer_frequencies(terms).tolist()
            self._frequencies.update(zip(terms, newer, strict=True))
        return not self.holds(token)

    def near(self, word: str, edits: int) -> list[NearWord]:
        found = [near for lexicon in self._source.lexicons() for near in lexicon.near(word, edits)]
        distances = {near.form: near.edits for near in found}
        return [NearWord(*word, distances[word.form]) for word in _merged([found], len(found))]

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        lexicons = self._source.lexicons()
        return _merged([lexicon.starting_with(prefix, limit) for lexicon in lexicons], limit)

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        lexicons = self._source.lexicons()
        return _merged([lexicon.ending_with(suffix, limit) for lexicon in lexicons], limit)


def _merged(lists: Sequence[Sequence[Word | NearWord]], limit: int) -> list[Word]:
    """The commonest words over all segments."""
    if not any(lists):
        return []
    totals: Counter[str] = Counter()
    for words in lists:
        for word in words:
            totals[word.form] += word.frequency
    return sorted(map(Word._make, totals.items()), key=lambda w: (-w.frequency, w.form))[:limit]
