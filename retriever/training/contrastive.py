"""Train the projection R, so that a query lies near its answers where their terms differ.

A text's factor is its term weights times R, at unit length. Each step takes a batch of queries,
with one answer and a few hard negatives for each, and lowers the softmax cross-entropy of

    scale · cosine + term_weight · term score

over all the passages of the batch. The term score is fixed, so R learns only what the terms miss.
A step reads and changes only the rows of its own terms, so its cost is linear in their number.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

_SHORTEST = 1e-3  # a factor shorter than this has no direction to speak of


@dataclass(frozen=True, kw_only=True)
class Schedule:
    batch: int = 128  # queries in a step
    negatives: int = 3  # hard negatives drawn for each of them
    scale: float = 8.0
    term_weight: float = 2.0
    dropout: float = 0.15  # the share of a text's terms that a step does not see
    rate: float = 0.5  # of Adagrad, which keeps one step size for each row
    passes: int = 8
    most_turns: int = 4  # in a pass, a query with n answers gets √n turns, up to this many
    most_steps: int = 500


class TrainingPairs(NamedTuple):
    """Queries, the passages that they are trained against, and what links the two."""

    queries: sparse.csr_array  # (queries, terms): what R projects
    passages: sparse.csr_array  # (passages, terms): likewise
    query_terms: sparse.csr_array  # its product with the next one is the term score
    passage_terms: sparse.csr_array
    answers: sparse.csr_array  # (queries, passages): a passage is drawn in proportion to this
    relevant: sparse.csr_array  # (queries, passages): non-zero where it is never a negative
    negatives: sparse.csr_array  # (queries, passages): the hard negatives, drawn likewise


def train_projection(
    start: np.ndarray,
    pairs: TrainingPairs,
    queries: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
) -> np.ndarray:
    """R, of shape (terms, rank), learned from the queries with these numbers.

    Each of those queries has at least one answer.
    """
    basis = start.astype(np.float32)
    squared_gradients = np.full(len(basis), 1e-8, np.float32)
    for batch in _batches(pairs, queries, schedule, rng):
        answers = draw_columns(pairs.answers, batch, rng)
        contested = batch[np.diff(pairs.negatives.indptr)[batch] > 0]
        negatives = draw_columns(pairs.negatives, contested.repeat(schedule.negatives), rng)
        rows, places = np.unique(np.concatenate([answers, negatives]), return_inverse=True)
        targets = places[: len(batch)]

        term_scores = (pairs.query_terms[batch] @ pairs.passage_terms[rows].T).toarray()
        offsets = schedule.term_weight * term_scores
        other_answers = pairs.relevant[batch][:, rows].toarray() != 0
        other_answers[np.arange(len(batch)), targets] = False
        offsets[other_answers] = -np.inf

        texts = sparse.vstack([pairs.queries[batch], pairs.passages[rows]], format="csr")
        texts.data *= rng.random(texts.nnz, np.float32) >= schedule.dropout
        texts.eliminate_zeros()
        terms, gradient = batch_gradient(basis, texts, offsets, targets, schedule.scale)
        squared_gradients[terms] += np.einsum("ij,ij->i", gradient, gradient)
        gradient *= (schedule.rate / np.sqrt(squared_gradients[terms]))[:, None]
        basis[terms] -= gradient
    return basis


def batch_gradient(
    basis: np.ndarray,
    texts: sparse.csr_array,
    offsets: np.ndarray,
    targets: np.ndarray,
    scale: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The terms of a batch, and the gradient of its summed loss for their rows of `basis`.

    `texts` holds the queries and then the passages. `offsets`, of shape (queries, passages), is
    the fixed part of each logit, and `targets` gives each query's answer among the passages.
    """
    factors = texts @ basis
    lengths = np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), _SHORTEST)
    factors /= lengths
    queries, passages = factors[: len(targets)], factors[len(targets) :]

    logits = scale * queries @ passages.T + offsets
    errors = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(targets)), targets] -= 1

    # Scaling to unit length removes the part of a gradient that lies along the factor.
    by_factor = np.vstack([errors @ passages, errors.T @ queries])
    by_factor -= factors * np.einsum("ij,ij->i", by_factor, factors)[:, None]
    by_factor *= scale / lengths
    terms, columns = np.unique(texts.indices, return_inverse=True)
    used = sparse.csr_array((texts.data, columns, texts.indptr), shape=(len(factors), len(terms)))
    return terms, used.T @ by_factor


def draw_columns(
    weights: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One column from each of these rows, none of them empty, in proportion to its weight."""
    chosen = weights[rows]
    totals = np.concatenate([[0], np.cumsum(chosen.data, dtype=np.float64)])
    starts, ends = chosen.indptr[:-1], chosen.indptr[1:]
    points = totals[starts] + rng.random(len(rows)) * (totals[ends] - totals[starts])
    return chosen.indices[np.clip(totals.searchsorted(points, "right") - 1, starts, ends - 1)]


def _batches(
    pairs: TrainingPairs, queries: np.ndarray, schedule: Schedule, rng: np.random.Generator
) -> list[np.ndarray]:
    answers = np.diff(pairs.answers.indptr)[queries]
    turns = queries.repeat(np.minimum(np.ceil(np.sqrt(answers)), schedule.most_turns).astype(int))
    order = np.concatenate([rng.permutation(turns) for _ in range(schedule.passes)])
    size = min(schedule.batch, len(turns))
    starts = range(0, len(order), size)[: schedule.most_steps]
    return [order[start : start + size] for start in starts]
