"""Count the values of some documents, compiled and in plain NumPy."""

import numpy as np

from indexer.arrays.ragged import gather
from indexer.compiling import Twins, compiled


@compiled()
def _count_codes(
    codes: np.ndarray, starts: np.ndarray, documents: np.ndarray, size: int
) -> np.ndarray:
    """Document d has `codes[starts[d] : starts[d + 1]]` or, with no starts, just `codes[d]`."""
    counts = np.zeros(size, np.int64)
    if not len(starts):
        for document in documents.view(np.uint64):
            if document < len(codes):  # A damaged file must not make it read outside the array.
                counts[codes[document]] += 1
        return counts
    for document in documents.view(np.uint64):
        for entry in range(starts[document], starts[document + np.uint64(1)]):
            counts[codes[np.uint64(entry)]] += 1
    return counts


def _count_codes_plain(
    codes: np.ndarray, starts: np.ndarray, documents: np.ndarray, size: int
) -> np.ndarray:
    held = gather(codes, starts, documents)[0] if len(starts) else codes.take(documents)
    return np.bincount(held, minlength=size)


count_codes = Twins(_count_codes, _count_codes_plain)
