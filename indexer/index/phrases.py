"""Find the passages that hold a phrase, or one of a choice of words.

The postings say which passages hold its words. In those, the bytes of the token stream are searched
for its first two words, and tokens are decoded only from where they may stand together.
"""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import address, cast, pointer, sizeof
from cython.cimports.indexer.arrays.pointers import (
    bools,
    i32,
    i32s,
    i64,
    i64s,
    new_i64s,
    offsets_of,
    p_i64,
    p_u8,
    p_u32,
    prefetch,
    prefetch_span,
    room,
    span_of,
    trailing_zeros,
    u8,
    u16,
    u32,
    u64,
    u64s,
    zeroed,
)
from cython.cimports.indexer.arrays.strings import Vocabulary
from cython.cimports.indexer.index.postings import PostingList, Postings, RowBlock, gallop, holds
from cython.cimports.indexer.index.stored_streams import StoredStreams
from cython.cimports.libc.string import memcmp, memcpy, memset

# A term that may stand for the positions of a pattern from `first` up to `after`.
Step = cython.struct(term=i64, first=i64, after=i64, blocks=pointer[RowBlock])

_AHEAD = cython.declare(i64, 8)  # passages, whose text is asked for before it is needed
_RING = cython.declare(i64, 256)  # more tokens than any joined form stands for
# What a token that starts with some two bytes may be: the pattern's first word, or its second.
_FIRST = cython.declare(u64, 1)
_SECOND = cython.declare(u64, 2)
_FIRSTS = cython.declare(u64, 0x0155555555555555)  # `_FIRST` for 29 bytes, two bits apart


