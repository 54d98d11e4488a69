"""Texts to streams of token numbers, with each distinct chunk analysed only once."""

from collections.abc import Iterable
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.bytearray import (
    PyByteArray_AS_STRING,
    PyByteArray_GET_SIZE,
    PyByteArray_Resize,
)
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.indexer.analysis.numbering import Key, Slot
from cython.cimports.indexer.arrays.pointers import (
    Offsets,
    f32s,
    i32,
    i32s,
    i64,
    i64s,
    leading_zeros,
    offsets_of,
    p_i32,
    p_i64,
    p_u8,
    prefetch,
    span_of,
    u8,
    u64,
    u64s,
)
from cython.cimports.libc.string import memcmp, memcpy

from indexer.analysis.tokens import EDGES, Token
from indexer.arrays.ragged import gather
from indexer.arrays.strings import Strings

_MOST_CHUNK_BYTES = 1 << 27  # Chinese sentences are chunks too, and they do not come again
_IS_EDGE = cython.declare(u8[256], [byte in EDGES for byte in range(256)])
_GOLDEN = cython.declare(u64, 0x9E3779B97F4A7C15)  # Knuth's multiplier


@cython.final
@cython.cclass
class _Buffer:
    """Bytes that grow at the end."""

    memory: bytearray
    data: p_u8
    size: i64

    def __init__(self) -> None:
        self.memory = bytearray()
        self.data = cython.cast(p_u8, PyByteArray_AS_STRING(self.memory))

    @cython.cfunc
    @cython.inline
    def room(self, size: i64) -> p_u8:
        """Add this many bytes, and say where they are."""
        if self.size + size > PyByteArray_GET_SIZE(self.memory):
            PyByteArray_Resize(self.memory, (self.size + size) * 5 // 4)
            self.data = cython.cast(p_u8, PyByteArray_AS_STRING(self.memory))
        self.size += size
        return self.data + self.size - size

    @cython.cfunc
    @cython.inline
    def add_i32(self, value: i32) -> cython.void:
        memcpy(self.room(4), cython.address(value), 4)

    def view(self, kind: Any) -> np.ndarray:
        """The buffer cannot grow while this exists."""
        return np.frombuffer(self.memory, np.uint8, self.size).view(kind)


@cython.final
@cython.cclass
class _Rows:
    """A growing list of byte strings."""

    values: _Buffer
    ends: _Buffer
    count: i64

    def __init__(self) -> None:
        self.values, self.ends, self.count = _Buffer(), _Buffer(), -1
        self.end_row()

    @cython.cfunc
    def end_row(self) -> cython.void:
        memcpy(self.ends.room(8), cython.address(self.values.size), 8)
        self.count += 1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def start(self, row: i64) -> i64:
        return cython.cast(p_i64, self.ends.data)[row]

    def take(self, rows: np.ndarray, kind: Any) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, as a ragged array of this type."""
        starts = self.ends.view(np.int64) // np.dtype(kind).itemsize
        return gather(self.values.view(kind), starts, rows)

    @property
    def nbytes(self) -> int:
        return self.values.size + self.ends.size


@cython.final
@cython.cclass
class _Distinct:
    """Numbers byte strings as they come."""

    rows: _Rows
    table: np.ndarray
    slots: cython.pointer[Slot]  # with open addressing
    mask: i64
    shift: i64  # Only a product's highest bits depend on all of a code's.

    def __init__(self) -> None:
        self.rows = _Rows()
        self._make_slots(256)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def first_slot(self, code: u64) -> i64:
        return code * _GOLDEN >> self.shift

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def number(self, key: Key) -> i32:
        place, size = self.first_slot(key.code), cython.cast(i32, min(key.size, 1 << 30)) + 1
        while self.slots[place].size:
            slot = self.slots[place]
            if slot.code == key.code and slot.size == size and self._is_row(key, slot.number):
                return slot.number
            place = place + 1 & self.mask
        self.slots[place] = Slot(key.code, size, self.rows.count)
        memcpy(self.rows.values.room(key.size), key.text, key.size)
        self.rows.end_row()
        if 3 * self.rows.count > 2 * self.mask:
            self._double()
        return self.rows.count - 1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _is_row(self, key: Key, row: i32) -> cython.bint:
        if key.size <= 8:
            return True
        start, end = self.rows.start(row), self.rows.start(row + 1)
        text = self.rows.values.data + start
        return end - start == key.size and not memcmp(text, key.text, key.size)

    @cython.cfunc
    def _make_slots(self, count: i64) -> cython.void:
        self.table, self.mask = np.zeros(2 * count, np.uint64), count - 1
        self.shift = leading_zeros(self.mask)
        self.slots = cython.cast(cython.pointer[Slot], u64s(self.table))

    @cython.cfunc
    def _double(self) -> cython.void:
        table, slots, count = self.table, self.slots, self.mask + 1
        self._make_slots(2 * count)
        for old in range(count):
            if slots[old].size:
                place = self.first_slot(slots[old].code)
                while self.slots[place].size:
                    place = place + 1 & self.mask
                self.slots[place] = slots[old]
        del table  # only now, since it holds the old slots

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.table.nbytes


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(text: p_u8, size: i64) -> Key:
    code: u64 = 0
    for place in range(size):
        code = code << 8 | text[place] if size <= 8 else (code ^ text[place]) * _GOLDEN
    return Key(text, size, code)


@cython.final
@cython.cclass
class TokenTable:
    """Distinct tokens, and the words that are their forms and terms, numbered as they come."""

    _words: _Distinct
    # A key holds 32-bit numbers: the form, the term, and then each extra and its width.
    _tokens: _Distinct
    _fields: _Buffer

    def __init__(self) -> None:
        self._words, self._tokens, self._fields = _Distinct(), _Distinct(), _Buffer()

    def __len__(self) -> int:
        return self._tokens.rows.count

    @property
    def words(self) -> int:
        return self._words.rows.count

    @property
    def nbytes(self) -> int:
        return self._words.nbytes + self._tokens.nbytes

    def number(self, tokens: Iterable[Token]) -> np.ndarray:
        """Each token's number. Those that are new are added."""
        return np.array([self.number_one(token) for token in tokens], np.int32)

    @cython.cfunc
    @cython.exceptval(-1)
    def number_one(self, token: Any) -> i32:
        form, term, extras, widths = token[0], token[1], token[2], token[3]
        key, word = self._fields, self._number_word(form)
        key.size = 0
        key.add_i32(word)
        key.add_i32(word if term == form else self._number_word(term))
        for extra in range(len(extras)):
            key.add_i32(self._number_word(extras[extra]))
            key.add_i32(widths[extra])
        return self._tokens.number(_key(key.data, key.size))

    @cython.cfunc
    @cython.exceptval(-1)
    def _number_word(self, word: Any) -> i32:
        size: cython.Py_ssize_t = 0
        text = cython.cast(p_u8, PyUnicode_AsUTF8AndSize(word, cython.address(size)))
        return self._words.number(_key(text, size))

    def strings(self, words: np.ndarray) -> Strings:
        text, starts = self._words.rows.take(words, np.uint8)
        return Strings({"bytes": text, "offsets": starts})

    def fields_of(self, tokens: np.ndarray) -> tuple[np.ndarray, ...]:
        """Their forms and terms; and their extras, widths and row starts, as a ragged array."""
        keys, starts = self._tokens.rows.take(tokens, np.int32)
        pairs, firsts = keys.reshape(-1, 2), starts // 2
        extras, widths = np.delete(pairs, firsts[:-1], axis=0).T
        forms, terms = pairs[firsts[:-1]].T
        return forms, terms, extras, widths, firsts - np.arange(len(firsts))


@cython.final
@cython.cclass
class TokenNumbering:
    """It grows quicker as it learns a collection's words. One thread uses it at a time."""

    table = cython.declare(TokenTable, visibility="readonly")
    _tokenizer: Any
    _chunks: _Distinct
    _tokens: _Rows  # of each chunk

    def __init__(self, tokenizer: Any) -> None:
        self.table, self._tokenizer = TokenTable(), tokenizer
        self._chunks, self._tokens = _Distinct(), _Rows()

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self._chunks.nbytes + self._tokens.nbytes

    def number(self, texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of all the texts, as numbers in `table`, and how many each text has."""
        if self._chunks.nbytes + self._tokens.nbytes > _MOST_CHUNK_BYTES:
            self._chunks, self._tokens = _Distinct(), _Rows()  # The tokens keep their numbers.
        chunks, spaced = _Rows(), self._tokenizer.spaced
        for text in texts:
            if text:
                self._number_chunks(bytearray(spaced(text)), chunks.values)
            chunks.end_row()
        self._analyze_new_chunks()
        return self._tokens_of(chunks)

    @cython.cfunc
    def _number_chunks(self, spaced: bytearray, numbers: _Buffer) -> cython.void:
        text, size = cython.cast(p_u8, PyByteArray_AS_STRING(spaced)), len(spaced)
        known = self._chunks
        ahead = cython.declare(Key[32])  # cut while their slots are fetched
        after: i64 = 0
        while after < size:
            count: i64 = 0
            while after < size and count < 32:
                start = after
                while after < size and text[after] != ord(" "):
                    after += 1
                if after > start:
                    ahead[count] = _chunk_key(text + start, after - start)
                    prefetch(known.slots + known.first_slot(ahead[count].code))
                    count += 1
                after += 1
            for chunk in range(count):
                numbers.add_i32(known.number(ahead[chunk]))

    @cython.cfunc
    def _analyze_new_chunks(self) -> cython.void:
        rows, analyze = self._chunks.rows, self._tokenizer.tokens
        for row in range(self._tokens.count, rows.count):
            text = cython.cast(cython.p_char, rows.values.data + rows.start(row))
            chunk = PyBytes_FromStringAndSize(text, rows.start(row + 1) - rows.start(row))
            for token in analyze(chunk):
                self._tokens.values.add_i32(self.table.number_one(token))
            self._tokens.end_row()

    @cython.cfunc
    def _tokens_of(self, chunks: _Rows) -> tuple:
        known, tokens, counts = self._tokens, _Buffer(), np.zeros(chunks.count, np.int64)
        numbers, sizes = cython.cast(p_i32, chunks.values.data), i64s(counts)
        each, last = (
            cython.cast(p_i32, known.values.data),
            chunks.values.size // 4 - 1,
        )
        for text in range(chunks.count):
            before = tokens.size
            for place in range(chunks.start(text) // 4, chunks.start(text + 1) // 4):
                prefetch(known.values.data + known.start(numbers[min(place + 8, last)]))
                chunk = numbers[place]
                for token in range(known.start(chunk) // 4, known.start(chunk + 1) // 4):
                    tokens.add_i32(each[token])
            sizes[text] = (tokens.size - before) // 4
        return tokens.view(np.int32), counts


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _chunk_key(text: p_u8, size: i64) -> Key:
    """The chunks "word", "word," and "Word" are one, as their tokens are."""
    is_dotted = size > 1 and text[0] == ord(".") and ord("a") <= text[1] | 32 <= ord("z")  # .NET
    while size > 1 and _IS_EDGE[text[0]] and not is_dotted:
        text, size = text + 1, size - 1
    # What follows a # decides whether it ends a name such as C#.
    while size > 1 and _IS_EDGE[text[size - 1]] and text[size - 2] != ord("#"):
        size -= 1
    if ord("A") <= text[0] <= ord("Z"):
        small: i64 = 1
        while small < size and ord("a") <= text[small] <= ord("z"):
            small += 1
        if small == size:
            text[0] += ord("a") - ord("A")
    return _key(text, size)


def in_order_of_appearance(stream: np.ndarray, size: i64) -> np.ndarray:
    """Those of the numbers below `size` that occur."""
    order, marks = np.zeros(size, np.int32), np.zeros(size, np.int32)
    numbers, found, is_seen = i32s(stream), i32s(order), i32s(marks)
    length: i64 = len(stream)
    count: i64 = 0
    with cython.nogil:
        for place in range(length):
            number = numbers[place]
            if 0 <= number < size and not is_seen[number]:
                found[count], is_seen[number] = number, True
                count += 1
    return order[:count]


@cython.final
@cython.cclass
class TermCounter:
    """Counts terms in a stream of tokens, given a ragged array of each token's terms."""

    _arrays: tuple
    _tokens: p_i32
    _cells: Offsets  # where each field of each passage starts
    _fields: i64
    _terms: p_i32
    _terms_of_token: Offsets
    _width: i64

    def __init__(self, stream: tuple, fields: i64, terms: tuple, width: i64) -> None:
        if len(terms[0]) and terms[0].view(np.uint32).max() >= width:
            raise ValueError(f"a token has a term that is not among the {width} known")
        self._arrays, self._fields, self._width = (stream, terms), fields, width
        self._tokens, self._cells = i32s(stream[0]), offsets_of(stream[1], len(stream[0]))
        self._terms, self._terms_of_token = i32s(terms[0]), offsets_of(terms[1], len(terms[0]))

    def frequencies(self) -> np.ndarray:
        """How many passages hold each term."""
        both = np.zeros((self._width, 2), np.int32)  # the frequency, and the last holder plus 1
        tally = i32s(both)
        with cython.nogil:
            for cell in range(self._cells.rows):
                holder, span = cell // self._fields + 1, span_of(cython.address(self._cells), cell)
                for place in range(span.start, span.end):
                    own = span_of(cython.address(self._terms_of_token), self._tokens[place])
                    for entry in range(own.start, own.end):
                        term = tally + 2 * self._terms[entry]
                        term[0], term[1] = term[0] + (term[1] != holder), holder
        return both[:, 0].copy()

    def counts(self, field_weights: Iterable[float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, columns and row starts of a matrix of passages by terms."""
        size, passages = self.frequencies().sum(), self._cells.rows // self._fields
        found = np.zeros(size, np.float32), np.zeros(size, np.int32), np.zeros(passages + 1, "i8")
        given = np.array(field_weights, np.float32).reshape(self._fields)
        latest = np.full(self._width, -1, np.int64)  # each term's last entry
        values, columns, starts = f32s(found[0]), i32s(found[1]), i64s(found[2])
        weights, entry_of = f32s(given), i64s(latest)
        count: i64 = 0
        with cython.nogil:
            for cell in range(passages * self._fields):
                row, weight = cell // self._fields, weights[cell % self._fields]
                span = span_of(cython.address(self._cells), cell)
                for place in range(span.start, span.end if weight else span.start):
                    own = span_of(cython.address(self._terms_of_token), self._tokens[place])
                    for entry in range(own.start, own.end):
                        term = self._terms[entry]
                        if entry_of[term] < starts[row]:
                            entry_of[term], columns[count] = count, term
                            count += 1
                        values[entry_of[term]] += weight
                starts[row + 1] = count
        return found[0][:count], found[1][:count], found[2]
