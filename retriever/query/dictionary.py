"""What query rewriting needs to know about the words of a collection.

Under a filter, the collection is the documents that pass it. No word of another may be offered,
nor keep a slip from being corrected.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import attrgetter, not_
from typing import Protocol, TypeVar

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.token_streams import TokenStreams
from indexer.analysis.tokens import Token
from indexer.index.edits import edit_distance
from indexer.index.joined_words import joined_words
from indexer.index.lexicon import Lexicon, NearWord, Word
from retriever.query.plan import Statistics

T = TypeVar("T")
W = TypeVar("W", Word, NearWord)

_TERM = attrgetter("term")
_REMEMBERED = 2_000  # answers, since many people make the same slips


class WordList(Protocol):
    """Words as they are written. `Lexicon` describes the methods."""

    def near(self, word: str, edits: int) -> list[NearWord]: ...
    def near_starts(self, word: str) -> list[str]: ...
    def starting_with(self, prefix: str, limit: int) -> list[Word]: ...
    def ending_with(self, suffix: str, limit: int) -> list[Word]: ...


class WordSource(Protocol):
    """The words of the documents that a search may find."""

    @property
    def statistics(self) -> Statistics:
        """The whole collection's. They weigh a word, and never decide whether it is there."""

    @property
    def frequency(self) -> Callable[[str], int]:
        """How many passages hold a term."""

    @property
    def corrections(self) -> dict:
        """A place to keep corrections, for as long as the words stay the same."""

    def lexicons(self) -> Sequence[WordList]:
        """The words as they are written. They may include those of removed passages."""

    def newer_frequencies(self, terms: Sequence[str]) -> np.ndarray:
        """For terms of no `frequency`, how many passages hold them nonetheless."""

    def pair_frequency(self, first: str, second: str) -> int:
        """About how many passages hold one term just before the other."""


class Dictionary:
    """A collection's words, for the length of one query."""

    def __init__(self, analyzer: Analyzer, source: WordSource) -> None:
        self.analyzer, self.source = analyzer, source
        self._frequency = source.frequency
        self._newer: dict[str, int] = {}

    def frequency(self, term: str) -> int:
        """How many passages hold the term."""
        return self._frequency(term) or self._newer.get(term, 0)

    def frequencies(self, tokens: Sequence[Token]) -> list[int]:
        return list(map(self._frequency, map(_TERM, tokens)))

    def places_of_unheld(self, tokens: Sequence[Token]) -> list[int]:
        """Those of the tokens of which `holds` is false."""
        unknown = compress(count(), map(not_, map(self._frequency, map(_TERM, tokens))))
        return [number for number in unknown if not self.holds(tokens[number])]

    def terms_of(self, forms: list[str]) -> list[str]:
        """Each form's `token`'s term. Most are no words, so they are kept out of any cache."""
        return list(map(self.analyzer.tokenizer.term_of, forms))

    def joins(self, tokens: list[Token]) -> list[int]:
        """The places of the tokens that, with the next, spell a word of the collection."""
        frequency = self.frequency if self._newer else self._frequency
        return self.analyzer.tokenizer.joins(tokens, frequency)

    def idf(self, term: str) -> float:
        statistics = self.source.statistics
        frequency = statistics.frequency(term) or self._newer.get(term, 0)
        return math.log((max(statistics.size, frequency) + 1) / (frequency + 0.5))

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
        """The commonest first."""
        found = [lexicon.near(word, edits) for lexicon in self.source.lexicons()]
        return _merged(found, sum(map(len, found)))

    def near_starts(self, word: str) -> list[str]:
        """Some may start only words that a filter leaves out. `starting_with` tells."""
        found = (start for own in self.source.lexicons() for start in own.near_starts(word))
        return sorted(set(found))

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        lexicons = self.source.lexicons()
        return _merged([lexicon.starting_with(prefix, limit) for lexicon in lexicons], limit)

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        lexicons = self.source.lexicons()
        return _merged([lexicon.ending_with(suffix, limit) for lexicon in lexicons], limit)


@dataclass(slots=True)
class FilteredLexicon:
    """The words of the passages that pass a filter.

    The whole collection's lexicons only say which terms to look for. The words themselves are read
    from the passages, since another document may write the same stem in another way.
    """

    whole: Sequence[Lexicon]
    analyzer: Analyzer
    written: Callable[[Sequence[str]], Counter[str]]  # the `written_words` of those passages
    known: dict

    def near(self, word: str, edits: int) -> list[NearWord]:
        def find() -> list[NearWord]:
            own = self._own(lambda lexicon: lexicon.near(word, edits))
            found = (NearWord(*each, edit_distance(word, each.form)) for each in own)
            return [near for near in found if near.edits <= edits and near.form.isalpha()]

        return remember(self.known, ("near", word, edits), find)

    def near_starts(self, word: str) -> list[str]:
        return [start for lexicon in self.whole for start in lexicon.near_starts(word)]

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        def find() -> list[Word]:
            own = self._own(lambda lexicon: lexicon.starting_with(prefix, len(lexicon)))
            return [word for word in own if word.form.startswith(prefix)][:limit]

        return remember(self.known, ("starting", prefix, limit), find)

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        def find() -> list[Word]:
            own = self._own(lambda lexicon: lexicon.ending_with(suffix, len(lexicon)))
            return [word for word in own if word.form.endswith(suffix)][:limit]

        return remember(self.known, ("ending", suffix, limit), find)

    def _own(self, look_up: Callable[[Lexicon], Sequence[Word | NearWord]]) -> list[Word]:
        """The words that share a term with those looked up, commonest first."""
        forms = [word.form for lexicon in self.whole for word in look_up(lexicon)]
        if not forms:
            return []
        found = map(self.analyzer.tokenizer.tokens, map(str.encode, forms))
        # A code such as a hash is one token in the text, and its own term.
        terms = (t[0][1] if len(t) == 1 else form for form, t in zip(forms, found, strict=True))
        words = self.written(list(dict.fromkeys(terms)))
        return _merged([list(map(Word._make, words.items()))], len(words))


def written_words(streams: TokenStreams, terms: Sequence[str]) -> Counter[str]:
    """How often the passages write each word that has one of the terms."""
    counts, wanted = streams.occurrences(), streams.vocabulary.find_all(terms)
    words, tokens = joined_words(streams, counts, wanted), counts.nonzero()[0]
    for token in tokens[np.isin(streams.token_terms[tokens], wanted)].tolist():
        words[streams.forms[token]] += int(counts[token])
    return words


def remember(known: dict, key: Hashable, find: Callable[[], T]) -> T:
    """Threads share `known` with no lock, since a miss only costs time."""
    if (found := known.get(key)) is None:
        if len(known) >= _REMEMBERED:
            known.clear()
        found = known[key] = find()
    return found


def _merged(lists: Sequence[Sequence[W]], limit: int) -> list[W]:
    """The commonest words over all segments."""
    words: dict[str, W] = {}
    for own in lists:
        for word in own:
            known = words.get(word.form)
            words[word.form] = (
                word._replace(frequency=word.frequency + known.frequency) if known else word
            )
    return sorted(words.values(), key=lambda word: (-word.frequency, word.form))[:limit]
