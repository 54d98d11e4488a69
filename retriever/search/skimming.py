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
            offset = -1
            for _ in range(joined.count(probe)):
                if (offset := lowered.find(probe, offset + 1)) < 0:
                    return None  # as with "wifi" in "Wi-Fi", or "naive" in "naïve"
                if term in self._terms_at(text, offset):
                    found.append(Match(offset, offset, term))
        found.sort()
        return found

    def _terms_at(self, text: str, offset: int) -> list[str]:
        """Those of the run of letters and digits around this offset."""
        start, least = offset, max(0, offset - _LONGEST_WORD)
        while start > least and text[start - 1].isalnum():
            start -= 1
        letters = _LETTERS.match(text, start, offset + _LONGEST_WORD)
        assert letters
        if (terms := self._terms_of.get(word := letters[0])) is None:
            terms = self._terms_of[word] = self._analyzer.terms(word)
        return terms
