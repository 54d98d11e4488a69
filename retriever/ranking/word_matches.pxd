cimport cython

from indexer.arrays.pointers cimport f32, i32, i64, u8, u64
from indexer.index.stored_streams cimport StoredStreams


# A word is a distinct term of the query. Words are numbered in the order of their first use.
cdef struct Word:
    f32 weight
    f32 idf  # or its weight, if that is less
    bint is_content  # it is no stop word, or the query has nothing else
    bint is_number

# A reading is a term that stands for a word: its own stem, a joined form, or a synonym.
cdef struct Reading:
    i32 slot
    i32 word
    f32 strength  # from 0 to 1

# A slot is something to count: a term, or a gram of four characters.
cdef struct Slot:
    u64 key  # a gram's characters, of 16 bits each, or a term's number in the present segment
    i32 word  # that of a term's first reading, or -1
    f32 spelling_weight

# Two ideographs in a row. Each is a word to the analyser, but the two are one to a reader.
cdef struct Bigram:
    i32 slot
    f32 weight

cdef struct Table:  # a sparse hash table, in which an entry is one more than a slot's number
    i32 *entries
    u64 mask


@cython.final
cdef class QueryWords:
    cdef list _memory
    cdef list terms  # those of the first slots
    cdef i64 word_count, reading_count, slot_count, bigram_count, length
    cdef Word *words
    cdef Reading *readings
    cdef Slot *slots
    cdef Bigram *bigrams
    cdef Table grams
    cdef i32 *sequence  # the word at each of `length` positions
    cdef f32 size  # in words, without the stop words; an ideograph is half a word

    cdef dict _weigh_words(self, plan, statistics, dict words, list forms)
    cdef void _add_readings(self, dict others, dict slots)
    cdef void _add_bigrams(self, plan, dict slots)
    cdef void _add_grams(self, str form, f32 weight)


cdef struct Found:  # where the slots that a token fills are listed, and the word that it is, or -1
    i32 first
    i32 after
    i32 word

cdef struct Match:  # a token that is a word of the query
    i32 at
    i32 content_before  # how many tokens before it in its field are not stop words
    i32 word
    bint is_stop

cdef struct Field:
    Match *matches
    i64 match_count
    i64 size  # in tokens
    i64 content  # how many of those are not stop words
    f32 weight

cdef struct Passage:
    Field *fields
    f32 *counts  # for each slot, weighted by field
    f32 length  # weighted likewise, and without stop words


@cython.final
cdef class Matcher:
    cdef list _memory
    cdef QueryWords _query
    cdef StoredStreams _streams
    cdef u8 *_is_sought  # for each of the hashes that a signature may hold
    cdef i64 *_rows
    cdef i64 _size
    cdef Table _terms, _grams
    cdef i64 *_cells  # where each field of each passage starts in `_stream`
    cdef i32 *_stream  # the passages' tokens, and then their places among the distinct ones
    cdef i32 *_distinct
    cdef i64 _distinct_count
    cdef u8 *_kinds  # for each distinct token: 1 if it is no stop word, and 2 if it fills a slot
    cdef i32 *_suspects
    cdef Found *_found_at  # for each distinct token that fills a slot
    cdef i32 *_found
    cdef Match *_matches
    cdef i64 *_hits
    cdef Passage _passage

    cdef bint match(self) noexcept nogil
    cdef Passage *passage(self, i64 number) noexcept nogil
    cdef void _decode(self) noexcept nogil
    cdef void _renumber(self) noexcept nogil
    cdef i64 _screen(self) noexcept nogil
    cdef bint _find_slots(self, i64 suspects) noexcept nogil
    cdef i64 _first_word(self, i64 first, i64 after) noexcept nogil
    cdef i64 _find_terms(self, i64 token, i64 count) noexcept nogil
    cdef i64 _find_grams(self, i64 token, i64 count) noexcept nogil
    cdef Match *_read_field(self, i64 cell, Field *field, Match *matches) noexcept nogil
