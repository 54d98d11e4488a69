"""Find where some passages hold a query's words, and count its terms and character grams in them.

Each distinct token of the passages is looked at once, and its signature rules out most.
"""

from typing import Any

import cython
import numpy as np
from cython import address, cast, pointer, sizeof
from cython.cimports.indexer.arrays.pointers import (
    f32,
    f32s,
    f64,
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
from cython.cimports.libc.math import NAN, isnan, log, sqrt
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memset
from cython.cimports.retriever.ranking.word_matches import (
    Bigram,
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
        query = plan.query
        tokens: list = query.tokens[:MOST_TOKENS]
        self._memory, self.length, self.size = [plan], len(tokens), 0.0
        self.sequence = cast(p_i32, room(self._memory, self.length, sizeof(i32)))
        words: dict = {}
        forms: list = []
        word: i64
        for place in range(self.length):
            token = cast(tuple, tokens[place])
            self.sequence[place] = word = words.setdefault(token[1], len(words))
            if word == len(forms):
                forms.append(None)
            forms[word] = token[0]
        wholes = self._weigh_words(plan, statistics, words, forms)
        others = _other_readings(tokens, words, query.alternatives)
        slots = words.copy()
        for term in [reading[0] for reading in others] + list(wholes):
            slots.setdefault(term, len(slots))
        self.terms, self.slot_count = list(slots), len(slots)

        most: i64 = self.slot_count
        for form in forms:
            most += len(form) + 1
        self.slots = cast(pointer[Slot], room(self._memory, most, sizeof(Slot)))
        self._add_readings(others, slots)
        self.bigram_count = 0
        if others:
            self._add_bigrams(plan, slots)
        for term, weight in wholes.items():
            self.slots[cast(i64, slots[term])].spelling_weight = weight * _grams_weight(term)
        self.grams = _table(self._memory, most - self.slot_count)
        for word, form in enumerate(forms):
            if not _is_stop(self.terms[word]):
                self.size += min(len(form), 2) / 2.0
                self._add_grams(form, self.words[word].weight / _grams_weight(form))

    def _weigh_words(self, plan: Any, statistics: Any, words: dict, forms: list) -> dict:
        """It returns the plan's other terms that are sought whole, with their weights."""
        self.word_count = len(words)
        self.words = cast(pointer[Word], room(self._memory, self.word_count, sizeof(Word)))
        content = [term for term in words if not _is_stop(term)]
        word: i64
        for term, word in words.items():
            is_number = cast(str, forms[word]).isdigit()
            self.words[word] = Word(NAN, 0, not (content and _is_stop(term)), is_number)
        terms: list = plan.terms
        weights, wholes = f32s(plan.weights), {}
        for place in range(len(terms)):
            if (word := words.get(terms[place], -1)) >= 0:
                self.words[word].weight = weights[place]
            elif place < MOST_TOKENS and _is_sought_whole(terms[place], content):
                wholes[terms[place]] = weights[place]
        frequency, passages = statistics.frequency, cast(f64, statistics.size)
        for term, word in words.items():
            idf = log((passages + 1) / (cast(f64, frequency(term)) + 0.5))
            if isnan(self.words[word].weight):
                self.words[word].weight = idf
            self.words[word].idf = min(idf, self.words[word].weight)
        return wholes

    def _add_readings(self, others: dict, slots: dict) -> cython.void:
        """The first slots are the words' own terms."""
        self.reading_count = self.word_count
        most = self.word_count + len(others)
        self.readings = cast(pointer[Reading], room(self._memory, most, sizeof(Reading)))
        for slot in range(self.slot_count):
            self.slots[slot] = Slot(0, slot if slot < self.word_count else -1, 0)
        for slot in range(self.word_count):
            self.readings[slot] = Reading(slot, slot, 1)
        for (term, word), strength in others.items():
            reading = Reading(slots[term], word, strength)
            if not reading.slot == reading.word < self.word_count:
                self.readings[self.reading_count] = reading
                self.reading_count += 1
            if self.slots[reading.slot].word < 0:
                self.slots[reading.slot].word = reading.word

    def _add_bigrams(self, plan: Any, slots: dict) -> cython.void:
        terms: list = plan.terms
        self.bigrams = cast(pointer[Bigram], room(self._memory, len(terms), sizeof(Bigram)))
        weights = f32s(plan.weights)
        for place in range(len(terms)):
            term: str = terms[place]
            if len(term) == 2 and not term.isascii() and {term, *term} <= slots.keys():
                self.bigrams[self.bigram_count] = Bigram(slots[term], weights[place])
                self.bigram_count += 1

    def _add_grams(self, form: str, weight: f32) -> cython.void:
        keys = cython.declare(u64[MOST_GRAMS])
        encoded: bytes = form.encode()
        for gram in range(grams_of(encoded, len(encoded), keys)):
            entry = _entry(self.grams, self.slots, keys[gram])
            if not entry[0]:
                self.slots[self.slot_count] = Slot(keys[gram], -1, 0)
                entry[0] = self.slot_count = self.slot_count + 1
            self.slots[entry[0] - 1].spelling_weight += weight


@cython.cfunc
def _is_stop(term: str) -> cython.bint:
    return term[0] == _STOP_MARK


@cython.cfunc
def _other_readings(tokens: list, words: dict, alternatives: tuple) -> dict:
    """The strength of each extra or alternative term for each word that it stands for."""
    readings = {}
    for position in range(len(tokens)):
        token = cast(tuple, tokens[position])
        for place in range(len(cast(tuple, token[2]))):
            for covered in tokens[position : position + token[3][place]]:
                readings[token[2][place], words[covered[1]]] = 1.0
    for other in alternatives:
        for term in other.terms:
            for typed in other.typed:
                if typed in words:
                    readings.setdefault((term, words[typed]), other.strength / len(other.terms))
    return readings


@cython.cfunc
def _is_sought_whole(term: str, words: list) -> cython.bint:
    """A term such as a joined form is sought like one gram, unless the words' own grams find it
    already, as they do a compound or a bigram."""
    if len(term) < 3 or _is_stop(term):
        return False
    return not [word for word in words if len(word) >= _LONG_WORD and word in term]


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
        self._terms, self._grams = _table(memory, terms), query.grams
        for slot in range(terms):
            query.slots[slot].key = vocabulary.find(query.terms[slot])
            _entry(self._terms, query.slots, query.slots[slot].key)[0] = slot + 1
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
def _table(memory: list, most: i64) -> Table:
    size: i64 = 64
    while size < 8 * most:  # One that is nearly empty refuses most keys at a look.
        size *= 2
    return Table(cast(p_i32, zeroed(memory, size, sizeof(i32))), size - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _entry(table: Table, slots: pointer[Slot], key: u64) -> p_i32:
    """That of the key, or else the empty one where it would go."""
    at = hash_of(key) >> 40 & table.mask
    while table.entries[at] and slots[table.entries[at] - 1].key != key:
        at = (at + 1) & table.mask
    return table.entries + at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _append(table: Table, slots: pointer[Slot], key: u64, found: p_i32, count: i64) -> i64:
    found[count] = _entry(table, slots, key)[0] - 1
    return count + (found[count] >= 0)
