"""Count the terms of many texts.

A count is 16 bits: the low 12 say how often the term is in the title and text together, and the
high 4 how often in the title alone. Each stops at its largest value, where weights are flat.
"""

from array import array
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from indexer.text.analysis import JOINERS, Analyzer, chunks

TITLE_SHIFT = 12
TOTAL_MASK = (1 << TITLE_SHIFT) - 1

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
        self._ends = [0]  # of each title and each text in turn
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

    def add(self, title: str, text: str) -> None:
        for part in (title, text):
            self._pending += b"".join(map(self.__getitem__, chunks(part)))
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
        ends, texts = np.array(self._ends, np.int32), len(self._ends) // 2
        steps = np.repeat(np.tile([1 + (1 << 32), 1], texts), np.diff(ends))
        block = sparse.csr_array((steps, columns, ends[::2].copy()), (texts, len(self._numbers)))
        block.sum_duplicates()
        in_all = np.minimum(block.data & 0xFFFFFFFF, TOTAL_MASK)
        in_title = np.minimum(block.data >> 32, 0xFFFF >> TITLE_SHIFT)
        block.data = (in_all | in_title << TITLE_SHIFT).astype(np.uint16)
        self._blocks.append(block)
        self._pending, self._ends = bytearray(), [0]


def count_terms(analyzer: Analyzer, texts: Iterable[str]) -> tuple[list[str], sparse.csr_array]:
    counter = TermCounter(analyzer)
    for text in texts:
        counter.add("", text)
    return counter.finish()


def unpacked(counts: np.ndarray, title_weight: int = 1) -> np.ndarray:
    """Plain counts, in which a word of the title counts `title_weight` times."""
    return ((counts & TOTAL_MASK) + (counts >> TITLE_SHIFT) * (title_weight - 1)).astype(np.float32)
