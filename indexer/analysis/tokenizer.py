"""The rules that cut a text into chunks, and a chunk into tokens. They lose no word.

Stored indexes hold these terms, so a change to them needs a new stored format.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import cython
import regex
from cython.cimports.indexer.analysis.tokenizer import Gap, Kind
from cython.cimports.indexer.arrays.pointers import i64, u16, u32

from indexer.analysis.folding import (
    SILENT,
    UNSPACED,
    folded_character,
    folded_nasals,
    normalize,
    strip_accents,
)
from indexer.analysis.languages import load_stemmer
from indexer.analysis.tokens import EDGES, LONGEST_TERM, STOP_MARK, Located, Token

_STOP_MARK = cython.declare(cython.Py_UCS4, STOP_MARK)
_CHUNKING = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "-._/+#&,:'" else 32
    for byte in range(256)
)
# U+02BC is an apostrophe that Unicode classes as a letter.
_ALPHANUMERIC = rf"[\d[[\p{{L}}\p{{N}}]--[{UNSPACED}\u02bc\uff70\uff9e\uff9f{SILENT}]]]"
_KIND_PATTERNS = {
    kind: regex.compile(f"(?V1){pattern}")
    for kind, pattern in (
        (Kind.ALPHANUMERIC, _ALPHANUMERIC),
        (Kind.ATTACHED, rf"[\p{{M}}{SILENT}]"),
        (Kind.JOINER, r"[\-._/&\u2010\u2011\uff0d\uff0e]"),
        (Kind.DIGIT, r"\d"),
        (Kind.NUMERAL, r"\p{No}"),
        (Kind.SMALL, r"\p{Ll}"),
        (Kind.CAPITAL, r"\p{Lu}"),
        (Kind.MARK, r"\p{M}"),
        (Kind.FORMAT, r"\p{Cf}"),
        (Kind.BLANK, r"\s"),
        (Kind.SYLLABLE, f"[{UNSPACED}]"),
    )
}
_KINDS = cython.declare(u16[0x110000])  # of each code point, worked out when it is first met
_FOLDED = cython.declare(u32[0x110000])  # likewise

# What joins the parts of a compound only in some places.
_JOINER = regex.compile(
    r"(?<=\d)[,:\u066b\u066c](?=\d)"
    r"|(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))"  # the narrow spaces between thousands
    r"|(?<=\p{L}[nN])['’\u02bc](?=[tT](?:\b|_))"  # "don't", which is often typed "dont"
    r"|(?<=\p{Lu})['’\u02bc](?=\p{Lu}\p{Ll})"  # O'Brien, but not "we'll" or "l'homme"
)
_SUFFIX = regex.compile(r"(?<=\p{L})(?:\+\+|#(?!\w))")
_DIMENSIONS = regex.compile(r"\d+(?:[xX]\d+)+\D*")
_THOUSANDS = regex.compile(r"\d{1,3}(?:(,)\d{3})+(?:\.\d+)?|\d{1,3}(?:(\.)\d{3})+(?:\.\d{3}|,\d+)")
_DASHED_DIGITS = regex.compile(r"(?=.{8})\d+(?:(-)\d+)+")  # a telephone number or an ISBN
_SEPARATORS = str.maketrans("\u2010\u2011\uff0d\uff0e\u066b\u066c\xa0\u2009\u202f", "---..,,,,")
_MOST_JOINED = cython.declare(i64, 8)  # parts; no one types a longer compound as one word
_MOST_JOINED_OVER_SLASHES = cython.declare(i64, 3)  # for I/O, 3/4in or a date, but few paths
_SHORTEST_CODE = 5  # digits

# PDFs often have a Kangxi radical in place of the ideograph that looks like it.
_CHARACTER = rf"[[[{UNSPACED}]&&[\p{{L}}\p{{Nl}}]]\uff70\u2f00-\u2fd5]"
_MARK = r"[\p{M}\uff9e\uff9f\xad\u200c\u200d\u2060]"
# Emoji and signs such as ✓ and ⌘, but not trademark signs, box drawing, bullets or lost characters.
_SYMBOL = r"[[\p{So}\p{Extended_Pictographic}]--[©®℗℠™°¦\u2500-\u25ff\ufffc\ufffd]]"
_RUN_OR_SIGN = regex.compile(
    rf"(?V1)({_CHARACTER}[{_CHARACTER}{_MARK}]*+)|\p{{Regional_Indicator}}{{2}}|{_SYMBOL}"
)
_GRAPHEMES = regex.compile(r"\X(?:[\xad\u2060][\p{M}\u200c\u200d]*)*")
# A noun of one syllable with its particle, which no pair of syllables would find.
_KOREAN_NOUN = re.compile("[가-힣](?:[은는이가을를의에도만과와로들]|에서|에는|에게|으로|부터|까지)")
_LONGEST_GRAPHEME = 8  # characters; only noise stacks more marks

# Endings that Snowball knows only with their accents, or whose plural it misses.
_ENDINGS = {
    "fr": [(r"ee(s?)$", r"ée\1")],
    "pt": [(r"[cç](?:ao|[oõ]es)$", "ção"), (r"(?<=..)(?:ao|ões)$", "ão")],
}


@cython.final
@cython.cclass
class _Part:
    """A token in the making. A compound such as `setReadTimeout` or `Wi-Fi` has several."""

    start: i64
    end: i64
    word: str  # normalized
    gap: Gap  # between it and the part before
    separator: str  # what is kept before it in a joined form; only numbers keep theirs
    token: Any
    extra_ends: tuple


@cython.final
@cython.cclass
class Tokenizer:
    _language: Any
    _stop_words: frozenset
    _stem: Any
    _is_porter: cython.bint
    _folds_below: cython.uint  # the code point

    def __init__(
        self, language: Any, stemmer: Any, stop_words: frozenset[str], folds_scripts: bool
    ) -> None:
        self._language = language
        self._stop_words = stop_words
        self._stem = load_stemmer(stemmer, language)
        if stemmer == "snowball" and language in _ENDINGS:
            self._stem = _with_endings(self._stem, _ENDINGS[language])
        self._is_porter = stemmer.endswith("porter")
        # Japanese and Korean tell apart some ideographs that simplified Chinese writes alike.
        self._folds_below = (0x3400 if language in ("ja", "ko") else 0x110000) * folds_scripts

    def tokens_of_text(self, text: Any, by_chunk: Any) -> list[Token]:
        """`by_chunk` maps a chunk to its `tokens`."""
        found: list = []
        for chunk in self.spaced(text).split():
            found += by_chunk[chunk]
        return found

    @cython.ccall
    def spaced(self, text: Any) -> bytes:
        """The text with spaces between its chunks, at C speed. Each character keeps its offset."""
        if not text.isascii():  # or a whole Chinese book could be one chunk
            text = text.replace("。", " ").replace("，", " ").replace("、", " ")
        return text.encode("utf-8", "replace").translate(_CHUNKING)

    def tokens(self, chunk: bytes) -> tuple[Token, ...]:
        part: _Part
        if chunk.isalpha() and chunk[1:].islower():  # Most are one plain word.
            return (self._token(chunk.lower().decode()),)
        tokens = []
        for part in self._parts(chunk.decode()):
            tokens.append(part.token)
        return tuple(tokens)

    @cython.ccall
    def term_of(self, form: str) -> str:
        """That of a token's form, or "" if the text is not one token."""
        if form.isascii() and form.isalpha():
            is_plain = 1 < len(form) <= LONGEST_TERM and form not in self._stop_words
            term = self._stem(form) if is_plain else ""
            return term if term and term.isascii() else self._token(form)[1]
        parts = self._parts(form)
        return cython.cast(_Part, parts[0]).token[1] if len(parts) == 1 else ""

    def joins(self, tokens: list, frequency: Any) -> list[int]:
        """The places of the tokens that, with the next, spell a term which has a `frequency`.

        Two stop words are not joined, nor what has a digit, nor parts of one compound.
        """
        found = []
        for place in range(len(tokens) - 1):
            left, right = cython.cast(tuple, tokens[place]), cython.cast(tuple, tokens[place + 1])
            first, second = cython.cast(str, left[1]), cython.cast(str, right[1])
            if first[0] == _STOP_MARK == second[0] or 2 in left[3]:
                continue
            form = cython.cast(str, left[0]) + cython.cast(str, right[0])
            if (form.isalpha() or not form.isascii()) and frequency(self.term_of(form)):
                found.append(place)
        return found

    def located(self, chunk: str) -> list[Located]:
        """The tokens with their offsets, in the order of the text."""
        part: _Part
        found = []
        for part in self._parts(chunk):
            found.append(Located(part.start, part.end, part.token, part.extra_ends))
        return found

    def matches(self, chunk: bytes) -> tuple[tuple[int, int, str], ...]:
        """The start, the end and the term of each token and each extra, in order."""
        part: _Part
        found = []
        for part in self._parts(chunk.decode()):
            found.append((part.start, part.end, part.token[1]))
            for place in range(len(part.extra_ends)):
                found.append((part.start, part.extra_ends[place], part.token[2][place]))
        return tuple(sorted(found))

    @cython.cfunc
    def _parts(self, chunk: str) -> list:
        parts: list = []
        at: i64 = 0
        while at < len(chunk):
            if _kind_at(chunk, at) & Kind.ALPHANUMERIC:
                at = self._add_compound(chunk, at, parts)
            elif chunk[at] > "\x7f" and (piece := _RUN_OR_SIGN.match(chunk, at)):
                if piece[1]:
                    _add_characters(piece[1], at, parts, self._folds_below)
                else:  # Some signs stand for letters: ㎏ is kg.
                    sign = normalize(piece[0])
                    token = self._token("".join(filter(str.isalnum, sign)) or sign)
                    parts.append(_part(at, piece.end(), token))
                at = piece.end()
            else:
                at += 1
        return parts

    @cython.cfunc
    def _add_compound(self, chunk: str, at: i64, found: list) -> i64:
        """Add a part for each word of the compound that starts here, and say where it ends."""
        parts: list = []
        starts_plainly: cython.bint = at == 0 and not _kind_at(chunk, at) & Kind.DIGIT
        while True:
            for end in _cuts(chunk, at, _end_of_atom(chunk, at)):
                if word := _normalized(chunk[at:end]):
                    part = _part(at, end, self._token(word))
                    part.word = word
                    if parts:
                        _measure_gap(chunk, parts[-1], part)
                    parts.append(part)
                at = end
            if not _is_joiner(chunk, at):
                break
            at += 1
        self._add_joined_forms(parts)
        if len(parts) > 1 or not starts_plainly:
            self._add_other_spellings(chunk, parts)
        if at < len(chunk) and chunk[at] in "+#" and (suffix := _SUFFIX.match(chunk, at)):
            at = suffix.end()
            if parts:
                parts[-1] = _with_suffix(parts[-1], suffix[0])
        found += parts
        return at

    @cython.cfunc
    def _add_joined_forms(self, parts: list) -> cython.void:
        """Each run of parts that may be typed as one word is an extra of the first of them."""
        head: _Part
        last: _Part
        for first in range(len(parts) - 1):
            head = parts[first]
            word = head.word
            for after in range(first + 2, min(first + _MOST_JOINED, len(parts)) + 1):
                last = parts[after - 1]
                word += last.separator + last.word
                if not _is_joinable(parts, first, after):
                    continue
                _extend(head, self._token(word), after - first, last.end)
                is_number = word[0].isdigit() and not word.isalnum()
                if is_number and (
                    found := _THOUSANDS.fullmatch(word) or _DASHED_DIGITS.fullmatch(word)
                ):
                    digits = word.replace(found[found.lastindex], "")
                    _extend(head, self._token(digits), after - first, last.end)

    @cython.cfunc
    def _add_other_spellings(self, chunk: str, parts: list) -> cython.void:
        """A code is also known without its zeros, as INV-42, and a name with its dot, as .NET."""
        part: _Part
        is_padded = False
        for place in range(len(parts)):
            part = parts[place]
            if _is_padded(part, parts[place - 1] if place else None):
                part.word, is_padded = part.word.lstrip("0"), True
                _extend(part, self._token(part.word), 1, part.end)
            elif _is_dotted(chunk, part, place == 0):
                name = f".{part.token.form}"
                _extend(part, Token(name, name), 1, part.end)
        if is_padded:
            self._add_joined_forms(parts)

    @cython.cfunc
    def _token(self, word: str) -> Any:
        """The token of a normalized word."""
        word = word[:LONGEST_TERM]
        if word in self._stop_words or (len(word) == 1 and word.isalpha()):
            form = self._bare(word)
            return _new_token(form, STOP_MARK + form, (), ())
        if not word.isascii():
            return self._accented_token(word)
        term: str = (self._stem(word) or word) if word.isalpha() else word  # codes are not stemmed
        if not term.isascii():
            term = strip_accents(term)
        elif term[-1] == "y" and self._is_porter:
            # Porter stems "deployment" to deploy, but "deploy" to deploi.
            return _new_token(word, term, (term[:-1] + "i",), (1,))
        return _new_token(word, term, (), ())

    @cython.cfunc
    def _bare(self, word: str) -> str:
        return folded_nasals(strip_accents(word)) if self._folds_below else strip_accents(word)

    def _accented_token(self, word: str) -> Token:
        """Its extra is what a query looks for when the word is typed without its accents."""
        form = self._bare(word)
        # English stemmers know no accents; the others need them to find an ending.
        term = self._bare(self._stem(form if self._language == "en" else word) or word)
        if form == word:
            return Token(form, term)
        if self._language == "vi":  # there, the accents tell most words apart
            return Token(form, term, (word,), (1,))
        plain = self._token(form).term
        if form in self._stop_words:  # such a short word's stem is often another's: maïs and mai
            return Token(form, term, (word, plain), (1, 1))
        return Token(form, term) if plain == term else Token(form, term, (plain,), (1,))


