"""Find where a text has some terms, in one compiled pass that analyses few of its chunks.

A small table remembers, for each chunk, a signature of its terms. Only a chunk whose signature
covers that of a sought term is looked into.

In a large collection many chunks are new, so in English most are passed by without analysis: a word
holds the head of its stem, and a new chunk that holds the head of no sought term cannot match.

Chinese and Japanese do not repeat, so they gain nothing from a table. In a plain run, where each
character stands by itself for one, the terms are the ideographs and the pairs of characters.
"""

import sys
from collections.abc import Iterable
from typing import Any

import cython
import numpy as np
import regex
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.cpython.unicode import PyUnicode_AsUCS4Copy
from cython.cimports.indexer.analysis.scanning import Chunk
from cython.cimports.indexer.arrays.pointers import (
    i64,
    p_u32,
    p_u64,
    prefetch,
    u8,
    u32,
    u32s,
    u64,
    u64s,
)

from indexer.analysis.folding import UNSPACED
from indexer.analysis.tokens import EDGES, is_stop

_PLAIN_CHARACTER = regex.compile(r"[\u3400-\u4dbf\u4e00-\u9fffぁ-ゖァ-ヺー]")
# A run that touches one of these is part of something that needs analysing.
_CONTINUING_CHARACTER = regex.compile(rf"[{UNSPACED}\p{{M}}\p{{Cf}}\uff70\uff9e\uff9f]")

# What a character can be, as bits. Above them is the code point that a plain one stands for.
_KNOWN = cython.declare(cython.const[u32], 1)
_SEPARATOR = cython.declare(cython.const[u32], 2)
_EDGE = cython.declare(cython.const[u32], 4)
_PLAIN = cython.declare(cython.const[u32], 8)
_IDEOGRAPH = cython.declare(cython.const[u32], 16)
_CONTINUING = cython.declare(cython.const[u32], 32)

_BUCKET_BITS = cython.declare(cython.const[u32], 17)  # 8 MiB, touched only as it is used
_GOLDEN = cython.declare(u64, 0x9E3779B97F4A7C15)  # Knuth's multiplier


@cython.final
@cython.cclass
class Sought:
    """Terms to find. Each is known by its place among them."""

    numbers: dict
    _array: np.ndarray
    signatures: p_u64
    size: i64
    union: u64  # of the signatures
    # Filters, which may say yes in error: for heads, and for terms of one or two characters.
    heads: u8[4096]
    short_terms: u8[4096]

    def __init__(self, terms: Iterable[str]) -> None:
        self.numbers = {term: number for number, term in enumerate(terms)}
        self.size = len(self.numbers)
        self._array = np.zeros(self.size, np.uint64)
        self.signatures = u64s(self._array)
        for place, term in enumerate(self.numbers):
            self.signatures[place] = _signature(term)
            self.union |= self.signatures[place]
            self.heads[_filter_slot(_head(term))] = True
            if 0 < len(term) < 3:
                first: u64 = ord(term[0]) if len(term) == 2 else 0
                self.short_terms[_filter_slot(first << 32 | ord(term[-1]))] = True

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def may_be_in(self, signature: u64) -> cython.bint:
        shared = signature & self.union
        if shared & 0x1FFFFF and shared >> 21 & 0x1FFFFF and shared >> 42:
            for term in range(self.size):
                if not self.signatures[term] & ~signature:
                    return True
        return False

    @cython.cfunc
    @cython.exceptval(check=False)
    def may_start_in(self, text: cython.p_Py_UCS4, start: i64, end: i64) -> cython.bint:
        """Whether a chunk has more than ASCII, a padded number, or a head at a part's start."""
        latest: u64 = 0  # the last letters and digits, a byte each
        part_starts: u32 = 0  # a bit for each of those
        was_small = was_digit = cython.cast(cython.bint, False)
        for at in range(start, end):
            point: u32 = text[at]
            if point > 127:
                return True
            is_small, is_digit = ord("a") <= point <= ord("z"), ord("0") <= point <= ord("9")
            if is_small or is_digit or ord("A") <= point <= ord("Z"):
                latest = latest << 8 | point | 32
                continues = (is_small and was_small) or (is_digit and was_digit)
                if is_digit and part_starts & 1 and latest >> 8 & 0xFF == ord("0"):
                    return True  # It may have a term without that leading zero.
                part_starts = part_starts << 1 | (not continues)
                for earlier in range(4):
                    head = latest & cython.cast(u64, 0xFFFFFFFF) >> 24 - 8 * earlier
                    if part_starts >> earlier & 1 and self.heads[_filter_slot(head)]:
                        return True
            was_small, was_digit = is_small, is_digit
        return False


