"""Count the terms of many texts."""

from array import array
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from indexer.text.analysis import JOINERS, Analyzer, chunks

_EDGES = JOINERS.encode()
_BLOCK_BYTES = 1 << 22
_LONGEST_REMEMBERED = 40  # longer chunks, such as Chinese sentences, do not come again


class TermCounter(dict[bytes, bytes]):
    """Maps a chunk of text to its terms' numbers, packed as int32.

    Each distinct chunk is analysed once. After that, turning a text into numbers is a split, a
    look-up and a join, none of which runs Python code.
    """

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self._numbers: dict[str, int] = {}
        self._pending = bytearray()
        self._ends = [0]
        self._blocks: list[sparse.csr_array] = []

    def __missing__(self, chunk: bytes) -> bytes:
        bare = chunk.strip(_EDGES)
        if bare != chunk and b"+" not in chunk and b"#" not in chunk:
            packed = self[bare]
        else:
            numbers, terms = self._numbers, self._analyzer.chunk_terms(chunk)
            packed = array("i", [numbers.setdefault(t, len(numbers)) for t in terms]).tobytes()
        if len(chunk) <= _LONGEST_REMEMBERED:
            self[chunk] = packed
        return packed

    def add(self, text: str) -> None:
        self._pending += b"".join(map(self.__getitem__, chunks(text)))
        self._ends.append(len(self._pending) // 4)
        if len(self._pending) > _BLOCK_BYTES:
            self._count_pending()

    def finish(self) -> tuple[list[str], sparse.csr_array]:
        """The terms, and their counts with a row for each text."""
        self._count_pending()
        self.clear()
        for block in self._blocks:
            block.resize((block.shape[0], len(self._numbers)))
        counts = sparse.vstack(self._blocks, format="csr")
        self._blocks.clear()
        return list(self._numbers), counts

    def _count_pending(self) -> None:
        columns = np.frombuffer(self._pending, np.int32).copy()
        block = sparse.csr_array(
            (np.ones(len(columns), np.int32), columns, np.array(self._ends, np.int32)),
            shape=(len(self._ends) - 1, len(self._numbers)),
        )
        block.sum_duplicates()
        # Both weightings have long since flattened out at this count.
        block.data = np.minimum(block.data, np.iinfo(np.uint16).max).astype(np.uint16)
        self._blocks.append(block)
        self._pending, self._ends = bytearray(), [0]


def count_terms(analyzer: Analyzer, texts: Iterable[str]) -> tuple[list[str], sparse.csr_array]:
    counter = TermCounter(analyzer)
    for text in texts:
        counter.add(text)
    return counter.finish()
