"""What an unfinished word needs of a segment: its terms, and their postings as one."""

from typing import Any

import cython
import numpy as np
from cython import address, cast, sizeof
from cython.cimports.indexer.arrays.pointers import (
    f32,
    f32s,
    i32,
    i64,
    i64s,
    new_f32s,
    p_i32,
    p_u8,
    p_u16,
    p_u64,
    room,
    span_of,
    trailing_zeros,
    u16,
    u32,
    u32s,
    u64,
    zeroed,
)
from cython.cimports.indexer.arrays.strings import Strings
from cython.cimports.indexer.index.postings import Postings
from cython.cimports.indexer.index.stored_streams import StoredStreams
from cython.cimports.libc.string import memcmp

from indexer.analysis.tokens import STOP_MARK

_STOP_MARK = cython.declare(i32, ord(STOP_MARK))
_SHORT_FIELD = cython.declare(i64, 96)  # bytes of tokens, which is about 50 words
_IN_TITLE = cython.declare(i64, 3)
_AFTER_STOP_WORD = cython.declare(f32, 0.75)  # as "hobbit" starts "The Hobbit"
_FURTHER_ON = cython.declare(f32, 0.35)


def terms_starting_with(segment: Any, start: str) -> np.ndarray:
    """The numbers of those terms, stop words included."""
    vocabulary, order = segment.vocabulary, segment.terms_in_order
    ranges = [
        order[_bound(vocabulary, order, sought, 0) : _bound(vocabulary, order, sought, 1)]
        for sought in (_utf8(start), _utf8(STOP_MARK + start))
    ]
    return np.concatenate(ranges) if len(ranges[1]) else ranges[0]


def merged_postings(postings: Postings, terms: np.ndarray, rows: i64) -> np.ndarray:
    """A posting for each row that holds one of the terms, with the highest of their counts."""
    memory: list = []
    codes = cast(p_u16, zeroed(memory, rows, sizeof(u16)))
    held = cast(p_u64, zeroed(memory, rows // 64, sizeof(u64)))
    numbers, shift, count = i64s(terms), postings.shift, len(terms)
    size: i64 = 0
    with cython.nogil:
        for term in range(count):
            own = postings.list_of(numbers[term])
            for place in range(own.end - own.first):
                row: i64 = min(own.first[place] >> shift, rows - 1)
                size += not held[row >> 6] >> (row & 63) & 1
                held[row >> 6] |= cast(u64, 1) << (row & 63)
                codes[row] = max(codes[row], own.first[place] & ((1 << shift) - 1))
    merged = np.empty(size, np.uint32)
    entries = u32s(merged)
    for word in range(rows // 64 + 1):
        while held[word]:
            row = 64 * word + trailing_zeros(held[word])
            entries[0] = cast(u32, row) << shift | codes[row]
            entries += 1
            held[word] &= held[word] - 1
    return merged


def completions_held(
    streams: StoredStreams, rows: np.ndarray, start: str
) -> tuple[list, list, list]:
    """The terms of these rows' words that start so. For each row, also the first such term, or "",
    and how often the row has it, where a title counts more."""
    vocabulary: Strings = streams.table.vocabulary
    sought, wanted = _utf8(start), i64s(rows)
    text: p_u8 = sought
    found: set = set()
    memory: list = []
    firsts, counts = [], []
    size: i64 = len(sought)
    capacity: i64 = 1024
    tokens = cast(p_i32, room(memory, capacity, sizeof(i32)))
    for place in range(len(rows)):
        first: i64 = -1
        count: i64 = 0
        for field in range(streams.fields):
            cell = wanted[place] * streams.fields + field
            span = span_of(address(streams.cells), cell)
            if span.end - span.start > capacity:
                capacity = 2 * (span.end - span.start)
                tokens = cast(p_i32, room(memory, capacity, sizeof(i32)))
            for at in range(streams.decode(cell, tokens)):
                if not _compare(streams.forms, tokens[at], text, size):
                    term: i64 = streams.token_terms[tokens[at]]
                    if term != first:
                        found.add(term)
                    first = term if first < 0 else first
                    count += (term == first) * (1 if field else _IN_TITLE)
        firsts.append(first)
        counts.append(count)
    terms = dict(zip(found, vocabulary.take(found), strict=True))
    return list(terms.values()), [terms.get(number, "") for number in firsts], counts


def field_starts(
    streams: StoredStreams, rows: np.ndarray, forms: list, weights: list
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how well one of its short fields starts with these words, the last unfinished.

    It is the field's weight if it starts with them, and less if they stand together further on.
    The second array has a hash of the title, or of as much of another field as makes a name.
    """
    vocabulary: Strings = streams.table.vocabulary
    typed: bytes = _utf8(" ".join(forms))
    text: p_u8 = typed
    wanted, values = i64s(rows), new_f32s(len(rows))
    found, size, count = f32s(values), len(typed), len(rows)
    words: i64 = len(forms)
    hashes = np.zeros(count, np.uint32)
    hashed = u32s(hashes)
    tokens = cython.declare(i32[96])
    for field in range(min(streams.fields, len(weights))):
        weight: f32 = weights[field]
        for place in range(count if weight else 0):
            cell = wanted[place] * streams.fields + field
            span = span_of(address(streams.cells), cell)
            if span.end - span.start > _SHORT_FIELD:
                continue
            length = streams.decode(cell, tokens)
            for first in range(length):
                if _spells(streams.forms, tokens + first, length - first, text, size):
                    share: f32 = _FURTHER_ON if first else 1
                    term = span_of(address(vocabulary.offsets), streams.token_terms[tokens[0]])
                    if first == 1 and vocabulary.text[term.start] == _STOP_MARK:
                        share = _AFTER_STOP_WORD
                    if weight * share > found[place]:
                        found[place] = weight * share
                        named = min(max(first + words, 2), length) if field else length
                        hashed[place] = _hash(streams.forms, tokens, named)
                    break
    return values, hashes


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _hash(forms: Strings, tokens: p_i32, count: i64) -> u32:
    value: u32 = 0
    for place in range(count):
        span = span_of(address(forms.offsets), tokens[place])
        for at in range(span.start, span.end):
            value = value * 31 + forms.text[at]
    return value


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _spells(forms: Strings, tokens: p_i32, count: i64, text: p_u8, size: i64) -> cython.bint:
    """Whether the tokens' forms, with spaces between them, start with the text."""
    for place in range(count):
        span = span_of(address(forms.offsets), tokens[place])
        length = span.end - span.start
        if forms.text[span.start] != text[0]:
            return False
        if memcmp(forms.text + span.start, text, min(length, size)):
            return False
        if size <= length or text[length] != 32:
            return size <= length
        text, size = text + length + 1, size - length - 1
    return False


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compare(strings: Strings, number: i64, sought: p_u8, size: i64) -> i64:
    """0 if the string starts with these bytes, and else below or above 0 as the string is."""
    span = span_of(address(strings.offsets), number)
    for place in range(size):
        if span.start + place == span.end:
            return -1
        if strings.text[span.start + place] != sought[place]:
            return 1 if strings.text[span.start + place] > sought[place] else -1
    return 0


@cython.cfunc
def _bound(strings: Strings, order: np.ndarray, sought: bytes, least: i64) -> i64:
    """The first place in the order at which `_compare` gives at least `least`."""
    numbers = i64s(order)
    low: i64 = 0
    high: i64 = len(order)
    while low < high:
        middle = (low + high) >> 1
        if _compare(strings, numbers[middle], sought, len(sought)) < least:
            low = middle + 1
        else:
            high = middle
    return low


@cython.cfunc
def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
