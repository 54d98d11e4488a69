"""A plan's term scores in a snapshot, by MaxScore over windows of rows.

The terms are taken heaviest first. Once enough rows have far beaten all that the lightest few could
give together, those are no longer read through. They are looked up at the end, and only for the
rows that are then near the top, in a bitmap if the term is common. The result is exact, and the
postings need no blocks or maxima.
"""

from typing import Any

import cython
import numpy as np
from cython import address, cast, pointer, sizeof
from cython.cimports.indexer.arrays.ordering import Bits, Entry, bits_of, order_of, sort_first
from cython.cimports.indexer.arrays.pointers import (
    bools,
    f32,
    f32s,
    i32,
    i32s,
    i64,
    i64s,
    new_f32_matrix,
    new_f32s,
    new_i64s,
    p_f32,
    p_i32,
    p_i64,
    p_u16,
    prefetch,
    room,
    u16,
    u32,
    u32s,
    u64,
    u64s,
    zeroed,
)
from cython.cimports.indexer.arrays.strings import Vocabulary
from cython.cimports.indexer.index.postings import PostingList, Postings, RowBlock, holds, place_of
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.retriever.local.term_scores import Collector, Part

from indexer.model.weighting import sublinear

_WINDOW = cython.declare(i64, 4096)  # rows whose sums stay in the processor's nearest cache
_BINS = cython.declare(i64, 1024)
_BIN_SHIFT = cython.declare(u32, 17)  # on a score's bits, which makes 64 bins for each halving
_LEAST_SCORE = cython.declare(f32, 1e-30)  # of a row that holds a term
_ROUNDING = cython.declare(f32, 1.001)  # by which a sum of gains may pass its bound
_MOST_SLACK = cython.declare(f32, 0.5)  # of the threshold, so that few rows need look-ups
_AT_ONCE = cython.declare(i64, 32)  # look-ups that run side by side, so that their waits overlap
_AHEAD = cython.declare(i64, 32)  # postings, whose passages' lengths are asked for early
_CACHED_ROWS = cython.declare(i64, 200_000)  # up to which the lengths stay in a cache
_LOOK_UP_COST = 4  # in postings that could be read in its time