@cython.final
@cython.cclass
class Pattern:
    """A phrase in one segment. Each position lists the terms that may start there, with widths.

    A joined form covers several positions of a pattern, or several tokens of a text, so
    "wi-fi router" and "wifi router" match each other. With a `prefix`, the last word has to be
    written with it.
    """

    _postings: Postings
    _streams: StoredStreams
    _rows: i64
    _steps: pointer[Step]  # in the order of their terms
    _count: i64
    _length: i64
    _prefix: bytes
    _prefix_text: p_u8
    _prefix_size: i64
    _memory: list

    def __init__(
        self, positions: Sequence[Sequence[tuple[str, int]]], segment: Any, prefix: str = ""
    ) -> None:
        vocabulary: Vocabulary = segment.vocabulary
        self._postings, self._streams, self._rows = segment.postings, segment.streams, len(segment)
        self._prefix = prefix.encode("utf-8", "surrogatepass")
        self._prefix_text, self._prefix_size = self._prefix, len(self._prefix)
        self._length, self._memory = len(positions), []
        steps = [
            (number, first, min(first + width, self._length))
            for first, choices in enumerate(positions)
            for term, width in choices
            if (number := vocabulary.find(term)) >= 0
        ]
        self._count = len(steps)
        self._steps = cast(pointer[Step], room(self._memory, len(steps), sizeof(Step)))
        for place, step in enumerate(sorted(steps)):
            blocks = self._postings.row_blocks(step[0], self._rows)
            self._steps[place] = Step(step[0], step[1], step[2], blocks)

    def rows_holding(self, positions: Sequence[int], within: np.ndarray | None) -> np.ndarray:
        """The rows that have a term for each of these positions, anywhere, in ascending order."""
        by_rarity = sorted([(self._frequency(position), position) for position in positions])
        rows = self._rows_of_one(by_rarity[0][1]) if by_rarity else np.arange(self._rows)
        if within is not None:
            rows = rows[within.take(rows)]
        size: i64 = len(rows)
        own = i64s(rows)
        is_held = cast(p_u8, room(self._memory, size, sizeof(u8)))
        position: i64
        for _, position in by_rarity[1:]:
            with cython.nogil:
                size = self._keep_holding(position, own, size, is_held)
        return rows[:size]

    def rows_matching(self, rows: np.ndarray, field: int | None = None) -> np.ndarray:
        """Those of the rows in which one of the fields, or the given one, holds the pattern."""
        streams, given, size = self._streams, i64s(rows), len(rows)
        first: i64 = field or 0
        after: i64 = streams.fields if field is None else first + 1
        openings = cast(p_u8, zeroed(self._memory, 1 << 16, sizeof(u8)))
        reached = cast(p_u8, zeroed(self._memory, _RING * self._length, sizeof(u8)))
        self._mark_openings(openings)
        matching = new_i64s(size)
        found = i64s(matching)
        count: i64 = 0
        with cython.nogil:
            for place in range(size):
                later = given[min(place + 2 * _AHEAD, size - 1)] * streams.fields
                prefetch_span(address(streams.cells), later + first)
                soon = given[min(place + _AHEAD, size - 1)] * streams.fields
                start = span_of(address(streams.cells), soon + first).start
                for line in range(6):
                    prefetch(streams.data + start + 64 * line)
                cell = given[place] * streams.fields
                found[count] = given[place]
                count += self._is_in(cell + first, cell + after, openings, reached)
        return matching[:count]

    @cython.cfunc
    def _frequency(self, position: i64) -> i64:
        total: i64 = 0
        for step in range(self._count):
            if self._steps[step].first <= position < self._steps[step].after:
                total += self._postings.frequency(self._steps[step].term)
        return total

    @cython.cfunc
    def _rows_of_one(self, position: i64) -> np.ndarray:
        terms = [
            self._steps[step].term
            for step in range(self._count)
            if self._steps[step].first <= position < self._steps[step].after
        ]
        rows = self._postings.read(terms, self._rows)[0]
        if len(terms) == 1:
            return rows
        marks = np.zeros(self._rows, bool)
        marks[rows] = True
        return marks.nonzero()[0]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _keep_holding(self, position: i64, rows: p_i64, size: i64, is_held: p_u8) -> i64:
        memset(is_held, 0, size)
        shift = self._postings.shift
        for step in range(self._count):
            if self._steps[step].first <= position < self._steps[step].after:
                postings: PostingList = self._postings.list_of(self._steps[step].term)
                at: p_u32 = postings.first
                place: i64 = 0
                if blocks := self._steps[step].blocks:
                    for place in range(size):
                        is_held[place] |= holds(blocks, rows[place])
                    continue
                if postings.end - at < 8 * size:  # Then a merge is quicker than leaps.
                    while at < postings.end and place < size:
                        row: i64 = at[0] >> shift
                        wanted = rows[place]
                        is_held[place] |= row == wanted
                        at, place = at + (row <= wanted), place + (wanted <= row)
                    continue
                for place in range(size):
                    at = gallop(at, postings.end, cast(u64, rows[place]) << shift)
                    is_held[place] |= at < postings.end and at[0] >> shift == rows[place]
        kept: i64 = 0
        for place in range(size):
            rows[kept] = rows[place]
            kept += is_held[place]
        return kept

    @cython.cfunc
    def _mark_openings(self, openings: p_u8) -> cython.void:
        """A token that needs no second word right after it is marked as that too."""
        by_term, by_term_starts = self._streams.table.tokens_by_term
        tokens, lists = i32s(by_term), offsets_of(by_term_starts, len(by_term))
        for place in range(self._count):
            step = self._steps[place]
            span = span_of(address(lists), step.term if step.first < 2 else -1)
            for entry in range(span.start, span.end):
                token: i32 = tokens[entry]
                mark: u8 = _SECOND if step.first else _FIRST
                if step.first == 0 and (self._length == 1 or step.after > 1 or token >> 21):
                    mark |= _SECOND
                if self._is_joined(token, step.term):
                    mark |= _SECOND
                if token > 127:
                    second: i32 = token >> 7 & 127 | (128 if token >> 14 else 0)
                    openings[token & 127 | 128 | second << 8] |= mark
                for second in range(256 if token <= 127 else 0):
                    openings[token | second << 8] |= mark

    @cython.cfunc
    def _is_joined(self, token: i64, term: i64) -> cython.bint:
        """Whether the token has the term as a form that covers further tokens."""
        streams = self._streams
        span = span_of(address(streams.extras), token)
        for extra in range(span.start, span.end):
            if streams.extra_terms[extra] == term and streams.extra_widths[extra] > 1:
                return True
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_in(self, cell: i64, after: i64, openings: p_u8, reached: p_u8) -> cython.bint:
        """Whether one of these adjacent cells holds the pattern."""
        cells, data = address(self._streams.cells), self._streams.data
        span, end = span_of(cells, cell), span_of(cells, after - 1).end
        last_bytes = cython.declare(u8[33])
        for start in range(span.start, end, 29):  # The second word starts up to 3 bytes later.
            window = data + start
            if start + 33 > cells.values:
                window = cast(p_u8, memset(last_bytes, 0, 33))
                memcpy(window, data + start, cells.values - start)
            places = _openings_in(window, openings)
            while places:
                at = start + (trailing_zeros(places) >> 1)
                places &= places - 1
                while at >= span.end and cell + 1 < after:
                    cell += 1
                    span = span_of(cells, cell)
                is_a_token: cython.bint = at <= span.start or data[at - 1] < 128
                if at < span.end and is_a_token and self._starts_at(at, span.end, reached):
                    return True
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _starts_at(self, at: i64, end: i64, reached: p_u8) -> cython.bint:
        """For each token to come, `reached` marks the positions before which all has matched.

        It is a ring, and is left empty.
        """
        data, extras = self._streams.data, address(self._streams.extras)
        place: i64 = 0
        furthest: i64 = 0
        is_match: cython.bint = False
        reached[0] = True
        while place <= furthest:
            token: u32 = 0
            shift: u32 = 0
            is_whole: cython.bint = False
            while at < end and not is_whole:
                token |= cast(u32, data[at] & 127) << (shift & 31)
                is_whole, shift, at = data[at] < 128, shift + 7, at + 1
            if is_whole and token < self._streams.tokens:
                span = span_of(extras, token)
                for reading in range(span.start - 1, span.end):  # its term, and then its extras
                    is_own: cython.bint = reading < span.start
                    term: i64 = (
                        self._streams.token_terms[token]
                        if is_own
                        else self._streams.extra_terms[reading]
                    )
                    width: i64 = 1 if is_own else max(self._streams.extra_widths[reading], 1)
                    furthest_position: i64 = self._advance(term, place, width, reached)
                    if furthest_position:
                        furthest = max(furthest, place + width)
                    if furthest_position == self._length:
                        is_match |= width > 1 or self._has_prefix(token)
            memset(reached + (place & _RING - 1) * self._length, 0, self._length)
            place += 1
        return is_match

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _advance(self, term: i64, place: i64, width: i64, reached: p_u8) -> i64:
        """Take the steps that this term allows, and return the furthest position reached, or 0."""
        low: i64 = 0
        high = self._count
        while high - low > 8:  # A prefix may have a thousand terms.
            middle = (low + high) >> 1
            if self._steps[middle].term < term:
                low = middle + 1
            else:
                high = middle
        furthest: i64 = 0
        while low < self._count and self._steps[low].term <= term:
            step = self._steps[low]
            if step.term == term and reached[(place & _RING - 1) * self._length + step.first]:
                furthest = max(furthest, step.after)
                if step.after < self._length:
                    reached[(place + width & _RING - 1) * self._length + step.after] = True
            low += 1
        return furthest

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _has_prefix(self, token: i64) -> cython.bint:
        span = span_of(address(self._streams.forms.offsets), token)
        return span.end - span.start >= self._prefix_size and not memcmp(
            self._streams.forms.text + span.start, self._prefix_text, self._prefix_size
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _openings_in(window: p_u8, openings: p_u8) -> u64:
    """Bit 2n says that a first word may start at byte n, with a second close behind it."""
    low: u64 = 0
    high: u64 = 0
    for at in range(15, -1, -1):  # It takes no branch, and the two halves run side by side.
        low = 4 * low + openings[_pair(window + at)]
        high = 4 * high + openings[_pair(window + at + 16)]
    marks = low | high << 32
    return marks & _FIRSTS & (marks >> 1 | marks >> 3 | marks >> 5 | marks >> 7)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pair(data: p_u8) -> u64:
    return cast(u16, data[0] | data[1] << 8)


def mark_documents(marks: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    """Mark every row of the documents that have one of these rows. Their rows are adjacent."""
    found, given, own = bools(marks), i64s(rows), u64s(keys)
    size: i64 = min(len(marks), len(keys))
    for place in range(len(rows)):
        at = row = given[place]
        if 0 <= row < size and not found[row]:
            while at > 0 and own[at - 1] == own[row]:
                at -= 1
            while at < size and own[at] == own[row]:
                found[at] = True
                at += 1
