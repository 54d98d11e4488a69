cimport cython

from indexer.arrays.ordering cimport Entry
from indexer.arrays.pointers cimport f32, i32, i64, u8, u16, u64
from indexer.index.postings cimport PostingList, RowBlock


# One segment, as a plan reads it. A count c in a passage of length n gains
# c / (per_count · c + fixed + per_word · n).
cdef struct Part:
    i64 first_row
    i64 rows
    i32 shift
    f32 *counts
    f32 *lengths
    f32 per_count, fixed, per_word
    PostingList *lists  # one for each term
    RowBlock **blocks  # likewise, or NULL


# The rows that may yet be among the best, with a histogram of their scores.
cdef struct Collector:
    i32 *rows
    f32 *scores
    i64 *first_lacking  # for each term that is not read through, where the rows found since start
    i64 size, room
    i64 wanted
    f32 highest  # no row can score more
    f32 threshold  # `wanted` of those found so far score at least this
    i64 reaching  # how many of them do
    i64 last_bin
    f32 top  # the best score so far
    f32 least_share
    f32 passed_over  # the most that a row can score if it was never read
    i32 bins[1024]
    PostingList *unread  # what is left of each term's postings


@cython.final
cdef class TermScores:
    cdef list _memory
    cdef i64 rows, _terms, _matching, _part_count, _postings
    cdef Part *_parts
    cdef f32 *_weights
    cdef f32 *_slack
    cdef i32 *_places
    cdef u8 *_allowed
    cdef u64 *keys

    cdef void score_rows(self, i32 *rows, i64 size, f32 *scores) noexcept nogil
    cdef void _add_term(
        self, i64 term, i32 *rows, i64 size, f32 *scores, bint to_matches
    ) noexcept nogil
    cdef void _order_terms(self, f32 *weights, f32 highest_gain)
    cdef f32 _sampled_score(self) noexcept
    cdef Collector *_collector(self, i64 wanted, i64 most) except NULL
    cdef Collector *_collector_of(self, rows) except NULL
    cdef Entry *_in_order(self, Collector *best, i64 count) noexcept nogil
    cdef void _collect(self, Collector *best) noexcept nogil
    cdef void _offer(
        self, Collector *best, i64 first_row, i64 terms_read, f32 *sums, u16 *places, i64 size
    ) noexcept nogil
    cdef void _drop_hopeless(self, Collector *best, i64 first, f32 least) noexcept nogil
