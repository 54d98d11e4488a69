"""Each passage's nearest others by Tf-Idf cosine, found in time linear in the collection."""

from __future__ import annotations

import math

import numpy as np

from indexer.arrays.large_matrices import heaviest, nearest
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import narrowed

_NEIGHBOURS = 5
_WORK = 130_000_000  # multiplications in all, unless that leaves a passage fewer than:
_LEAST_WORK = 1024


def nearest_neighbours(tfidf: sparse.csr_array) -> sparse.csr_array:
    """A square matrix with up to five cosines a row, none on the diagonal.

    Only a passage's heaviest terms and a term's heaviest passages are followed, so in a large
    collection the cosines are lower bounds.
    """
    size = tfidf.shape[0]
    terms = math.isqrt(max(_LEAST_WORK, _WORK // max(size, 1)) // 4)
    by_term = heaviest(tfidf.T.tocsr(), 4 * terms)
    rows, cosines = nearest(heaviest(tfidf, terms), by_term, _NEIGHBOURS)
    starts = narrowed(np.arange(size + 1) * _NEIGHBOURS)
    return sparse.csr_array((cosines.ravel(), rows.ravel(), starts), shape=(size, size))
