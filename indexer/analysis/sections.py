"""Cut a document into sections along its headings, or into passages of a given size."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import regex

from corpora.records import Document
from indexer.analysis.folding import UNSPACED
from indexer.analysis.tokenizer import after_words

# Paragraphs, sentences and lines, each sought backward from the end of a run of words.
_BREAKS = [re.compile(f"(?s).*(?:{at})") for at in (r"\n\s*\n", r"[.!?]\s|[。！？](?=.)", r"\n")]
_WORD = rf"(?>[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+)"
# A heading's line, the underline or blank lines after it, and the first word of its text.
_LEAD = regex.compile(rf"[^\n]*+(?:\n[ \t]*+[=-]++(?!\S))?\s*+({_WORD})?")
_SCRAP = 5  # what is left after the last cut joins the piece before, if this many times too small
_INK = regex.compile(r"\S")


class Section(NamedTuple):
    """A stretch of a document's text, with the nearest heading above it."""

    start: int
    end: int
    heading: str = ""
    anchor: str = ""


@dataclass(frozen=True)
class SectionSizes:
    """In words, where two characters of a script without spaces count as one."""

    whole: int = 400  # a text or a page with no subheadings stays whole up to here, like abstracts
    most: int = 200  # any other section is cut to about this, though never inside a code block


def sections(document: Document, sizes: SectionSizes) -> list[Section]:
    """The sections in order; there is always one, and none spans two pages.

    Each heading starts one, however short: merging short sections was found to rank worse.
    """
    text = document.text
    is_flat = len(document.headings) < 2 and not document.is_code
    most_uncut = sizes.whole if is_flat else sizes.most
    if is_flat and len(document.pages) < 2 and _fits(text, 0, len(text), most_uncut):
        return [Section(0, len(text))]
    outline, spans = _Outline(document), []
    for page in _pages(document):
        for start, end in outline.between_headings(*page):
            if _fits(text, start, end, most_uncut):
                spans.append((start, end))
                continue
            pieces = list(outline.cut(start, end, sizes.most, strict=False))
            if len(pieces) > 1 and _fits(text, pieces[-1][0], end, sizes.most // _SCRAP):
                pieces[-2:] = [(pieces[-2][0], end)]
            spans += pieces
    return _trimmed(document, spans)


def sized_passages(document: Document, words: int) -> list[Section]:
    """The passages of `--split`; there is always one, and none spans two pages.

    Each holds at most `words` words. Within that limit, a heading stays with its text and a code
    block stays whole.
    """
    outline = _Outline(document)
    spans = [span for page in _pages(document) for span in outline.cut(*page, words, strict=True)]
    return _trimmed(document, spans)


def section_at(document: Document, start: int, end: int) -> Section:
    """A span with its heading, which is "Install" if the span starts "# Guide", "## Install"."""
    headings = document.headings
    number = bisect_right(headings, start, key=attrgetter("start")) - 1
    if number < 0:
        return Section(start, end)
    while number + 1 < len(headings) and (following := headings[number + 1].start) < end:
        if document.is_code or _LEAD.match(document.text, headings[number].start, following)[1]:
            break
        number += 1
    return Section(start, end, headings[number].text, headings[number].anchor)


def _trimmed(document: Document, spans: list[tuple[int, int]]) -> list[Section]:
    """The sections of the spans that hold any text, without the blanks around it."""
    text, found = document.text, []
    for start, end in spans:
        if ink := _INK.search(text, start, end):
            found.append(section_at(document, ink.start(), start + len(text[start:end].rstrip())))
    return found or [Section(0, len(text))]


class _Outline:
    """Where a document's text may be cut: not in a code block, nor just after a heading."""

    def __init__(self, document: Document) -> None:
        self._text = text = document.text
        self._is_code = document.is_code
        self._starts = [heading.start for heading in document.headings]
        leads = []
        # A definition is whole without any text below its line.
        for start, limit in () if document.is_code else pairwise([*self._starts, len(text)]):
            lead = _LEAD.match(text, start, limit)
            # Without any text, it overlaps the next heading's lead, and so is joined to that.
            leads.append((start, lead.end() if lead[1] else limit + 1))
        self._leads = _Unbroken(leads)
        self._both = _Unbroken([*leads, *document.blocks])

    def between_headings(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """A heading with no text stays with the next heading or, at the end, with what precedes."""
        inside = self._starts[bisect_right(self._starts, start) : bisect_left(self._starts, end)]
        if self._is_code:
            return pairwise([start, *inside, end])
        leads = map(self._leads.around, (offset + 1 for offset in inside))
        cuts = {first for first, after in leads if first > start and after <= end}
        return pairwise([start, *sorted(cuts), end])

    def cut(self, start: int, limit: int, words: int, strict: bool) -> Iterator[tuple[int, int]]:
        """Spans of at most `words` words. Unless `strict`, a longer code block stays whole."""
        while ink := _INK.search(self._text, start, limit):
            start = ink.start()
            end = after_words(self._text, start, limit, words)
            if _INK.search(self._text, end, limit):
                end = min(self._best_end(start, end, strict), limit)
            yield start, end
            start = end

    def _best_end(self, start: int, end: int, strict: bool) -> int:
        middle = (start + end) // 2
        heading = bisect_right(self._starts, end) - 1
        if heading >= 0 and self._starts[heading] > middle:
            natural = self._starts[heading]
        else:
            breaks = (pattern.match(self._text, middle, end + 1) for pattern in _BREAKS)
            natural = next((found.end() for found in breaks if found), end)
        first, after = self._both.around(natural)
        if first > start:
            return first
        if after <= end or not strict:
            return after
        return natural if self._leads.around(natural)[0] == natural else end  # a block is cut


class _Unbroken:
    """Spans of a text, merged where they overlap."""

    def __init__(self, spans: list[tuple[int, int]]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for start, end in sorted(spans):
            if self._ends and start < self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def around(self, offset: int) -> tuple[int, int]:
        """The span that a cut at this offset would fall inside, or an empty one at the offset."""
        number = bisect_left(self._starts, offset) - 1
        if number >= 0 and offset < self._ends[number]:
            return self._starts[number], self._ends[number]
        return offset, offset


def _pages(document: Document) -> Iterator[tuple[int, int]]:
    return pairwise(sorted({0, *document.pages, len(document.text)}))


def _fits(text: str, start: int, end: int, words: int) -> bool:
    if end - start <= (2 * words if text.isascii() else words):
        return True
    return not _INK.search(text, after_words(text, start, end, words), end)
