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
    new_f32_matrix,
    p_f32,
    p_i32,
    room,
    zeroed,
)
from cython.cimports.libc.math import log1pf, logf, sqrtf
from cython.cimports.libc.string import memset
from cython.cimports.retriever.ranking.word_matches import (
    Field,
    Match,
    Matcher,
    Passage,
    QueryWords,
)

from indexer.analysis.layout import BODY, FILE_NAME, HEADING, STANDARD_FIELDS, TITLE
from retriever.ranking.first_stage import NOISE

HELD = "held"

# In the order in which `_Measurer` gives them.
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
    "phrase": "its text has the whole query, word for word",
    "early": "a word of the query comes early in it",
    "distinctive": "it holds words of the query that the other candidates lack",
    "pairs": "it has words together as the query does, and the other candidates do not",
    "every word": "it is one of the few candidates that hold every word of the query",
    HELD: "it holds rare words of the query",  # Confidence reads it, and no ranking weighs it.
    "brevity": "it is short or long for a query that says so much",
}

_SIGNALS = cython.declare(i64, len(DESCRIPTIONS))
_COVERAGE = cython.declare(i64, list(DESCRIPTIONS).index("coverage"))
_NUMBERS = cython.declare(i64, list(DESCRIPTIONS).index("numbers"))
_DISTINCTIVE = cython.declare(i64, list(DESCRIPTIONS).index("distinctive"))
_PAIRS = cython.declare(i64, list(DESCRIPTIONS).index("pairs"))
_EVERY_WORD = cython.declare(i64, list(DESCRIPTIONS).index("every word"))
_HELD = cython.declare(i64, list(DESCRIPTIONS).index(HELD))
_TITLE = cython.declare(i64, STANDARD_FIELDS.index(TITLE))
_HEADING = cython.declare(i64, STANDARD_FIELDS.index(HEADING))
_FILE_NAME = cython.declare(i64, STANDARD_FIELDS.index(FILE_NAME))
_BODY = cython.declare(i64, STANDARD_FIELDS.index(BODY))  # The user's own fields follow it.
_STOP_WORD_SIZE = cython.declare(f32, 0.3)  # how much of a field it fills, beside another word's 1
_EARLY_WORDS = cython.declare(f32, 5)  # a first match after so many words is half as early
_SHORT_QUERY = cython.declare(f32, 8)  # in a query of so many words, spelling counts half
_NOISE = cython.declare(f32, NOISE)
_NEAR = cython.declare(i64, 2)  # The words of a pair may have one other between them.


def word_signals(head: Any, subject: np.ndarray) -> dict[str, np.ndarray]:
    """For a `Head` and its `factors` signal, each signal's value for each candidate."""
    size: i64 = len(head.candidates.rows)
    config, average = head.model.config, head.statistics.average_length
    field_weights = list(config.field_weights.values())
    if len(field_weights) <= _BODY or not head.plan.query.tokens:
        return {}
    query = QueryWords(head.plan, head.statistics)
    fixed, per_word = config.bm25.damping(average)
    measurer = _Measurer(query, size, len(field_weights), fixed, per_word)
    for streams, rows, places in head.evidence.tokens():
        matcher = Matcher(query, streams, rows, field_weights)
        own, count = i64s(places), min(len(rows), len(places))
        with cython.nogil:
            if not matcher.match():
                raise MemoryError
            for number in range(count):
                if 0 <= own[number] < size:
                    measurer.measure(matcher.passage(number), own[number])

    terms, factors = f32s(head.candidates.terms), f32s(head.candidates.factors)
    own_subjects = f32s(subject)
    hits: i64 = 0  # Reranking keeps candidates that are no hits, and they are no rivals either.
    likeness: f32 = 0  # Where all the hits are on the subject, only words can part them.
    for place in range(min(size, len(subject))):
        if terms[place] > 0 or factors[place] > _NOISE:
            hits, likeness = hits + 1, likeness + own_subjects[place]
    # The best term score, in units of the highest idf, tells how much the query says.
    highest_idf = logf(2 * cast(f32, head.statistics.size) + 2)
    detail = log1pf(1 / cast(f32, head.formula.term_scale) / highest_idf)
    measurer.compare(hits, detail * max(likeness, 0) / max(hits, 1))

    by_signal = new_f32_matrix(_SIGNALS, size)
    found, signals = f32s(by_signal), dict(zip(DESCRIPTIONS, by_signal, strict=False))
    for signal in range(_SIGNALS):
        for place in range(size):
            found[signal * size + place] = measurer.values[place * _SIGNALS + signal]
    _relate_spelling(f32s(signals["spelling"]), size, query.size)
    lengths, brevity = f32s(signals["length"]), f32s(signals["brevity"])
    _relate_length(lengths, size, average, terms, factors)
    for place in range(size):  # The more a query says, the more of it a long passage has by chance.
        brevity[place] = -detail * lengths[place]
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


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _dot(left: p_f32, right: p_f32, first: i64, after: i64) -> f32:
    total: f32 = 0
    for place in range(first, after):
        total += left[place] * right[place]
    return total


