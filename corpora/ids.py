"""Ids in TREC's files, whose columns are parted by white space.

White space in an id is written as `%20` and the like. A `%` is left alone, so that a URL is
spelled in our runs as it is in other people's qrels. `a%20b` may therefore stand for `a b` or
for itself, and `match_ids` settles which.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

_SPACE = re.compile(r"\s")
_ESCAPED = re.compile(
    "%(?:09|0[A-D]|1[C-F]|20|C2%85|C2%A0|E1%9A%80|E2%80%(?:8[0-9A]|A[89F])|E2%81%9F|E3%80%80)"
)


def escape(id_: str) -> str:
    return _SPACE.sub(lambda space: quote(space[0]), id_)


def unescape(token: str) -> str:
    return _ESCAPED.sub(lambda space: unquote(space[0]), token) if "%" in token else token


def respellings(ids: Iterable[str], known_ids: Iterable[str]) -> dict[str, str]:
    """For each of `ids` that is not known as it stands, the known id that is written alike."""
    doubtful = {id_ for id_ in ids if _has_spellings(id_)}
    if not doubtful:
        return {}
    known = set(known_ids)
    written = {_written(id_): id_ for id_ in sorted(known) if _has_spellings(id_)}
    return {id_: written[_written(id_)] for id_ in doubtful - known if _written(id_) in written}


def _has_spellings(id_: str) -> bool:
    return "%" in id_ or not id_.isascii() or _SPACE.search(id_) is not None


def _written(id_: str) -> str:
    """macOS keeps an accent in a file's name as a character of its own, and people do not."""
    return unicodedata.normalize("NFC", escape(id_))


def match_query_ids(table: Mapping[str, T], known_ids: Iterable[str]) -> dict[str, T]:
    """Anything keyed by query id, with its keys spelled as in `known_ids`.

    Besides white space, this settles numbers: TREC writes one topic as `051` and as `51`, and
    pandas may make it `51.0`. Ids stay apart where either side uses both spellings.
    """
    known = set(known_ids)
    spelled = respellings(table, known)
    theirs = _by_number(known)
    for number, ids in _by_number(table).items():
        if len(ids) == len(theirs.get(number, ())) == 1:
            spelled[ids[0]] = theirs[number][0]
    return {spelled.get(id_, id_): value for id_, value in table.items()}


def _by_number(ids: Iterable[str]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for id_ in ids:
        if (digits := id_.removesuffix(".0")).isdecimal():
            spellings.setdefault(digits.lstrip("0"), []).append(id_)
    return spellings


def match_ids(
    table: Mapping[str, Mapping[str, T]], known_ids: Iterable[str]
) -> dict[str, dict[str, T]]:
    """Qrels or a run, with its document ids spelled as in `known_ids`.

    `known_ids` is only read if some id holds white space, a `%` or more than ASCII.
    """
    spelled = respellings((id_ for row in table.values() for id_ in row), known_ids)
    return {
        query: {spelled.get(id_, id_): value for id_, value in row.items()}
        for query, row in table.items()
    }
