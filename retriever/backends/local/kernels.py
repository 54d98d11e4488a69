"""The inner loops of a query, each compiled and in plain NumPy."""

from functools import reduce
from itertools import pairwise

import numpy as np

from indexer.compiling import Twins, compiled

_BLOCK = 128


@compiled()
def _add_bm25(
    scores: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray, np.ndarray],
    lengths: np.ndarray,
    weights: np.ndarray,
    damping: tuple[np.float32, np.float32],
    matching: int,
) -> None:
    """The terms after the first `matching` add only to rows that already have a score."""
    rows, counts, starts = lists
    for term in range(len(weights)):
        span = slice(starts[term], starts[term + 1])
        term_rows, term_counts, weight = rows[span].view(np.uint32), counts[span], weights[term]
        for entry in range(min(len(term_rows), len(term_counts))):
            row, count = term_rows[entry], term_counts[entry]
            # A damaged file must not make it write outside the array.
            if row < len(scores) and (term < matching or scores[row] > 0):
                scores[row] += weight * (count / (count + damping[0] + damping[1] * lengths[row]))


def _add_bm25_plain(
    scores: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray, np.ndarray],
    lengths: np.ndarray,
    weights: np.ndarray,
    damping: tuple[np.float32, np.float32],
    matching: int,
) -> None:
    rows, counts, starts = lists
    for term, weight in enumerate(weights):
        span = slice(starts[term], starts[term + 1])
        held, count = rows[span], counts[span]
        gains = weight * (count / (count + damping[0] + damping[1] * lengths[held]))
        scores[held] += gains if term < matching else gains * (scores[held] > 0)


@compiled()
def add_compressed_bm25(
    scores: np.ndarray,
    gaps: np.ndarray,
    gap_starts: np.ndarray,
    codes: np.ndarray,
    code_starts: np.ndarray,
    count_values: np.ndarray,
    lengths: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    damping: tuple[np.float32, np.float32],
    matching: int,
) -> None:
    """`add_bm25` straight from compressed postings, in one pass. Its twin reads them first."""
    rows, values, (fixed, per_word) = np.uint32(len(scores)), len(count_values), damping
    for place, term in enumerate(terms):
        if term < 0:
            continue
        own_gaps = gaps[gap_starts[term] : gap_starts[term + 1]]
        own_codes = codes[code_starts[term] : code_starts[term + 1]]
        weight, makes_match = weights[place], place < matching
        row, shift, entry = np.uint32(0), np.uint32(0), np.uint32(0)
        for byte in own_gaps:
            row = np.uint32(row + (np.uint32(byte & 127) << shift))
            if byte > 127:
                shift = np.uint32((shift + 7) & 31)
                continue
            # A damaged file must not make it read or write outside an array.
            if row >= rows or entry >= len(own_codes) or own_codes[entry] >= values:
                break
            count = count_values[own_codes[entry]]
            if makes_match or scores[row] > 0:
                scores[row] += weight * (count / (count + fixed + per_word * lengths[row]))
            shift, entry = np.uint32(0), np.uint32(entry + 1)


@compiled()
def _holding_all(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The rows that are in every one of these postings."""
    shortest = np.argmin(starts[1:] - starts[:-1])
    found = rows[starts[shortest] : starts[shortest + 1]].copy()
    for term in range(len(starts) - 1):
        others, place, kept = rows[starts[term] : starts[term + 1]], 0, 0
        for row in found:
            step = 1
            while step:  # gallop up to it, and then close in
                ahead = place + step <= len(others) and others[place + step - 1] < row
                place, step = (place + step, step * 2) if ahead else (place, step // 2)
            found[kept] = row
            kept += place < len(others) and others[place] == row
        found = found[:kept]
    return found


def _holding_all_plain(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    lists = sorted((rows[start:end] for start, end in pairwise(starts)), key=len)
    return reduce(lambda found, others: found[np.isin(found, others)], lists)


@compiled()
def _top_k(scores: np.ndarray, depth: int) -> np.ndarray:
    """The rows with the `depth` best scores above 0, and all that tie with the last, in order."""
    bits = scores.view(np.int32)  # positive floats order as their bits do, and that vectorises
    peaks = np.zeros((len(bits) + _BLOCK - 1) // _BLOCK, np.int32)
    for block in range(len(peaks)):
        peak = np.int32(0)
        for value in range(block * _BLOCK, min((block + 1) * _BLOCK, len(bits))):
            peak = np.int32(max(peak, bits[np.uint64(value)]))
        peaks[block] = peak
    # At least `depth` scores reach the depth-th highest peak, so lower blocks can be passed by.
    least = max(1, np.partition(peaks, -depth % len(peaks))[-depth]) if len(peaks) > depth else 1
    blocks = np.flatnonzero(peaks >= least)
    rows, found = np.empty(len(blocks) * _BLOCK + 1, np.int64), 0
    for place in range(len(blocks)):
        for row in range(blocks[place] * _BLOCK, min((blocks[place] + 1) * _BLOCK, len(bits))):
            rows[found] = row
            found += bits[np.uint64(row)] >= least
    rows = rows[:found]
    if found <= depth:
        return rows
    return rows[bits[rows] >= np.partition(bits[rows], found - depth)[found - depth]]


def _top_k_plain(scores: np.ndarray, depth: int) -> np.ndarray:
    rows = np.flatnonzero(scores > 0)
    if len(rows) <= depth:
        return rows
    return rows[scores[rows] >= np.partition(scores[rows], -depth)[-depth]]


@compiled(fastmath=True)
def _dots(
    values: np.ndarray, scales: np.ndarray, rows: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    """Unlike BLAS, it gives a row the same result whichever others are asked for with it."""
    products = np.empty(len(rows), np.float32)
    for place in range(len(rows)):
        factor, total = values[rows[place]], np.float32(0)
        for column in range(len(factor)):
            total += np.float32(factor[column]) * vector[column]
        products[place] = total * scales[rows[place]]
    return products


def _dots_plain(
    values: np.ndarray, scales: np.ndarray, rows: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    return np.einsum("ij,j->i", values[rows], vector, dtype=np.float32) * scales[rows]


add_bm25 = Twins(_add_bm25, _add_bm25_plain)
holding_all = Twins(_holding_all, _holding_all_plain)
top_k = Twins(_top_k, _top_k_plain)
dots = Twins(_dots, _dots_plain)