@cython.final
@cython.cclass
class _Measurer:
    """It measures each passage by itself, and then compares them."""

    values: p_f32  # a row of signals for each passage
    _query: QueryWords
    _size: i64
    _fields: i64
    _fixed: f32
    _per_word: f32
    _whole: f32  # the weight of all the words
    _content: f32  # and of those that are content
    _content_words: i64
    _held: p_f32  # for each word, its weighted count in the present passage
    # For each two words: 0 unless they are adjacent in the query, and else their last visit.
    _steps: p_i32
    _step_count: i64
    _visit: i32
    # The query's parts are its words, its bigrams of ideographs, and its pairs of content words.
    _first_pair: i64
    _parts: i64
    _pairs: p_i32  # for each two words, in either order, the number of their part or 0
    _gains: p_f32  # for each passage, each part's count as BM25 saturates it
    _holders: p_f32  # for each part, how many passages have it; `compare` leaves its weight there
    _memory: list

    def __init__(self, query: QueryWords, size: i64, fields: i64, fixed: f32, per_word: f32):
        self._query, self._size, self._fields = query, size, fields
        self._fixed, self._per_word, self._visit = fixed, per_word, 1
        self._memory = []
        words, memory = query.word_count, self._memory
        self._held = cast(p_f32, room(memory, words, sizeof(f32)))
        self._steps = cast(p_i32, zeroed(memory, 2 * words * words, sizeof(i32)))
        self._pairs = self._steps + words * words
        for place in range(1, query.length):
            step = query.sequence[place - 1] * words + query.sequence[place]
            self._step_count += not self._steps[step]
            self._steps[step] = self._visit
        for word in range(words):
            self._whole += query.words[word].weight
            self._content += query.words[word].weight * query.words[word].is_content
            self._content_words += query.words[word].is_content
        self._number_pairs()
        self.values = cast(p_f32, zeroed(memory, size * (_SIGNALS + self._parts), sizeof(f32)))
        self._gains = self.values + size * _SIGNALS
        self._holders = cast(p_f32, zeroed(memory, self._parts, sizeof(f32)))

    @cython.cfunc
    def _number_pairs(self) -> cython.void:
        query, words = self._query, self._query.word_count
        self._first_pair = self._parts = words + query.bigram_count
        last: i64 = -1
        for place in range(query.length):
            word = query.sequence[place]
            if query.words[word].is_content:
                if last >= 0 and last != word and not self._pairs[last * words + word]:
                    self._pairs[last * words + word] = self._parts
                    self._pairs[word * words + last] = self._parts
                    self._parts += 1
                last = word

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def measure(self, passage: pointer[Passage], place: i64) -> cython.void:
        title, values = passage.fields + _TITLE, self.values + place * _SIGNALS
        half = self._fixed + self._per_word * passage.length  # the count that gains half in BM25
        self._count_words(passage)
        values[0] = self._spelling(passage, half)
        values[1] = passage.length
        values[2] = self._stop_words(half)
        self._add_words_held(values)
        values[5] = self._filled(title)
        values[6] = self._filled(passage.fields + _FILE_NAME)
        values[7] = self._is_the_query(title)
        values[8] = self._is_the_query(passage.fields + _HEADING)
        for field in range(_BODY, self._fields):
            values[9] = max(values[9], self._phrase(passage.fields + field))
            values[10] = max(values[10], self._early(passage.fields + field))
        self._gain_by_parts(passage, half, self._gains + place * self._parts)

    @cython.cfunc
    def compare(self, hits: i64, scale: f32) -> cython.void:
        """Each part of the query counts by its idf among these passages. What all of them hold,
        such as a product's name, chose them, and cannot tell which of them is the answer."""
        query, weights = self._query, self._holders
        findable: f32 = 0  # the words that any passage holds
        for part in range(self._parts):
            findable += part < query.word_count and weights[part] > 0
            weights[part] = logf((max(hits, weights[part]) + 1) / (weights[part] + 0.5))
        for word in range(query.word_count):
            weights[word] *= query.words[word].weight
        for bigram in range(query.bigram_count):
            weights[query.word_count + bigram] *= query.bigrams[bigram].weight

        most: f32 = 1e-9
        complete: f32 = 0
        for place in range(self._size):
            own, gains = self.values + place * _SIGNALS, self._gains + place * self._parts
            own[_DISTINCTIVE] = _dot(weights, gains, 0, self._first_pair)
            own[_PAIRS] = _dot(weights, gains, self._first_pair, self._parts)
            own[_EVERY_WORD] = own[_COVERAGE] >= self._content_words
            most, complete = max(most, own[_DISTINCTIVE]), complete + own[_EVERY_WORD]
        root = sqrtf(max(query.size, 1))
        for place in range(self._size):
            own = self.values + place * _SIGNALS
            own[_COVERAGE] = -logf(1 - own[_COVERAGE] / (2 + findable))
            own[_DISTINCTIVE] *= scale / most
            own[_PAIRS] *= scale / root
            own[_EVERY_WORD] /= max(complete, 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gain_by_parts(self, passage: pointer[Passage], half: f32, gains: p_f32) -> cython.void:
        words, holders = self._query.word_count, self._holders
        for field in range(self._fields if self._parts > self._first_pair else 0):
            self._count_pairs(passage.fields + field, gains)
        for word in range(words):
            gains[word] = self._held[word] * self._query.words[word].is_content
        for bigram in range(self._query.bigram_count):
            gains[words + bigram] = passage.counts[self._query.bigrams[bigram].slot]
        for part in range(self._parts):
            holders[part] += gains[part] > 0
            gains[part] /= gains[part] + half

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_pairs(self, field: pointer[Field], counts: p_f32) -> cython.void:
        """What is no pair is counted as part 0, since a branch would often be mispredicted."""
        last = before = Match(0, -1 - _NEAR, 0, False)
        for place in range(field.match_count):
            match = field.matches[place]
            if not match.is_stop:
                pairs = self._pairs + match.word * self._query.word_count
                near: i64 = match.content_before - _NEAR
                counts[pairs[last.word] * (last.content_before >= near)] += field.weight
                counts[pairs[before.word] * (before.content_before >= near)] += field.weight
                last, before = match, last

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
    def _add_words_held(self, values: p_f32) -> cython.void:
        """How many they are, the share of the weight that the numbers have, and their idf."""
        for place in range(self._query.word_count):
            word = self._query.words[place]
            held = word.is_content * min(self._held[place], 1)
            values[_COVERAGE] += held
            values[_NUMBERS] += held * word.is_number * word.weight / self._content
            values[_HELD] += held * word.idf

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
    def _phrase(self, field: pointer[Field]) -> f32:
        """Whether it has each two words that are adjacent in the query."""
        if not 0 < self._step_count < field.match_count:
            return 0
        found: i64 = 0
        self._visit += 1
        for place in range(1, field.match_count):
            left, right = field.matches[place - 1], field.matches[place]
            last_visit = self._steps + left.word * self._query.word_count + right.word
            if right.at == left.at + 1 and 0 < last_visit[0] < self._visit:
                last_visit[0] = self._visit
                found += 1
        return min(field.weight, 1) * (found == self._step_count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _early(self, field: pointer[Field]) -> f32:
        for place in range(field.match_count):
            if self._query.words[field.matches[place].word].is_content:
                before = field.matches[place].content_before
                return min(field.weight, 1) / (1 + before / _EARLY_WORDS)
        return 0
