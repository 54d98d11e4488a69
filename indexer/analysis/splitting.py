"""Count words, also in scripts without spaces."""

import functools
import re

import regex

from indexer.analysis.folding import UNSPACED

WORD = rf"(?>[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+)"  # two such characters count as a word

_UNSPACED = regex.compile(f"[{UNSPACED}]")
_ASCII = bytes(range(128))
_BLANK = r"\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"  # \s, to `regex`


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
