"""What query rewriting needs to know about the words of a collection."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import attrgetter, not_
from typing import Protocol

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import Token
from indexer.index.lexicon import Lexicon, NearWord, Word
from retriever.query.plan import Statistics

_TERM = attrgetter("term")


class WordSource(Protocol):
    """The part of a backend that knows its words."""

    @property
    def statistics(self) -> Statistics: ...

    @property
    def corrections(self) -> dict:
        """A place to keep corrections, for as long as the collection stays the same."""

    def lexicons(self) -> Sequence[Lexicon]:
        """The words as they are written. They may include those of removed passages."""

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        """For terms that `statistics` lacks, how many passages hold them nonetheless."""

    def pair_frequency(self, first: str, second: str) -> int:
        """About how many passages hold one term just before the other."""


class Dictionary:
    """A collection's words, for the length of one query."""

    def __init__(self, analyzer: Analyzer, source: WordSource) -> None:
        self.analyzer, self.source = analyzer, source
        self._frequency = source.statistics.frequency
        self._newer: dict[str, int] = {}

    def frequency(self, term: str) -> int:
        """How many passages hold the term."""
        return self._frequency(term) or self._newer.get(term, 0)

    def has_every_term(self, tokens: Sequence[Token]) -> bool:
        return all(map(self._frequency, map(_TERM, tokens)))

    def places_of_unheld(self, tokens: Sequence[Token]) -> list[int]:
        """Those of the tokens of which `holds` is false."""
        unknown = compress(count(), map(not_, map(self._frequency, map(_TERM, tokens))))
        return [number for number in unknown if not self.holds(tokens[number])]

    def terms_of(self, forms: list[str]) -> list[str]:
        """Each form's `token`'s term. Most are no words, so they are kept out of any cache."""
        found = self.analyzer.tokenizer.tokens_of_each(list(map(str.encode, forms)))
        return [tokens[0][1] if len(tokens) == 1 else "" for tokens in found]

    def places_of_words(self, forms: list[str]) -> Iterator[int]:
        """Which of these forms are words of the collection."""
        frequency = self.frequency if self._newer else self._frequency
        return compress(count(), map(frequency, self.terms_of(forms)))

    def idf(self, term: str) -> float:
        frequency = self.frequency(term)
        return math.log((max(self.source.statistics.size, frequency) + 1) / (frequency + 0.5))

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
            newer = self.source.newer_frequencies(terms).tolist()
            self._newer.update(zip(terms, newer, strict=True))
        return not self.holds(token)

    def near(self, word: str, edits: int) -> list[NearWord]:
        found = [near for lexicon in self.source.lexicons() for near in lexicon.near(word, edits)]
        distances = {near.form: near.edits for near in found}
        return [NearWord(*word, distances[word.form]) for word in _merged([found], len(found))]

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        lexicons = self.source.lexicons()
        return _merged([lexicon.starting_with(prefix, limit) for lexicon in lexicons], limit)

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        lexicons = self.source.lexicons()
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
