"""The query tree. The parser builds it from text, and analysis turns its leaves into terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from indexer.analysis.tokens import is_stop

# One way to read part of a phrase: a term, and how many of the phrase's positions it stands for.
Step: TypeAlias = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Text:
    """Words as they were typed. `start` is their offset in the query, for messages."""

    text: str
    start: int = 0


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words that must stand together, in this order, in one field."""

    text: str
    start: int = 0


@dataclass(frozen=True, slots=True)
class Prefix:
    """Any word that starts with `text`."""

    text: str
    start: int = 0


@dataclass(frozen=True, slots=True)
class Terms:
    """Analysed words that stand together. Each position lists the steps that may start there.

    A single position is thus a choice among terms. If there is a `prefix`, the word at the last
    position must also be written with it: having the stem of such a word is not enough.
    """

    positions: tuple[tuple[Step, ...], ...]
    prefix: str = ""

    def needs_text(self, has_stop_words: bool) -> bool:
        """Whether postings cannot settle a match. Under some methods they hold no stop words."""
        if len(self.positions) > 1 or self.prefix:
            return True
        return not has_stop_words and any(is_stop(term) for term, _ in self.positions[0])


@dataclass(frozen=True, slots=True)
class Field:
    """A query that is matched in one field only."""

    name: str
    query: Query


@dataclass(frozen=True, slots=True)
class Boolean:
    """Matches what meets all of `must` and none of `must_not`.

    If there is a `should` and no `must`, one of `should` has to match as well. Otherwise they
    only add to the score.
    """

    must: tuple[Query, ...] = ()
    should: tuple[Query, ...] = ()
    must_not: tuple[Query, ...] = ()


Query: TypeAlias = Text | Phrase | Prefix | Terms | Field | Boolean
