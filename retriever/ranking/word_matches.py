"""Find where some passages hold a query's words, and count its terms and character grams in them.

Each distinct token of the passages is looked at once.
"""

from typing import Any

import cython
import numpy as np
from cython import address, cast, pointer, sizeof
from cython.cimports.indexer.arrays.pointers import (
    f32,
    i32,
    i64,
    i64s,
    p_f32,
    p_i32,
    p_i64,
    p_u8,
    prefetch,
    prefetch_span,
    room,
    span_of,
    u8,
    u32,
    u64,
    zeroed,
)
from cython.cimports.indexer.arrays.strings import Vocabulary
from cython.cimports.indexer.index.stored_streams import HAS_EXTRAS, IS_STOP, StoredStreams
from cython.cimports.libc.math import log, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memset
from cython.cimports.retriever.ranking.word_matches import (
    Field,
    Match,
    Passage,
    Reading,
    Slot,
    Table,
    Word,
)

from indexer.analysis.tokens import STOP_MARK

MOST_TOKENS = 128  # a longer query is a document, and the word signals read only its start

_STOP_MARK = cython.declare(cython.Py_UCS4, STOP_MARK)
_LONG_WORD = 5  # in letters; it has two grams that do not touch either end
_SPACE = cython.declare(u64, ord(" "))  # A word has one at each end,
_FILLER = cython.declare(u64, ord("_"))  # and is filled up to one whole gram.
_MIXER = cython.declare(u64, 0x5851F42D4C957F2D)  # an odd multiplier, which spreads keys


class QueryWords:
    """A query as the word signals see it.

    A word weighs what the plan gives it. A stop word that the plan leaves out weighs its idf.
    """

    def __init__(self, plan: Any, statistics: Any) -> None:
        tokens: list = plan.query.tokens[:MOST_TOKENS]
        weights = dict(zip(plan.terms, plan.weights.tolist(), strict=True))
        forms = {token[1]: token[0] for token in tokens}
        words = {term: number for number, term in enumerate(forms)}
        content = [term for term in forms if not _is_stop(term)]
        readings = _readings(tokens, words, plan.query.alternatives)
        wholes = _wholes([term for term in plan.terms[:MOST_TOKENS] if term not in words], content)
        self.terms = list(dict.fromkeys([reading[0] for reading in readings] + wholes))
        slots = {term: number for number, term in enumerate(self.terms)}

        self._memory = memory = [plan]
        self.length, self.word_count, self.size = len(tokens), len(words), 0.0
        self.sequence = cast(p_i32, room(memory, self.length, sizeof(i32)))
        self.words = cast(pointer[Word], room(memory, self.word_count, sizeof(Word)))
        most = len(slots) + sum([len(forms[term]) + 1 for term in content])
        self.slots = cast(pointer[Slot], room(memory, most, sizeof(Slot)))
        for place in range(self.length):
            self.sequence[place] = words[tokens[place][1]]
        self._add_readings(readings, slots)
        for term in wholes:
            self.slots[cast(i64, slots[term])].spelling_weight = weights[term] * _grams_weight(term)
        word: i64
        for term, word in words.items():
            form: str = forms[term]
            if (weight := weights.get(term)) is None:
                weight = log((statistics.size + 1) / (statistics.frequency(term) + 0.5))
            self.words[word] = Word(weight, not (content and _is_stop(term)), form.isdigit())
            if not _is_stop(term):
                self.size += min(len(form), 2) / 2.0
                self._add_grams(form, self.words[word].weight / _grams_weight(form), slots)

    def _add_readings(self, readings: dict, slots: dict) -> cython.void:
        self.slot_count, self.reading_count = len(slots), 0
        for slot in range(self.slot_count):
            self.slots[slot] = Slot(0, -1, 0)
        self.readings = cast(pointer[Reading], room(self._memory, len(readings), sizeof(Reading)))
        for (term, word), strength in readings.items():
            reading = self.readings[self.reading_count] = Reading(slots[term], word, strength)
            self.reading_count += 1
            if self.slots[reading.slot].word < 0:
                self.slots[reading.slot].word = reading.word

    def _add_grams(self, form: str, weight: f32, slots: dict) -> cython.void:
        key: u64 = _SPACE << 48
        letters: i64 = max(len(form), 2)
        for place in range(letters + 1):
            letter: u64 = _SPACE if place == letters else _FILLER
            if place < len(form):
                letter = ord(form[place])
            key = key >> 16 | letter << 48
            if place >= 2:
                slot: i64 = slots.setdefault(key, self.slot_count)
                if slot == self.slot_count:
                    self.slots[slot] = Slot(key, -1, 0)
                    self.slot_count += 1
                self.slots[slot].spelling_weight += weight


@cython.cfunc
def _is_stop(term: str) -> cython.bint:
    return term[0] == _STOP_MARK


