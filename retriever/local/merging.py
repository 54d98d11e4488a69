"""Join the best rows by terms and the nearest by factors, score them exactly, and keep the best."""

from typing import Any

import cython
import numpy as np
from cython import cast, pointer, sizeof
from cython.cimports.indexer.arrays.ordering import Entry, keep_best, order_of
from cython.cimports.indexer.arrays.pointers import (
    f32,
    f32s,
    i8s,
    i16,
    i32,
    i64,
    i64s,
    new_f32s,
    new_i64s,
    p_f32,
    p_i8,
    p_i16,
    p_i32,
    p_u64,
    prefetch,
    room,
    u64,
    zeroed,
)
from cython.cimports.libc.math import INFINITY, fabs, lrintf
from cython.cimports.retriever.local.term_scores import TermScores

# One segment's factors. Row i is `values[i] * scales[i]`, and the values are int8 or float32.
Block = cython.struct(first_row=i64, rows=i64, values=p_i8, is_int8=cython.bint, scales=p_f32)

_AHEAD = cython.declare(i64, 12)  # rows that are being loaded while one is scored
_CACHE_LINE = cython.declare(i64, 64)  # bytes


def best_of_both(
    term_scores: TermScores,
    snapshot: Any,
    formula: Any,
    by_terms: Any,
    others: np.ndarray,
    cut: Any,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that make the `cut`, best first, with their scaled term scores and factor scores.

    The `others` may repeat rows of `by_terms`, which bounds the term score of the rest. So one
    whose factor is too weak is dropped before its terms are looked up.
    """
    pool = _Pool(term_scores, snapshot, formula, len(by_terms.rows) + len(others), cut)
    best_rows, best_scores, other_rows = i64s(by_terms.rows), f32s(by_terms.scores), i64s(others)
    first: i64 = min(len(by_terms.rows), len(by_terms.scores))
    bound: f32 = by_terms.bound
    second: i64 = len(others)
    leading: i64 = 2 * cut.size
    with cython.nogil:
        for place in range(first):
            pool.add(best_rows[place], best_scores[place])
        first = pool.size
        for place in range(second):
            pool.add(other_rows[place], 0)
        pool.score_factors()
        pool.admit(0, min(first, leading))  # Few of the others beat these.
        pool.admit(min(first, leading), first)
        pool.drop_hopeless(first, bound)
        if bound > 0:
            term_scores.score_rows(pool.rows + first, pool.size - first, pool.terms + first)
        pool.admit(first, pool.size)
    return pool.best()


@cython.final
@cython.cclass
class _Pool:
    """Distinct rows, with the two parts of their scores. `_entries` are the best so far."""

    size: i64
    rows: p_i32
    terms: p_f32
    _factors: p_f32
    _keys: p_u64
    _entries: pointer[Entry]
    _spare: pointer[Entry]
    _kept: i64
    _seen: p_i32  # a hash table of the rows, each plus 1
    _slots: u64

    _all_keys: p_u64
    _all_rows: i64
    _blocks: pointer[Block]
    _block_count: i64
    _term_scale: f32
    _width: i64
    _vector: p_f32
    _whole_vector: p_i16  # the vector in multiples of `_step`, since whole numbers multiply faster
    _step: f32
    _count: i64
    _by_document: cython.bint
    _least: f32
    _memory: list

    def __init__(
        self, scores: TermScores, snapshot: Any, formula: Any, most: i64, cut: Any
    ) -> None:
        self._memory = memory = [snapshot, formula]
        self.rows = cast(p_i32, room(memory, most, sizeof(i32)))
        self.terms = cast(p_f32, room(memory, most, sizeof(f32)))
        self._factors = cast(p_f32, zeroed(memory, most, sizeof(f32)))
        self._keys = cast(p_u64, room(memory, most, sizeof(u64)))
        self._entries = cast(pointer[Entry], room(memory, most, sizeof(Entry)))
        self._spare = cast(pointer[Entry], room(memory, most, sizeof(Entry)))
        self._slots = 4 * most + 1
        self._seen = cast(p_i32, zeroed(memory, self._slots, sizeof(i32)))
        self._all_keys, self._all_rows = scores.keys, scores.rows
        self._count, self._by_document, self._least = cut
        self._term_scale, vector = formula
        if vector is not None:
            self._bind_factors(snapshot.parts, vector)

    @cython.cfunc
    def _bind_factors(self, parts: list, vector: np.ndarray) -> cython.void:
        self._vector, self._width = f32s(vector), len(vector)
        largest: f32 = 1e-30
        total: f32 = 0
        for column in range(self._width):
            largest = max(largest, fabs(self._vector[column]))
            total += fabs(self._vector[column])
        self._step = max(largest / 32_000, total / 16_000_000)  # so that no sum overflows
        self._whole_vector = cast(p_i16, room(self._memory, self._width, sizeof(i16)))
        for column in range(self._width):
            self._whole_vector[column] = lrintf(self._vector[column] / self._step)
        self._block_count = len(parts)
        self._blocks = cast(pointer[Block], room(self._memory, len(parts), sizeof(Block)))
        for number in range(len(parts)):
            segment, span = parts[number]
            values, scales = segment.factors.values, segment.factors.scales
            if values.shape != (len(scales), self._width):
                raise ValueError(f"factors of shape {values.shape} are not {self._width} wide")
            is_int8: cython.bint = values.itemsize == 1
            data = i8s(values) if is_int8 else cast(p_i8, f32s(values))
            self._blocks[number] = Block(span.start, len(scales), data, is_int8, f32s(scales))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add(self, row: i64, term_score: f32) -> cython.void:
        if not 0 <= row < self._all_rows:
            return
        slot: u64 = (row * 0x61C88647 & 0x7FFFFFFF) * self._slots >> 31
        while self._seen[slot]:
            if self._seen[slot] == row + 1:
                return
            slot = slot + 1 if slot + 1 < self._slots else 0
        self._seen[slot], self.rows[self.size], self.terms[self.size] = row + 1, row, term_score
        self.size += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def score_factors(self) -> cython.void:
        """Unlike BLAS, it gives a row the same result whichever others are asked for with it."""
        width = self._width
        for number in range(self._block_count):
            block = self._blocks[number]
            stride = width * (1 if block.is_int8 else 4)
            lines = (stride + _CACHE_LINE - 1) // _CACHE_LINE
            for place in range(-_AHEAD, self.size):
                soon: i64 = self.rows[min(place + _AHEAD, self.size - 1)] - block.first_row
                if self.size and 0 <= soon < block.rows:
                    prefetch(block.scales + soon)
                    for line in range(lines):
                        prefetch(block.values + soon * stride + line * _CACHE_LINE)
                row: i64 = self.rows[place] - block.first_row if place >= 0 else -1
                if 0 <= row < block.rows:
                    values = block.values + row * stride
                    if block.is_int8:
                        product = _whole_dot(values, self._whole_vector, width) * self._step
                    else:
                        product = _dot(cast(p_f32, values), self._vector, width)
                    self._factors[place] = product * block.scales[row]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def admit(self, first: i64, after: i64) -> cython.void:
        """Let these rows, whose scores are whole, compete with the best so far."""
        size: i64 = self._kept
        least: f32 = self._lowest_kept()
        for place in range(first, after):
            score = self._score(place)
            self._entries[size].place = place
            size += (score >= least) & ((score > self._least) | (self.terms[place] > 0))
        for entry in range(self._kept, size):
            place = self._entries[entry].place
            key = self._keys[place] = self._all_keys[self.rows[place]]
            self._entries[entry] = Entry(order_of(self._score(place), key), self.rows[place], place)
        keys = self._keys if self._by_document else cython.NULL
        self._kept = keep_best(self._entries, self._spare, size, self._count, keys)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def drop_hopeless(self, first: i64, bound: f32) -> cython.void:
        least: f32 = self._lowest_kept()
        kept: i64 = first
        for place in range(first, self.size):
            self.rows[kept], self._factors[kept] = self.rows[place], self._factors[place]
            kept += bound * self._term_scale + self._factors[place] >= least
        self.size = kept

    @cython.cfunc
    def best(self) -> tuple:
        rows, terms, factors = new_i64s(self._kept), new_f32s(self._kept), new_f32s(self._kept)
        own_rows, own_terms, own_factors = i64s(rows), f32s(terms), f32s(factors)
        for rank in range(self._kept):
            place = self._entries[rank].place
            own_rows[rank], own_factors[rank] = self.rows[place], self._factors[place]
            own_terms[rank] = self.terms[place] * self._term_scale
        return rows, terms, factors

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _score(self, place: i64) -> f32:
        return self.terms[place] * self._term_scale + self._factors[place]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _lowest_kept(self) -> f32:
        is_full: cython.bint = 0 < self._count <= self._kept
        return self._score(self._entries[self._kept - 1].place) if is_full else -INFINITY


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _whole_dot(values: p_i8, vector: p_i16, width: i64) -> f32:
    total: i32 = 0
    for column in range(width):
        total += cast(i16, values[column]) * vector[column]
    return total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dot(values: p_f32, vector: p_f32, width: i64) -> f32:
    """It keeps 16 sums, since a compiler may not reorder one to use vector instructions."""
    sums = cython.declare(f32[16])
    for lane in range(16):
        sums[lane] = 0
    for block in range(width // 16):
        for lane in range(16):
            sums[lane] += values[16 * block + lane] * vector[16 * block + lane]
    total: f32 = 0
    for column in range(width - width % 16, width):
        total += values[column] * vector[column]
    for lane in range(16):
        total += sums[lane]
    return total
