"""Information-theoretic metric learning in k dimensions, by cyclic Bregman projections."""

from dataclasses import dataclass

import numpy as np

from corpora.errors import InputError, UsageError
from indexer.metric.sweeps import Projections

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

    matrix = np.eye(differences.shape[1])
    projections = Projections(matrix, differences, similar, bounds, gamma)
    sweeps, converged = 0, False
    while sweeps < max_sweeps and not converged:
        change = projections.sweep()
        sweeps, converged = sweeps + 1, bool(change <= tolerance * projections.duals.sum())
    return Solution(_root(matrix), sweeps, converged, len(usable) - len(differences))


def movable(lengths: np.ndarray) -> np.ndarray:
    """Which pairs, given their squared distances, are not one point twice."""
    return lengths > _NEGLIGIBLE * lengths.max(initial=0.0)


def _root(matrix: np.ndarray) -> np.ndarray:
    """The symmetric square root. Rounding cannot leave it singular."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, len(values) * _EPSILON * values.max(initial=0.0))
    return (vectors * np.sqrt(values)) @ vectors.T
