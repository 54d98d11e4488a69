"""Record the token streams of many passages."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse
from struct import Struct

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.chunks import number_chunks
from indexer.analysis.ragged import gather, number_in, offsets
from indexer.analysis.token_streams import TokenStreams
from indexer.analysis.tokens import TokenFields, Tokenizer

_INT32 = Struct("i")
_BLOCK_SIZE = 1 << 23  # characters
_WORTH_COMPILING = 1 << 20  # characters
_LONGEST_REMEMBERED = 40  # bytes; longer chunks, such as Chinese sentences, do not come again


class Recorder:
    """Texts are gathered into blocks, and only a block's distinct chunks are seen by Python.

    A few texts, such as a query's candidates, go through the analyzer's cache instead, and need
    neither numba nor SciPy.
    """

    def __init__(self, analyzer: Analyzer, fields: int) -> None:
        self._analyzer = analyzer
        self._fields = fields
        self._numbers = _TokenNumbers(analyzer.tokenizer)
        self._pending: list[str] = []
        self._pending_size = 0
        self._tokens: list[np.ndarray] = []
        self._sizes: list[np.ndarray] = []

    def add(self, texts: Sequence[str]) -> None:
        """Record a passage, given a text for each field."""
        if len(texts) != self._fields:
            raise ValueError(f"a passage has {self._fields} fields, not {len(texts)}")
        self._pending += texts
        self._pending_size += sum(map(len, texts)) + len(texts)
        if self._pending_size > _BLOCK_SIZE:
            self._record_block()

    def finish(self) -> TokenStreams:
        """The streams of every passage added. The recorder is then empty."""
        if self._tokens or self._pending_size > _WORTH_COMPILING:
            self._record_block()
        else:
            self._record_few()
        table, self._numbers = list(self._numbers.tokens), _TokenNumbers(self._analyzer.tokenizer)
        tokens, starts = np.concatenate(self._tokens), offsets(np.concatenate(self._sizes))
        self._tokens, self._sizes = [], []
        return TokenStreams.build(table, tokens, starts, self._fields)

    def _record_few(self) -> None:
        each = list(map(self._analyzer.tokens, self._take_pending()))
        numbers = number_in(self._numbers.tokens, chain.from_iterable(each))
        self._tokens.append(np.fromiter(numbers, np.int32))
        self._sizes.append(np.fromiter(map(len, each), np.int64))

    def _record_block(self) -> None:
        chunks = number_chunks(list(map(self._analyzer.tokenizer.spaced, self._take_pending())))
        self._numbers.add_plain_words(chunks.distinct)
        packed = list(map(self._numbers.__getitem__, chunks.distinct))
        numbers = np.frombuffer(b"".join(packed), np.int32)
        starts = offsets(np.fromiter(map(len, packed), np.int64, len(packed)) // numbers.itemsize)
        tokens, chunk_starts = gather(numbers, starts, chunks.numbers)
        self._tokens.append(tokens)
        self._sizes.append(np.diff(chunk_starts[chunks.ends], prepend=0))

    def _take_pending(self) -> list[str]:
        texts, self._pending, self._pending_size = self._pending, [], 0
        return texts


class _TokenNumbers(dict[bytes, bytes]):
    """Maps a chunk to its tokens' numbers, packed as int32, so that it is analysed only once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.tokens: dict[TokenFields, int] = {}

    def add_plain_words(self, chunks: list[bytes]) -> None:
        """Most new chunks are plain words, which are quicker to analyse together than in turn."""
        new = filter(bytes.islower, filter(bytes.isalpha, filterfalse(self.__contains__, chunks)))
        tokens = self._tokenizer.plain_tokens(list(map(bytes.decode, new)))
        words = [token[0].encode() for token in tokens]
        self.update(zip(words, map(_INT32.pack, number_in(self.tokens, tokens)), strict=True))

    def __missing__(self, chunk: bytes) -> bytes:
        packed = array("i", number_in(self.tokens, self._tokenizer.tokens(chunk))).tobytes()
        if len(chunk) <= _LONGEST_REMEMBERED:
            self[chunk] = packed
        return packed


def record(analyzer: Analyzer, passages: Iterable[Sequence[str]], fields: int) -> TokenStreams:
    recorder = Recorder(analyzer, fields)
    for texts in passages:
        recorder.add(texts)
    return recorder.finish()
