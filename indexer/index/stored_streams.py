"""A segment's token streams, compressed. They give positions, and what the last stage reads.

A token's number is a varint: seven bits to a byte, the lowest first, with the high bit set if it
goes on in the next. The commonest tokens have the lowest numbers, and so take one byte.
"""

from collections.abc import Mapping
from typing import Any

import cython
import numpy as np
from cython import address, cast, pointer
from cython.cimports.indexer.arrays.pointers import (
    bools,
    i32s,
    i64,
    i64s,
    offsets_of,
    p_i32,
    p_u64,
    span_of,
    u8,
    u8s,
    u32,
    u64,
    u64s,
)
from cython.cimports.indexer.index.stored_streams import (
    HASH_BITS,
    MOST_GRAMS,
    MOST_KEYS,
    Signature,
    hash_of,
)

from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.strings import narrowed

_SPACE = cython.declare(u64, ord(" "))
_FILLER = cython.declare(u64, ord("_"))


class StoredStreams:
    """`table` has the distinct tokens, and no passages. A *cell* is one field of one passage.

    `arrays` are the `data`, the `starts` of the cells in it, and the tokens' `signatures`. Those
    hold a hash of each of a token's *keys*: its term, its extras and, unless it is a stop word, its
    grams. So one look shows that most tokens have nothing of a query.
    """

    def __init__(self, table: TokenStreams, arrays: Mapping[str, np.ndarray]) -> None:
        self.table, self.arrays, self.fields = table, arrays, table.fields
        self.data = u8s(arrays["data"])
        self.cells = offsets_of(arrays["starts"], len(arrays["data"]))
        self.forms, self.tokens = table.forms, len(table.token_terms)
        self.token_terms = i32s(table.token_terms)
        self.extra_terms, self.extra_widths = i32s(table.extra_terms), u8s(table.extra_widths)
        extras = min(len(table.extra_terms), len(table.extra_widths))
        self.extras = offsets_of(table.extra_starts, extras)
        self.signatures = cast(pointer[Signature], u64s(arrays["signatures"]))
        if len(arrays["signatures"]) != 2 * self.tokens:
            raise ValueError("the tokens and their signatures differ in number")

    @classmethod
    def build(cls, streams: TokenStreams) -> Any:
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
        arrays["signatures"] = np.zeros(2 * len(streams.token_terms), np.uint64)
        stored: StoredStreams = cls(streams.take(np.zeros(0, np.int64)), arrays)
        stored._sign()
        return stored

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

    def _sign(self) -> cython.void:
        keys = cython.declare(u64[MOST_KEYS])
        are_stop_words = self.table.is_stop[self.table.token_terms]
        is_stop = bools(are_stop_words)
        for token in range(self.tokens):
            extras = span_of(address(self.extras), token)
            keys[0] = self.token_terms[token]
            count: i64 = 1
            for extra in range(extras.start, min(extras.end, extras.start + 9)):
                keys[count], count = self.extra_terms[extra], count + 1
            if not is_stop[token]:
                form = span_of(address(self.forms.offsets), token)
                count += grams_of(self.forms.text + form.start, form.end - form.start, keys + count)
            is_partial: u64 = count > 10 or extras.end - extras.start > 9
            first: u64 = is_stop[token]
            second = is_partial
            for place in range(5):  # The last key fills any room that is left.
                first = first << HASH_BITS | _short_hash(keys[min(place, count - 1)])
                second = second << HASH_BITS | _short_hash(keys[min(place + 5, count - 1)])
            self.signatures[token] = Signature(first, second)


def grams_of(form: pointer[cython.const[u8]], size: i64, keys: p_u64) -> i64:
    """Write the keys of a word's grams, and count them. The word is in UTF-8.

    A gram is four characters, and its key has 16 bits of each. A word has a space at each end, and
    is filled up to one whole gram.
    """
    key: u64 = _SPACE << 48
    letters: i64 = 0
    at: i64 = 0
    while at < size and letters < MOST_GRAMS:
        letter: u64 = form[at]
        at += 1
        if letter >= 0x80:  # Each further byte has six more bits.
            letter &= 0x1F
            while at < size and form[at] & 0xC0 == 0x80:
                letter, at = letter << 6 | form[at] & 0x3F, at + 1
        key = key >> 16 | letter << 48
        keys[max(letters - 2, 0)] = key
        letters += 1
    if letters < 2:
        key, letters = key >> 16 | _FILLER << 48, 2
    keys[letters - 2] = key >> 16 | _SPACE << 48
    return letters - 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _short_hash(key: u64) -> u64:
    return hash_of(key) >> 64 - HASH_BITS


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _cell(rows: cython.pointer[i64], place: i64, fields: i64) -> i64:
    return rows[place // fields] * fields + place % fields
