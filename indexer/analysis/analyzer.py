"""Text to tokens and terms."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Set
from typing import Any, TypeVar

from indexer.analysis import languages
from indexer.analysis.folding import folded_nasals, normalize, strip_accents
from indexer.analysis.numbering import TokenNumbering
from indexer.analysis.scanning import Scanner, Sought
from indexer.analysis.tokenizer import Tokenizer
from indexer.analysis.tokens import Located, Match, Token, is_stop

Item = TypeVar("Item")

_MIB = 1 << 20
_LONGEST_KEPT = 64  # bytes; longer chunks, such as Chinese sentences, do not come again
_ENTRY_BYTES = 250  # at least what a key and its place in the table take


class _ChunkCache(dict[bytes, tuple[Item, ...]]):
    """Computes a chunk's items on first use, and forgets everything when it outgrows its budget.

    A hit costs one look-up in a dict. There is no lock, which a fork could leave held: at worst,
    two threads compute the same value, or one entry goes uncounted.
    """

    def __init__(
        self, compute: Callable[[bytes], tuple[Item, ...]], item_bytes: int, budget_bytes: int
    ) -> None:
        self._compute = compute
        self._item_bytes = item_bytes
        self._budget_bytes = budget_bytes
        self._used_bytes = 0

    def __missing__(self, chunk: bytes) -> tuple[Item, ...]:
        items = self._compute(chunk)
        if len(chunk) <= _LONGEST_KEPT:
            if self._used_bytes > self._budget_bytes:
                self._used_bytes = 0
                self.clear()
            self._used_bytes += _ENTRY_BYTES + self._item_bytes * len(items)
            self[chunk] = items
        return items


class Analyzer:
    """Its `setup` is stored with an index, so that no new list of stop words changes its terms.

    A text is first cut into chunks, at C speed. Each chunk is analysed by itself, and the results
    for short chunks are cached, in at most 20 MiB. After `add` or `rerank`, `spare_numberings`
    holds up to 64 MiB more.
    """

    def __init__(
        self, language: str, stemmer: str, stop_words: Iterable[str], folds_scripts: bool = True
    ) -> None:
        """`folds_scripts` equates the two kana, the two Chinese scripts, and Hindi's nasals."""
        self.language = language
        self.stemmer = stemmer
        self.stop_words = frozenset(stop_words)
        self.folds_scripts = folds_scripts
        self.tokenizer = Tokenizer(language, stemmer, self.stop_words, folds_scripts)
        # A recorder takes one for itself and gives it back, so that threads need no lock.
        self.spare_numberings: deque[TokenNumbering] = deque(maxlen=2)
        self._tokens = _ChunkCache(self.tokenizer.tokens, 400, 8 * _MIB)
        matches = _ChunkCache(self.tokenizer.matches, 200, 4 * _MIB)
        self.scanner = Scanner(self.tokenizer, matches, is_english=language == "en")

    @classmethod
    def for_language(cls, language: str, stemmer: str | None = None) -> Analyzer:
        code = languages.code(language)
        # "für" is a stop word however it is typed, but "té" is not one for being like "te".
        stop_words = set(map(normalize, languages.stop_words(code)))
        stop_words |= set(map(folded_nasals, map(strip_accents, stop_words)))
        return cls(code, languages.choose_stemmer(code, stemmer), stop_words)

    @property
    def setup(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values."""
        return {
            "language": self.language,
            "stemmer": self.stemmer,
            "stop_words": sorted(self.stop_words),
            "folds_scripts": self.folds_scripts,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Analyzer, tuple(self.setup.values())

    def tokens(self, text: str) -> list[Token]:
        return self.tokenizer.tokens_of_text(text, self._tokens)

    def terms(self, text: str, *, stop_words: bool = False) -> list[str]:
        """Each token's term and extras, in order. Stop terms are left out unless asked for."""
        terms = (term for token in self.tokens(text) for term in (token.term, *token.extras))
        return [term for term in terms if stop_words or not is_stop(term)]

    def located(self, text: str) -> list[Located]:
        """The tokens with their offsets in `text`."""
        found, offset = [], 0
        for chunk in self.tokenizer.spaced(text).decode().split(" "):
            for start, end, token, extra_ends in self.tokenizer.located(chunk):
                extra_ends = tuple(offset + extra_end for extra_end in extra_ends)
                found.append(Located(offset + start, offset + end, token, extra_ends))
            offset += len(chunk) + 1
        return found

    def locate(self, text: str, number: int) -> tuple[int, int]:
        """Where the token with this number starts and ends. Only its own chunk is looked into."""
        spaced, offset = self.tokenizer.spaced(text), 0
        for chunk in spaced.split(b" "):
            if number < (size := len(self._tokens[chunk]) if chunk else 0):
                start, end, _, _ = self.tokenizer.located(chunk.decode())[number]
                before = len(spaced[:offset].decode())
                return before + start, before + end
            number, offset = number - size, offset + len(chunk) + 1
        raise IndexError("the text has fewer tokens")

    def matches(self, text: str, terms: Set[str]) -> list[Match]:
        """Where the text has any of these terms, in order."""
        listed = list(terms)
        return [Match(a, b, listed[term]) for a, b, term in self.scanner.scan(text, Sought(listed))]
