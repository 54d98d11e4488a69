"""Passages to the factors that FAISS holds.

A passage's factor score is the dot product of its row with the query's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from corpora.notes import progress
from indexer.analysis.passages import Passages
from indexer.arrays.large_matrices import row_blocks, sparse_product, stacked
from indexer.arrays.lazy_sparse import sparse
from indexer.model.model import Model
from indexer.model.neighbours import nearest_neighbours
from indexer.model.spaces import Space, Vectors
from indexer.model.weighting import unit

# Every passage's unit coordinates are held at once, so they are held as 16-bit multiples of 1/this.
_STEPS = 32_000


def vectors_of(passages: Passages, model: Model) -> tuple[Vectors, np.ndarray]:
    """The passages' vectors, and the lengths of their Tf-Idf rows before scaling."""
    if not model.config.uses_vectors:
        empty = sparse.csr_array((len(passages), 0), dtype=np.float32)
        return Vectors(empty, passages.encodings), np.zeros(0, np.float32)
    columns, idf = model.columns_of(passages.streams)
    norms = np.empty(len(passages), np.float32)

    def weighed(rows: slice) -> sparse.csr_array:
        counts, lengths = passages.counts[rows], passages.lengths[rows]
        tfidf, norms[rows] = model.weigh(counts, columns, idf, lengths)
        return tfidf

    return Vectors(stacked(map(weighed, row_blocks(len(passages)))), passages.encodings), norms


def project(vectors: Vectors, passages: Passages, model: Model) -> Iterator[np.ndarray]:
    """The factors, block by block."""
    ids = passages.ids
    sources = [_coordinates(space, vectors, model) for space in model.spaces]
    if not (model.config.by_distance or model.supervised.ranks):
        del vectors  # Unless a source reads them, their memory is free for the factors.
    for rows in row_blocks(len(ids)):
        progress.info("Projecting: %s of %s", f"{rows.start:,}", f"{len(ids):,}")
        if model.config.by_distance:
            yield _with_offset(model, vectors.take(rows))
            continue
        pairs = zip(model.spaces, sources, strict=True)
        blocks = [s.directions(source(rows)) for s, source in pairs]
        if model.supervised.ranks:
            some = passages.take(np.arange(len(ids))[rows])
            blocks += model.supervised.passage_factors(some, vectors.tfidf[rows])
        yield np.hstack(blocks)


def _coordinates(space: Space, vectors: Vectors, model: Model) -> Callable[[slice], np.ndarray]:
    """A function from rows to their coordinates, before M.

    Each LSA factor may be drawn toward those of the passage's nearest neighbours, which
    supply the words that it might have used.
    """
    if not model.config.neighbour_weight or space.kind != "lsa":
        return lambda rows: space.coordinates(vectors.take(rows))
    progress.info("Finding each passage's neighbours")
    neighbours = nearest_neighbours(vectors.tfidf)
    neighbours.data *= model.config.neighbour_weight
    own = np.empty((neighbours.shape[0], space.rank), np.int16)
    for rows in row_blocks(len(own)):
        own[rows] = np.rint(unit(space.coordinates(vectors.take(rows))) * _STEPS)
    return lambda rows: (own[rows] + sparse_product(neighbours[rows], own)) / _STEPS


def _with_offset(model: Model, vectors: Vectors) -> np.ndarray:
    """The paper's factors, with −½ xᵀAx as a last column."""
    (space,) = model.spaces
    inside = space.coordinates(vectors)
    mapped = space.mapped(inside)
    squared = np.einsum("ij,ij->i", mapped, mapped)
    if model.config.factors == "low-rank":
        return np.column_stack([mapped, -squared / 2])
    outside = 1 - np.einsum("ij,ij->i", inside, inside)
    return np.column_stack([inside, -(squared + outside) / 2])
