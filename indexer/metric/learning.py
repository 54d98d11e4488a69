"""From data, a basis and constraints to a learned metric: bounds, offsets and the choice of γ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from corpora.errors import InputError
from corpora.notes import progress
from indexer.metric.constraints import Constraints
from indexer.metric.solver import Solution, movable, solve

# Measured on five labelled text collections (benchmarks/paper.md). HDLR overfits above its value;
# HDILR needs a harder pull, since its factors must outweigh the identity part.
DEFAULT_GAMMA = {"hdilr": 1.0, "hdlr": 0.03}
GAMMAS = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
MAX_SWEEPS = 200
TOLERANCE = 0.01  # ranking quality has stopped changing well before this

# Shares of the mean ‖z‖², so that the scale of the data makes no difference.
_DUPLICATE = 1e-3  # nearer pairs are left out of the percentiles, or they would make u 0
_MARGIN = 1.0  # the least bound once HDILR's offsets are taken off
_NARROW_MARGIN = 0.1
_TRIPLET_GAP = 3.0  # how much farther the farther row of a triplet should be

_PERCENTILE_SAMPLE = 200  # fewer pairs than this have no 1st or 99th percentile to speak of
_FOLDS = 3
_CHUNK = 1 << 22  # values in one batch of differences


def learn_metric(
    X: Any,
    basis: np.ndarray | None,
    constraints: Constraints,
    *,
    identity: bool,
    gamma: float,
    rng: np.random.Generator,
    max_sweeps: int = MAX_SWEEPS,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Learn the k×k matrix M of HDILR (`identity=True`) or of HDLR, from rows of X.

    With `basis=None`, X is dense and already k-dimensional, and this is plain ITML.
    `skipped` counts pairs, of which a triplet has two. For `gamma`, the best values measured are
    `DEFAULT_GAMMA["hdilr"]` and `DEFAULT_GAMMA["hdlr"]`; `choose_gamma` cross-validates it.
    """
    problem = _pose(X, basis, constraints, identity, rng)
    order = rng.permutation(len(problem.bounds))
    return problem.solve(order, gamma, max_sweeps, tolerance)


def choose_gamma(
    X: Any,
    basis: np.ndarray | None,
    constraints: Constraints,
    *,
    identity: bool,
    rng: np.random.Generator,
    max_sweeps: int = MAX_SWEEPS,
    tolerance: float = TOLERANCE,
) -> float:
    """The γ among `GAMMAS` whose metric best orders constraints that it has not seen.

    The constraints are split three ways. A held-out triplet is right if its nearer row is nearer;
    a held-out pair scores the share of the pairs of the other kind that it is on the right side
    of. Ties go to the γ nearest the default, as does a set with nothing to compare.
    """
    problem = _pose(X, basis, constraints, identity, rng)
    pairs, triplets = len(constraints.pairs), len(constraints.triplets)
    # Repeats of a constraint stay in one fold, as do the two halves of a triplet.
    folds = np.concatenate(
        [_folds(np.sort(constraints.pairs), rng), *[_folds(constraints.triplets, rng)] * 2]
    )
    order = rng.permutation(len(folds))
    default = DEFAULT_GAMMA["hdilr" if identity else "hdlr"]
    right = dict.fromkeys(sorted(GAMMAS, key=lambda gamma: abs(np.log(gamma / default))), 0.0)
    for fold in range(_FOLDS):
        held = folds == fold
        similar = problem.similar[held]
        in_pairs = int(held[:pairs].sum())
        in_triplets = int(held[pairs : pairs + triplets].sum())
        for gamma in right:
            progress.info("Trying gamma %g, fold %d of %d", gamma, fold + 1, _FOLDS)
            root = problem.solve(order[~held[order]], gamma, max_sweeps, tolerance).root
            distances = problem.offsets[held] + _squared(problem.differences[held] @ root)
            nearer, farther = distances[in_pairs:].reshape(2, in_triplets)
            right[gamma] += np.sum(nearer < farther)
            right[gamma] += in_pairs * _separation(distances[:in_pairs], similar[:in_pairs])
    return max(right, key=right.__getitem__)


def project(X: Any, basis: np.ndarray) -> np.ndarray:
    """Uᵀx for each row, in float64. The basis is never copied to change its precision."""
    return np.asarray(X.astype(basis.dtype, copy=False) @ basis, dtype=np.float64)


def squared_norms(X: Any) -> np.ndarray:
    """‖x‖² for each row of a sparse or dense matrix, in float64."""
    X = X.astype(np.float64, copy=False)
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sparse.issparse(X) else _squared(X)


@dataclass(frozen=True)
class _Problem:
    """One row for each pair, then for each triplet's nearer half, then for each farther half."""

    differences: np.ndarray  # z
    offsets: np.ndarray  # c, the part of the distance that lies outside the basis
    similar: np.ndarray
    bounds: np.ndarray

    def solve(self, rows: np.ndarray, gamma: float, max_sweeps: int, tolerance: float) -> Solution:
        return solve(
            self.differences[rows],
            self.similar[rows],
            self.bounds[rows],
            gamma=gamma,
            max_sweeps=max_sweeps,
            tolerance=tolerance,
        )


