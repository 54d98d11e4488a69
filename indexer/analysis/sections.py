"""Cut a document into sections along its headings, or into passages of a given size."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from corpora.records import Document, Heading
from indexer.analysis.splitting import WORD, count_words, run_of

# Paragraphs, sentences and lines, each sought backward from the end of a run of words.
_BREAKS = [regex.compile(rf"(?rs){mark}") for mark in (r"\n\s*\n", r"[.!?]\s|[。！？](?=.)", r"\n")]
# A heading's line, the underline or blank lines after it, and the first word of its text.
_LEAD = regex.compile(rf"[^\n]*+(?:\n[ \t]*+[=-]++(?!\S))?\s*+({WORD})?")
_INK = regex.compile(r"\S")


class Section(NamedTuple):
    """A stretch of a document's text, with the headings that it lies under, outermost first."""

    start: int
    end: int
    headings: tuple[str, ...] = ()
    anchor: str = ""  # of the last of those headings


@dataclass(frozen=True)
class SectionSizes:
    """In words, where two characters of a script without spaces count as one."""

    whole: int = 300  # a text or a page with no more than this, and no subheading, is one section
    least: int = 20  # a smaller section is merged with a neighbour
    most: int = 300  # a larger one is cut, though never inside a code block


def sections(document: Document, sizes: SectionSizes) -> list[Section]:
    """The sections in order; there is always one, and none spans two pages."""
    text = document.text
    whole = sizes.whole if len(document.headings) < 2 else 0
    if len(document.pages) < 2 and _fits(text, whole):
        return [Section(0, len(text))]
    outline, found = _Outline(document), []
    for page_start, page_end in _pages(document):
        if _fits(text[page_start:page_end], whole):
            found += outline.sections([(page_start, page_end)])
            continue
        for stretch in _merged(outline.stretches(page_start, page_end), sizes.least):
            spans = [(stretch.start, stretch.end)]
            if stretch.words > sizes.most:
                spans = list(outline.cut(stretch.start, stretch.end, sizes.most, strict=False))
                if len(spans) > 1 and count_words(text[slice(*spans[-1])]) < sizes.least:
                    spans[-2:] = [(spans[-2][0], spans[-1][1])]
            found += outline.sections(spans, stretch.named_at)
    return found or [Section(0, len(text))]


def sized_passages(document: Document, words: int) -> list[Section]:
    """The passages of `--split`; there is always one, and none spans two pages.

    Each holds at most `words` words. Within that limit, a heading stays with its text and a code
    block stays whole.
    """
    outline = _Outline(document)
    spans = [span for page in _pages(document) for span in outline.cut(*page, words, strict=True)]
    return outline.sections(spans) or [Section(0, len(document.text))]


def section_at(document: Document, start: int, end: int) -> Section:
    """A span that the document was cut into earlier, with the headings that it lies under."""
    found = _Outline(document).sections([(start, end)]) if document.headings else None
    return found[0]._replace(start=start, end=end) if found else Section(start, end)


class _Stretch(NamedTuple):
    """The text from one heading to the next, or several such that were merged."""

    start: int
    end: int
    words: int
    level: int  # of its first heading, or 0 without one
    named_at: int  # where its largest part starts, whose heading names it
    largest: int  # the words in that part
    is_bare: bool  # whether it ends with a heading

    def followed_by(self, other: "_Stretch") -> "_Stretch":
        named = other if other.largest > self.largest or self.is_bare else self
        words = self.words + other.words
        return _Stretch(
            self.start, other.end, words, self.level, named.named_at, named.largest, other.is_bare
        )


def _merged(stretches: list[_Stretch], least: int) -> list[_Stretch]:
    """A tiny stretch joins its first subsection if it has one, and otherwise what precedes it."""
    merged: list[_Stretch] = []
    waiting = None
    for stretch, following in zip(stretches, [*stretches[1:], None], strict=False):
        if waiting:
            stretch, waiting = waiting.followed_by(stretch), None
        if stretch.words >= least and not stretch.is_bare:
            merged.append(stretch)
        elif following and (stretch.is_bare or following.level > stretch.level or not merged):
            waiting = stretch
        else:
            merged.append(merged.pop().followed_by(stretch) if merged else stretch)
    return merged


class _Outline:
    """A document's headings, and the stretches of its text that a cut should not fall in."""

    def __init__(self, document: Document) -> None:
        self._text = text = document.text
        self._headings = document.headings
        self._starts = [heading.start for heading in document.headings]
        self._paths = list(_paths(document.headings))
        leads = []
        for start, limit in pairwise([*self._starts, len(text)]):
            lead = _LEAD.match(text, start, limit)
            # Without any text, it overlaps the next heading's lead, and so is joined to that.
            leads.append((start, lead.end() if lead[1] else limit + 1))
        self._leads = _Unbroken(leads)
        self._both = _Unbroken([*leads, *document.blocks])

    def sections(self, spans: list[tuple[int, int]], named_at: int = 0) -> list[Section]:
        """The spans without the blank lines around them, each under the heading in force."""
        found = []
        for start, end in spans:
            if ink := _INK.search(self._text, start, end):
                start = ink.start()
                end = start + len(self._text[start:end].rstrip())
                lead_end = self._leads.around(start + 1)[1] - 1  # "# Guide" then "## Install"
                number = bisect_right(self._starts, min(max(lead_end, named_at), end - 1)) - 1
                named = (self._paths[number], self._headings[number].anchor) if number >= 0 else ()
                found.append(Section(start, end, *named))
        return found

    def stretches(self, start: int, end: int) -> list[_Stretch]:
        inside = self._headings[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
        levels = {start: 0} | {heading.start: heading.level for heading in inside}
        found = []
        for first, after in pairwise([*levels, end]):
            if words := count_words(self._text[first:after]):
                is_bare = self._leads.around(after)[0] < after
                found.append(_Stretch(first, after, words, levels[first], first, words, is_bare))
        return found

    def cut(self, start: int, limit: int, words: int, strict: bool) -> Iterator[tuple[int, int]]:
        """Spans of at most `words` words. Unless `strict`, a longer code block stays whole."""
        while run := run_of(words).search(self._text, start, limit):
            start, end = run.span()
            if run_of(1).search(self._text, end, limit):
                end = min(self._best_end(start, end, strict), limit)
            yield start, end
            start = end

    def _best_end(self, start: int, end: int, strict: bool) -> int:
        middle = (start + end) // 2
        heading = bisect_right(self._starts, end) - 1
        if heading >= 0 and self._starts[heading] > middle:
            natural = self._starts[heading]
        else:
            breaks = (pattern.search(self._text, middle, end + 1) for pattern in _BREAKS)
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


def _paths(headings: tuple[Heading, ...]) -> Iterator[tuple[str, ...]]:
    above: list[Heading] = []
    for heading in headings:
        above = [*(outer for outer in above if outer.level < heading.level), heading]
        yield tuple(each.text for each in above)


def _pages(document: Document) -> Iterator[tuple[int, int]]:
    return pairwise(sorted({0, *document.pages, len(document.text)}))


def _fits(text: str, words: int) -> bool:
    return len(text) <= words or count_words(text) <= words
