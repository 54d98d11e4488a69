"""The stretch of a hit's text that best shows why it matched."""

import re
from collections import Counter
from collections.abc import Set
from dataclasses import asdict
from typing import Any, NamedTuple

from indexer.analysis.analyzer import Analyzer
from retriever.hits import Hit

_WIDTH = 200  # characters
_LEAD = 30  # of them before the first marked word
_SCANNED = 10_000  # of a longer text, only this much is analysed
_SOUGHT = 50  # terms


class Snippet(NamedTuple):
    text: str
    marks: tuple[tuple[int, int], ...]  # the start and end in `text` of each matching word


def snippet(analyzer: Analyzer, query: str, text: str) -> Snippet:
    terms = dict.fromkeys(analyzer.terms(query))
    offset = 0
    if len(text) > _SCANNED and terms:
        # A stem, less its last letter, nearly always starts the word that it came from.
        starts = "|".join(re.escape(t[: max(3, len(t) - 1)]) for t in list(terms)[:_SOUGHT])
        found = re.search(rf"(?<![a-z0-9])(?:{starts})", text, re.IGNORECASE)
        offset = max(0, found.start() - _SCANNED // 10) if found else 0
    scanned = " ".join(text[offset : offset + _SCANNED].split())
    matches = matching(analyzer, scanned, terms.keys())
    start, end = _window(scanned, matches)
    before = "…" if start or offset else ""
    after = "…" if end < len(scanned) or offset + _SCANNED < len(text) else ""
    marks: list[tuple[int, int]] = []
    for first, last, _ in matches:
        if start <= first and last <= end:
            first, last = first - start + len(before), last - start + len(before)
            if marks and first <= marks[-1][1]:
                first, last = marks[-1][0], max(last, marks.pop()[1])
            marks.append((first, last))
    return Snippet(before + scanned[start:end] + after, tuple(marks))


def matching(analyzer: Analyzer, text: str, terms: Set[str]) -> list[tuple[int, int, str]]:
    """The spans of these terms, in order. Spans are slow to find, so other words are passed by."""
    words = text.split(" ")
    spans = {
        word: sorted(span for span in analyzer.spans(word) if span[2] in terms)
        for word in set(words)
        if not terms.isdisjoint(analyzer.terms(word))
    }
    found, offset = [], 0
    for word in words:
        if word in spans:
            found += [(offset + start, offset + end, term) for start, end, term in spans[word]]
        offset += len(word) + 1
    return found


def _window(text: str, matches: list[tuple[int, int, str]]) -> tuple[int, int]:
    """The earliest stretch with the most distinct terms, cut at spaces where there are any."""
    held: Counter[str] = Counter()
    start, most, ahead = 0, 0, 0
    for first, _, term in matches:
        while ahead < len(matches) and matches[ahead][0] < first + _WIDTH - 2 * _LEAD:
            held[matches[ahead][2]] += 1
            ahead += 1
        if len(+held) > most:
            start, most = first, len(+held)
        held[term] -= 1
    start = max(0, min(start - _LEAD, len(text) - _WIDTH))
    if start:
        start = text.find(" ", start - 1, start + _LEAD) + 1 or start
    end = start + _WIDTH
    if end >= len(text):
        return start, len(text)
    space = text.rfind(" ", end - _LEAD, end + 1)
    return start, end if space < 0 else space


def below_title(hit: Hit) -> str:
    """A file's first line is often its title, which a snippet need not repeat."""
    first, _, rest = hit.text.partition("\n")
    return rest if hit.title and first.strip("# \r") == hit.title and rest.strip() else hit.text


def summary(hit: Hit, shown: Snippet) -> dict[str, Any]:
    """A hit as JSON, with a snippet in place of its whole text."""
    fields = {"id": hit.id, "score": hit.score, "title": hit.title, "snippet": shown.text}
    fields["metadata"] = hit.metadata
    if hit.location:
        fields["location"] = asdict(hit.location)
    if hit.explanation:
        fields["explanation"] = {name: asdict(part) for name, part in hit.explanation.items()}
    return fields
