"""Where one query's words stand in a page of texts, found in one pass over them all."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.scanning import code_points, term_codes
from indexer.analysis.tokens import is_stop
from indexer.compiling import Twins, compiled

Span = tuple[int, int]

_SHORT_QUERY = 3  # tokens; up to here, stop words also help to choose a stretch
_BETWEEN_TEXTS = "\0"  # It parts words, and makes no neighbours of them.
_BETWEEN_NEIGHBOURS = tuple(map(ord, " \n-'’"))
_START, _END, _TERM = range(3)  # the columns of an array of matches


class Highlighter:
    """A stop word is marked if the query has nothing else, or if it stands beside the same marked
    word as in the query: "vitamin D" marks no other "D". `extra_terms` are marked besides the
    query's own: its corrections, or synonyms.
    """

    def __init__(
        self, analyzer: Analyzer, query: str, extra_terms: Iterable[str], *, compiled: bool
    ) -> None:
        self._analyzer, self._compiled, tokens = analyzer, compiled, analyzer.tokens(query)
        terms = {term for token in tokens for term in (token.term, *token.extras)}
        terms.update(extra_terms)
        anywhere = {term for term in terms if not is_stop(term)} or terms
        # A term is known by its place in this list, where those that are marked anywhere lead.
        self._terms, self._anywhere = [*anywhere, *terms - anywhere], len(anywhere)
        self._codes = term_codes(self._terms)
        numbers = {term: number for number, term in enumerate(self._terms)}
        pairs = set(pairwise([numbers[token.term] for token in tokens]))
        self._pairs = np.array([left << 32 | right for left, right in pairs], np.int64)
        self.choosing_terms = len(terms) if len(tokens) <= _SHORT_QUERY else len(anywhere)

    def spans(self, texts: Sequence[str]) -> list[list[Span]]:
        """For each text, the start and end of each word to mark."""
        matches, ends = self._matches(texts, len(self._terms))
        united, bounds = _UNITED.pick(self._compiled)(matches, ends)
        spans = list(zip(*united.tolist(), strict=True))
        return [spans[first:after] for first, after in pairwise(bounds.tolist())]

    def densest(self, texts: Sequence[str], width: int) -> list[list[int]]:
        """For each text: where the earliest stretch with the most distinct terms starts, how many
        those are, and where the first match starts. It counts `choosing_terms` terms in all."""
        matches, ends = self._matches(texts, self.choosing_terms)
        return _DENSEST.pick(self._compiled)(matches, ends, self.choosing_terms, width).tolist()

    def _matches(self, texts: Sequence[str], terms: int) -> tuple[np.ndarray, np.ndarray]:
        """Those of the first so many terms in the joined texts, and where each next text starts."""
        text = _BETWEEN_TEXTS.join(texts)
        points, matches = code_points(text), None
        if self._compiled:
            matches = self._analyzer.scanner.scan(text, points, self._codes[:terms])
        if matches is None:
            numbers = {term: number for number, term in enumerate(self._terms[:terms])}
            found = self._analyzer.matches(text, numbers.keys())
            rows = [(start, end, numbers[term]) for start, end, term in found]
            matches = np.array(rows, np.int64).reshape(-1, 3)
        if terms > self._anywhere:
            matches = _NEEDED.pick(self._compiled)(matches, points, self._anywhere, self._pairs)
        return matches, np.array(list(accumulate([len(each) + 1 for each in texts])), np.int64)


def _needed(matches: np.ndarray, text: np.ndarray, anywhere: int, pairs: np.ndarray) -> np.ndarray:
    """The matches, without the stop words that the query does not need. It moves the rest up."""
    kept = np.zeros(len(matches), np.int64)
    joins_next = np.zeros(len(matches), np.int64)
    for left in range(len(matches)):
        kept[left] |= matches[left, _TERM] < anywhere
        if left + 1 < len(matches):
            at, next_start = matches[left, _END], matches[left + 1, _START]
            while at < next_start and text[at] in _BETWEEN_NEIGHBOURS:
                at += 1
            if at >= next_start and matches[left, _TERM] << 32 | matches[left + 1, _TERM] in pairs:
                joins_next[left], kept[left + 1] = True, kept[left]
    for left in range(len(matches) - 2, -1, -1):
        kept[left] |= joins_next[left] & kept[left + 1]
    count = 0
    for match in range(len(matches)):
        for column in range(3):
            matches[count, column] = matches[match, column]
        count += kept[match]
    return matches[:count]


def _densest(matches: np.ndarray, ends: np.ndarray, terms: int, width: int) -> np.ndarray:
    found = np.zeros((len(ends), 3), np.int64)
    held = np.zeros(terms, np.int64)  # how often the stretch has each term
    ahead = origin = 0
    for text in range(len(ends)):
        first = behind = ahead
        held[:], distinct = 0, 0
        while ahead < len(matches) and matches[ahead, _START] < ends[text]:
            distinct += held[matches[ahead, _TERM]] == 0
            held[matches[ahead, _TERM]] += 1
            while matches[behind, _START] <= matches[ahead, _START] - width:
                held[matches[behind, _TERM]] -= 1
                distinct -= held[matches[behind, _TERM]] == 0
                behind += 1
            if distinct > found[text, 1]:
                found[text, 0], found[text, 1] = matches[behind, _START] - origin, distinct
                found[text, 2] = matches[first, _START] - origin
            ahead += 1
        origin = ends[text]
    return found


def _united(matches: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row of starts and a row of ends, where matches that touch or overlap are one span, and the
    bounds of each text's spans."""
    spans = np.empty((2, len(matches)), np.int64)
    bounds = np.zeros(len(ends) + 1, np.int64)
    count = match = origin = 0
    for text in range(len(ends)):
        while match < len(matches) and matches[match, _START] < ends[text]:
            start, end = matches[match, _START] - origin, matches[match, _END] - origin
            if count > bounds[text] and start <= spans[1, count - 1]:
                spans[1, count - 1] = max(end, spans[1, count - 1])
            else:
                spans[0, count], spans[1, count] = start, end
                count += 1
            match += 1
        bounds[text + 1], origin = count, ends[text]
    return spans[:, :count], bounds


# These see only the matches, which are few, so each serves uncompiled as its own plain twin.
_NEEDED, _DENSEST, _UNITED = (
    Twins(compiled(brief=True)(kernel), kernel) for kernel in (_needed, _densest, _united)
)
