"""Where one query's words stand in a text."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import cython
from cython.cimports.indexer.arrays.pointers import i64, p_i64, room, zeroed

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.scanning import Sought
from indexer.analysis.tokens import is_stop

Span = tuple[int, int]

_SHORT_QUERY = 3  # tokens; up to here, stop words also help to choose a stretch


@cython.final
@cython.cclass
class Highlighter:
    """A stop word is marked if the query has nothing else, or if it stands beside the same marked
    word as in the query: "vitamin D" marks no other "D". `extra_terms` are marked besides the
    query's own: its corrections, or synonyms.
    """

    choosing_terms = cython.declare(i64, visibility="readonly")  # how many `densest` counts
    _scan: Any
    _every: Sought
    _choosing: Sought
    _anywhere: i64  # Terms are numbered, and so many of the first are marked wherever they stand.
    _pairs: set  # the terms that are neighbours in the query

    def __init__(self, analyzer: Analyzer, query: Any, extra_terms: Iterable[str]) -> None:
        tokens = analyzer.tokens(query)
        terms = {term for token in tokens for term in (token.term, *token.extras)}
        terms.update(extra_terms)
        anywhere = {term for term in terms if not is_stop(term)} or terms
        numbers = {term: number for number, term in enumerate([*anywhere, *terms - anywhere])}
        self._scan, self._anywhere = analyzer.scanner.scan, len(anywhere)
        self._pairs = set(pairwise([numbers[token.term] for token in tokens]))
        self._every = self._choosing = Sought(numbers)
        self.choosing_terms = len(terms) if len(tokens) <= _SHORT_QUERY else len(anywhere)
        if self.choosing_terms < len(terms):
            self._choosing = Sought(list(numbers)[: self.choosing_terms])

    def spans(self, text: Any) -> list[Span]:
        """The start and end of each word to mark. Matches that touch or overlap are one."""
        spans: list[Span] = []
        for start, end, _ in self._needed(text, self._scan(text, self._every)):
            if spans and start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans

    def densest(self, text: Any, width: i64) -> tuple[int, int, int]:
        """Where the earliest stretch with the most distinct terms starts, how many those are, and
        where the first match starts."""
        matches: list = self._scan(text, self._choosing)
        if self.choosing_terms > self._anywhere:
            matches = self._needed(text, matches)
        owner: list = []
        starts = cython.cast(p_i64, room(owner, 2 * len(matches), 8))
        terms = starts + len(matches)
        held = cython.cast(p_i64, zeroed(owner, self.choosing_terms, 8))  # by the stretch
        best = most = distinct = behind = cython.cast(i64, 0)
        for at in range(len(matches)):
            starts[at], _, terms[at] = matches[at]
            distinct += not held[terms[at]]
            held[terms[at]] += 1
            while starts[behind] <= starts[at] - width:
                held[terms[behind]] -= 1
                distinct -= not held[terms[behind]]
                behind += 1
            if distinct > most:
                best, most = starts[behind], distinct
        return best, most, starts[0] if matches else 0

    @cython.cfunc
    def _needed(self, text: Any, matches: list) -> list:
        """The matches, without the stop words that the query does not need."""
        kept: list = []
        first: i64 = 0  # of a run of matches that follow each other as they do in the query
        is_needed: cython.bint = False
        for last in range(len(matches)):
            is_needed |= matches[last][2] < self._anywhere
            if last + 1 == len(matches) or not self._joins(text, matches[last], matches[last + 1]):
                if is_needed:
                    kept += matches[first : last + 1]
                first, is_needed = last + 1, False
        return kept

    @cython.cfunc
    def _joins(self, text: Any, left: tuple, right: tuple) -> cython.bint:
        return (left[2], right[2]) in self._pairs and not text[left[1] : right[0]].strip(" \n-'’")
