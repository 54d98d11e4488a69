"""Information-theoretic metric learning in k dimensions, by cyclic Bregman projections."""

from dataclasses import dataclass

import numpy as np

from corpora.errors import InputError, UsageError
from indexer.compiling import compiled

_EPSILON = float(np.finfo(np.float64).eps)
# A difference this much shorter than the longest, in squared length, is rounding error.
_NEGLIGIBLE = 1e-20
_MAX_UNBLOCKED_RANK = 32  # above this, matrix products repay their overhead
_BLOCK = 32


@dataclass(frozen=True)
class Solution:
    """A learned k×k metric M, and how the solver fared."""

    root: np.ndarray  # (k, k), with M = root @ root.T; so `factors @ root` is Euclidean
    sweeps: int
    converged: bool
    skipped: int  # pairs of identical points, whose distance no metric can change

    @property
    def matrix(self) -> np.ndarray:
        return self.root @ self.root.T


def solve(
    differences: np.ndarray,
    similar: np.ndarray,
    bounds: np.ndarray,
    *,
    gamma: float,
    max_sweeps: int,
    tolerance: float,
) -> Solution:
    """Find the M nearest to I for which each zᵀMz keeps its bound, as far as slack allows.

    Row z of `differences` (m, k) should measure at most its bound where `similar` is true, and
    at least its bound elsewhere. Rows are visited in the order given, until a sweep changes the
    dual variables by less than `tolerance` of their sum. A larger `gamma` allows less slack.
    """
    differences = np.ascontiguousarray(differences, dtype=np.float64)
    similar, bounds = np.asarray(similar, dtype=bool), np.asarray(bounds, dtype=np.float64)
    if not 0 < gamma < np.inf:
        raise UsageError(f"gamma must be a finite number above 0, not {gamma}.")
    if differences.ndim != 2 or not similar.shape == bounds.shape == differences.shape[:1]:
        raise UsageError(
            f"differences of shape {differences.shape} need one flag and one bound a row, "
            f"not {similar.shape} and {bounds.shape}."
        )
    lengths = np.einsum("ij,ij->i", differences, differences)
    if not np.isfinite(lengths).all():
        raise InputError("The data holds NaN, infinity or values too large to square.")
    usable = movable(lengths)
    if not usable.all():
        differences, similar, bounds = differences[usable], similar[usable], bounds[usable]
    if not np.all((bounds > 0) & np.isfinite(bounds)):
        raise UsageError("Every bound must be a finite number above 0.")

    rank = differences.shape[1]
    matrix = np.eye(rank)
    sweep = _sweep if rank <= _MAX_UNBLOCKED_RANK else _sweep_in_blocks
    signs, inverse_bounds, duals = np.where(similar, 1.0, -1.0), 1 / bounds, np.zeros(len(bounds))
    sweeps, converged = 0, False
    while sweeps < max_sweeps and not converged:
        change = sweep(matrix, differences, signs, inverse_bounds, duals, float(gamma))
        sweeps, converged = sweeps + 1, bool(change <= tolerance * duals.sum())
    return Solution(_root(matrix), sweeps, converged, len(usable) - len(differences))


def movable(lengths: np.ndarray) -> np.ndarray:
    """Which pairs, given their squared distances, are not one point twice."""
    return lengths > _NEGLIGIBLE * lengths.max(initial=0.0)


def _root(matrix: np.ndarray) -> np.ndarray:
    """The symmetric square root. Rounding cannot leave it singular."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, len(values) * _EPSILON * values.max(initial=0.0))
    return (vectors * np.sqrt(values)) @ vectors.T


@compiled(fastmath=True)
def _sweep(
    M: np.ndarray,
    Z: np.ndarray,
    signs: np.ndarray,
    inverse_bounds: np.ndarray,
    duals: np.ndarray,
    gamma: float,
) -> float:
    """Project M onto each row's constraint, in place. Return how far the duals moved in all."""
    m, k = Z.shape
    Mz = np.empty(k)
    change = 0.0
    for i in range(m):
        p = 0.0
        for row in range(k):
            total = 0.0
            for j in range(k):
                total += M[row, j] * Z[i, j]
            Mz[row] = total
            p += total * Z[i, row]
        delta = signs[i]
        eta = min(duals[i], delta * gamma / (gamma + 1) * (1 / p - inverse_bounds[i]))
        if p <= 0 or eta == 0:
            continue
        duals[i] -= eta
        change += abs(eta)
        inverse_bounds[i] += delta * eta / gamma
        alpha = delta * eta / (1 - delta * eta * p)
        for row in range(k):
            weight = alpha * Mz[row]
            for j in range(k):
                M[row, j] += weight * Mz[j]
    return change


@compiled(fastmath=True)
def _sweep_in_blocks(
    M: np.ndarray,
    Z: np.ndarray,
    signs: np.ndarray,
    inverse_bounds: np.ndarray,
    duals: np.ndarray,
    gamma: float,
) -> float:
    """`_sweep` for a large M, which is then visited twice a block instead of twice a pair.

    A block's updates are held back, and reach M in one matrix product. Each pair's Mz is first
    corrected for those held so far, so the result is that of one projection at a time.
    """
    m, k = Z.shape
    held, scaled, update = np.empty((_BLOCK, k)), np.empty((_BLOCK, k)), np.empty((k, k))
    change = 0.0
    for start in range(0, m, _BLOCK):
        products = Z[start : start + _BLOCK] @ M
        count = 0
        for i in range(start, start + len(products)):
            z, Mz = Z[i], products[i - start]
            for h in range(count):
                weight = 0.0
                for j in range(k):
                    weight += scaled[h, j] * z[j]
                for j in range(k):
                    Mz[j] += weight * held[h, j]
            p = 0.0
            for j in range(k):
                p += z[j] * Mz[j]
            delta = signs[i]
            eta = min(duals[i], delta * gamma / (gamma + 1) * (1 / p - inverse_bounds[i]))
            if p <= 0 or eta == 0:
                continue
            duals[i] -= eta
            change += abs(eta)
            inverse_bounds[i] += delta * eta / gamma
            alpha = delta * eta / (1 - delta * eta * p)
            for j in range(k):
                held[count, j], scaled[count, j] = Mz[j], alpha * Mz[j]
            count += 1
        if count:
            M += np.dot(scaled[:count].T, held[:count], update)
    return change
