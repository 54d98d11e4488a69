"""Pick the best of some scored rows, compiled and in plain NumPy.

Rows are ordered by falling score, then by `ties`, which has a hash for every row, and then by row.
The arguments `gains` and `weights` are those of a query's common terms: see `CommonTerms`.
"""

import numpy as np

from indexer.compiling import Twins, compiled, inlined, subroutine

Arrays = tuple[np.ndarray, ...]

_BINS = 1024
_FEW_IN_A_BIN = 40  # up to which insertion is the quickest sort


@subroutine
def _leading(scores: np.ndarray, count: int, slack: float) -> tuple[np.ndarray, int]:
    """The places of the best `count` scores, of all within `slack` of those, and of a few more.

    They are in the order of their bins in a histogram. It also returns the most in any one bin.
    """
    high, low = _extremes(scores)
    last = min(_BINS, 2 * len(scores) + 1) - 1
    scale = np.float32(last) / max(high - low, np.float32(1e-30))
    bins, starts = np.empty(len(scores), np.uint16), np.zeros(last + 2, np.uint32)
    for place in range(len(scores)):
        bins[place] = min(np.uint32((high - scores[place]) * scale), np.uint32(last))
    for own in bins:
        starts[own + 1] += 1
    cut, held = 0, starts[1]
    while held < count and cut < last:
        cut += 1
        held += starts[cut + 1]
    if slack > 0:
        cut = cut + 2 + int(slack * scale) if 0 <= slack * scale < last - cut - 2 else last
    fullest = 0
    for number in range(cut + 1):
        fullest = max(fullest, int(starts[number + 1]))
        starts[number + 1] += starts[number]
    places = np.empty(starts[cut + 1], np.int64)
    for place in range(len(bins)):
        if bins[place] <= cut:
            places[starts[bins[place]]] = place
            starts[bins[place]] += 1
    return places, fullest


@subroutine
def _extremes(scores: np.ndarray) -> tuple[np.float32, np.float32]:
    """The highest and the lowest. They are compared as integers, since that vectorises."""
    bits, ends = scores.view(np.int32), np.empty(2, np.int32)
    high, low = np.int32(-(2**31)), np.int32(2**31 - 1)
    for place in range(len(bits)):
        key = _in_order(bits[place])
        high, low = max(high, key), min(low, key)
    ends[0], ends[1] = _in_order(high), _in_order(low)
    return ends.view(np.float32)[0], ends.view(np.float32)[1]