class TermScores:
    """It sees only the `allowed` rows, or all if that is None.

    Every method adds a row's terms in one order, so that they agree to the last bit.
    """

    def __init__(
        self, snapshot: Any, plan: Any, allowed: np.ndarray | None, average_length: float
    ) -> None:
        self._memory: list = [snapshot, allowed, plan]  # which keeps their arrays alive too
        self.rows, self.keys = snapshot.rows, u64s(snapshot.keys)
        if allowed is not None and len(allowed) != self.rows:
            raise ValueError(f"a mask of {len(allowed):,} rows is not for {self.rows:,}")
        self._allowed = cython.NULL if allowed is None else bools(allowed)
        terms: list = plan.terms
        prefix = plan.query.prefix
        self._terms, self._matching = len(terms), plan.matching
        config = snapshot.model.config
        is_bm25: cython.bint = config.term_weighting == "bm25"
        self._order_terms(f32s(plan.weights), 1 if is_bm25 else 2)

        parts: list = snapshot.parts
        self._part_count, self._postings = len(parts), 0
        self._parts = cast(pointer[Part], room(self._memory, len(parts), sizeof(Part)))
        lists = cast(
            pointer[PostingList], room(self._memory, len(parts) * len(terms), sizeof(PostingList))
        )
        fixed, per_word = config.bm25.damping(average_length) if is_bm25 else (0, 1)
        for number in range(len(parts)):
            segment, span = parts[number]
            vocabulary: Vocabulary = segment.vocabulary
            postings: Postings = segment.postings
            counts = postings.counts if is_bm25 else sublinear(postings.counts)
            self._memory.append(counts)
            lengths = segment.lengths if is_bm25 else segment.norms
            own = lists + number * self._terms
            blocks = cast(pointer[pointer[RowBlock]], room(self._memory, len(terms), sizeof(p_u16)))
            for term in range(self._terms):
                found = vocabulary.find(terms[self._places[term]])
                own[term] = postings.list_of(found)
                blocks[term] = postings.row_blocks(found, len(lengths))
                if prefix is not None and terms[self._places[term]] == prefix.term:
                    merged = prefix.postings[number]
                    own[term] = PostingList(u32s(merged), u32s(merged) + cast(i64, len(merged)))
                    blocks[term] = cython.NULL
                self._postings += own[term].end - own[term].first if term < self._matching else 0
            self._parts[number] = Part(
                span.start,
                len(lengths),
                postings.shift,
                f32s(counts),
                f32s(lengths),
                is_bm25,
                fixed,
                per_word,
                own,
                blocks,
            )

    def best(
        self, count: i64, least_share: f32 = 0, few: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The best `count` rows that hold a term, in order; their scores; and a bound on the rest.

        It may pass over rows whose matching terms cannot reach `least_share` of the best score.
        `few` may list all the allowed rows.
        """
        are_listed: cython.bint = False
        if few is not None and _LOOK_UP_COST * len(few) * self._terms < self._postings:
            best, are_listed = self._collector_of(few), True
        else:
            best = self._collector(count, min(self._postings, self.rows))
            best.least_share, best.top = least_share, self._sampled_score() if least_share else 0
        with cython.nogil:
            if are_listed:
                self.score_rows(best.rows, best.size, best.scores)
            else:
                self._collect(best)
            entries = self._in_order(best, count)
        if not entries:
            raise MemoryError
        try:
            size: i64 = min(best.size, count)
            rows, scores = new_i64s(size), new_f32s(size)
            found_rows, found_scores = i64s(rows), f32s(scores)
            for place in range(size):
                found_rows[place] = entries[place].row
                found_scores[place] = best.scores[entries[place].place]
        finally:
            free(entries)
        last: f32 = found_scores[size - 1] if 0 < count <= size else 0
        return rows, scores, max(last, best.passed_over)

    def matches(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row that holds a term, in no order, and its score."""
        best = self._collector(self.rows + 1, min(self._postings, self.rows))
        with cython.nogil:
            self._collect(best)
        rows, scores = new_i64s(best.size), new_f32s(best.size)
        found_rows, found_scores = i64s(rows), f32s(scores)
        for place in range(best.size):
            found_rows[place], found_scores[place] = best.rows[place], best.scores[place]
        return rows, scores

    def by_term(self, rows: np.ndarray) -> np.ndarray:
        """What each of the plan's terms adds to each of these rows: (rows, terms)."""
        rows = rows.astype(np.int32)
        shares = new_f32_matrix(self._terms, len(rows))
        totals = new_f32s(len(rows))
        self.score_rows(i32s(rows), len(rows), f32s(totals))
        for term in range(self._terms):
            own = f32s(shares) + self._places[term] * len(rows)
            self._add_term(term, i32s(rows), len(rows), own, False)
        return shares.T * (totals > 0)[:, None]

    def score_rows(self, rows: p_i32, size: i64, scores: p_f32) -> cython.void:
        memset(scores, 0, size * sizeof(f32))
        for term in range(self._terms):
            self._add_term(term, rows, size, scores, term >= self._matching)

    def _add_term(
        self, term: i64, rows: p_i32, size: i64, scores: p_f32, to_matches: cython.bint
    ) -> cython.void:
        for number in range(self._part_count):
            part, weight = self._parts + number, self._weights[term]
            if part.blocks[term]:
                for start in range(0, size, 256):
                    count = min(size - start, 256)
                    _test(part, term, weight, rows + start, count, scores + start, to_matches)
                continue
            first: i64 = 0
            while first < size and part.lists[term].first < part.lists[term].end:
                count = min(size - first, _AT_ONCE)
                _look_up(part, term, weight, rows + first, count, scores + first, to_matches)
                first += count

    def _order_terms(self, weights: p_f32, highest_gain: f32) -> cython.void:
        """Those that make a match come first, the heaviest leading.

        A term's *slack* is the most that it and all after it can add.
        """
        count, memory = self._terms, self._memory
        entries = cast(pointer[Entry], room(memory, 2 * count, sizeof(Entry)))
        for term in range(count):
            entries[term] = Entry(order_of(weights[term], 0), term, term)
        sort_first(entries, entries + count, self._matching, self._matching)
        self._places = cast(p_i32, room(memory, count, sizeof(i32)))
        self._weights = cast(p_f32, room(memory, count, sizeof(f32)))
        self._slack = cast(p_f32, zeroed(memory, count + 1, sizeof(f32)))
        for term in range(count - 1, -1, -1):
            self._places[term] = entries[term].place
            weight = self._weights[term] = max(weights[entries[term].place], 0)
            self._slack[term] = self._slack[term + 1] + weight * highest_gain * _ROUNDING

    def _sampled_score(self) -> f32:
        """One that some row reaches, so that slight terms can be passed over from the start."""
        most: f32 = 0
        for number in range(self._part_count if self._matching else 0):
            part, postings = self._parts + number, self._parts[number].lists[0]
            for place in range(min(postings.end - postings.first, _AT_ONCE)):
                row: i64 = postings.first[place] >> part.shift
                if row < part.rows and (not self._allowed or self._allowed[part.first_row + row]):
                    most = max(most, self._weights[0] * _gain(part, postings.first[place]))
        return most

    def _collector(self, wanted: i64, most: i64) -> pointer[Collector]:
        best = cast(pointer[Collector], zeroed(self._memory, 0, sizeof(Collector)))
        best.rows = cast(p_i32, room(self._memory, most, sizeof(i32)))
        best.scores = cast(p_f32, room(self._memory, most, sizeof(f32)))
        best.first_lacking = cast(p_i64, zeroed(self._memory, self._terms, sizeof(i64)))
        best.unread = cast(
            pointer[PostingList], room(self._memory, self._terms, sizeof(PostingList))
        )
        best.room, best.wanted = most, wanted
        best.highest, best.last_bin = self._slack[0], _BINS - 1
        return best

    def _collector_of(self, rows: np.ndarray) -> pointer[Collector]:
        best, given = self._collector(0, len(rows)), i64s(rows)
        for place in range(best.room):
            best.rows[best.size] = given[place]
            best.size += 0 <= given[place] < self.rows
        return best

    def _in_order(self, best: pointer[Collector], count: i64) -> pointer[Entry]:
        """Entries for its rows, led by the best `count`. The caller frees them."""
        self._drop_hopeless(best, 0, max(best.threshold, _LEAST_SCORE))
        entries = cast(pointer[Entry], malloc((2 * best.size + 1) * sizeof(Entry)))
        if entries:
            for place in range(best.size):
                row = best.rows[place]
                entries[place] = Entry(order_of(best.scores[place], self.keys[row]), row, place)
            sort_first(entries, entries + best.size, best.size, count)
        return entries

    def _collect(self, best: pointer[Collector]) -> cython.void:
        """Read the heavy terms through, and then add the light ones where they can matter."""
        sums = cython.declare(f32[4096])
        places = cython.declare(u16[8193])  # those that have a sum, with room for one more list
        memset(sums, 0, sizeof(sums))
        heavy = self._matching  # a row that holds none of the first so many is not wanted
        for number in range(self._part_count):
            part, lists = self._parts[number], best.unread
            memcpy(lists, part.lists, self._terms * sizeof(PostingList))
            start: i64 = 0
            while start < part.rows:
                least = best.least_share * best.top + self._slack[self._matching]
                slight = max(_MOST_SLACK * best.threshold, least)
                while heavy and self._slack[heavy - 1] < slight:
                    heavy, best.passed_over = heavy - 1, self._slack[heavy - 1]
                    best.first_lacking[heavy] = best.size
                size: i64 = 0
                for term in range(heavy):
                    size = _read(part, lists + term, self._weights[term], start, sums, places, size)
                self._offer(best, part.first_row + start, heavy, sums, places, size)
                start += _WINDOW
        for term in range(heavy, self._terms):
            first = best.first_lacking[term]
            self._drop_hopeless(best, first, best.threshold - self._slack[term])
            self._add_term(term, best.rows + first, best.size - first, best.scores + first, False)

    def _offer(
        self,
        best: pointer[Collector],
        first_row: i64,
        terms_read: i64,
        sums: p_f32,
        places: p_u16,
        size: i64,
    ) -> cython.void:
        """Take the window's rows that may be among the best, and leave its sums at 0."""
        least: f32 = max(best.threshold - self._slack[terms_read], _LEAST_SCORE)
        rows, scores, allowed = best.rows, best.scores, self._allowed
        first: i64 = best.size
        end: i64 = first
        for at in range(size if allowed else 0):
            sums[places[at]] *= allowed[first_row + places[at]]
        for at in range(min(size, best.room - first)):  # A branch would often be mispredicted.
            place, score = places[at], sums[places[at]]
            rows[end], scores[end], sums[place] = first_row + place, score, 0
            end += score >= least
        top, highest, last_bin = best.top, bits_of(best.highest), best.last_bin
        reaching: i64 = 0
        for at in range(first, end):
            own: i64 = min((highest - min(bits_of(scores[at]), highest)) >> _BIN_SHIFT, _BINS - 1)
            best.bins[own] += 1
            top, reaching = max(top, scores[at]), reaching + (own <= last_bin)
        best.top, best.reaching = top, best.reaching + reaching
        best.size = end
        _raise_threshold(best)

    def _drop_hopeless(self, best: pointer[Collector], first: i64, least: f32) -> cython.void:
        rows, scores = best.rows, best.scores
        kept: i64 = first
        for at in range(first, best.size):
            row, score = rows[at], scores[at]
            rows[kept], scores[kept] = row, score
            kept += score >= least
        best.size = kept


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _gain(part: pointer[Part], posting: u32) -> f32:
    count = part.counts[posting & ((1 << part.shift) - 1)]
    length = part.lengths[posting >> part.shift]
    return count / (part.per_count * count + part.fixed + part.per_word * length)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read(
    part: Part,
    postings: pointer[PostingList],
    weight: f32,
    start: i64,
    sums: p_f32,
    places: p_u16,
    size: i64,
) -> i64:
    """Add a term's postings in the window to its sums. Returns how many rows now have one."""
    width: u64 = min(_WINDOW, part.rows - start)
    at, end = postings.first, postings.first + min(postings.end - postings.first, _WINDOW)
    last = postings.end - 1
    is_large: cython.bint = part.rows > _CACHED_ROWS
    # In a damaged file, a row that is out of order or too large ends its term's list.
    while at < end and (place := cast(u64, (at[0] >> part.shift) - start)) < width:
        if is_large:
            prefetch(part.lengths + (min(at + _AHEAD, last)[0] >> part.shift))
        places[size] = place
        size += bits_of(sums[place]) == 0
        sums[place] += weight * _gain(address(part), at[0])
        at += 1
    postings.first = at
    return min(size, _WINDOW)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _test(
    part: pointer[Part],
    term: i64,
    weight: f32,
    rows: p_i32,
    count: i64,
    scores: p_f32,
    to_matches: cython.bint,
) -> cython.void:
    """Like `_look_up`, for up to 256 rows and a term that has a bitmap."""
    holders = cython.declare(i32[256])
    places = cython.declare(u32[256])
    blocks, postings = part.blocks[term], part.lists[term].first
    held: i64 = 0
    for at in range(count):
        row: u64 = rows[at] - part.first_row
        holders[held] = at
        if row < cast(u64, part.rows):
            held += holds(blocks, row) & ((scores[at] > 0) | (not to_matches))
    for holder in range(held):
        row = rows[holders[holder]] - part.first_row
        places[holder] = place_of(blocks, row)
        prefetch(postings + places[holder])
        prefetch(part.lengths + row)
    for holder in range(held):
        at = holders[holder]
        row = rows[at] - part.first_row
        code = postings[places[holder]] & ((1 << part.shift) - 1)
        scores[at] += weight * _gain(part, row << part.shift | code)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _look_up(
    part: pointer[Part],
    term: i64,
    weight: f32,
    rows: p_i32,
    count: i64,
    scores: p_f32,
    to_matches: cython.bint,
) -> cython.void:
    """Add a term's gain to each of a few rows that holds it, by binary searches with no branch."""
    sought = cython.declare(u32[32])
    found = cython.declare(u32[32])
    postings, size = part.lists[term].first, part.lists[term].end - part.lists[term].first
    for at in range(count):
        sought[at], found[at] = cast(u32, rows[at] - part.first_row + 1) << part.shift, 0
    while size > 1:
        half: u32 = size >> 1
        for at in range(count):
            found[at] += half & -cast(u32, postings[found[at] + half] < sought[at])
        size -= half
    for at in range(count):
        row, posting = rows[at] - part.first_row, postings[found[at]]
        if posting >> part.shift == row and row < part.rows and (scores[at] > 0 or not to_matches):
            scores[at] += weight * _gain(part, posting)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _raise_threshold(best: pointer[Collector]) -> cython.void:
    while best.last_bin and best.reaching - best.bins[best.last_bin] >= best.wanted:
        best.reaching -= best.bins[best.last_bin]
        best.last_bin -= 1
        edge = cython.declare(Bits)
        edge.whole = max(bits_of(best.highest) - ((best.last_bin + 1) << _BIN_SHIFT) + 1, 0)
        best.threshold = edge.real
