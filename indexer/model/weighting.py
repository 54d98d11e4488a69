"""Tf-Idf and BM25 weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from indexer.arrays.lazy_sparse import sparse


class Bm25(NamedTuple):
    k1: float
    b: float

    def damping(self, average_length: float) -> tuple[float, float]:
        """A count c in a passage of length n weighs c / (c + first + second · n)."""
        per_word = self.k1 * self.b / (average_length or 1.0)
        return self.k1 * (1 - self.b), per_word

    def saturated(self, counts: np.ndarray, lengths: np.ndarray, average: float) -> np.ndarray:
        fixed, per_word = self.damping(average)
        return counts / (counts + fixed + per_word * lengths)


def burstiness(occurrences: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """A word that says what a text is about tends to come again in it; a filler word does not.

    This is the root of its mean count where it occurs, drawn toward 1.5 for a rare word.
    """
    return np.sqrt((occurrences + 7.5) / (frequencies + 5.0)).astype(np.float32)


def tfidf_idf(frequencies: np.ndarray, passages: int) -> np.ndarray:
    return np.log((1 + passages) / (1.0 + frequencies)) + 1


def sublinear(counts: np.ndarray) -> np.ndarray:
    """A count below 1, from a field of little weight, stays as it is."""
    return np.minimum(counts, 1 + np.log(np.maximum(counts, 1)))


def unit(vectors: np.ndarray) -> np.ndarray:
    """A vector, or each row, at length 1. Zero stays zero."""
    if vectors.ndim == 1:
        return vectors * (float(vectors.dot(vectors)) or 1.0) ** -0.5
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]


def row_sums(pattern: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """For each row of `pattern`, the sum of the values that stand in for its entries."""
    matrix = sparse.csr_array((values, pattern.indices, pattern.indptr), shape=pattern.shape)
    return matrix @ np.ones(pattern.shape[1], values.dtype)
