"""Information-theoretic metric learning in k dimensions, by cyclic Bregman projections."""

from dataclasses import dataclass

import numpy as np

from corpora.errors import InputError, UsageError
from indexer.compiling import compiled

_EPSILON = float(np.finfo(np.float64).eps)
# A difference this much shorter than the longest, in squared length, is rounding error.
_NEGLIGIBLE = 1e-20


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
    sweeps, converged = _project(
        matrix,
        differences,
        np.where(similar, 1.0, -1.0),
        1 / bounds,
        float(gamma),
        int(max_sweeps),
        float(tolerance),
        32,
    )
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
def _project(
    M: np.ndarray,
    Z: np.ndarray,
    signs: np.ndarray,
    inverse_bounds: np.ndarray,
    gamma: float,
    max_sweeps: int,
    tolerance: float,
    block: int,
) -> tuple[int, bool]:
    """Sweep over the rows of Z, changing M and the slack bounds in place.

    The updates of a block of pairs are held back and reach M in one matrix product. Each pair
    still sees those before it, so the result is that of one projection at a time.
    """
    m, k = Z.shape
    duals = np.zeros(m)
    held, scaled = np.empty((block, k)), np.empty((block, k))
    for sweep in range(max_sweeps):
        change = 0.0
        for start in range(0, m, block):
            MZ = Z[start : start + block] @ M
            count = 0
            for i in range(start, min(start + block, m)):
                z, Mz = Z[i], MZ[i - start]
                for h in range(count):
                    weight = 0.0
                    for j in range(k):
                        weight += scaled[h, j] * z[j]
                    for j in range(k):
                        Mz[j] += weight * held[h, j]
                p = 0.0
                for j in range(k):
                    p += z[j] * Mz[j]
                if p <= 0:
                    continue
                delta = signs[i]
                eta = min(duals[i], delta * gamma / (gamma + 1) * (1 / p - inverse_bounds[i]))
                if eta == 0:
                    continue
                duals[i] -= eta
                change += abs(eta)
                alpha = delta * eta / (1 - delta * eta * p)
                inverse_bounds[i] += delta * eta / gamma
                for j in range(k):
                    held[count, j], scaled[count, j] = Mz[j], alpha * Mz[j]
                count += 1
            if count:
                M += scaled[:count].T @ held[:count]
        if change <= tolerance * duals.sum():
            return sweep + 1, True
    return max_sweeps, False
