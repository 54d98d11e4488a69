"""Add up postings into term scores, compiled and in plain NumPy."""

import numpy as np

from indexer.compiling import Twins, compiled, trailing_zeros

Arrays = tuple[np.ndarray, ...]

_WINDOW = 4096  # rows whose sums stay in the processor's nearest cache


@compiled()
def _sum_terms(
    rows: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    matching: int,
    lengths: np.ndarray,
    damping: tuple[float, float],
    allowed: np.ndarray,
) -> Arrays:
    """The rows that score above 0, in ascending order, and their scores.

    The first three arguments are postings. The terms after the first `matching` add only to rows
    that have a score. With a `damping` of zeros, counts do not saturate. If `allowed` is not
    empty, it says which rows may be returned.
    """
    fixed, per_word, size = np.float32(damping[0]), np.float32(damping[1]), len(lengths)
    saturates, unsigned, one = fixed + per_word > 0, rows.view(np.uint32), np.uint64(1)
    room = min(starts[min(matching, len(weights))], size) + 1
    found_rows, scores, found = np.empty(room, np.int64), np.empty(room, np.float32), np.uint64(0)
    sums, is_held = np.zeros(_WINDOW, np.float32), np.zeros(_WINDOW // 64, np.uint64)
    cursors = starts[:-1].astype(np.uint64)
    for first in range(0, size, _WINDOW):
        width = np.uint64(min(_WINDOW, size - first))
        for term, weight in enumerate(weights):
            at, end = cursors[term], np.uint64(starts[term + 1])
            # In a damaged file, a row that is out of order or too large ends its term's list.
            while at < end:
                place = np.uint64(unsigned[at] - first)
                if place >= width:
                    break
                gain = counts[at]
                if saturates:
                    gain /= gain + fixed + per_word * lengths[unsigned[at]]
                if term < matching:
                    sums[place] += weight * gain
                    is_held[place >> np.uint64(6)] |= one << (place & np.uint64(63))
                else:
                    sums[place] += weight * gain * np.float32(sums[place] > 0)
                at += one
            cursors[term] = at
        for word in range(len(is_held)):
            bits = is_held[word]
            while bits:
                place = np.uint64(64 * word) + trailing_zeros(bits)
                row = np.uint64(first) + place
                found_rows[found], scores[found] = row, sums[place]
                if len(allowed):
                    sums[place] *= allowed[row]
                found += np.uint64(sums[place] > 0)
                sums[place], bits = 0, bits & (bits - one)
        is_held[:] = 0
    return found_rows[:found], scores[:found]


def _sum_terms_plain(
    rows: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    matching: int,
    lengths: np.ndarray,
    damping: tuple[float, float],
    allowed: np.ndarray,
) -> Arrays:
    scores = np.zeros(len(lengths), np.float32)
    for term, weight in enumerate(weights):
        span = slice(starts[term], starts[term + 1])
        held, gains = rows[span], counts[span]
        if any(damping):
            gains = gains / (gains + damping[0] + damping[1] * lengths[held])
        scores[held] += weight * gains if term < matching else weight * gains * (scores[held] > 0)
    found = np.flatnonzero((scores > 0) & allowed if len(allowed) else scores > 0)
    return found, scores[found]


sum_terms = Twins(_sum_terms, _sum_terms_plain)