@cython.cfunc
def _readings(tokens: list, words: dict, alternatives: tuple) -> dict:
    """The strength of each term for each word that it stands for."""
    readings = dict.fromkeys(words.items(), 1.0)
    for position in range(len(tokens)):
        _, _, extras, widths = tokens[position]
        for place in range(len(extras)):
            for covered in tokens[position : position + widths[place]]:
                readings[extras[place], words[covered[1]]] = 1.0
    for other in alternatives:
        for term in other.terms:
            for typed in other.typed:
                if typed in words:
                    readings.setdefault((term, words[typed]), other.strength / len(other.terms))
    return readings


@cython.cfunc
def _wholes(terms: list, words: list) -> list:
    """The plan's other terms, such as joined forms, are each sought like one gram, unless the
    words' own grams find them already, as they do a compound or a bigram."""
    long_words = [word for word in words if len(word) >= _LONG_WORD] if terms else []
    return [
        term
        for term in terms
        if len(term) > 2 and not _is_stop(term) and not [w for w in long_words if w in term]
    ]


@cython.cfunc
def _grams_weight(word: str) -> f32:
    """What all of a word's grams weigh together: the root of their number."""
    return sqrt(max(len(word) - 1, 1))


class Matcher:
    """Some rows of one segment's streams. After `match`, it gives one `passage` at a time."""

    def __init__(
        self, query: QueryWords, streams: StoredStreams, rows: np.ndarray, field_weights: list
    ) -> None:
        self._query, self._streams, self._flags = query, streams, streams.flags()
        self._memory = memory = [rows]
        self._rows, self._size, fields = i64s(rows), len(rows), streams.fields
        vocabulary: Vocabulary = streams.table.vocabulary
        terms: i64 = len(query.terms)
        for slot in range(terms):
            query.slots[slot].key = vocabulary.find(query.terms[slot])
        self._terms = _table(memory, query.slots, 0, terms)
        self._grams = _table(memory, query.slots, terms, query.slot_count)

        for place in range(self._size):
            prefetch_span(address(streams.cells), self._rows[place] * fields)
        most: i64 = 0  # tokens, since each takes at least one byte
        longest: i64 = 0
        for place in range(self._size):
            before = most
            for field in range(fields):
                span = span_of(address(streams.cells), self._rows[place] * fields + field)
                most += span.end - span.start
                prefetch(streams.data + span.start)
            longest = max(longest, most - before)
        self._cells = cast(p_i64, zeroed(memory, self._size * fields + 1, sizeof(i64)))
        self._stream = cast(p_i32, room(memory, most, sizeof(i32)))
        self._distinct = cast(p_i32, room(memory, most, sizeof(i32)))
        self._kinds = cast(p_u8, room(memory, most, sizeof(u8)))
        self._words = cast(p_i32, room(memory, most, sizeof(i32)))
        self._found_starts = cast(p_i32, room(memory, most + 1, sizeof(i32)))
        self._matches = cast(pointer[Match], room(memory, longest, sizeof(Match)))
        self._hits = cast(p_i64, room(memory, longest, sizeof(i64)))
        counts = cast(p_f32, room(memory, query.slot_count, sizeof(f32)))
        self._passage = Passage(
            cast(pointer[Field], room(memory, fields, sizeof(Field))), counts, 0
        )
        for field in range(fields):
            self._passage.fields[field].weight = field_weights[field]

    def __dealloc__(self) -> None:
        free(self._found)

    def match(self) -> cython.bint:
        """False if there is no memory for it."""
        self._decode()
        self._renumber()
        return self._find_slots()

    def passage(self, number: i64) -> pointer[Passage]:
        passage, matches, fields = address(self._passage), self._matches, self._streams.fields
        memset(passage.counts, 0, self._query.slot_count * sizeof(f32))
        passage.length = 0
        for place in range(fields):
            field = passage.fields + place
            matches = self._read_field(number * fields + place, field, matches)
            passage.length += field.weight * field.content
        return passage

    def _decode(self) -> cython.void:
        fields, cells = self._streams.fields, self._cells
        for place in range(self._size):
            soon = self._rows[min(place + 2, self._size - 1)] * fields + fields - 1
            span = span_of(address(self._streams.cells), soon)
            for line in range(min((span.end - span.start) // 64 + 1, 8)):
                prefetch(self._streams.data + span.start + 64 * (line + 1))
            for field in range(fields):
                cell, row = place * fields + field, self._rows[place]
                size = self._streams.decode(row * fields + field, self._stream + cells[cell])
                cells[cell + 1] = cells[cell] + size

    def _renumber(self) -> cython.void:
        """A rare token may be listed twice. The commonest have low numbers, and seldom are."""
        recent = cython.declare(u64[4096])  # a token in the high half, and its place below
        memset(recent, -1, sizeof(recent))
        stream, distinct = self._stream, self._distinct
        count: u64 = 0
        for position in range(self._cells[self._size * self._streams.fields]):  # with no branch
            token: u64 = stream[position]
            entry = recent[token & 4095]
            is_new: u64 = entry >> 32 != token
            entry ^= (entry ^ (token << 32 | count)) & -is_new
            recent[token & 4095], distinct[count], stream[position] = entry, token, cast(u32, entry)
            count += is_new
        self._distinct_count = count

    def _find_slots(self) -> cython.bint:
        """Each of the first two loops waits for memory, but for many tokens at a time."""
        distinct, forms = self._distinct, address(self._streams.forms.offsets)
        for place in range(self._distinct_count):
            prefetch_span(forms, distinct[place])
            self._kinds[place] = self._flags[distinct[place]]
            self._words[place] = self._streams.token_terms[distinct[place]]
        most: i64 = self._distinct_count
        for place in range(self._distinct_count):
            span = span_of(forms, distinct[place])
            prefetch(self._streams.forms.text + span.start)
            most += span.end - span.start + 1
            if self._kinds[place] & HAS_EXTRAS:
                span = span_of(address(self._streams.extras), distinct[place])
                prefetch(self._streams.extra_terms + span.start)
                most += span.end - span.start
        self._found = cast(p_i32, malloc((most + 1) * sizeof(i32)))
        if not self._found:
            return False
        count: i64 = 0
        for place in range(self._distinct_count):
            self._found_starts[place] = first = count
            count = self._find_terms(place, count)
            is_content: u8 = not self._kinds[place] & IS_STOP
            if is_content:
                count = self._find_grams(distinct[place], count)
            self._kinds[place] = is_content | (count > first) << 1
        self._found_starts[self._distinct_count] = count
        return True

    def _find_terms(self, place: i64, count: i64) -> i64:
        """Append the slots of a token's term and extras to the `count` found, and count them too.

        Its entry in `_words` holds its term, and becomes the word of its first reading.
        """
        first, slots = count, self._query.slots
        count = _append(self._terms, slots, self._words[place], self._found, count)
        if self._kinds[place] & HAS_EXTRAS:
            span = span_of(address(self._streams.extras), self._distinct[place])
            for extra in range(span.start, span.end):
                term = self._streams.extra_terms[extra]
                count = _append(self._terms, slots, term, self._found, count)
        self._words[place] = -1
        for entry in range(count - 1, first - 1, -1):
            if slots[self._found[entry]].word >= 0:
                self._words[place] = slots[self._found[entry]].word
        return count

    def _find_grams(self, token: i64, count: i64) -> i64:
        """The same for each gram of its form, which is in UTF-8."""
        span = span_of(address(self._streams.forms.offsets), token)
        at, end = self._streams.forms.text + span.start, self._streams.forms.text + span.end
        table, slots, found = self._grams, self._query.slots, self._found
        key: u64 = _SPACE << 48
        letters: i64 = 0
        while at < end:
            letter: u64 = at[0]
            at += 1
            if letter >= 0x80:  # Each further byte has six more bits.
                letter &= 0x1F
                while at < end and at[0] & 0xC0 == 0x80:
                    letter, at = letter << 6 | at[0] & 0x3F, at + 1
            key, letters = key >> 16 | letter << 48, letters + 1
            count = _append(table, slots, key, found, count)  # Fewer than four are no gram's key.
        if letters < 2:
            key = key >> 16 | _FILLER << 48
        return _append(table, slots, key >> 16 | _SPACE << 48, found, count)

    def _read_field(
        self, cell: i64, field: pointer[Field], matches: pointer[Match]
    ) -> pointer[Match]:
        """Count what it holds, list its matches, and return where the next field's go."""
        stream, kinds, hits = self._stream + self._cells[cell], self._kinds, self._hits
        size = self._cells[cell + 1] - self._cells[cell]
        held: i64 = 0
        content: i64 = 0
        for at in range(size):  # It takes no branch.
            kind = kinds[stream[at]]
            hits[held] = content << 32 | at
            held, content = held + (kind >> 1), content + (kind & 1)
        count: i64 = 0
        for hit in range(held):
            position: i32 = cast(u32, hits[hit])
            token = stream[position]
            for entry in range(self._found_starts[token], self._found_starts[token + 1]):
                self._passage.counts[self._found[entry]] += field.weight
            word = self._words[token]
            matches[count] = Match(position, hits[hit] >> 32, word, not kinds[token] & 1)
            count += word >= 0
        field.matches, field.match_count, field.size, field.content = matches, count, size, content
        return matches + count


@cython.cfunc
def _table(memory: list, slots: pointer[Slot], first: i64, after: i64) -> Table:
    size: i64 = 1024
    while size < 64 * (after - first):  # One that is nearly empty refuses most keys at a look.
        size *= 2
    table = Table(cast(p_i32, zeroed(memory, size, sizeof(i32))), size - 1)
    for slot in range(first, after):
        entry = slots[slot].key * _MIXER >> 40 & table.mask
        while table.entries[entry]:
            entry = (entry + 1) & table.mask
        table.entries[entry] = slot + 1
    return table


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _append(table: Table, slots: pointer[Slot], key: u64, found: p_i32, count: i64) -> i64:
    entry = key * _MIXER >> 40 & table.mask
    while table.entries[entry]:
        if slots[table.entries[entry] - 1].key == key:
            found[count] = table.entries[entry] - 1
            return count + 1
        entry = (entry + 1) & table.mask
    return count