@cython.cfunc
def _new_token(form: Any, term: Any, extras: Any, widths: Any) -> Any:
    return tuple.__new__(Token, (form, term, extras, widths))  # `Token()` runs Python code


@cython.cfunc
def _part(start: i64, end: i64, token: Any) -> _Part:
    part: _Part = _Part.__new__(_Part)
    part.start, part.end, part.token, part.gap, part.separator = start, end, token, Gap.EDGE, ""
    part.extra_ends = (end,) * len(token[2]) if token[2] else ()
    return part


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
@cython.boundscheck(False)
@cython.wraparound(False)
def _kind_at(text: str, at: i64) -> cython.int:
    """Its `Kind` bits, or none outside the text."""
    if not 0 <= at < len(text):
        return 0
    point: cython.uint = ord(text[at])
    return _KINDS[point] or _learn_kind(point)


@cython.cfunc
@cython.exceptval(-1)
def _learn_kind(point: cython.uint) -> cython.int:
    kinds = [kind for kind, pattern in _KIND_PATTERNS.items() if pattern.match(chr(point))]
    _KINDS[point] = Kind.KNOWN + sum(kinds)
    return _KINDS[point]


@cython.cfunc
def _normalized(word: str) -> str:
    return word.lower() if word.isascii() else normalize(word)


