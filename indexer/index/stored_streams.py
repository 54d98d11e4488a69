"""A segment's token streams, compressed. They give positions, and what the last stage reads.

A token's number is a varint: seven bits to a byte, the lowest first, with the high bit set if it
goes on in the next. The commonest tokens have the lowest numbers, and so take one byte.
"""

from collections.abc import Mapping
from typing import Any, Self

import cython
import numpy as np
from cython import address, cast
from cython.cimports.indexer.arrays.pointers import (
    i32s,
    i64,
    i64s,
    offsets_of,
    p_i32,
    p_u8,
    span_of,
    u8,
    u8s,
    u32,
)
from cython.cimports.indexer.index.stored_streams import HAS_EXTRAS, IS_STOP

from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.strings import narrowed


class StoredStreams:
    """`table` has the distinct tokens, and no passages. A *cell* is one field of one passage.

    `arrays` are the `data`, and the `starts` of the cells in it.
    """

    def __init__(self, table: TokenStreams, arrays: Mapping[str, np.ndarray]) -> None:
        self.table, self.arrays, self.fields = table, arrays, table.fields
        self._flags: Any = None
        self.data = u8s(arrays["data"])
        self.cells = offsets_of(arrays["starts"], len(arrays["data"]))
        self.forms, self.tokens = table.forms, len(table.token_terms)
        self.token_terms = i32s(table.token_terms)
        self.extra_terms, self.extra_widths = i32s(table.extra_terms), u8s(table.extra_widths)
        extras = min(len(table.extra_terms), len(table.extra_widths))
        self.extras = offsets_of(table.extra_starts, extras)

    @classmethod
    def build(cls, streams: TokenStreams) -> Self:
        tokens, cells = i32s(streams.tokens), i64s(streams.starts)
        data, starts = np.empty(5 * len(streams.tokens), np.uint8), np.zeros_like(streams.starts)
        bytes_out, starts_out = u8s(data), i64s(starts)
        size: i64 = 0
        for cell in range(len(starts) - 1):
            for place in range(cells[cell], cells[cell + 1]):
                token: u32 = tokens[place]
                while token > 127:
                    bytes_out[size] = token & 127 | 128
                    token, size = token >> 7, size + 1
                bytes_out[size] = token
                size += 1
            starts_out[cell + 1] = size
        arrays = {"data": data[:size].copy(), "starts": narrowed(starts)}
        return cls(streams.take(np.zeros(0, np.int64)), arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredStreams, (self.table, self.arrays)

    def read(self, rows: np.ndarray) -> TokenStreams:
        """Some passages' tokens, over the segment's whole table of tokens."""
        wanted = i64s(rows)
        cells: i64 = len(rows) * self.fields
        size: i64 = 0
        for place in range(cells):
            span = span_of(address(self.cells), _cell(wanted, place, self.fields))
            size += span.end - span.start
        tokens, starts = np.empty(size, np.int32), np.zeros(cells + 1, np.int64)
        found, ends = i32s(tokens), i64s(starts)
        for place in range(cells):
            cell = _cell(wanted, place, self.fields)
            ends[place + 1] = ends[place] + self.decode(cell, found + ends[place])
        tokens.resize(ends[cells], refcheck=False)
        return self.table.with_stream(tokens, starts)

    def decode(self, cell: i64, tokens: p_i32) -> i64:
        """Write a cell's tokens, and count them. `tokens` needs room for one for each byte."""
        span = span_of(address(self.cells), cell if self.tokens else -1)
        data, last = self.data, cast(u32, self.tokens - 1)
        count: i64 = 0
        token: u32 = 0
        shift: u32 = 0
        for place in range(span.start, span.end):  # A branch would often be mispredicted.
            goes_on: u32 = data[place] >> 7
            token |= cast(u32, data[place] & 127) << (shift & 31)
            tokens[count] = min(token, last)  # so that a damaged file names no other token
            count += 1 - goes_on
            shift, token = (shift + 7) & -goes_on, token & -goes_on
        return count

    def flags(self) -> p_u8:
        """A byte for each token, which spares the last stage three look-ups."""
        if self._flags is None:
            table, flags = self.table, np.zeros(self.tokens, np.uint8)
            is_stop = np.append(table.is_stop, False).take(table.token_terms, mode="clip")
            flags[is_stop] = IS_STOP
            own = u8s(flags)
            for token in range(self.tokens):
                span = span_of(address(self.extras), token)
                own[token] |= HAS_EXTRAS * cast(u8, span.end > span.start)
            if self._flags is None:  # Another thread may be reading those that it made meanwhile.
                self._flags = flags
        return u8s(self._flags)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _cell(rows: cython.pointer[i64], place: i64, fields: i64) -> i64:
    return rows[place // fields] * fields + place % fields
