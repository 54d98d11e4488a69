"""Read synonyms in Solr's format.

    # Each of these also finds the others.
    couch, sofa, settee
    # What is on the left is replaced by what is on the right.
    ny, nyc => new york

A backslash makes the next character an ordinary one.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from corpora.errors import InputError
from corpora.limits import LimitError
from corpora.notes import log
from corpora.streams import open_stream, quote

MOST_ENTRIES = 100  # in one rule
MOST_WORDS = 10  # in one entry

_ADVICE = "write `a, b` for words that find each other, or `a => b` to search for b in place of a"
_PIECES = re.compile(r"\\(.)|(=>|,)|(.)", re.DOTALL)


class SynonymRule(NamedTuple):
    """A query that holds one of `typed` is searched with each of `searched` in its place."""

    typed: tuple[str, ...]
    searched: tuple[str, ...]

    def line(self) -> str:
        """The rule in Solr's format, which is how an index stores it."""
        sides = [self.typed] if self.typed == self.searched else [self.typed, self.searched]
        escaped = ([re.sub(r"[\\,=#]", r"\\\g<0>", entry) for entry in side] for side in sides)
        return " => ".join(", ".join(side) for side in escaped)


def read_synonyms(path: str | Path, encoding: str | None = None) -> list[SynonymRule]:
    with open_stream(path, encoding) as stream:
        return parse_synonyms(stream.lines(), stream.name)


def parse_synonyms(lines: Iterable[str], source: str = "the synonyms") -> list[SynonymRule]:
    """The rules among these lines. `source` is what messages call them."""
    rules, idle = [], []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            rule = _rule(line, f"{source}, line {number}")
            if len({*rule.typed, *rule.searched}) > 1:
                rules.append(rule)
            else:
                idle.append(f"{source}, line {number}: {quote(line)} gives no synonym; {_ADVICE}")
    # Solr lets a line with one entry pass. A file of nothing else has the wrong separator.
    if idle and not rules:
        raise InputError(idle[0])
    if idle:
        log.warning("%s. Lines like it, which do nothing: %d.", idle[0], len(idle))
    return rules


def _rule(line: str, place: str) -> SynonymRule:
    sides = _sides(line)
    if len(sides) > 2:
        raise InputError(f"{place}: a rule has only one =>, but {quote(line)} has more")
    if len(sides) == 2 and not all(sides):
        raise InputError(f"{place}: {quote(line)} needs an entry on each side of =>")
    for side in sides:
        if len(side) > MOST_ENTRIES:
            raise LimitError(f"{place}: more entries than the limit of {MOST_ENTRIES}")
        if any(entry.count(" ") >= MOST_WORDS for entry in side):
            raise LimitError(f"{place}: an entry has more words than the limit of {MOST_WORDS}")
    return SynonymRule(sides[0], sides[-1])


def _sides(line: str) -> list[tuple[str, ...]]:
    """The entries on each side of any =>, with single spaces between their words."""
    sides: list[list[list[str]]] = [[[]]]
    for piece in _PIECES.finditer(line):
        escaped, separator, ordinary = piece.groups()
        if separator == "=>":
            sides.append([[]])
        elif separator:
            sides[-1].append([])
        else:
            sides[-1][-1].append(escaped or ordinary)
    entries = ([" ".join("".join(entry).split()) for entry in side] for side in sides)
    return [tuple(filter(None, side)) for side in entries]
