"""Version 1 of the analysis, with which format 1 indexes were built. Its terms must never change.

It folds case and accents, cuts the text into words, drops stop words and lone letters, and stems.
Each term is a token of its own, since all of them count toward a format 1 passage's length.
"""

import unicodedata
from collections.abc import Iterator

import regex

from indexer.analysis.folding import UNSPACED
from indexer.analysis.stemming import load_stemmer
from indexer.analysis.tokens import LONGEST_TERM, Located, Token

_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+"
_TOKEN = regex.compile(
    rf"(?V1)([[{UNSPACED}]--\p{{P}}]+)|({_WORD}(?:[\-._/]{_WORD})*)(\+\+|#(?!\w))?"
)
_JOINER = regex.compile(r"[-._/]")
_DASH_BESIDE_LETTER = regex.compile(r"(?<=\p{L})[-_]|[-_](?=\p{L})")
# Marks on other scripts make other letters (й, が). Soft hyphens and joiners are invisible.
_IGNORED = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+|[\xad\u200c\u200d\u2060\ufe0f]")
_FEMININE = regex.compile(r"ees?$")
_PLAIN = str.maketrans("øłđı\u2010\u2011", "oldi--")
_CHUNKING = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "-._/+#" else 32
    for byte in range(256)
).lower()


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


class Version1:
    def __init__(self, language: str, stemmer: str, stop_words: frozenset[str]) -> None:
        self._stop_words = stop_words
        self._stem = stem = load_stemmer(stemmer, language)
        if language == "fr" and stemmer == "snowball":
            # The accents are gone by now, and Snowball knows -ée only with its own.
            self._stem = lambda word: stem(_FEMININE.sub("e", word))

    def spaced(self, text: str) -> bytes:
        return text.encode("utf-8", "replace").translate(_CHUNKING)

    def tokens(self, chunk: bytes) -> tuple[Token, ...]:
        return tuple([Token(term, term) for term in self._terms(chunk.decode())])

    def tokens_of_each(self, chunks: list[bytes]) -> list[tuple[Token, ...]]:
        return list(map(self.tokens, chunks))

    def located(self, chunk: str) -> list[Located]:
        spans = sorted(self._spans(chunk))
        return [Located(start, end, Token(term, term)) for start, end, term in spans]

    def _terms(self, chunk: str) -> list[str]:
        if chunk.isascii() and chunk.isalpha():
            return self._word_terms(chunk)
        terms: list[str] = []
        for unspaced, compound, suffix in _TOKEN.findall(fold(chunk)):
            if unspaced:
                terms += (term for _, term in _character_terms(unspaced))
                continue
            words = _JOINER.split(compound)
            for word in words:
                terms += self._word_terms(word)
            # Codes are also kept whole: C++, v2.3, and E-1042 as e1042.
            if suffix:
                terms.append(words[-1][:LONGEST_TERM] + suffix)
            if len(words) > 1 and any(map(str.isdigit, compound)):
                terms.append(_DASH_BESIDE_LETTER.sub("", compound)[:LONGEST_TERM])
        return terms

    def _spans(self, chunk: str) -> Iterator[tuple[int, int, str]]:
        for token in _TOKEN.finditer(chunk):
            if token[1]:
                for offset, term in _character_terms(token[1]):
                    yield token.start() + offset, token.start() + offset + len(term), fold(term)
                continue
            start, in_words = token.start(), set()
            for word in _JOINER.split(token[2]):
                for term in self._terms(word):
                    in_words.add(term)
                    yield start, start + len(word), term
                start += len(word) + 1
            for code in set(self._terms(token[0])) - in_words:
                yield token.start(), token.end(), code

    def _word_terms(self, word: str) -> list[str]:
        if word in self._stop_words or (len(word) == 1 and not word.isdigit()):
            return []
        word = word[:LONGEST_TERM]
        return [(self._stem(word) or word) if word.isalpha() or not word.isascii() else word]


def _character_terms(run: str) -> Iterator[tuple[int, str]]:
    for offset, character in enumerate(run):
        # An ideograph is often a word by itself; a syllable or a letter is not.
        if len(run) == 1 or "\u3400" <= character <= "\u9fff":
            yield offset, character
        if offset + 1 < len(run):
            yield offset, run[offset : offset + 2]
