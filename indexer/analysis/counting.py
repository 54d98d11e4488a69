"""Count the terms of many texts.

A count is 16 bits: the low 12 say how often the term is in the title and text together, and the
high 4 how often in the title alone. Each stops at its largest value, where weights are flat.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from itertools import chain

import numpy as np

from indexer.analysis.analyzer import JOINERS, Analyzer, spaced
from indexer.compiling import compiled
from indexer.lazy_sparse import sparse

TITLE_SHIFT = 12
TOTAL_MASK = (1 << TITLE_SHIFT) - 1

_EDGES = JOINERS.encode()
_BLOCK_BYTES = 1 << 23
_WORTH_COMPILING = 1 << 20  # bytes
_LONGEST_REMEMBERED = 40  # longer chunks, such as Chinese sentences, do not come again

# The distinct chunks of some texts, each chunk's number in turn, and where each text's numbers end.
_Numbered = tuple[list[bytes], np.ndarray, np.ndarray]


class TermCounter:
    """Texts are gathered into blocks, and only a block's distinct chunks are seen by Python."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._terms = _Terms(analyzer)
        self._pending: list[bytes] = []  # each title and each text in turn
        self._size = 0
        self._blocks: list[sparse.csr_array] = []

    def add(self, title: str, text: str) -> None:
        self._pending += (spaced(title), spaced(text))
        self._size += len(title) + len(text) + 2
        if self._size > _BLOCK_BYTES:
            self._count_pending()

    def finish(self) -> tuple[list[str], sparse.csr_array]:
        """The terms, and their counts with a row for each text."""
        self._count_pending()
        self._terms.clear()
        for block in self._blocks:
            block.resize((block.shape[0], len(self._terms.numbers)))
        counts = sparse.vstack(self._blocks, format="csr")
        self._blocks.clear()
        return list(self._terms.numbers), counts

    def _count_pending(self) -> None:
        number = number_chunks if self._size > _WORTH_COMPILING else number_chunks_plainly
        distinct, numbers, ends = number(self._pending)
        texts = len(self._pending) // 2
        self._pending, self._size = [], 0
        steps = np.repeat(np.tile([1 + (1 << 32), 1], texts), np.diff(ends))
        chunks = sparse.csr_array((steps, numbers, ends[::2].copy()), (texts, len(distinct)))
        block = chunks @ self._terms.of(distinct)
        in_all = np.minimum(block.data & 0xFFFFFFFF, TOTAL_MASK)
        in_title = np.minimum(block.data >> 32, 0xFFFF >> TITLE_SHIFT)
        block.data = (in_all | in_title << TITLE_SHIFT).astype(np.uint16)
        self._blocks.append(block)


class _Terms(dict[bytes, bytes]):
    """Maps a chunk to its terms' numbers, packed as int32, so that it is analysed only once."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self.numbers: dict[str, int] = {}

    def __missing__(self, chunk: bytes) -> bytes:
        bare = chunk.strip(_EDGES)
        if bare != chunk and b"+" not in chunk and b"#" not in chunk:
            return self[bare]
        numbers, found = self.numbers, array("i")
        for term in self._analyzer.chunk_terms(chunk):
            found.append(numbers.setdefault(term, len(numbers)))
        packed = found.tobytes()
        if len(chunk) <= _LONGEST_REMEMBERED:
            self[chunk] = packed
        return packed

    def of(self, chunks: list[bytes]) -> sparse.csr_array:
        """A row for each chunk, and a column for each term so far."""
        packed = list(map(self.__getitem__, chunks))
        columns = np.frombuffer(b"".join(packed), np.int32)
        ends = np.fromiter(chain([0], map(len, packed)), np.int32).cumsum(dtype=np.int32) // 4
        ones = np.ones(len(columns), np.int64)
        return sparse.csr_array((ones, columns, ends), (len(chunks), len(self.numbers)))


def number_chunks_plainly(texts: list[bytes]) -> _Numbered:
    distinct: dict[bytes, int] = {}
    each = [[distinct.setdefault(chunk, len(distinct)) for chunk in t.split()] for t in texts]
    ends = np.cumsum([0, *map(len, each)], dtype=np.int32)
    return list(distinct), np.fromiter(chain.from_iterable(each), np.int32), ends


def number_chunks(texts: list[bytes]) -> _Numbered:
    whole = np.frombuffer(b" ".join([*texts, b""]), np.uint8)
    edges = np.flatnonzero(np.diff(whole != 32, prepend=False))
    starts, stops = edges[::2].copy(), edges[1::2].copy()
    slots = np.zeros(1 << len(starts).bit_length(), np.int32)  # never full
    numbers, pool = _number(whole, starts, stops, slots)
    text_starts = np.fromiter(chain([-1], map(len, texts)), np.int64).cumsum() + np.arange(
        1, len(texts) + 2
    )
    return pool.tobytes().split(), numbers, starts.searchsorted(text_starts).astype(np.int32)


@compiled()
def _number(
    whole: np.ndarray, starts: np.ndarray, stops: np.ndarray, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each chunk's number, and the distinct chunks with a space after each.

    `slots` is an open-addressed hash table of numbers plus 1.
    """
    numbers, places = np.empty(len(starts), np.int32), np.zeros(len(starts) + 1, np.int64)
    pool, distinct, mask = np.zeros(len(whole) + 1, np.uint8), 0, len(slots) - 1
    for chunk in range(len(starts)):
        text, code = whole[starts[chunk] : stops[chunk] + 1], 0
        for byte in text:
            code = (code ^ byte) * 1099511628211  # FNV
        slot = (code ^ (code >> 29)) & mask
        while slots[slot]:
            known, same = pool[places[slots[slot] - 1] :], 0
            while same < len(text) and known[same] == text[same]:
                same += 1
            if same == len(text):
                break
            slot = (slot + 1) & mask
        if not slots[slot]:
            for offset in range(len(text)):
                pool[places[distinct] + offset] = text[offset]
            places[distinct + 1] = places[distinct] + len(text)
            slots[slot] = distinct = distinct + 1
        numbers[chunk] = slots[slot] - 1
    return numbers, pool[: places[distinct]]


def count_terms(analyzer: Analyzer, texts: Iterable[str]) -> tuple[list[str], sparse.csr_array]:
    counter = TermCounter(analyzer)
    for text in texts:
        counter.add("", text)
    return counter.finish()


def unpacked(counts: np.ndarray, title_weight: int = 1) -> np.ndarray:
    """Plain counts, in which a word of the title counts `title_weight` times."""
    return ((counts & TOTAL_MASK) + (counts >> TITLE_SHIFT) * (title_weight - 1)).astype(np.float32)
