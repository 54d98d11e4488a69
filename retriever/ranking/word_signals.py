"""The signals that are read from the candidates' tokens, with a function for each.

What a field shows counts as much as the field does, so that these obey `--weight` too.
"""

from typing import Any

import cython
import numpy as np
from cython import cast, pointer, sizeof
from cython.cimports.indexer.arrays.pointers import (
    f32,
    f32s,
    i32,
    i64,
    i64s,
    new_f32s,
    p_f32,
    p_i32,
    room,
    zeroed,
)
from cython.cimports.libc.math import logf
from cython.cimports.libc.string import memset
from cython.cimports.retriever.ranking.word_matches import (
    Field,
    Matcher,
    Pairs,
    Passage,
    QueryWords,
)

from indexer.analysis.layout import BODY, FILE_NAME, HEADING, STANDARD_FIELDS, TITLE

# In the order in which `_Measurer.measure` gives them.
DESCRIPTIONS = {
    "spelling": "its words are spelt like those of the query",
    "length": "it is longer or shorter than most",
    "stop words": "it holds the small words of the query too",
    "coverage": "it holds much of the query",
    "numbers": "it holds the numbers of the query",
    "title": "the query has much of its title",
    "file name": "the query has much of its file name",
    "exact title": "the query is its title",
    "exact heading": "the query is the heading of this section",
    "title phrase": "its title or heading has words in the order of the query",
    "phrase": "its text has the whole query, word for word",
    "early": "a word of the query comes early in it",
}

_SIGNALS = cython.declare(i64, len(DESCRIPTIONS))
_TITLE = cython.declare(i64, STANDARD_FIELDS.index(TITLE))
_HEADING = cython.declare(i64, STANDARD_FIELDS.index(HEADING))
_FILE_NAME = cython.declare(i64, STANDARD_FIELDS.index(FILE_NAME))
_BODY = cython.declare(i64, STANDARD_FIELDS.index(BODY))  # The user's own fields follow it.
_STOP_WORD_SIZE = cython.declare(f32, 0.3)  # how much of a field it fills, beside another word's 1
_EARLY_WORDS = cython.declare(f32, 5)  # a first match after so many words is half as early
_SHORT_QUERY = cython.declare(f32, 8)  # in a query of so many words, spelling counts half


def word_signals(head: Any) -> dict[str, np.ndarray]:
    """For a `Head`, each signal's value for each candidate."""
    size: i64 = len(head.candidates.rows)
    config, average = head.model.config, head.statistics.average_length
    field_weights = list(config.field_weights.values())
    if len(field_weights) <= _BODY or not head.plan.query.tokens:
        return {}
    query = QueryWords(head.plan, head.statistics)
    measurer = _Measurer(query, len(field_weights), *config.bm25.damping(average))
    memory: list = []
    values = cast(p_f32, zeroed(memory, size * _SIGNALS, sizeof(f32)))
    for streams, rows, places in head.evidence.tokens():
        matcher = Matcher(query, streams, rows, field_weights)
        own, count = i64s(places), min(len(rows), len(places))
        with cython.nogil:
            if not matcher.match():
                raise MemoryError
            for number in range(count):
                if 0 <= own[number] < size:
                    measurer.measure(matcher.passage(number), values + own[number] * _SIGNALS)

    signals = {}
    for signal, name in enumerate(DESCRIPTIONS):
        signals[name] = column = new_f32s(size)
        found, first = f32s(column), values + cast(i64, signal)
        for place in range(size):
            found[place] = first[place * _SIGNALS]
    _relate_spelling(f32s(signals["spelling"]), size, query.size)
    terms, factors = f32s(head.candidates.terms), f32s(head.candidates.factors)
    _relate_length(f32s(signals["length"]), size, average, terms, factors)
    return signals


@cython.cfunc
def _relate_spelling(values: p_f32, size: i64, words: f32) -> cython.void:
    """To the best candidate's. It says less in a long query."""
    most: f32 = 0
    for place in range(size):
        most = max(most, values[place])
    for place in range(size if most else 0):
        values[place] *= _SHORT_QUERY / (_SHORT_QUERY + words) / most


@cython.cfunc
def _relate_length(
    values: p_f32, size: i64, average: f32, terms: p_f32, factors: p_f32
) -> cython.void:
    """To the mean. Reranking keeps candidates that match nothing, which it must not move."""
    for place in range(size):
        is_match = terms[place] + factors[place] != 0
        values[place] = logf((values[place] + 1) / (average + 1)) if is_match else 0


