"""Whole numbers in as few bytes as they need: seven bits to a byte, the lowest first.

The high bit of a byte says that the number goes on in the next.
"""

import numpy as np

from indexer.arrays.ragged import blocks_of, offsets
from indexer.arrays.strings import narrowed

_MOST_BYTES = 5  # of a 32-bit number


def encode(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encode the rows of a ragged array. Returns the bytes, and where each row starts in them."""
    pieces, row_sizes = [], []
    for block, block_starts in blocks_of(values, starts):
        sizes = np.ones(len(block), np.uint8)
        for place in range(1, _MOST_BYTES):
            sizes += block >= 1 << 7 * place
        edges = offsets(sizes)
        piece, places, rest = np.empty(edges[-1], np.uint8), edges[:-1], block
        while len(rest):
            longer = rest > 127
            piece[places] = rest & 127 | longer.view(np.uint8) << 7
            places, rest = places[longer] + 1, rest[longer] >> 7
        pieces.append(piece)
        row_sizes.append(np.diff(edges[block_starts]))
    return np.concatenate(pieces), narrowed(offsets(np.concatenate(row_sizes)))


def decode(
    data: np.ndarray, firsts: np.ndarray, afters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in each `data[first:after]`, as a ragged array of int32."""
    sizes = afters - firsts
    edges = offsets(sizes)
    held = data[np.repeat(firsts - edges[:-1], sizes) + np.arange(edges[-1])]
    lasts = np.flatnonzero(held < 128)
    values, longer, back = held[lasts].astype(np.int64), np.arange(len(lasts)), 1
    lengths = np.diff(lasts, prepend=-1)
    while len(longer := longer[lengths[longer] > back]) and back < _MOST_BYTES:
        values[longer] = values[longer] << 7 | held[lasts[longer] - back] & 127
        back += 1
    return values.astype(np.int32), lasts.searchsorted(edges)