@cython.cfunc
def _end_of_atom(text: str, at: i64) -> i64:
    """An atom is letters and digits with no joiner among them. The middle dot is Catalan's."""
    while _kind_at(text, at) & (Kind.ALPHANUMERIC | Kind.ATTACHED) or (
        at + 1 < len(text) and text[at] == "·" and text[at - 1] in "lL" and text[at + 1] in "lL"
    ):
        at += 1
    return at


@cython.cfunc
def _is_joiner(text: str, at: i64) -> cython.bint:
    if not _kind_at(text, at + 1) & Kind.ALPHANUMERIC:
        return False
    return _kind_at(text, at) & Kind.JOINER != 0 or _JOINER.match(text, at) is not None


@cython.cfunc
def _cuts(text: str, start: i64, end: i64) -> list:
    """Where each part of an atom ends."""
    cuts: list = []
    runs: i64 = 0
    at = start
    while at < end:
        first, at, runs = at, _end_of_run(text, at, end), runs + 1
        if at - first > 3:  # pH, kW and PhD are not made of words
            for letter in range(first + 1, at):
                if _kind_at(text, letter) & Kind.CAPITAL and _starts_word(text, letter, first, at):
                    cuts.append(letter)
        cuts.append(at)
    is_hash = runs > 3 and end - start < 3 * len(cuts)
    return [end] if is_hash and not _DIMENSIONS.fullmatch(text, start, end) else cuts