@cython.final
@cython.cclass
class _Measurer:
    _query: QueryWords
    _fields: i64
    _fixed: f32
    _per_word: f32
    _whole: f32  # the weight of all the words
    _content: f32  # and of those that are content
    _held: p_f32  # for each word, its weighted count in the present passage
    # For each pair of words: 0 unless the query has it, and else the last visit that found it.
    _pairs: p_i32
    _pair_count: i64
    _visit: i32
    _memory: list

    def __init__(self, query: QueryWords, fields: i64, fixed: f32, per_word: f32) -> None:
        self._query, self._fields, self._fixed, self._per_word = query, fields, fixed, per_word
        words, self._memory, self._visit = query.word_count, [], 1
        self._held = cast(p_f32, room(self._memory, words, sizeof(f32)))
        self._pairs = cast(p_i32, zeroed(self._memory, words * words, sizeof(i32)))
        for place in range(1, query.length):
            pair = query.sequence[place - 1] * words + query.sequence[place]
            self._pair_count += not self._pairs[pair]
            self._pairs[pair] = self._visit
        for word in range(words):
            self._whole += query.words[word].weight
            self._content += query.words[word].weight * query.words[word].is_content

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def measure(self, passage: pointer[Passage], values: p_f32) -> cython.void:
        title, heading = passage.fields + _TITLE, passage.fields + _HEADING
        half = self._fixed + self._per_word * passage.length  # the count that gains half in BM25
        self._count_words(passage)
        values[0] = self._spelling(passage, half)
        values[1] = passage.length
        values[2] = self._stop_words(half)
        values[3] = self._coverage(False)
        values[4] = self._coverage(True)
        values[5] = self._filled(title)
        values[6] = self._filled(passage.fields + _FILE_NAME)
        values[7] = self._is_the_query(title)
        values[8] = self._is_the_query(heading)
        values[9] = max(self._title_phrase(title), self._title_phrase(heading))
        for field in range(_BODY, self._fields):
            values[10] = max(values[10], self._phrase(passage.fields + field))
            values[11] = max(values[11], self._early(passage.fields + field))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_words(self, passage: pointer[Passage]) -> cython.void:
        memset(self._held, 0, self._query.word_count * sizeof(f32))
        for place in range(self._query.reading_count):
            reading = self._query.readings[place]
            self._held[reading.word] += reading.strength * passage.counts[reading.slot]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _spelling(self, passage: pointer[Passage], half: f32) -> f32:
        """BM25 over the grams of the unstemmed words."""
        total: f32 = 0
        for slot in range(self._query.slot_count):
            count = passage.counts[slot]
            total += self._query.slots[slot].spelling_weight * count / (count + half)
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _stop_words(self, half: f32) -> f32:
        total: f32 = 0
        for place in range(self._query.word_count):
            word, count = self._query.words[place], self._held[place]
            total += word.weight * (not word.is_content) * count / (count + half)
        return total / self._whole

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _coverage(self, of_numbers: cython.bint) -> f32:
        total: f32 = 0
        for place in range(self._query.word_count):
            word = self._query.words[place]
            if word.is_content and (word.is_number or not of_numbers):
                total += word.weight * min(self._held[place], 1)
        return total / self._content

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _filled(self, field: pointer[Field]) -> f32:
        """The share of the field that is words of the query."""
        if not field.match_count:
            return 0
        filled: f32 = 0
        for place in range(field.match_count):
            filled += _STOP_WORD_SIZE if field.matches[place].is_stop else 1
        stop_words = field.size - field.content
        return field.weight * filled / (field.content + _STOP_WORD_SIZE * stop_words)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_the_query(self, field: pointer[Field]) -> f32:
        if not field.match_count == field.size == self._query.length:
            return 0
        for place in range(field.size):
            if field.matches[place].word != self._query.sequence[place]:
                return 0
        return field.weight

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _title_phrase(self, field: pointer[Field]) -> f32:
        return field.weight * self._pairs_in(field).weight / self._whole

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _phrase(self, field: pointer[Field]) -> f32:
        if not 0 < self._pair_count < field.match_count:
            return 0
        return min(field.weight, 1) * (self._pairs_in(field).count == self._pair_count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _early(self, field: pointer[Field]) -> f32:
        for place in range(field.match_count):
            if self._query.words[field.matches[place].word].is_content:
                before = field.matches[place].content_before
                return min(field.weight, 1) / (1 + before / _EARLY_WORDS)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pairs_in(self, field: pointer[Field]) -> Pairs:
        """Those of the query's distinct pairs of adjacent words that the field has."""
        found, words = Pairs(0, 0), self._query.words
        self._visit += 1
        for place in range(1, field.match_count):
            left, right = field.matches[place - 1], field.matches[place]
            last_visit = self._pairs + left.word * self._query.word_count + right.word
            if right.at == left.at + 1 and 0 < last_visit[0] < self._visit:
                last_visit[0] = self._visit
                found.count += 1
                found.weight += (words[left.word].weight + words[right.word].weight) / 2
        return found
