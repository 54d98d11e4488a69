"""Find a query's words in an English text without analysing all of it.

An English word holds its stem, but for the stem's last letter. So a plain search for those letters
finds the few words that can match, and only they are analysed.
"""

import re
import unicodedata
from collections.abc import Set

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import EDGES, Match

_MOST_TERMS = 40  # With more, analysing the whole text is as quick.
_LETTERS = re.compile(r"[^\W_]*")
_JOINERS = rf"(?:[{re.escape(EDGES.decode())}]|[^\x00-\x7f\w\s])*"  # and other dashes
_LONGEST_WORD = 100  # characters


class Skimmer:
    """For one query. It says where words are, not where they end, which is enough to choose by."""

    def __init__(self, analyzer: Analyzer, terms: Set[str]) -> None:
        self._analyzer = analyzer
        # Stemming makes "happi" of "happy", "hope" of "hoping" and "possibl" of "possibility".
        self._probes = {
            term: term[:-1] if term[2:] and term[-1] in "eil" else term for term in terms
        }
        self._terms_of: dict[str, list[str]] = {}
        self._applies = (
            analyzer.language == "en"
            and len(terms) <= _MOST_TERMS
            and all(term.isascii() and term.isalnum() for term in terms)
        )

    def matches(self, text: str) -> list[Match] | None:
        """None if the text may hold a term in a spelling that only the analyser can find."""
        if not self._applies or len(lowered := text.lower()) != len(text):
            return None
        unaccented = lowered if lowered.isascii() else unicodedata.normalize("NFKD", lowered)
        joined = unaccented.encode("ascii", "ignore").translate(None, EDGES).decode()
        found = []
        for term, probe in self._probes.items():
            if not (count := joined.count(probe)):
                continue
            places = _places(lowered, probe, count)
            if len(places) < count:  # as with "naive" in "naïve"
                return None
            for start, end in places:
                if term in self._terms_around(text, start, end):
                    found.append(Match(start, start, term))
        found.sort()
        return found

    def _terms_around(self, text: str, start: int, end: int) -> list[str]:
        """The terms of a stretch, with the letters and digits on both sides of it."""
        least = max(0, start - _LONGEST_WORD)
        while start > least and text[start - 1].isalnum():
            start -= 1
        following = _LETTERS.match(text, end, end + _LONGEST_WORD)
        assert following
        if (terms := self._terms_of.get(word := text[start : following.end()])) is None:
            terms = self._terms_of[word] = self._analyzer.terms(word)
        return terms


def _places(text: str, probe: str, count: int) -> list[tuple[int, int]]:
    """Where the probe stands, if need be with marks between its letters: "wifi" in "wi-fi"."""
    places: list[tuple[int, int]] = []
    end = 0
    while len(places) < count:
        if (start := text.find(probe, end)) < 0:
            return [match.span() for match in re.finditer(_JOINERS.join(probe), text)]
        places.append((start, end := start + len(probe)))
    return places
