"""Score rows by their factors, compiled and in plain NumPy."""

import numpy as np

from indexer.compiling import Twins, compiled, prefetch

_AHEAD = 12  # rows that are being loaded while one is scored
_CACHE_LINE = 64  # bytes


@compiled(fastmath=True)
def _dots(
    values: np.ndarray, scales: np.ndarray, rows: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    """Unlike BLAS, it gives a row the same result whichever others are asked for with it."""
    products, width = np.empty(len(rows), np.float32), values.shape[1]
    for place, row in enumerate(rows):
        later = rows[min(place + _AHEAD, len(rows) - 1)]
        prefetch(scales, later)
        for column in range(0, width, _CACHE_LINE // values.itemsize):
            prefetch(values, later * width + column)
        total = np.float32(0)
        for column in range(width):
            total += np.float32(values[np.uint64(row), np.uint64(column)]) * vector[column]
        products[place] = total * scales[row]
    return products


def _dots_plain(
    values: np.ndarray, scales: np.ndarray, rows: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    return np.einsum("ij,j->i", values[rows], vector, dtype=np.float32) * scales[rows]


dots = Twins(_dots, _dots_plain)
