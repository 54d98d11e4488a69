"""Runs of Chinese and Japanese in which every character is in its one normal form.

Such text does not repeat, so it gains nothing from a cache. Its
terms are its ideographs and its pairs of characters, which can be sought as they are.
"""

import re
from collections.abc import Iterator, Set

import regex

from indexer.analysis.folding import UNSPACED
from indexer.analysis.tokens import Match

IDEOGRAPH = r"[\u3400-\u4dbf\u4e00-\u9fff]"
PLAIN = rf"[{IDEOGRAPH[1:-1]}ぁ-ゖァ-ヺー]"
# A run that touches one of these is part of something that needs analysing.
CONTINUING = rf"[{UNSPACED}\p{{M}}\p{{Cf}}\uff70\uff9e\uff9f]"

_ANY_PLAIN = re.compile(PLAIN)  # `re` scans a text several times as fast as `regex`
_RUN = regex.compile(rf"(?={PLAIN})(?<!{CONTINUING}){PLAIN}{{2,}}+(?!{CONTINUING})")
_TERM = regex.compile(rf"{IDEOGRAPH}|{PLAIN}{{2}}")


def matches_in_plain_runs(text: str, terms: Set[str]) -> tuple[str, list[Match]]:
    """The text with its plain runs blanked out, and the matches in them."""
    if text.isascii() or not _ANY_PLAIN.search(text):
        return text, []
    rest = _RUN.sub(lambda run: " " * len(run[0]), text)
    return rest, [
        Match(offset, offset + len(term), term)
        for term in filter(_TERM.fullmatch, terms)
        for offset in offsets_of(text, term)
        if rest[offset] == " "
    ]


def offsets_of(text: str, sought: str) -> Iterator[int]:
    offset = text.find(sought)
    while offset >= 0:
        yield offset
        offset = text.find(sought, offset + 1)
