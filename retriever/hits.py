"""What a search returns."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from corpora.records import Document, quick_constructor
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.sections import Section, section_at
from indexer.analysis.tokens import is_stop
from indexer.arrays.strings import count_lines


@dataclass(frozen=True, slots=True)
class Location:
    """Where a passage lies. `start` and `end` count characters of the text that was indexed.

    That text has lost its markup. A text or Markdown file keeps its lines, so `line` and
    `end_line` cite the passage in the file itself. In a section of code, `line` is the one that
    matched.
    """

    source: str  # the file, with the record's line if it holds many documents
    start: int
    end: int
    line: int  # of the document's text, from 1
    page: int | None
    heading: str = ""  # the nearest one above the passage
    anchor: str = ""  # what a link to that heading puts after its "#"
    end_line: int = 0  # the passage's last
    start_line: int = 0  # its first


@dataclass(frozen=True, slots=True)
class Part:
    """One part of a score, the stems that carry it, largest first, and its meaning in words."""

    score: float
    stems: Mapping[str, float]
    description: str = ""


@dataclass(frozen=True, slots=True)
class Hit:
    """`location` says where the document's best section lies, if it has several.

    In a split index, a hit is a passage: `text` is that passage alone.
    """

    id: str
    score: float
    title: str
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    location: Location | None = None
    explanation: Mapping[str, Part] | None = None  # "terms", "judged", "factors" and more
    pinned: bool = False  # whether it is pinned for the query
    confidence: float = 0.0  # from 0 to 1; unlike `score`, it can be compared across queries
    related: bool = False  # whether it is no match; set under `count`, `facets` or `match`

    @property
    def best_text(self) -> str:
        """The stretch of the document that was scored."""
        where = self.location
        is_section = where and len(self.text) > where.end - where.start
        return self.text[where.start : where.end] if where and is_section else self.text


class Hits(list[Hit]):
    """A search's hits, best first, with what is known of the search as a whole."""

    corrected: str | None = None  # the text that was searched, if a word was corrected
    suggested: str | None = None  # a correction that was too doubtful to be made
    completed: str | None = None  # with `prefix`, the whole text, if it can hardly be another
    note: str | None = None  # why there are no hits
    # With `count` or `facets`: how many documents match, and how many of them have each value.
    total: int | None = None
    facets: dict[str, dict[str, int]]
    ranges: Mapping[str, tuple[float, float]] = {}  # the least and greatest number of a facet
    # What snippets mark. These are not part of the public interface.
    marked_text: str = ""
    marked_terms: tuple[str, ...] = ()
    marked_start: str = ""


class Suggestion(str):
    """A way to complete a query. If it is a title, `id` is its document's."""

    id: str | None = None


Matching = tuple[Analyzer, str]  # a query's text, and what reads it

_new_hit, _new_location = quick_constructor(Hit), quick_constructor(Location)


def make_hit(
    document: Document,
    score: float,
    confidence: float,
    span: Sequence[int] | None,
    *,
    is_split: bool,
    matching: Matching | None = None,
) -> Hit:
    text = document.text
    is_code = document.headings and document.is_code
    if span is None or (not is_split and span[1] - span[0] == len(text) and not is_code):
        return _new_hit(
            document.id,
            score,
            document.title,
            text,
            document.metadata,
            None,
            None,
            False,
            confidence,
        )
    start, end = span
    line = first = count_lines(text, 0, start) + 1
    page = bisect_right(document.pages, start) or None
    section = section_at(document, start, end)
    end_line = line + count_lines(text, start, end)
    if matching and not is_split and is_code:
        line = _matching_line(text[start:end], first, section, matching)
    location = _new_location(
        document.origin, start, end, line, page, section.heading, section.anchor, end_line, first
    )
    shown = text[start:end] if is_split else text
    return _new_hit(
        document.id,
        score,
        document.title,
        shown,
        document.metadata,
        location,
        confidence=confidence,
    )


def _matching_line(code: str, first: int, section: Section, matching: Matching) -> int:
    """The line with the most of the query's terms. Among equals, it is that of the definition."""
    analyzer, query = matching
    defining = max(int(section.anchor[1:]), first) if section.anchor[1:].isdecimal() else first
    if query.strip().removesuffix("()") == section.heading:
        return min(defining, first + code.count("\n"))
    terms = {token.term for token in analyzer.tokens(query) if not is_stop(token.term)}
    found = {(code.count("\n", 0, at), term) for at, _, term in analyzer.matches(code, terms)}
    counts = Counter(first + row for row, _ in found)
    lines = range(first, first + code.count("\n") + 1)
    return max(lines, key=lambda line: (counts[line], line == defining))
