"""Texts to the numbers of their tokens, with each distinct chunk analysed only once."""

from array import array
from itertools import chain

import numpy as np

from indexer.analysis.chunks import ChunkDict, ChunkTable
from indexer.analysis.token_table import TokenTable
from indexer.analysis.tokenizer import Tokenizer
from indexer.arrays.ragged import gather

_WORTH_COMPILING = 1 << 20  # characters, in all
_MOST_CHUNK_BYTES = 1 << 27  # Chinese sentences are chunks too, and they do not come again


class TokenNumbering:
    """It grows quicker as it learns a collection's words. One thread uses it at a time."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.table = TokenTable()
        self._tokenizer = tokenizer
        self._characters = 0
        self._start_again(ChunkDict(tokenizer))

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self._chunk_bytes

    def number(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of all the texts, as numbers in `table`, and how many each text has."""
        self._characters += sum(map(len, texts))
        has_outgrown = isinstance(self._chunks, ChunkDict) and self._characters > _WORTH_COMPILING
        if has_outgrown or self._chunk_bytes > _MOST_CHUNK_BYTES:
            self._start_again(ChunkTable(self._tokenizer))
        chunks = self._chunks.number(texts)
        if chunks.new:
            self._analyze(chunks.new)
        tokens, starts = gather(np.asarray(self._tokens), np.asarray(self._starts), chunks.numbers)
        return tokens, np.diff(starts[chunks.starts])

    @property
    def _chunk_bytes(self) -> int:
        return self._chunks.nbytes + 4 * len(self._tokens) + 8 * len(self._starts)

    def _start_again(self, chunks: ChunkDict | ChunkTable) -> None:
        """Forget the chunks. The tokens keep their numbers."""
        self._chunks = chunks
        self._tokens, self._starts = array("i"), array("q", [0])  # ragged: a row for each chunk

    def _analyze(self, chunks: list[bytes]) -> None:
        each = self._tokenizer.tokens_of_each(chunks)
        self._tokens.frombytes(self.table.number(list(chain.from_iterable(each))).tobytes())
        ends = np.fromiter(map(len, each), np.int64, len(each)).cumsum() + self._starts[-1]
        self._starts.frombytes(ends.tobytes())
