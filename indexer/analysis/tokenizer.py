"""The rules that cut a text into chunks, and a chunk into tokens. They lose no word.

Stored indexes hold these terms, so a change to them needs a new stored format.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import regex

from indexer.analysis.compounds import COMPOUND, joined_forms, split_compound
from indexer.analysis.folding import UNSPACED, normalize, strip_accents
from indexer.analysis.stemming import load_stemmer
from indexer.analysis.tokens import EDGES, LONGEST_TERM, STOP_MARK, Located, Token, TokenFields

_CHUNKING = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "-._/+#&,:'" else 32
    for byte in range(256)
)
# PDFs often have a Kangxi radical in place of the ideograph that looks like it.
_CHARACTER = rf"[[[{UNSPACED}]&&[\p{{L}}\p{{Nl}}]]\uff70\u2f00-\u2fd5]"
_MARK = r"[\p{M}\uff9e\uff9f\xad\u200c\u200d\u2060]"
# Emoji and signs such as ✓ and ⌘, but not trademark signs, box drawing, bullets or lost characters.
_SYMBOL = r"[[\p{So}\p{Extended_Pictographic}]--[©®℗℠™°¦\u2500-\u25ff\ufffc\ufffd]]"
_PIECES = regex.compile(
    rf"(?V1)(?P<compound>{COMPOUND})(?P<suffix>(?<=\p{{L}})(?:\+\+|#(?!\w)))?"
    rf"|(?P<run>{_CHARACTER}[{_CHARACTER}{_MARK}]*+)"
    rf"|\p{{Regional_Indicator}}{{2}}|{_SYMBOL}"
)
_WORD = rb"(?:[A-Za-z][a-z]*+|[A-Z]++)"
_ONE_PART = re.compile(rb"%b|[0-9]++" % _WORD)
_TWO_PARTS = re.compile(
    rb"(%b|[0-9]++(?![-._/][0-9]))(?:[-._/]|(?<=[0-9])|(?=[0-9]))(%b|[0-9]++)" % (_WORD, _WORD)
)
_CAMEL_CASE = re.compile(rb"(?=.{4})([A-Z]?[a-z]++)([A-Z][a-z]*+|[A-Z]++)")
_GRAPHEMES = regex.compile(r"\X(?:[\xad\u2060][\p{M}\u200c\u200d]*)*")
# A noun of one syllable with its particle, which no pair of syllables would find.
_KOREAN_NOUN = re.compile("[가-힣](?:[은는이가을를의에도만과와로들]|에서|에는|에게|으로|부터|까지)")
_LONGEST_GRAPHEME = 8  # characters; only noise stacks more marks

# Endings that Snowball knows only with their accents, or whose plural it misses.
_ENDINGS = {
    "fr": [(r"ee(s?)$", r"ée\1")],
    "pt": [(r"[cç](?:ao|[oõ]es)$", "ção"), (r"(?<=..)(?:ao|ões)$", "ão")],
}


class Tokenizer:
    def __init__(self, language: str, stemmer: str, stop_words: frozenset[str]) -> None:
        self._language = language
        self._stop_words = stop_words
        self._stem = load_stemmer(stemmer, language)
        if stemmer == "snowball" and language in _ENDINGS:
            self._stem = _with_endings(self._stem, _ENDINGS[language])
        self._is_porter = stemmer.endswith("porter")

    def spaced(self, text: str) -> bytes:
        """The text with spaces between its chunks, at C speed. Each character keeps its offset."""
        if not text.isascii():  # or a whole Chinese book could be one chunk
            text = text.replace("。", " ").replace("，", " ").replace("、", " ")
        return text.encode("utf-8", "replace").translate(_CHUNKING)

    def tokens(self, chunk: bytes) -> tuple[Token, ...]:
        # The commonest shapes take short cuts to the same result.
        chunk = chunk if b"#" in chunk else chunk.strip(EDGES)
        if _ONE_PART.fullmatch(chunk):
            return (self._token(chunk.decode().lower()),)
        if two := _TWO_PARTS.fullmatch(chunk) or _CAMEL_CASE.fullmatch(chunk):
            first, second = two[1].decode().lower(), two[2].decode().lower()
            return _with_extras(self._token(first), self._token(first + second), 2), self._token(
                second
            )
        return tuple([located.token for located in self.located(chunk.decode())])

    def tokens_of_each(self, chunks: list[bytes]) -> list[tuple[TokenFields, ...]]:
        """The same as `tokens` for each chunk, but quicker for many."""
        stem, stop_words = self._stem, self._stop_words
        return [
            ((word, term, (), ()),)  # Most are plain words, which need no more than their stems.
            if chunk.isalpha()
            and chunk.islower()
            and 1 < len(chunk) <= LONGEST_TERM
            and (word := chunk.decode()) not in stop_words
            and (term := stem(word)).isascii()
            and term[-1:] not in "y"
            else self.tokens(chunk)
            for chunk in chunks
        ]

    def located(self, chunk: str) -> list[Located]:
        if chunk.isascii() and chunk.isalpha() and (chunk.islower() or chunk.istitle()):
            token = self._token(chunk.lower())
            return [Located(0, len(chunk), token, (len(chunk),) * len(token.extras))]
        found: list[Located] = []
        for piece in _PIECES.finditer(chunk):
            compound, suffix, run = piece.groups()
            if compound:
                found += self._compound(compound, suffix, piece.start())
            elif run:
                found += _characters(run, piece.start())
            else:  # Some signs stand for letters: ㎏ is kg.
                sign = normalize(piece[0])
                token = self._token("".join(filter(str.isalnum, sign)) or sign)
                start, end = piece.span()
                found.append(Located(start, end, token, (end,) * len(token.extras)))
        return found

    def _compound(self, compound: str, suffix: str | None, offset: int) -> list[Located]:
        """A token for each part. A joined form is an extra of the part with which it starts."""
        parts = split_compound(compound)
        found = []
        for start, end, word, _, _ in parts:
            token, end = self._token(word), offset + end
            found.append(Located(offset + start, end, token, (end,) * len(token.extras)))
        for first, width, word in joined_forms(parts):
            end = found[first + width - 1].end
            found[first] = _extended(found[first], self._token(word), width, end)
        if suffix and found:
            last = found[-1]
            name, end = last.token.form + suffix, last.end + len(suffix)
            if len(last.token.form) == 1:  # C++ is not C, though Notepad++ is a notepad
                found[-1] = Located(last.start, end, Token(name, name))
            else:
                found[-1] = _extended(last, Token(name, name), 1, end)
        return found

    def _token(self, word: str) -> Token:
        """The token of a normalized word."""
        word = word[:LONGEST_TERM]
        if word in self._stop_words or (len(word) == 1 and word.isalpha()):
            form = strip_accents(word)
            return Token(form, STOP_MARK + form)
        if not word.isascii():
            return self._accented_token(word)
        term = (self._stem(word) or word) if word.isalpha() else word  # codes are not stemmed
        if not term.isascii():
            term = strip_accents(term)
        elif term[-1] == "y" and self._is_porter:
            # Porter stems "deployment" to deploy, but "deploy" to deploi.
            return Token(word, term, (term[:-1] + "i",), (1,))
        return Token(word, term)

    def _accented_token(self, word: str) -> Token:
        """Its extra is what a query looks for when the word is typed without its accents."""
        form = strip_accents(word)
        # English stemmers know no accents; the others need them to find an ending.
        term = strip_accents(self._stem(form if self._language == "en" else word) or word)
        if form == word:
            return Token(form, term)
        if self._language == "vi":  # there, the accents tell most words apart
            return Token(form, term, (word,), (1,))
        plain = self._token(form).term
        if form in self._stop_words:  # such a short word's stem is often another's: maïs and mai
            return Token(form, term, (word, plain), (1, 1))
        return Token(form, term) if plain == term else Token(form, term, (plain,), (1,))


def _with_extras(token: Token, joined: Token, width: int) -> Token:
    """The token, with the terms of a joined form that starts at it."""
    form, term, extras, widths = token
    for extra in (joined.term, *joined.extras):
        if extra != term and extra not in extras:
            extras, widths = (*extras, extra), (*widths, width)
    return Token(form, term, extras, widths)


def _extended(located: Located, joined: Token, width: int, end: int) -> Located:
    token = _with_extras(located.token, joined, width)
    ends = located.extra_ends + (end,) * (len(token.extras) - len(located.extra_ends))
    return Located(located.start, located.end, token, ends)


def _characters(run: str, offset: int) -> Iterator[Located]:
    """The tokens of text without spaces, in which any two neighbours may be a word.

    An ideograph is often a word by itself, so it is the term and the pair that it starts is an
    extra. A syllable or a letter is not, so the pair is the term.
    """
    units: Sequence[str]
    edges: Sequence[int]
    if run.isalpha() and unicodedata.is_normalized("NFKC", run):
        units, edges = run, range(offset, offset + len(run) + 1)
    else:
        written = _GRAPHEMES.findall(run)
        units = [_normalized_grapheme(unit[:_LONGEST_GRAPHEME]) for unit in written]
        edges = list(accumulate(map(len, written), initial=offset))
    last = len(units) - 1
    last_is_token = last == 0 or _is_ideograph(units[last])
    for number in range(last):
        unit, end = units[number], edges[number + 2]
        pair = unit + units[number + 1]
        if _is_ideograph(unit):
            widths = (2,) if number + 1 < last or last_is_token else (1,)
            yield Located(
                edges[number], edges[number + 1], Token(unit, unit, (pair,), widths), (end,)
            )
        elif number == 0 and _KOREAN_NOUN.fullmatch("".join(units[:4])):
            yield Located(edges[0], end, Token(pair, pair, (unit,), (1,)), (edges[1],))
        else:
            yield Located(edges[number], end, Token(pair, pair))
    if last_is_token:
        yield Located(edges[last], edges[last + 1], Token(units[last], units[last]))


def _is_ideograph(unit: str) -> bool:
    return "\u3400" <= unit <= "\u9fff" or unit >= "\U00020000"


@functools.lru_cache(4096)
def _normalized_grapheme(grapheme: str) -> str:
    return normalize(grapheme) or grapheme


def _with_endings(
    stem: Callable[[str], str], endings: list[tuple[str, str]]
) -> Callable[[str], str]:
    patterns = [(re.compile(ending), replacement) for ending, replacement in endings]

    def stem_mended(word: str) -> str:
        for pattern, replacement in patterns:
            word = pattern.sub(replacement, word)
        return stem(word)

    return stem_mended
