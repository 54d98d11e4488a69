"""Fit a collection's own last-stage weights, pulled toward those that it started with.

The weights w minimise the softmax cross-entropy of each query's candidates, summed over the
queries, plus a penalty on w − w₀. The penalty does not grow with the number of queries, so a few
move the weights a little and thousands move them freely.
"""

from typing import NamedTuple

import numpy as np

_MOST_STEPS = 20
_MOST_HALVINGS = 20
_SETTLED = 0.01  # the largest change of a weight at which Newton's method stops
# Scaling all weights alike changes no ranking, only how sure the softmax is. That direction is
# nearly free, or the fit would bend the weights just to be more or less sure.
_FREE_SCALING = 0.9


class CandidateLists(NamedTuple):
    """Queries' candidates, padded to one length."""

    signals: np.ndarray  # (queries, candidates, signals)
    gains: np.ndarray  # (queries, candidates): 0 where a candidate is not known to be relevant
    present: np.ndarray  # (queries, candidates): False at the padding

    def take(self, queries: np.ndarray) -> "CandidateLists":
        return CandidateLists(*(array[queries] for array in self))


class Prior(NamedTuple):
    """An array with an item for each signal."""

    weights: np.ndarray  # w₀
    pull: np.ndarray  # how much a squared change costs; at infinity, the weight stays as it is
    signed: np.ndarray  # True where the weight may fall to 0, but may not change its sign


def fit_weights(lists: CandidateLists, prior: Prior) -> np.ndarray:
    """The best weights. A query with no relevant candidate says nothing, and is left out."""
    lists = lists.take(np.flatnonzero(lists.gains.any(axis=1)))
    start, free = prior.weights.astype(np.float64), np.isfinite(prior.pull)
    while True:
        weights = _minimise(lists, start, prior.pull, free)
        flipped = free & prior.signed & (weights * prior.weights < 0)
        if not flipped.any():
            return weights
        start[flipped], free = 0.0, free & ~flipped


def penalty_matrix(start: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """P, where the penalty is ½ (w − w₀)ᵀ P (w − w₀)."""
    along = start / (np.linalg.norm(start) or 1.0)
    discount = np.eye(len(start)) - _FREE_SCALING * np.outer(along, along)
    return discount @ np.diag(2 * pull) @ discount


def cross_entropy(lists: CandidateLists, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed loss, and each candidate's probability. A target goes by its squared gain."""
    scores = np.where(lists.present, lists.signals @ weights.astype(np.float32), -np.inf)
    scores -= scores.max(axis=1, keepdims=True, initial=-np.inf)
    scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
    relevant = lists.gains > 0
    loss = -(_targets(lists)[relevant] * scores[relevant]).sum(dtype=np.float64)
    return float(loss), np.exp(scores)


def _targets(lists: CandidateLists) -> np.ndarray:
    squared = lists.gains**2
    return squared / squared.sum(axis=1, keepdims=True)


def _minimise(
    lists: CandidateLists, start: np.ndarray, pull: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Newton's method over the free weights. The loss is convex, so it finds the one minimum."""
    penalty, targets = penalty_matrix(start[free], pull[free]), _targets(lists)
    signals = lists.signals[:, :, free]
    rows = signals.reshape(targets.size, len(penalty))

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, chances = cross_entropy(lists, weights)
        change = (weights - start)[free]
        return loss + change @ penalty @ change / 2, chances

    weights = start.copy()
    value, chances = objective(weights)
    for _ in range(_MOST_STEPS):
        gradient = (chances - targets).ravel() @ rows + penalty @ (weights - start)[free]
        means = np.einsum("qc,qcs->qs", chances, signals)
        spread = (signals - means[:, None]).reshape(rows.shape) * np.sqrt(chances).reshape(-1, 1)
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(spread.T @ spread + penalty, gradient)
        for _ in range(_MOST_HALVINGS):
            if (trial := objective(weights - step))[0] <= value:
                break
            step /= 2
        else:
            break
        weights, (value, chances) = weights - step, trial
        if abs(step).max() < _SETTLED:
            break
    return weights
