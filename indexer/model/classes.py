"""Class labels as a matrix, and the basis of their means."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from corpora.notes import progress
from indexer.analysis.passages import Passages
from indexer.metric.bases import MAX_DEFAULT_RANK, class_means_basis
from indexer.model.fitting import basis_terms, sampled, vectors_at
from indexer.model.model import Model
from indexer.model.spaces import Space
from indexer.model.supervision import Labels

_SAMPLE = 120_000  # labelled passages that a basis is found from


class Classes(NamedTuple):
    rows: np.ndarray  # the labelled passages
    membership: sparse.csr_array  # a row for each of them, and a column for each class

    @classmethod
    def build(cls, passages: Passages, labels: Labels) -> "Classes":
        """A passage has its document's classes."""
        labelled = np.array([id in labels for id in passages.ids]) & passages.has_terms
        rows = np.flatnonzero(labelled)
        numbering: dict[str, int] = {}
        each = [labels[passages.ids[row]] for row in rows]
        columns = [numbering.setdefault(name, len(numbering)) for names in each for name in names]
        starts = np.cumsum([0, *map(len, each)])
        matrix = (np.ones(len(columns), np.float32), np.array(columns, np.int64), starts)
        return cls(rows, sparse.csr_array(matrix, shape=(len(rows), len(numbering))))

    def take(self, places: np.ndarray) -> "Classes":
        return Classes(self.rows[places], self.membership[places])


def class_space(
    model: Model, passages: Passages, classes: Classes, rank: int | None, rng: np.random.Generator
) -> Space:
    progress.info("Finding the class-means basis")
    rank = rank or min(classes.membership.shape[1], MAX_DEFAULT_RANK)
    classes = classes.take(sampled(np.arange(len(classes.rows)), _SAMPLE, rng))
    tfidf, encodings = vectors_at(model, passages, classes.rows)
    tfidf = tfidf[:, : basis_terms(rank)]
    if not encodings.shape[1]:
        return Space("class-means", class_means_basis(tfidf, classes.membership, rank, rng))
    both = sparse.hstack([tfidf, sparse.csr_array(encodings.astype(np.float32))], format="csr")
    basis = class_means_basis(both, classes.membership, rank, rng)
    return Space("class-means", basis[: tfidf.shape[1]], basis[tfidf.shape[1] :])
