"""The stretch of a hit's text that best shows why it matched."""

import re
from collections.abc import Iterable, Set
from dataclasses import asdict
from itertools import pairwise
from typing import Any, NamedTuple

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import Match, is_stop
from retriever.hits import Hit
from retriever.search.skimming import Skimmer

_WIDTH = 200  # characters
_LEAD = 30  # of them before the first marked word
_SLICE = 1_500  # a longer text is analysed a slice at a time
_SCANNED = 10_000  # how far past the first match a better stretch is sought
_FURTHEST = 5_000_000  # how far the first match is sought
_SHORT_QUERY = 3  # tokens; up to here, stop words also help to choose the stretch

_MARKDOWN = (".md", ".markdown", ".mdx")
_LEADING_HEADINGS = re.compile(r"\A(?:\s*+#++ [^\n]*+)++")
# Bold marks, which could be taken for the marks of a match, and the fences of code.
_MARKUP = re.compile(r"\*\*(?<![\w*]..)(?=\w)([^*\n]{1,200})\*\*(?!\w)|```++[\w+#-]*+")


class Snippet(NamedTuple):
    text: str
    marks: tuple[tuple[int, int], ...]  # the start and end in `text` of each matching word


def snippet(analyzer: Analyzer, query: str, text: str, extra_terms: Iterable[str] = ()) -> Snippet:
    return Highlighter(analyzer, query, extra_terms).snippet(text)


class Highlighter:
    """Finds the words of one query, in any number of texts.

    A stop word is marked if the query has nothing else, or if it stands beside the same marked
    word as in the query: "vitamin D" marks no other "D". `extra_terms` are marked besides the
    query's own: its corrections, or synonyms.
    """

    def __init__(self, analyzer: Analyzer, query: str, extra_terms: Iterable[str] = ()) -> None:
        self._analyzer, tokens = analyzer, analyzer.tokens(query)
        self._terms = {term for token in tokens for term in (token.term, *token.extras)}
        self._terms.update(extra_terms)
        self._anywhere = {term for term in self._terms if not is_stop(term)} or self._terms
        self._pairs = set(pairwise([token.term for token in tokens]))
        self._choosing = self._terms if len(tokens) <= _SHORT_QUERY else self._anywhere
        self._skimmer = Skimmer(analyzer, self._choosing)

    def snippet(self, text: str) -> Snippet:
        shown = _stretch(text, self._best_offset(text) if len(text) > _WIDTH else 0)
        return Snippet(shown, tuple(self.spans(shown)))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each word to mark."""
        return _united(self._needed(text, self._terms))

    def _best_offset(self, text: str) -> int:
        """Where the earliest stretch with the most distinct terms starts."""
        skimmed = self._skimmer.matches(text) if len(text) <= _SCANNED else None
        if skimmed is not None:
            return _densest(skimmed)[0]
        best, most, start, limit = 0, 0, 0, min(len(text), _FURTHEST)
        while start < limit and most < len(self._choosing):
            end = _word_start(text, start + _SLICE)
            offset, held = _densest(self._needed(text[start:end], self._choosing))
            if held > most:
                limit = limit if most else min(len(text), start + _SCANNED)
                best, most = start + offset, held
            start = end if end == len(text) else _word_start(text, end - _WIDTH // 2)
        return best

    def _needed(self, text: str, terms: Set[str]) -> list[Match]:
        """The matches of these terms, without the stop words that the query does not need."""
        matches = self._analyzer.matches(text, terms)
        if len(terms) == len(self._anywhere):
            return matches
        keep = [match.term in self._anywhere for match in matches]
        neighbours = [
            number
            for number, (left, right) in enumerate(pairwise(matches))
            if (left.term, right.term) in self._pairs
            and not text[left.end : right.start].strip(" \n-'’")
        ]
        for number in (*neighbours, *reversed(neighbours)):
            keep[number] = keep[number + 1] = keep[number] or keep[number + 1]
        return [match for match, kept in zip(matches, keep, strict=True) if kept]


def _densest(matches: list[Match]) -> tuple[int, int]:
    """The start of the earliest stretch with the most distinct terms, and how many those are."""
    held: dict[str, int] = {}
    best, most, behind = 0, 0, 0
    for start, _, term in matches:
        held[term] = held.get(term, 0) + 1
        while matches[behind].start <= start - (_WIDTH - 2 * _LEAD):
            leaving = matches[behind].term
            held[leaving] -= 1
            if not held[leaving]:
                del held[leaving]
            behind += 1
        if len(held) > most:
            best, most = matches[behind].start, len(held)
    return best, most


def _word_start(text: str, offset: int) -> int:
    """The offset, kept within the text, and moved back to just after a space if one is near."""
    if not 0 < offset < len(text):
        return 0 if offset <= 0 else len(text)
    return text.rfind(" ", max(0, offset - _LEAD), offset) + 1 or offset


def _stretch(text: str, offset: int) -> str:
    """What to show for a match at this offset: one line, cut at spaces where there are any."""
    # More than is needed is taken on both sides, since runs of blanks are about to shrink.
    first, after = _word_start(text, offset - 2 * _WIDTH), _word_start(text, offset + 3 * _WIDTH)
    line = " ".join(text[first:after].split())
    match_start = len(" ".join(text[first : offset + 1].split())) - 1
    start = max(0, min(match_start - _LEAD, len(line) - _WIDTH))
    if start:
        start = line.find(" ", start - 1, start + _LEAD) + 1 or start
    end = start + _WIDTH
    if end < len(line) and (space := line.rfind(" ", end - _LEAD, end + 1)) >= 0:
        end = space
    before = "…" if start or first else ""
    beyond = "…" if end < len(line) or after < len(text) else ""
    return before + line[start:end] + beyond


def _united(matches: list[Match]) -> list[tuple[int, int]]:
    """The spans, with those that touch or overlap made one."""
    spans: list[tuple[int, int]] = []
    for start, end, _ in matches:
        if spans and start <= spans[-1][1]:
            start, end = spans[-1][0], max(end, spans.pop()[1])
        spans.append((start, end))
    return spans


def below_title(hit: Hit) -> str:
    """The text to take a hit's snippet from, without the title or heading shown above it."""
    text, is_markdown = hit.best_text, hit.id.lower().endswith(_MARKDOWN)
    if is_markdown and hit.location and hit.location.heading:
        rest = _LEADING_HEADINGS.sub("", text)
    else:
        first, _, rest = text.partition("\n")
        shown = (hit.title, hit.location.heading if hit.location else "")
        rest = rest if first.strip("# \r") in filter(None, shown) else text
    text = rest if rest.strip() else text
    return _MARKUP.sub(r"\1", text) if is_markdown else text


def summary(hit: Hit, shown: Snippet) -> dict[str, Any]:
    """A hit as JSON, with a snippet in place of its whole text."""
    fields = {"id": hit.id, "score": hit.score, "title": hit.title, "snippet": shown.text}
    fields |= {"metadata": hit.metadata, "confidence": hit.confidence}
    if hit.pinned:
        fields["pinned"] = True
    if hit.location:
        fields["location"] = asdict(hit.location)
    if hit.explanation:
        fields["explanation"] = {name: asdict(part) for name, part in hit.explanation.items()}
    return fields