def _pose(
    X: Any,
    basis: np.ndarray | None,
    constraints: Constraints,
    identity: bool,
    rng: np.random.Generator,
) -> _Problem:
    if not len(constraints):
        raise InputError("There are no pairs or triplets to learn from.")
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    triplets, count = constraints.triplets, len(constraints.pairs)
    pairs = np.concatenate([constraints.pairs, triplets[:, [0, 1]], triplets[:, [0, 2]]])
    similar = np.concatenate([constraints.similar, np.repeat([True, False], len(triplets))])
    if pairs.max() >= X.shape[0]:
        raise InputError(
            f"A constraint names row {pairs.max()}, but the rows are 0 to {X.shape[0] - 1}."
        )
    differences, offsets = _measure(X, basis, pairs, identity)
    inside = _squared(differences)
    usable = movable(inside)
    bounds = np.ones(len(pairs))  # the solver ignores those of the pairs that it skips
    if not usable.any():
        return _Problem(differences, offsets, similar, bounds)
    typical = float(inside[usable].mean())
    if len(paired := np.flatnonzero(usable[:count])):
        distances = inside[paired] + offsets[paired]
        if count < _PERCENTILE_SAMPLE:
            drawn = rng.integers(X.shape[0], size=(_PERCENTILE_SAMPLE - count, 2))
            more, outside = _measure(X, basis, drawn, identity)
            distances = np.append(distances, _squared(more) + outside)
        bounds[paired] = _pair_bounds(distances, offsets[paired], similar[paired], typical)
    if len(triplets):
        halves = inside[count:].reshape(2, -1), offsets[count:].reshape(2, -1)
        bounds[count:] = _triplet_bounds(*halves, typical).ravel()
    return _Problem(differences, offsets, similar, bounds)


def _pair_bounds(
    distances: np.ndarray, offsets: np.ndarray, similar: np.ndarray, typical: float
) -> np.ndarray:
    """u − c or ℓ − c, where u and ℓ are the 1st and 99th percentiles of `distances`."""
    floor = _DUPLICATE * typical
    distinct = distances[distances > floor]
    upper, lower = np.percentile(distinct, [1, 99]) if len(distinct) else (floor, floor)
    if lower - upper <= floor:  # all rows are equally far apart, so every bound is met already
        upper, lower = upper - min(upper, typical) / 2, lower + typical / 2
    bounds = np.where(similar, upper, lower) - offsets
    # One scalar lifts them all, which keeps the gaps between them. It is 0 without offsets.
    # Must-links alone get the narrow margin: nothing is pushed away, so they have to shrink.
    least = min(upper, typical * (_NARROW_MARGIN if similar.all() else _MARGIN))
    return bounds + max(0.0, least - bounds.min())


def _triplet_bounds(inside: np.ndarray, offsets: np.ndarray, typical: float) -> np.ndarray:
    """Bounds on either side of each triplet's mean distance. Row 0 is the nearer half."""
    sides = np.array([[-0.5], [0.5]]) * _TRIPLET_GAP * typical
    bounds = (inside + offsets).mean(axis=0) + sides - offsets
    least = np.clip(offsets.mean(), _NARROW_MARGIN * typical, _MARGIN * typical)
    return bounds + np.maximum(0.0, least - bounds.min(axis=0))


def _measure(
    X: Any, basis: np.ndarray | None, pairs: np.ndarray, identity: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's difference within the basis, and the squared distance that is left outside."""
    rows, places = np.unique(pairs, return_inverse=True)
    places = places.reshape(pairs.shape)
    X = X[rows]
    factors = np.asarray(X, dtype=np.float64) if basis is None else project(X, basis)
    differences = factors[places[:, 0]] - factors[places[:, 1]]
    if basis is None or not identity:
        return differences, np.zeros(len(pairs))
    step = max(1, _CHUNK * len(rows) // max(X.size, 1))
    whole = np.concatenate(
        [
            squared_norms(X[chunk[:, 0]] - X[chunk[:, 1]])
            for chunk in np.split(places, range(step, len(places), step))
        ]
    )
    return differences, np.maximum(whole - _squared(differences), 0.0)


def _squared(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _folds(constraints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    distinct, which = np.unique(constraints, axis=0, return_inverse=True)
    return (rng.permutation(len(distinct)) % _FOLDS)[which.ravel()]


def _separation(distances: np.ndarray, similar: np.ndarray) -> float:
    """The chance that a similar pair is nearer than a dissimilar one."""
    if similar.all() or not similar.any():
        return 0.0
    nearer = np.searchsorted(np.sort(distances[similar]), distances[~similar])
    return float(nearer.mean() / similar.sum())