@cython.cfunc
def _end_of_run(text: str, at: i64, end: i64) -> i64:
    """A run is of digits, of other numerals such as ² and ½, or of letters."""
    numeric = _kind_at(text, at) & (Kind.DIGIT | Kind.NUMERAL)
    if numeric:
        while at < end and _kind_at(text, at) & (numeric | Kind.MARK | Kind.FORMAT):
            at += 1
    else:
        while at < end and not _kind_at(text, at) & (Kind.DIGIT | Kind.NUMERAL):
            at += 1
    return at


@cython.cfunc
def _starts_word(text: str, capital: i64, start: i64, end: i64) -> cython.bint:
    """It follows a small letter, or follows a capital and leads two small letters.

    One small letter after capitals is a plural or a suffix, as in URLs and IPv6.
    """
    before = capital - 1
    while before > start and _kind_at(text, before) & Kind.MARK:
        before -= 1
    if not _kind_at(text, before) & Kind.CAPITAL:
        return _kind_at(text, before) & Kind.SMALL != 0
    small: i64 = 0
    for at in range(capital + 1, end):
        if small == 2 or not _kind_at(text, at) & (Kind.SMALL | Kind.MARK):
            break
        small += _kind_at(text, at) & Kind.SMALL != 0
    return small == 2


@cython.cfunc
def _measure_gap(text: str, previous: _Part, part: _Part) -> cython.void:
    between = text[previous.end : part.start]
    after_digit, before_digit = previous.word[-1].isdigit(), text[part.start].isnumeric()
    if after_digit and before_digit and between:
        part.gap, part.separator = Gap.INSIDE, between.translate(_SEPARATORS)
    elif after_digit and before_digit:  # The second is an exponent or a footnote's mark.
        part.gap, part.separator = Gap.SLASH, "^"
    elif between:
        part.gap = Gap.SLASH if between == "/" else Gap.JOINED
    else:
        part.gap = Gap.TOUCHING if after_digit or before_digit else Gap.INSIDE


