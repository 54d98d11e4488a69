"""Ragged arrays: rows of any length, kept as their values and the offset at which each starts."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

BLOCK_SIZE = 1 << 18  # values handled at a time, which bounds the temporary arrays


def occurrences_of(numbers: np.ndarray, size: int) -> np.ndarray:
    """How often each number below `size` occurs, in int32."""
    counts = np.zeros(size, np.int32)
    np.add.at(counts, numbers, np.int32(1))  # bincount would copy them all to int64
    return counts


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of some consecutive rows starts, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def gather(
    values: np.ndarray, starts: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of a ragged array, as another: their values, and where each row starts."""
    firsts = starts.take(rows)
    sizes = starts[1:].take(rows) - firsts
    new_starts = offsets(sizes)
    gathered = np.empty(new_starts[-1], values.dtype)
    for first, after in _block_edges(new_starts):
        start, end = new_starts[first], new_starts[after]
        places = np.repeat(firsts[first:after] - new_starts[first:after], sizes[first:after])
        places += np.arange(start, end)
        gathered[start:end] = values.take(places)
    return gathered, new_starts


def _block_edges(starts: np.ndarray) -> Iterator[tuple[int, int]]:
    """Runs of whole rows with about `BLOCK_SIZE` values. There is always at least one."""
    if starts[-1] <= BLOCK_SIZE:
        return iter([(0, len(starts) - 1)])
    inner = starts.searchsorted(np.arange(BLOCK_SIZE, starts[-1], BLOCK_SIZE))
    return pairwise(sorted({0, *inner.tolist(), len(starts) - 1}))


def blocks_of(values: np.ndarray, starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows in order, as ragged arrays of a bounded size."""
    for first, after in _block_edges(starts):
        yield values[starts[first] : starts[after]], starts[first : after + 1] - starts[first]
