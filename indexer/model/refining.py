"""Learn M within a space, from constraints over passages and queries."""

from dataclasses import replace
from typing import Any

import numpy as np

from corpora.notes import progress
from indexer.analysis.passages import Passages
from indexer.metric.constraints import Constraints
from indexer.metric.learning import MAX_SWEEPS, choose_gamma, learn_metric
from indexer.metric.solver import Solution
from indexer.model.fitting import vectors_at
from indexer.model.model import Model
from indexer.model.spaces import Space, Vectors

_SWEEPS = 8  # for `auto`, where stopping early does no harm
_WORK = 1e11  # multiplications that the paper's metrics may take: about ten seconds
_MOST = 50_000  # pairs, and likewise triplets


def gathered(
    model: Model,
    passages: Passages,
    constraints: Constraints,
    rng: np.random.Generator,
    queries: Vectors | None = None,
) -> tuple[Vectors, Constraints]:
    """The vectors that the constraints name, and the constraints renumbered to suit.

    Rows past the last passage are those of `queries`.
    """
    some = rng.permutation(len(constraints.pairs))[:_MOST]
    pairs, triplets = constraints.pairs[some], rng.permutation(constraints.triplets)[:_MOST]
    rows = np.union1d(pairs, triplets)
    vectors = vectors_at(model, passages, rows[rows < len(passages)])
    if queries:
        vectors = vectors.followed_by(queries.take(rows[rows >= len(passages)] - len(passages)))
    pairs, triplets = rows.searchsorted(pairs), rows.searchsorted(triplets)
    return vectors, Constraints(pairs, constraints.similar[some], triplets)


def paper_metric(
    model: Model,
    space: Space,
    vectors: Vectors,
    constraints: Constraints,
    gamma: float | str,
    rng: np.random.Generator,
) -> tuple[Space, Solution, float]:
    """HDILR or HDLR, exactly. Also returns how the solver fared, and its γ."""
    covered = len(space.basis)
    used = np.unique(vectors.tfidf.indices)
    basis = space.rows(np.minimum(used, covered - 1)) * (used < covered)[:, None]
    chosen, solution = _solved(
        vectors.tfidf[:, used],
        basis,
        constraints,
        gamma,
        identity=model.config.factors == "identity-plus-low-rank",
        max_sweeps=int(np.clip(_WORK / (len(constraints) * space.rank**2), _SWEEPS, MAX_SWEEPS)),
        rng=rng,
    )
    return replace(space, root=solution.root.astype(np.float32)), solution, chosen


def refined(
    space: Space,
    vectors: Vectors,
    constraints: Constraints,
    gamma: float | str,
    rng: np.random.Generator,
) -> Space:
    """`auto`'s M: plain ITML on unit factors, on top of any M that the space has."""
    if not len(constraints):
        return space
    factors = space.directions(space.coordinates(vectors))
    options = {"identity": False, "rng": rng, "max_sweeps": _SWEEPS}
    root = _solved(factors, None, constraints, gamma, **options)[1].root.astype(np.float32)
    return replace(space, root=root if space.root is None else space.root @ root)


def _solved(
    X: Any, basis: np.ndarray | None, constraints: Constraints, gamma: float | str, **options: Any
) -> tuple[float, Solution]:
    progress.info("Learning the metric from %s constraints", f"{len(constraints):,}")
    chosen = choose_gamma(X, basis, constraints, **options) if isinstance(gamma, str) else gamma
    return chosen, learn_metric(X, basis, constraints, gamma=chosen, **options)