@cython.cfunc
def _is_joinable(parts: list, first: i64, after: i64) -> cython.bint:
    """Whether these are two words, or hold together more tightly than with the rest."""
    head: _Part = parts[first]
    last: _Part = parts[after - 1]
    if after - first == 2 and last.gap < Gap.SLASH and head.word.isalpha() and last.word.isalpha():
        return True
    loosest = Gap.INSIDE
    for number in range(first + 1, after):
        loosest = max(loosest, cython.cast(_Part, parts[number]).gap)
    beyond = cython.cast(_Part, parts[after]).gap if after < len(parts) else Gap.EDGE
    is_short = loosest < Gap.SLASH or after - first <= _MOST_JOINED_OVER_SLASHES
    return is_short and loosest < head.gap and loosest < beyond


@cython.cfunc
def _is_padded(part: _Part, previous: _Part | None) -> cython.bint:
    """A short number counts only after a word, which leaves out 007 and the parts of dates."""
    if part.word[0] != "0" or not part.word.lstrip("0").isdigit() or part.separator not in "-":
        return False
    return len(part.word) >= _SHORTEST_CODE or (previous is not None and previous.word.isalpha())


@cython.cfunc
def _is_dotted(text: str, part: _Part, is_first: cython.bint) -> cython.bint:
    """Whether a dot is part of its name, as in .env and ASP.NET, but not in "so...net"."""
    if not part.start or text[part.start - 1] != ".":
        return False
    written = text[part.start : part.end]
    if not (written.isascii() and written.isalpha()) or part.token.term.startswith(STOP_MARK):
        return False
    if is_first:
        return part.start == 1 or text[part.start - 2].encode() not in EDGES
    return written.isupper()


@cython.cfunc
def _extend(part: _Part, joined: Any, width: i64, end: i64) -> cython.void:
    """Give the part the terms of a joined form that starts at it."""
    form, term, extras, widths = part.token[0], part.token[1], part.token[2], part.token[3]
    for extra in (joined[1], *joined[2]):
        if extra != term and extra not in extras:
            extras, widths = (*extras, extra), (*widths, width)
            part.extra_ends += (end,)
    part.token = _new_token(form, term, extras, widths)


