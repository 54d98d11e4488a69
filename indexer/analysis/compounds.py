"""Cut a compound such as `setReadTimeout`, `Wi-Fi` or `1.5mg` into parts, and join them again."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

from indexer.analysis.folding import SILENT, UNSPACED, normalize

_MOST_JOINED = 8  # parts; no one types a longer compound as one word
_MOST_JOINED_OVER_SLASHES = 3  # enough for I/O, 3/4in or a date, and too few for most paths

# U+02BC is an apostrophe that Unicode classes as a letter. The middle dot is Catalan's, in l·l.
_ALPHANUMERIC = rf"[\d[[\p{{L}}\p{{N}}]--[{UNSPACED}\u02bc\uff70\uff9e\uff9f{SILENT}]]]"
_ATOM = rf"{_ALPHANUMERIC}(?:[{_ALPHANUMERIC}\p{{M}}{SILENT}]++|(?<=[lL])·(?=[lL]))*+"
_JOINER = (
    r"[\-._/&\u2010\u2011\uff0d\uff0e]"
    r"|(?<=\d)[,:\u066b\u066c](?=\d)"
    r"|(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))"  # the narrow spaces between thousands
    r"|(?<=\p{L}[nN])['’\u02bc](?=[tT]\b)"  # "don't", which is often typed "dont"
    r"|(?<=\p{Lu})['’\u02bc](?=\p{Lu}\p{Ll})"  # O'Brien, but not "we'll" or "l'homme"
)
COMPOUND = rf"{_ATOM}(?:(?:{_JOINER}){_ATOM})*+"

_ATOMS = regex.compile(rf"(?V1){_ATOM}")
_RUNS = regex.compile(r"\d[\d\p{M}\p{Cf}]*|\p{No}[\p{No}\p{M}\p{Cf}]*|[^\d\p{No}]+")
# One lower-case letter after capitals is a plural or a suffix, as in URLs and IPv6.
_NEW_WORD = regex.compile(r"\p{Ll}\p{M}*(?=\p{Lu})|\p{Lu}\p{M}*(?=\p{Lu}(?:\p{M}*\p{Ll}){2})")
_DIMENSIONS = regex.compile(r"\d+(?:[xX]\d+)+\D*")
_THOUSANDS = regex.compile(r"\d{1,3}(?:(,)\d{3})+(?:\.\d+)?|\d{1,3}(?:(\.)\d{3})+(?:\.\d{3}|,\d+)")
_DASHED_DIGITS = regex.compile(r"(?=.{8})\d+(?:(-)\d+)+")  # a telephone number or an ISBN
_SEPARATORS = str.maketrans("\u2010\u2011\uff0d\uff0e\u066b\u066c\xa0\u2009\u202f", "---..,,,,")

# The gaps between parts, from the tightest to the loosest.
_INSIDE = 0  # a change of case, or a separator within a number: readTimeout, 7,45
_TOUCHING = 1  # letters beside digits: 500mg
_JOINED = 2  # Wi-Fi, Node.js
_SLASH = 3


class Part(NamedTuple):
    start: int
    end: int
    word: str  # normalized
    gap: int  # between it and the part before
    separator: str  # what is kept before it in a joined form; only numbers keep theirs


def split_compound(compound: str) -> list[Part]:
    parts: list[Part] = []
    for atom in _ATOMS.finditer(compound):
        start = offset = atom.start()
        for cut in _cuts(atom[0]):
            end = offset + cut
            gap, separator = _gap(compound, parts[-1], start) if parts else (_SLASH, "")
            if word := normalize(compound[start:end]):
                parts.append(Part(start, end, word, gap, separator))
            start = end
    return parts


def joined_forms(parts: list[Part]) -> Iterator[tuple[int, int, str]]:
    """Each run of parts that may be typed as one word: its first part, its width, and that word."""
    for first, after in sorted(_joinable(parts)):
        word = parts[first].word
        for part in parts[first + 1 : after]:
            word += part.separator + part.word
        yield first, after - first, word
        if word[0].isdigit() and (
            found := _THOUSANDS.fullmatch(word) or _DASHED_DIGITS.fullmatch(word)
        ):
            yield first, after - first, word.replace(found[found.lastindex], "")


def _cuts(atom: str) -> list[int]:
    """Where each part ends, in letters and digits that have no joiner among them."""
    if atom.isdecimal() or (
        atom.isalpha() and (atom.islower() or atom.istitle() or atom.isupper())
    ):
        return [len(atom)]
    cuts: list[int] = []
    runs = 0
    for run in _RUNS.finditer(atom):
        runs += 1
        if len(run[0]) > 3:  # pH, kW and PhD are not made of words
            cuts += (run.start() + letter.end() for letter in _NEW_WORD.finditer(run[0]))
        cuts.append(run.end())
    is_hash = runs > 3 and len(atom) < 3 * len(cuts) and not _DIMENSIONS.fullmatch(atom)
    return [len(atom)] if is_hash else cuts


def _gap(compound: str, previous: Part, start: int) -> tuple[int, str]:
    between = compound[previous.end : start]
    digits = previous.word[-1].isdigit() + compound[start].isnumeric()
    if digits == 2:  # with nothing between them, the second is an exponent or a footnote's mark
        return (_INSIDE, between.translate(_SEPARATORS)) if between else (_SLASH, "^")
    if between:
        return _SLASH if between == "/" else _JOINED, ""
    return _TOUCHING if digits else _INSIDE, ""


def _joinable(parts: list[Part]) -> set[tuple[int, int]]:
    """The runs that hold together at each looseness, and each two neighbouring words."""
    if len(parts) < 3:
        return {(0, 2)} if len(parts) == 2 else set()
    runs = {
        (number, number + 2)
        for number, (left, right) in enumerate(pairwise(parts))
        if right.gap < _SLASH and left.word.isalpha() and right.word.isalpha()
    }
    for loosest in {part.gap for part in parts[1:]}:
        most = _MOST_JOINED_OVER_SLASHES if loosest == _SLASH else _MOST_JOINED
        breaks = [number for number in range(1, len(parts)) if parts[number].gap > loosest]
        runs.update(
            run for run in pairwise([0, *breaks, len(parts)]) if 1 < run[1] - run[0] <= most
        )
    return runs
