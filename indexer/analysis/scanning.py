"""Find a query's terms in a text with one compiled pass, in any language.

The pass cuts the text into chunks and looks each one up in a hash table that holds its terms and
their offsets. Python analyses only the chunks that the table has not met yet.

In a large collection many chunks are new, so in English most are passed by without analysis: a word
holds the head of its stem, and a new chunk that holds the head of no sought term cannot match.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import regex

from indexer.analysis import plain_runs
from indexer.analysis.tokenizer import Tokenizer
from indexer.analysis.tokens import EDGES, Match, is_stop
from indexer.compiling import compiled, inlined, prefetch, subroutine

# What a character can be, as bits.
_SEPARATOR, _EDGE, _PLAIN, _IDEOGRAPH, _CONTINUING = 1, 2, 4, 8, 16
_HASH_SIGN, _DIGIT_0, _DIGIT_9, _SMALL_A, _SMALL_Z = b"#09az"
_LOWER = 32  # the bit that makes an ASCII letter small
_HEAD = 4  # characters, of a byte each

# The table has a row for each term of a chunk. A row's key is the chunk's hash, moved on by one
# step for each earlier term. Its place packs how many terms follow, the start and the end.
_KEY, _CODE, _PLACE = 0, 1, 2
_ROWS = 1 << 19  # 12 MiB
_STEP = 0x2545F4914F6CDD1E  # even, so that every key is odd and none is that of an empty row
_BITS = 21  # of a code point, and of each part of a place
_LARGEST = (1 << _BITS) - 1
_NO_TERM = 0  # the code in the one row of a chunk that has none


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def term_codes(terms: Iterable[str]) -> np.ndarray:
    """For each term, the numbers by which a scan knows it and its head."""
    return np.array([n for term in terms for n in _codes(term)], np.int64).reshape(-1, 2)


@functools.lru_cache(4096)
def _codes(term: str) -> tuple[int, int]:
    # Stemming makes "happi" of "happy", "hope" of "hoping" and "die" of "dying".
    letters = "".join(filter(str.isalnum, term))
    head = letters if is_stop(term) else letters[: -2 if letters.endswith("ie") else -1]
    return _code(term), int.from_bytes((head or letters[:1]).encode()[:_HEAD])


def _code(term: str) -> int:
    """A number for the term within this process. The kernel can make that of a short one itself."""
    if len(term) == 2:
        return ord(term[0]) << _BITS | ord(term[1])
    return ord(term) if len(term) == 1 else hash(term)


class Scanner:
    """Threads may share one: its kernels keep the GIL, so none sees a chunk half stored."""

    def __init__(
        self, tokenizer: Tokenizer, analyse: Callable[[bytes], Sequence[Match]], *, is_english: bool
    ) -> None:
        self._spaced, self._analyse, self._is_english = tokenizer.spaced, analyse, is_english
        self._kinds = _kinds_of_characters(tokenizer)
        self._table = np.zeros((_ROWS, 3), np.int64)
        self._used = np.zeros(1, np.int64)

    def scan(self, text: str, points: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
        """For each match in order: its start, its end, and its term's place in `codes`.

        None if the text is too long, or the table was emptied to make room for its chunks.
        """
        if len(text) > _LARGEST:
            return None
        chunks = _cut(points, self._kinds, self._table)
        room, has_learnt = len(text) // 4, False
        while True:
            found = np.empty((room, 3), np.int64)
            count, unknown = _look_up(
                points, chunks, self._kinds, self._table, codes, self._is_english, found
            )
            if len(unknown):
                if has_learnt:
                    return None
                self._learn(text, unknown)
                has_learnt = True
            elif count <= room:
                return found[:count]
            room = max(room, count)

    def _learn(self, text: str, chunks: np.ndarray) -> None:
        rows: list[int] = []
        for key, (start, end) in {key: span for *span, key in chunks.tolist()}.items():
            matches = sorted(self._analyse(self._spaced(text[start:end])))
            for number, match in enumerate(matches, 1):
                place = ((len(matches) - number) << _BITS | match.start) << _BITS | match.end
                rows += (key, _code(match.term), place)
                key = _next_key(key)
            if not matches:
                rows += (key, _NO_TERM, 0)
        _store(np.array(rows, np.int64).reshape(-1, 3), self._table, self._used)


def _kinds_of_characters(tokenizer: Tokenizer) -> np.ndarray:
    points = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    points[0xD800:0xE000] = ord(" ")  # A lone surrogate parts words, as a space does.
    characters = points.tobytes().decode("utf-32-le")
    kinds = np.zeros(len(points), np.uint8)
    kinds[code_points(tokenizer.spaced(characters).decode()) == ord(" ")] = _SEPARATOR
    kinds[list(EDGES)] |= _EDGE
    for kind, pattern in (
        (_PLAIN, plain_runs.PLAIN),
        (_IDEOGRAPH, plain_runs.IDEOGRAPH),
        (_CONTINUING, plain_runs.CONTINUING),
    ):
        for run in regex.finditer(f"{pattern}+", characters):
            kinds[run.start() : run.end()] |= kind
    return kinds


@compiled(brief=True)
def _cut(text: np.ndarray, kinds: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The start, the end and the key of each chunk. A plain run counts as one, with the key 0."""
    chunks = np.empty((2 * len(text) // 3 + 1, 3), np.int64)
    count = at = 0
    while at < len(text):
        start, kind = at, kinds[text[at]]
        if kind & _SEPARATOR:
            at += 1
            continue
        key, end = 0, _end_of_plain_run(text, kinds, at) if kind & _PLAIN else at
        if end > start:
            at = end
        else:
            code = so_far = np.uint64(0xCBF29CE484222325)
            while at < len(text):
                point = text[np.uint64(at)]
                kind = kinds[point]
                if kind & (_SEPARATOR | _PLAIN) and (
                    kind & _SEPARATOR or _end_of_plain_run(text, kinds, at) > at
                ):
                    break
                so_far = (so_far ^ np.uint64(point)) * np.uint64(0x100000001B3)  # FNV
                at += 1
                # "word," has the terms of "word", but what follows a # decides whether it is C#.
                if not kind & _EDGE or at == start + 1 or text[at - 2] == _HASH_SIGN:
                    code, end = so_far, at
            code = (code ^ code >> np.uint64(32)) * np.uint64(0x2545F4914F6CDD1D)
            key = int(np.int64(code >> np.uint64(2))) | 1
            prefetch(table, 3 * (key >> 32 & len(table) - 1))
        chunks[count, 0], chunks[count, 1], chunks[count, 2] = start, end, key
        count += 1
    return chunks[:count]


@compiled(brief=True)
def _look_up(
    text: np.ndarray,
    chunks: np.ndarray,
    kinds: np.ndarray,
    table: np.ndarray,
    codes: np.ndarray,
    is_english: bool,
    found: np.ndarray,
) -> tuple[int, np.ndarray]:
    """How many matches there are, and the chunks that the table lacks and that may hold more.

    `found` gets as many of the matches as it has room for.
    """
    terms, heads = _numbered(codes, 0), _numbered(codes, 1)
    unknown = np.empty((len(chunks), 3), np.int64)
    count = missing = 0
    for chunk in range(len(chunks)):
        start, end, key = chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2]
        if not key:
            for at in range(start, end):
                code = np.int64(text[at])
                if kinds[code] & _IDEOGRAPH:
                    count = _note(found, count, at, at + 1, _number_of(terms, code))
                if at + 1 < end:
                    code = code << _BITS | np.int64(text[at + 1])
                    count = _note(found, count, at, at + 2, _number_of(terms, code))
        while key:
            row = _row_of(table, key)
            if table[row, _KEY] != key:
                if not is_english or _may_match(text, start, end, heads):
                    unknown[missing, 0], unknown[missing, 1], unknown[missing, 2] = start, end, key
                    missing += 1
                break
            place, number = table[row, _PLACE], _number_of(terms, table[row, _CODE])
            if number >= 0:
                first, after = start + (place >> _BITS & _LARGEST), start + (place & _LARGEST)
                count = _note(found, count, first, after, number)
            key = _next_key(key) if place >> 2 * _BITS else 0
    return count, unknown[:missing]


@compiled(brief=True)
def _store(rows: np.ndarray, table: np.ndarray, used: np.ndarray) -> None:
    """A table that would be over half full is emptied first."""
    if len(rows) > len(table) // 2:
        return
    if used[0] + len(rows) > len(table) // 2:
        used[0] = 0
        for row in range(len(table)):
            table[row, _KEY] = 0
    used[0] += len(rows)
    for new in range(len(rows)):
        row = _row_of(table, rows[new, _KEY])
        for column in range(3):
            table[row, column] = rows[new, column]


@inlined
def _end_of_plain_run(text: np.ndarray, kinds: np.ndarray, start: int) -> int:
    """Or `start`, if no plain run starts there."""
    if start and kinds[text[start - 1]] & _CONTINUING:
        return start
    end = start
    while end < len(text) and kinds[text[end]] & _PLAIN:
        end += 1
    is_continued = end < len(text) and kinds[text[end]] & _CONTINUING != 0
    return start if end - start < 2 or is_continued else end


@inlined
def _may_match(text: np.ndarray, start: int, end: int, heads: np.ndarray) -> bool:
    """Whether a chunk has more than ASCII, or a head where one of its parts could start."""
    latest = part_starts = 0  # the last letters and digits, and a bit for each
    was_small = was_digit = False
    for at in range(start, end):
        point = int(np.int64(text[at]))
        if point > 127:
            return True
        is_small, is_digit = _SMALL_A <= point <= _SMALL_Z, _DIGIT_0 <= point <= _DIGIT_9
        if is_digit or _SMALL_A <= point | _LOWER <= _SMALL_Z:
            latest = (latest << 8 | point | _LOWER) % (1 << 8 * _HEAD)
            continues = (is_small and was_small) or (is_digit and was_digit)
            part_starts = (2 * part_starts + (0 if continues else 1)) % (1 << _HEAD)
            for earlier in range(_HEAD):
                head = latest % (256 << 8 * earlier)
                if part_starts >> earlier & 1 and _number_of(heads, head) >= 0:
                    return True
        was_small, was_digit = is_small, is_digit
    return False


@inlined
def _next_key(key: int) -> int:
    return (key + _STEP) % (1 << 62)


@inlined
def _row_of(table: np.ndarray, key: int) -> int:
    """The row that has the key, or the empty one that would take it."""
    row = key >> 32 & len(table) - 1
    while table[row, _KEY] != key and table[row, _KEY]:
        row = row + 1 & len(table) - 1
    return row


@subroutine
def _numbered(codes: np.ndarray, column: int) -> np.ndarray:
    """A sparse hash table, in which a row is a code and its place among the codes, plus 1."""
    size = 256
    while size < 16 * len(codes):
        size *= 2
    numbered = np.zeros((size, 2), np.int64)
    for number in range(len(codes)):
        slot = _slot_of(numbered, codes[number, column])
        numbered[slot, 0], numbered[slot, 1] = codes[number, column], number + 1
    return numbered


@inlined
def _number_of(numbered: np.ndarray, code: Any) -> int:
    return numbered[_slot_of(numbered, code), 1] - 1


@inlined
def _slot_of(numbered: np.ndarray, code: Any) -> int:
    slot = (code ^ code >> 7 ^ code >> _BITS) & len(numbered) - 1
    while numbered[slot, 1] and numbered[slot, 0] != code:
        slot = slot + 1 & len(numbered) - 1
    return slot


@inlined
def _note(found: np.ndarray, count: int, start: int, end: int, number: int) -> int:
    if number < 0:
        return count
    if count < len(found):
        found[count, 0], found[count, 1], found[count, 2] = start, end, number
    return count + 1