@cython.cfunc
def _with_suffix(part: _Part, suffix: str) -> _Part:
    name, end = part.token.form + suffix, part.end + len(suffix)
    if len(part.token.form) == 1:  # C++ is not C, though Notepad++ is a notepad
        return _part(part.start, end, Token(name, name))
    _extend(part, Token(name, name), 1, end)
    return part


@cython.cfunc
def _add_characters(run: str, offset: i64, parts: list, folds_below: cython.uint) -> cython.void:
    """The tokens of text without spaces, in which any two neighbours may be a word.

    An ideograph, or a Thai letter with its marks, is often a word by itself, so it is the term and
    the pair that it starts is an extra. A bare letter or a syllable is not: the pair is the term.
    """
    units: Sequence[str]
    edges: Sequence[int]
    if run.isalpha() and unicodedata.is_normalized("NFKC", run):
        units, edges = run, range(offset, offset + len(run) + 1)
    else:
        written = _GRAPHEMES.findall(run)
        units = [_normalized_grapheme(unit[:_LONGEST_GRAPHEME]) for unit in written]
        edges = list(accumulate(map(len, written), initial=offset))
    units = [_folded(unit, folds_below) for unit in units]
    last = len(units) - 1
    last_is_token = last == 0 or _may_be_word(units[last])
    for number in range(last):
        unit, end = units[number], edges[number + 2]
        pair = unit + units[number + 1]
        if _may_be_word(unit):
            widths = (2,) if number + 1 < last or last_is_token else (1,)
            part = _part(edges[number], edges[number + 1], _new_token(unit, unit, (pair,), widths))
            part.extra_ends = (end,)
        elif number == 0 and _KOREAN_NOUN.fullmatch("".join(units[:4])):
            part = _part(edges[0], end, Token(pair, pair, (unit,), (1,)))
            part.extra_ends = (edges[1],)
        else:
            part = _part(edges[number], end, _new_token(pair, pair, (), ()))
        parts.append(part)
    if last_is_token:
        parts.append(_part(edges[last], edges[last + 1], Token(units[last], units[last])))


@cython.cfunc
def _folded(unit: str, folds_below: cython.uint) -> str:
    if len(unit) > 1:
        return unit
    point: cython.uint = ord(unit[0])
    if point >= folds_below:
        return unit
    if not _FOLDED[point]:
        _FOLDED[point] = ord(folded_character(unit))
    return unit if _FOLDED[point] == point else chr(_FOLDED[point])


def _may_be_word(unit: str) -> bool:
    if "\u3400" <= unit <= "\u9fff" or unit >= "\U00020000":
        return True
    return len(unit) > 1 and "\u0e00" <= unit < "\u1800"  # Thai, Lao, Burmese and Khmer


@functools.lru_cache(4096)
def _normalized_grapheme(grapheme: str) -> str:
    return normalize(grapheme) or grapheme


def after_words(text: Any, start: i64, limit: i64, most: i64) -> int:
    """Where the last of at most so many words from `start` on ends, or `start` if there is none.

    Two characters of a script without spaces count as one word.
    """
    exact: str = str(text)  # It may be of a subclass.
    end = at = start
    limit = min(limit, len(exact))
    for _ in range(most):
        while at < limit and _kind_at(exact, at) & Kind.BLANK:
            at += 1
        if at >= limit:
            break
        if _kind_at(exact, at) & Kind.SYLLABLE:
            at += 2 if at + 1 < limit and _kind_at(exact, at + 1) & Kind.SYLLABLE else 1
        else:
            while at < limit and not _kind_at(exact, at) & (Kind.BLANK | Kind.SYLLABLE):
                at += 1
        end = at
    return end


def _with_endings(
    stem: Callable[[str], str], endings: list[tuple[str, str]]
) -> Callable[[str], str]:
    patterns = [(re.compile(ending), replacement) for ending, replacement in endings]

    def stem_mended(word: str) -> str:
        for pattern, replacement in patterns:
            word = pattern.sub(replacement, word)
        return stem(word)

    return stem_mended
