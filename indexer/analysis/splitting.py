"""Count words, and cut a long document into passages as format 1 does, blind to its headings."""

import functools
import re
from collections.abc import Iterator
from itertools import pairwise

import regex

from corpora.records import Document
from indexer.analysis.folding import UNSPACED

WORD = rf"(?>[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+)"  # two such characters count as a word

_UNSPACED = regex.compile(f"[{UNSPACED}]")
_ASCII = bytes(range(128))
_BLANK = r"\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"  # \s, to `regex`
_BREAKS = [regex.compile(rf"(?r){mark}") for mark in (r"\n\s*\n", r"[.!?]\s|[。！？]")]


def split(document: Document, words: int | None) -> list[tuple[int, int]]:
    """The start and end in the text of each passage; there is always one.

    A passage holds at most `words` words, stays on one page, and ends with a paragraph or a
    sentence where one ends in its second half.
    """
    text = document.text
    if words is None:
        return [(0, len(text))]
    pages = pairwise(sorted({0, *document.pages, len(text)}))
    spans = [span for start, end in pages for span in _split_page(text, start, end, words)]
    return spans or [(0, len(text))]


def _split_page(text: str, start: int, limit: int, words: int) -> Iterator[tuple[int, int]]:
    while found := run_of(words).search(text, start, limit):
        start, end = found.span()
        if run_of(1).search(text, end, limit):
            middle = (start + end) // 2
            breaks = (pattern.search(text, middle, end + 1) for pattern in _BREAKS)
            end = next((match.end() for match in breaks if match), end)
        yield start, start + len(text[start:end].rstrip())
        start = end


@functools.cache
def run_of(words: int, unspaced: bool = True) -> regex.Pattern | re.Pattern:
    """Matches as many words as there are, up to this number.

    The pattern for a text with no `unspaced` script is several times as fast.
    """
    if unspaced:
        return regex.compile(rf"{WORD}(?:\s*+{WORD}){{0,{words - 1}}}+")
    return re.compile(rf"[^{_BLANK}]++(?:[{_BLANK}]++[^{_BLANK}]++){{0,{words - 1}}}")


def has_unspaced(text: str) -> bool:
    """Whether any of the text is in a script without spaces."""
    if text.isascii():
        return False
    beyond_ascii = text.encode("utf-8", "replace").translate(None, _ASCII).decode()
    return bool(_UNSPACED.search(beyond_ascii))


def count_words(text: str, beyond: int = -1) -> int:
    """With `beyond`, counting may stop once there are more words than that."""
    return len(run_of(1).findall(text) if has_unspaced(text) else text.split(None, beyond))
