"""A space of factors: a basis U, and the metric M = root · rootᵀ learned within it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from indexer.arrays.lazy_sparse import sparse
from indexer.model.term_rows import quantized, rows_at, weighted_sum, weighted_sums
from indexer.model.weighting import unit


class Vectors(NamedTuple):
    """Texts as the spaces see them, a row each."""

    tfidf: sparse.csr_array  # over the model's vocabulary
    encodings: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Vectors:
        return Vectors(self.tfidf[rows], self.encodings[rows])

    def followed_by(self, others: Vectors) -> Vectors:
        return Vectors(
            sparse.vstack([self.tfidf, others.tfidf], format="csr"),
            np.concatenate([self.encodings, others.encodings]),
        )


@dataclass(frozen=True, eq=False)
class Space:
    kind: str  # "lsa", "class-means" or "encoder"
    basis: np.ndarray  # (terms, rank), for the commonest terms; an encoder's has no rows
    encoder_basis: np.ndarray | None = None  # (width, rank): classes also use any encodings
    root: np.ndarray | None = None  # None is M = I
    weight: float = 1.0
    stretch: float = 1.0  # a further factor, which gives any encoder's cosines the same spread
    centre: np.ndarray | None = None  # the mean of the encoder's vectors, whose signal is 0
    feedback: float = 0.0  # how far the query moves toward stage 1's best hits
    scales: np.ndarray | None = None  # if the basis is int8, what each row is multiplied by

    def in_eight_bits(self) -> Space:
        basis, scales = quantized(self.basis)
        return replace(self, basis=basis, scales=scales)

    def rows(self, columns: np.ndarray) -> np.ndarray:
        """The basis's rows for these terms, as floats."""
        return rows_at(self.basis, self.scales, columns)

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def coordinates(self, vectors: Vectors) -> np.ndarray:
        """Uᵀx for each row."""
        of_terms = weighted_sums(self.basis, self.scales, vectors.tfidf[:, : len(self.basis)])
        return self._with(vectors.encodings, of_terms)

    def coordinates_of(
        self, columns: np.ndarray, weights: np.ndarray, encoding: np.ndarray
    ) -> np.ndarray:
        """Uᵀq for one text, without the cost of making a sparse matrix."""
        of_terms = weighted_sum(self.basis, self.scales, columns, weights)
        return self._with(encoding, of_terms)

    def mapped(self, coordinates: np.ndarray) -> np.ndarray:
        """Coordinates in which M's distance is Euclidean."""
        return coordinates if self.root is None else coordinates @ self.root

    def directions(self, coordinates: np.ndarray) -> np.ndarray:
        """Unit vectors whose dot product is the cosine under M."""
        return unit(self.mapped(coordinates))

    def _with(self, encodings: np.ndarray, of_terms: np.ndarray) -> np.ndarray:
        if self.kind == "encoder":
            return encodings.astype(np.float32)
        return of_terms if self.encoder_basis is None else of_terms + encodings @ self.encoder_basis