@cython.cfunc
def _head(term: str) -> u64:
    """Up to four characters, a byte each, that every English word with this term holds."""
    # Stemming makes "happi" of "happy", "hope" of "hoping" and "die" of "dying".
    letters = term if term.isalnum() else "".join(filter(str.isalnum, term))
    head = letters if is_stop(term) else letters[: -2 if letters.endswith("ie") else -1]
    return int.from_bytes((head or letters[:1]).encode()[:4])


@cython.cfunc
def _signature(term: Any) -> u64:
    """One bit in each third of a word. It holds within this process."""
    code, one = cython.cast(u64, cython.cast(i64, hash(term))), cython.cast(u64, 1)
    return one << code % 21 | one << 21 + (code >> 8) % 21 | one << 42 + (code >> 16) % 21


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _filter_slot(code: u64) -> u64:
    return code * _GOLDEN >> 52


@cython.final
@cython.cclass
class Scanner:
    """Threads may share one: it keeps the GIL while it reads or writes a bucket."""

    _tokenizer: Any
    _matches: Any
    _is_english: cython.bint
    _arrays: tuple
    _kinds: p_u32  # of each code point, worked out when it is first met
    _buckets: p_u64  # each with the keys of its four latest chunks, and then their signatures

    def __init__(self, tokenizer: Any, matches: Any, *, is_english: bool) -> None:
        """`matches` maps a chunk to the start, the end and the term of each match, in order."""
        self._tokenizer, self._matches, self._is_english = tokenizer, matches, is_english
        self._arrays = np.zeros(sys.maxunicode + 1, np.uint32), np.zeros(8 << _BUCKET_BITS, "u8")
        self._kinds, self._buckets = u32s(self._arrays[0]), u64s(self._arrays[1])

    def scan(self, text: Any, sought: Sought) -> list[tuple[int, int, int]]:
        """For each match in order: its start, its end, and the number of its term."""
        found: list[tuple[int, int, int]] = []
        size: i64 = len(text)
        points = PyUnicode_AsUCS4Copy(text)
        chunks = cython.declare(Chunk[64])  # cut ahead, while their buckets are fetched
        try:
            for at in range(size):
                if not self._kinds[points[at]]:
                    self._kinds[points[at]] = self._kind_of(text[at])
            at = 0
            while at < size:
                count: i64 = 0
                while count < 64 and at < size:
                    if self._kinds[points[at]] & _SEPARATOR:
                        at += 1
                    else:
                        at = self._cut(points, at, size, cython.address(chunks[count]))
                        count += 1
                for number in range(count):
                    chunk = chunks[number]
                    if not chunk.key:
                        self._look_into_run(points, chunk, sought, found)
                    elif self._may_match(points, chunk, sought):
                        self._look_into(text, chunk, sought, found)
        finally:
            PyMem_Free(points)
        return found

    def _kind_of(self, character: str) -> int:
        spaced = self._tokenizer.spaced(character)
        kind = _KNOWN | _SEPARATOR * (spaced == b" ") | _EDGE * (spaced in EDGES)
        if _CONTINUING_CHARACTER.match(character):
            kind |= _CONTINUING
        if _PLAIN_CHARACTER.match(character):
            term = self._tokenizer.tokens(spaced * 2)[0].term  # an ideograph, or else a pair
            kind |= _PLAIN | _IDEOGRAPH * (len(term) == 1) | ord(term[0]) << 8
        return kind

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _cut(
        self, text: cython.p_Py_UCS4, start: i64, size: i64, chunk: cython.pointer[Chunk]
    ) -> i64:
        """Fill in the chunk that starts here, and say where to go on."""
        chunk.start, chunk.end, chunk.key = start, self._end_of_plain_run(text, start, size), 0
        if chunk.end > start:
            return chunk.end
        code: u64 = 1
        at = start
        while at < size:
            kind = self._kinds[text[at]]
            if kind & (_SEPARATOR | _PLAIN) and (
                kind & _SEPARATOR or self._end_of_plain_run(text, at, size) > at
            ):
                break
            code = (code ^ cython.cast(u32, text[at])) * _GOLDEN
            at += 1
            # "word," has the terms of "word", but what follows a # decides whether it is C#.
            if not kind & _EDGE or at == start + 1 or text[at - 2] == "#":
                chunk.key, chunk.end = code, at
        chunk.key = (chunk.key ^ chunk.key >> 32) * _GOLDEN | 1
        prefetch(self._bucket(chunk.key))
        prefetch(self._bucket(chunk.key) + 7)
        return at

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _end_of_plain_run(self, text: cython.p_Py_UCS4, start: i64, size: i64) -> i64:
        """Or `start`, if no plain run starts there."""
        kinds, end = self._kinds, start
        if not kinds[text[start]] & _PLAIN or (start and kinds[text[start - 1]] & _CONTINUING):
            return start
        while end < size and kinds[text[end]] & _PLAIN:
            end += 1
        return start if end - start < 2 or (end < size and kinds[text[end]] & _CONTINUING) else end

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _bucket(self, key: u64) -> p_u64:
        return self._buckets + 8 * (key >> 64 - _BUCKET_BITS)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _may_match(self, text: cython.p_Py_UCS4, chunk: Chunk, sought: Sought) -> cython.bint:
        bucket = self._bucket(chunk.key)
        for place in range(4):
            if bucket[place] == chunk.key:
                return sought.may_be_in(bucket[place + 4])
        return not self._is_english or sought.may_start_in(text, chunk.start, chunk.end)

    @cython.cfunc
    def _look_into(self, text: Any, chunk: Chunk, sought: Sought, found: list) -> cython.void:
        signature: u64 = 0
        for start, end, term in self._matches[text[chunk.start : chunk.end].encode()]:
            signature |= _signature(term)
            if (number := sought.numbers.get(term)) is not None:
                found.append((chunk.start + start, chunk.start + end, number))
        bucket = self._bucket(chunk.key)
        if chunk.key not in (bucket[0], bucket[1], bucket[2], bucket[3]):
            for place in range(7, 0, -1):
                bucket[place] = bucket[place - 1]
            bucket[0], bucket[4] = chunk.key, signature

    @cython.cfunc
    def _look_into_run(
        self, text: cython.p_Py_UCS4, run: Chunk, sought: Sought, found: list
    ) -> cython.void:
        for at in range(run.start, run.end):
            first: u64 = self._kinds[text[at]] >> 8
            if self._kinds[text[at]] & _IDEOGRAPH and sought.short_terms[_filter_slot(first)]:
                _note(found, at, chr(first), sought)
            if at + 1 < run.end:
                second = self._kinds[text[at + 1]] >> 8
                if sought.short_terms[_filter_slot(first << 32 | second)]:
                    _note(found, at, chr(first) + chr(second), sought)


@cython.cfunc
def _note(found: list, start: i64, term: str, sought: Sought) -> cython.void:
    if term in sought.numbers:
        found.append((start, start + len(term), sought.numbers[term]))
