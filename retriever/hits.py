"""What a search returns."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from corpora.records import Document


@dataclass(frozen=True, slots=True)
class Location:
    """Where a passage lies: `start` and `end` count characters of the document's text."""

    source: str  # the file, with the record's line if it holds many documents
    start: int
    end: int
    line: int  # of the document's text, from 1
    page: int | None


@dataclass(frozen=True, slots=True)
class Part:
    """One part of a score, and the stems that carry it, largest first."""

    score: float
    stems: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Hit:
    """In a split index, `text` is the passage and `location` says where it lies."""

    id: str
    score: float
    title: str
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    location: Location | None = None
    explanation: Mapping[str, Part] | None = None  # "terms", "judged" and "factors"


def passage_hit(document: Document, score: float, span: tuple[int, int] | None) -> Hit:
    if span is None:
        return Hit(document.id, score, document.title, document.text, document.metadata)
    start, end = span
    line = document.text.count("\n", 0, start) + 1
    page = bisect_right(document.pages, start) or None
    location = Location(document.origin, start, end, line, page)
    text = document.text[start:end]
    return Hit(document.id, score, document.title, text, document.metadata, location)
