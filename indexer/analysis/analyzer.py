"""Text to terms: fold case and accents, cut into words, drop stop words, stem."""

import functools
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import regex
import Stemmer

from corpora.errors import UsageError
from indexer.analysis import languages

STEMMERS = ("porter", "nltk-porter", "snowball", "none")
LONGEST_TERM = 100  # hashes and base64 are cut here, in queries too

# Scripts in which spaces do not mark words. They are indexed as pairs of characters.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
JOINERS = "-._/"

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
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in JOINERS + "+#" else 32
    for byte in range(256)
).lower()


def spaced(text: str) -> bytes:
    """With spaces for ASCII punctuation, at C speed. No term spans two of the chunks between."""
    return text.encode("utf-8", "replace").translate(_CHUNKING)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


class Analyzer:
    """Its `setup` is stored with an index, so that no upgrade changes the stop words."""

    def __init__(self, language: str, stemmer: str, stop_words: Iterable[str]) -> None:
        self.language = language
        self.stemmer = stemmer
        self.stop_words = frozenset(stop_words)
        self._stem = _stemming(stemmer, language)
        self._remembered = functools.lru_cache(50_000)(self.chunk_terms)

    @classmethod
    def for_language(cls, language: str, stemmer: str | None = None) -> "Analyzer":
        code = languages.code(language)
        usual = "snowball" if languages.NAMES[code] in Stemmer.algorithms() else "none"
        stemmer = stemmer or ("porter" if code == "en" else usual)
        if stemmer not in STEMMERS:
            raise UsageError(f"unknown stemmer {stemmer!r}; choose from {', '.join(STEMMERS)}")
        if code != "en" and stemmer not in (usual, "none"):
            raise UsageError(f"the {stemmer} stemmer does not know {language!r}; use {usual}")
        return cls(code, stemmer, map(fold, languages.stop_words(code)))

    @property
    def setup(self) -> dict[str, Any]:
        return {
            "language": self.language,
            "stemmer": self.stemmer,
            "stop_words": sorted(self.stop_words),
        }

    def terms(self, text: str) -> list[str]:
        return list(chain.from_iterable(map(self._remembered, spaced(text).split())))

    def chunk_terms(self, chunk: bytes) -> tuple[str, ...]:
        if chunk.isalpha():
            return self._word_terms(chunk.decode())
        terms: list[str] = []
        for unspaced, compound, suffix in _TOKEN.findall(fold(chunk.decode())):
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
        return tuple(terms)

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each term, with the start and end in `text` of the word that gave it."""
        for token in _TOKEN.finditer(text):
            if token[1]:
                for offset, term in _character_terms(token[1]):
                    yield token.start() + offset, token.start() + offset + len(term), fold(term)
                continue
            start, in_words = token.start(), set()
            for word in _JOINER.split(token[2]):
                for term in self.terms(word):
                    in_words.add(term)
                    yield start, start + len(word), term
                start += len(word) + 1
            for code in set(self.terms(token[0])) - in_words:
                yield token.start(), token.end(), code

    def _word_terms(self, word: str) -> tuple[str, ...]:
        if word in self.stop_words or (len(word) == 1 and not word.isdigit()):
            return ()
        word = word[:LONGEST_TERM]
        return ((self._stem(word) or word) if word.isalpha() or not word.isascii() else word,)


def _character_terms(run: str) -> Iterator[tuple[int, str]]:
    for offset, character in enumerate(run):
        # An ideograph is often a word by itself; a syllable or a letter is not.
        if len(run) == 1 or "\u3400" <= character <= "\u9fff":
            yield offset, character
        if offset + 1 < len(run):
            yield offset, run[offset : offset + 2]


def _stemming(stemmer: str, language: str) -> Callable[[str], str]:
    if stemmer == "none":
        return str
    if stemmer == "nltk-porter":
        from nltk.stem.porter import PorterStemmer

        return PorterStemmer(PorterStemmer.ORIGINAL_ALGORITHM).stem
    algorithm = "porter" if stemmer == "porter" else languages.NAMES[language]
    stem = Stemmer.Stemmer(algorithm, 0).stemWord  # its own cache is not safe across threads
    if language == "fr":  # the accents are gone by now, and Snowball knows -ée only with its own
        return lambda word: stem(_FEMININE.sub("e", word))
    return stem
