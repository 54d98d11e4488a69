"""Find where a query holds an entry of the synonym rules."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from corpora.synonyms import SynonymRule
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import Token

_Key = tuple[str, ...]


class SynonymMatch(NamedTuple):
    """The tokens from `first` up to `after` are an entry, which `others` may stand for."""

    first: int
    after: int
    others: tuple[str, ...]
    is_kept: bool  # false if a rule with => takes the typed words out of the query


class Thesaurus:
    """Entries are compared by their terms, so case, accents and inflection make no difference.

    As in Solr, the rules for one entry add up, the longest entry at a place wins, and what a rule
    brings in is not looked up again.
    """

    def __init__(self, rules: Iterable[SynonymRule], analyzer: Analyzer) -> None:
        self._searched: dict[_Key, dict[_Key, str]] = {}
        for rule in rules:
            tokens = {entry: analyzer.tokens(entry) for entry in {*rule.typed, *rule.searched}}
            searched = {_key(tokens[entry]): entry for entry in rule.searched if tokens[entry]}
            for entry in rule.typed if searched else ():
                for key, width in _keys(tokens[entry], 0, len(tokens[entry])):
                    if width == len(tokens[entry]):
                        self._searched.setdefault(key, {}).update(searched)
        self._longest = max(map(len, self._searched), default=0)

    def matches(self, tokens: Sequence[Token]) -> list[SynonymMatch]:
        """From left to right, and without overlap."""
        found, first = [], 0
        while self._searched and first < len(tokens):
            keys = [
                pair for pair in _keys(tokens, first, self._longest) if pair[0] in self._searched
            ]
            if not keys:
                first += 1
                continue
            key, width = max(keys, key=lambda pair: pair[1])
            searched, typed = self._searched[key], _key(tokens[first : first + width])
            others = tuple(entry for terms, entry in searched.items() if terms != typed)
            is_kept = typed in searched or any(
                "".join(terms) == "".join(typed) for terms in searched
            )
            found.append(SynonymMatch(first, first + width, others, is_kept))
            first += width
        return found


def _key(tokens: Sequence[Token]) -> _Key:
    return tuple(token.term for token in tokens)


def _keys(tokens: Sequence[Token], first: int, longest: int) -> Iterator[tuple[_Key, int]]:
    """The keys that start at a token, with their widths. "Wi-Fi" has ("wi", "fi") and ("wifi",)."""
    for width in range(1, min(longest, len(tokens) - first) + 1):
        yield _key(tokens[first : first + width]), width
    for token in tokens[first : first + 1]:
        for extra, width in zip(token.extras, token.widths, strict=True):
            yield (extra,), width