@inlined
def _in_order(bits: np.int32) -> np.int32:
    """From a float's bits to an integer that orders as the float does, and back again."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@subroutine
def _sorted_leaders(
    rows: np.ndarray, scores: np.ndarray, ties: np.ndarray, count: int
) -> np.ndarray:
    """The places of the best `count` rows, of those tied with the last, and of a few more."""
    places, fullest = _leading(scores, count, np.float64(0))
    own, keys = np.empty(len(places), np.float32), np.empty(len(places), np.int64)
    for at, place in enumerate(places):
        own[at] = np.float32(0) - scores[place]  # which also makes the two zeros one
    for at, bits in enumerate(own.view(np.int32)):
        keys[at] = np.int64(_in_order(bits)) << 32 | ties[rows[places[at]]]
    step = fullest  # Shell's sort. No row is further from its place than its bin is full.
    while step > 1:
        step = step * 4 // 9 if step > _FEW_IN_A_BIN else 1
        for start in range(step, len(keys)):
            key, place, at = keys[start], places[start], start
            while at >= step and keys[at - step] >= key:
                if keys[at - step] == key and rows[places[at - step]] < rows[place]:
                    break
                keys[at], places[at] = keys[at - step], places[at - step]
                at -= step
            keys[at], places[at] = key, place
    return places


@compiled(brief=True)
def _best_places(
    rows: np.ndarray, scores: np.ndarray, ties: np.ndarray, documents: np.ndarray, count: int
) -> np.ndarray:
    """The places of the best `count` rows, best first.

    Unless `documents` is empty, it has each row's document, of which only the best row counts.
    """
    wanted = count
    while True:
        places = _sorted_leaders(rows, scores, ties, wanted + wanted // 4 * (len(documents) > 0))
        if not len(documents):
            return places[:count]
        mask, kept = 63, 0
        while mask < 2 * min(count, len(places)):
            mask = 2 * mask + 1
        seen = np.full(mask + 1, -1, np.int64)  # a hash table of rows, by their documents
        for place in places:
            document = documents[rows[place]]
            slot = (document * 40_503 >> 4) & mask
            while seen[slot] >= 0 and documents[seen[slot]] != document:
                slot = (slot + 1) & mask
            if seen[slot] < 0 and kept < count:
                seen[slot], places[kept] = rows[place], place
                kept += 1
        if kept == count or len(places) == len(rows):
            return places[:kept]
        wanted *= 4


def _best_places_plain(
    rows: np.ndarray, scores: np.ndarray, ties: np.ndarray, documents: np.ndarray, count: int
) -> np.ndarray:
    places = np.arange(len(rows)) if len(documents) else _reaching(scores, count)
    places = places[np.lexsort((rows[places], ties[rows[places]], -scores[places]))]
    if len(documents):
        places = places[np.sort(np.unique(documents[rows[places]], return_index=True)[1])]
    return places[:count]


def _reaching(scores: np.ndarray, count: int) -> np.ndarray:
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count])


@inlined
def _with_common(score: np.float32, row: int, gains: np.ndarray, weights: np.ndarray) -> np.float32:
    for term, weight in enumerate(weights):
        if weight:
            score += weight * gains[term, np.uint64(row)]
    return score


@compiled()
def _best_rows(
    rows: np.ndarray,
    scores: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    ties: np.ndarray,
    count: int,
) -> Arrays:
    """With the common terms added, the best `count` rows and all that tie with the last."""
    if len(weights):
        slack = 0.0
        for weight in weights:
            slack += weight
        rows, scores = _at(rows, scores, _leading(scores, count, slack)[0])
        for place, row in enumerate(rows):
            scores[place] = _with_common(scores[place], row, gains, weights)
    places = _sorted_leaders(rows, scores, ties, count)
    end = min(count, len(places))
    while end < len(places) and scores[places[end]] == scores[places[end - 1]]:
        end += 1
    return _at(rows, scores, places[:end])


@subroutine
def _at(rows: np.ndarray, scores: np.ndarray, places: np.ndarray) -> Arrays:
    """Here and elsewhere, a loop takes far less time to compile than NumPy's indexing would."""
    own_rows, own_scores = np.empty(len(places), np.int64), np.empty(len(places), np.float32)
    for at in range(len(places)):
        own_rows[at], own_scores[at] = rows[places[at]], scores[places[at]]
    return own_rows, own_scores


def _best_rows_plain(
    rows: np.ndarray,
    scores: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    ties: np.ndarray,
    count: int,
) -> Arrays:
    for term, weight in enumerate(weights):
        scores = scores + weight * gains[term, rows]
    places = _reaching(scores, count)
    places = places[np.lexsort((rows[places], ties[rows[places]], -scores[places]))]
    return rows[places], scores[places]


@compiled(brief=True)
def _followed_by(
    best_rows: np.ndarray,
    best_scores: np.ndarray,
    others: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
) -> Arrays:
    """What `best_rows` gave, and then those of the other rows that it lacks, with their scores.

    `rows` must ascend. Every row that reaches the last of the best scores is among the best.
    """
    found, least = len(best_rows), best_scores[-1] if len(best_rows) else np.float32(np.inf)
    all_rows = np.empty(found + len(others), np.int64)
    all_scores = np.empty(found + len(others), np.float32)
    for at in range(found):
        all_rows[at], all_scores[at] = best_rows[at], best_scores[at]
    # The binary searches go on side by side, so that their waits for memory overlap.
    places, span = np.zeros(len(others), np.uint64), np.uint64(len(rows))
    while span > 1:
        half = span >> np.uint64(1)
        for at, row in enumerate(others):
            places[at] += half * np.uint64(rows[places[at] + half] <= row)
        span -= half
    for at, row in enumerate(others):
        own = scores[places[at]] if len(rows) and rows[places[at]] == row else np.float32(0)
        all_rows[found], all_scores[found] = row, _with_common(own, row, gains, weights)
        found += all_scores[found] < least
    return all_rows[:found], all_scores[:found]


def _followed_by_plain(
    best_rows: np.ndarray,
    best_scores: np.ndarray,
    others: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
) -> Arrays:
    own, is_held = np.zeros(len(others), np.float32), np.isin(others, rows)
    own[is_held] = scores[rows.searchsorted(others[is_held])]
    for term, weight in enumerate(weights):
        own += weight * gains[term, others]
    is_new = own < best_scores.min(initial=np.inf)
    return np.concatenate([best_rows, others[is_new]]), np.concatenate([best_scores, own[is_new]])


best_places = Twins(_best_places, _best_places_plain)
best_rows = Twins(_best_rows, _best_rows_plain)
followed_by = Twins(_followed_by, _followed_by_plain)
