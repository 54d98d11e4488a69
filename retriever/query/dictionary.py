"""What query rewriting needs to know about the words of a collection."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import Token
from indexer.index.lexicon import Lexicon, NearWord, Word


@dataclass(frozen=True, slots=True)
class Dictionary:
    """The lexicons of all segments as one.

    A lexicon still lists the words of removed passages, but `frequency` does not count them.
    """

    analyzer: Analyzer
    lexicons: Sequence[Lexicon]
    size: int  # passages
    frequency: Callable[[str], int]  # how many passages hold a term
    pair_frequency: Callable[[str, str], int]  # how many hold one term just before another

    def idf(self, term: str) -> float:
        return math.log((self.size + 1) / (self.frequency(term) + 0.5))

    def token(self, form: str) -> Token:
        """The token of a single word. It has an empty term if the text is not a single word."""
        tokens = self.analyzer.tokens(form)
        return tokens[0] if len(tokens) == 1 else Token(form, "")

    def holds(self, token: Token) -> bool:
        return self.frequency(token.term) > 0 or any(map(self.frequency, token.extras))

    def near(self, word: str, edits: int) -> list[NearWord]:
        found = [near for lexicon in self.lexicons for near in lexicon.near(word, edits)]
        distances = {near.form: near.edits for near in found}
        return [NearWord(*word, distances[word.form]) for word in _merged([found], len(found))]

    def starting_with(self, prefix: str, limit: int) -> list[Word]:
        return _merged((lexicon.starting_with(prefix, limit) for lexicon in self.lexicons), limit)

    def ending_with(self, suffix: str, limit: int) -> list[Word]:
        return _merged((lexicon.ending_with(suffix, limit) for lexicon in self.lexicons), limit)


def _merged(lists: Iterable[Sequence[Word | NearWord]], limit: int) -> list[Word]:
    totals: Counter[str] = Counter()
    for words in lists:
        for word in words:
            totals[word.form] += word.frequency
    return sorted(map(Word._make, totals.items()), key=lambda w: (-w.frequency, w.form))[:limit]
