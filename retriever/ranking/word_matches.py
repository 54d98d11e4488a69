"""Find where some passages hold a query's words, and count its terms and character grams in them.

Each distinct token of the passages is looked at once, and its signature rules out most.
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
from cython.cimports.indexer.index.stored_streams import (
    FLAG_SHIFT,
    HASH_BITS,
    MOST_GRAMS,
    StoredStreams,
    grams_of,
    hash_of,
)
from cython.cimports.libc.math import log, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memset
from cython.cimports.retriever.ranking.word_matches import (
    Field,
    Found,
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
_AHEAD = cython.declare(i64, 24)  # tokens, whose signatures are asked for before they are needed
_HASHES = cython.declare(u64, 1 << HASH_BITS)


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
        keys = cython.declare(u64[MOST_GRAMS])
        encoded: bytes = form.encode()
        for gram in range(grams_of(encoded, len(encoded), keys)):
            slot: i64 = slots.setdefault(keys[gram], self.slot_count)
            if slot == self.slot_count:
                self.slots[slot] = Slot(keys[gram], -1, 0)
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
        self._query, self._streams = query, streams
        self._memory = memory = [rows]
        self._rows, self._size, fields = i64s(rows), len(rows), streams.fields
        vocabulary: Vocabulary = streams.table.vocabulary
        terms: i64 = len(query.terms)
        for slot in range(terms):
            query.slots[slot].key = vocabulary.find(query.terms[slot])
        self._terms = _table(memory, query.slots, 0, terms)
        self._grams = _table(memory, query.slots, terms, query.slot_count)
        self._is_sought = cast(p_u8, zeroed(memory, _HASHES, sizeof(u8)))
        for slot in range(query.slot_count):
            self._is_sought[hash_of(query.slots[slot].key) >> 64 - HASH_BITS] = True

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
        self._suspects = cast(p_i32, room(memory, most, sizeof(i32)))
        self._found_at = cast(pointer[Found], room(memory, most, sizeof(Found)))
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
        return self._find_slots(self._screen())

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

    def _screen(self) -> i64:
        """List the distinct tokens whose signatures do not rule them out, and count them."""
        distinct, signatures, is_sought = self._distinct, self._streams.signatures, self._is_sought
        kinds, suspects, last = self._kinds, self._suspects, self._distinct_count - 1
        count: i64 = 0
        for place in range(last + 1):
            prefetch(signatures + distinct[min(place + _AHEAD, last)])
            first, second = signatures[distinct[place]].first, signatures[distinct[place]].second
            is_suspect: u64 = second >> FLAG_SHIFT & 1
            for part in range(5):
                shift: i64 = part * HASH_BITS
                is_suspect |= is_sought[first >> shift & 4095] | is_sought[second >> shift & 4095]
            kinds[place], suspects[count] = ~first >> FLAG_SHIFT & 1, place
            count += is_suspect
        return count

    def _find_slots(self, suspects: i64) -> cython.bint:
        """Each of the first two loops waits for memory, but for many tokens at a time."""
        forms, extras = address(self._streams.forms.offsets), address(self._streams.extras)
        for suspect in range(suspects):
            token = self._distinct[self._suspects[suspect]]
            prefetch_span(forms, token)
            prefetch_span(extras, token)
            prefetch(self._streams.token_terms + token)
        most: i64 = 0
        for suspect in range(suspects):
            token = self._distinct[self._suspects[suspect]]
            form, own_extras = span_of(forms, token), span_of(extras, token)
            prefetch(self._streams.forms.text + form.start)
            most += form.end - form.start + own_extras.end - own_extras.start + 2
        self._found = cast(p_i32, malloc((most + 1) * sizeof(i32)))
        if not self._found:
            return False
        count: i64 = 0
        for suspect in range(suspects):
            place = self._suspects[suspect]
            found = self._found_at + place
            found.first, count = count, self._find_terms(self._distinct[place], count)
            found.word = self._first_word(found.first, count)
            if self._kinds[place]:
                count = self._find_grams(self._distinct[place], count)
            found.after = count
            self._kinds[place] |= (count > found.first) << 1
        return True

    def _find_terms(self, token: i64, count: i64) -> i64:
        """Append the slots of a token's term and extras to the `count` found, and count them."""
        slots, extras = self._query.slots, span_of(address(self._streams.extras), token)
        count = _append(self._terms, slots, self._streams.token_terms[token], self._found, count)
        for extra in range(extras.start, extras.end):
            term = self._streams.extra_terms[extra]
            count = _append(self._terms, slots, term, self._found, count)
        return count

    def _find_grams(self, token: i64, count: i64) -> i64:
        keys = cython.declare(u64[MOST_GRAMS])
        form = span_of(address(self._streams.forms.offsets), token)
        text = self._streams.forms.text + form.start
        for gram in range(grams_of(text, form.end - form.start, keys)):
            count = _append(self._grams, self._query.slots, keys[gram], self._found, count)
        return count

    def _first_word(self, first: i64, after: i64) -> i64:
        """A token is the word of its first reading."""
        for entry in range(first, after):
            if self._query.slots[self._found[entry]].word >= 0:
                return self._query.slots[self._found[entry]].word
        return -1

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
            found = self._found_at[token]
            for entry in range(found.first, found.after):
                self._passage.counts[self._found[entry]] += field.weight
            matches[count] = Match(position, hits[hit] >> 32, found.word, not kinds[token] & 1)
            count += found.word >= 0
        field.matches, field.match_count, field.size, field.content = matches, count, size, content
        return matches + count


@cython.cfunc
def _table(memory: list, slots: pointer[Slot], first: i64, after: i64) -> Table:
    size: i64 = 64
    while size < 16 * (after - first):  # One that is nearly empty refuses most keys at a look.
        size *= 2
    table = Table(cast(p_i32, zeroed(memory, size, sizeof(i32))), size - 1)
    for slot in range(first, after):
        entry = hash_of(slots[slot].key) >> 40 & table.mask
        while table.entries[entry]:
            entry = (entry + 1) & table.mask
        table.entries[entry] = slot + 1
    return table


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _append(table: Table, slots: pointer[Slot], key: u64, found: p_i32, count: i64) -> i64:
    entry = hash_of(key) >> 40 & table.mask
    while table.entries[entry]:
        if slots[table.entries[entry] - 1].key == key:
            found[count] = table.entries[entry] - 1
            return count + 1
        entry = (entry + 1) & table.mask
    return count
