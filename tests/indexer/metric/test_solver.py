import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.paper_peers import metric_learn
from corpora.errors import InputError, UsageError
from indexer.metric.solver import solve


def problem(rank, count=150, seed=0):
    rng = np.random.default_rng(seed)
    differences = rng.normal(size=(count, rank))
    similar = np.arange(count) < count // 2
    differences[~similar, 0] *= 3
    return differences, similar, np.percentile((differences**2).sum(axis=1), [5, 95])


def plain_solve(differences, similar, bounds, gamma, sweeps):
    """The formula of docs/method.md, on the root of M instead of M."""
    root, duals, bounds = np.eye(differences.shape[1]), np.zeros(len(bounds)), bounds.copy()
    for _ in range(sweeps):
        for i, z in enumerate(differences):
            w, delta = root.T @ z, 1 if similar[i] else -1
            p = w @ w
            eta = min(duals[i], delta * gamma / (gamma + 1) * (1 / p - 1 / bounds[i]))
            duals[i] -= eta
            alpha = delta * eta / (1 - delta * eta * p)
            bounds[i] = gamma * bounds[i] / (gamma + delta * eta * bounds[i])
            root += (np.sqrt(1 + alpha * p) - 1) / p * np.outer(root @ w, w)
    return root @ root.T


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("rank", [2, 10, 33, 100])
@pytest.mark.parametrize("gamma", [0.01, 1.0, 100.0])
def test_matrix_equals_metric_learns_itml(rank, gamma):
    differences, similar, bounds = problem(rank)
    pairs = np.stack([differences, np.zeros_like(differences)], axis=1)
    peer = metric_learn().ITML(gamma=gamma, max_iter=7, tol=0)
    expected = peer.fit(pairs, np.where(similar, 1, -1), bounds=bounds).get_mahalanobis_matrix()
    each = np.where(similar, *bounds)
    found = solve(differences, similar, each, gamma=gamma, max_sweeps=7, tolerance=0)
    assert np.abs(expected - np.eye(rank)).max() > 0.001
    assert np.abs(found.matrix - expected).max() < 1e-8


@pytest.mark.parametrize("rank", [1, 7, 32, 33, 70])
@pytest.mark.parametrize("count", [1, 31, 32, 65])
def test_both_kernels_equal_the_plain_formula_with_mixed_order_and_bounds(rank, count):
    rng = np.random.default_rng(count)
    differences, similar = rng.normal(size=(count, rank)), rng.random(count) < 0.5
    bounds = rank * rng.uniform(0.2, 2, count)
    found = solve(differences, similar, bounds, gamma=0.5, max_sweeps=4, tolerance=0)
    expected = plain_solve(differences, similar, bounds, 0.5, 4)
    np.testing.assert_allclose(found.matrix, expected, atol=1e-9)


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 5, 40]),
    st.sampled_from([1e-3, 1.0, 1e3, 1e9]),
    st.sampled_from([1e-8, 1.0, 1e8]),
)
def test_matrix_stays_positive_definite_under_contradictions(seed, rank, gamma, scale):
    rng = np.random.default_rng(seed)
    differences = scale * rng.normal(size=(30, rank)) * 10.0 ** rng.uniform(-3, 1, (30, 1))
    differences = np.vstack([differences, differences[:10]])
    bounds = scale**2 * 10.0 ** rng.uniform(-3, 3, 40)
    found = solve(
        differences, rng.random(40) < 0.5, bounds, gamma=gamma, max_sweeps=50, tolerance=0
    )
    assert np.isfinite(found.root).all()
    assert np.linalg.eigvalsh(found.matrix).min() > 0


def test_feasible_bounds_are_met_when_there_is_little_slack():
    differences, similar, _ = problem(12, count=8)
    bounds = np.where(similar, 2.0, 60.0)
    found = solve(differences, similar, bounds, gamma=1e8, max_sweeps=2000, tolerance=1e-9)
    distances = ((differences @ found.root) ** 2).sum(axis=1)
    assert found.converged
    assert distances[similar].max() < 2.001
    assert distances[~similar].min() > 59.99


def test_running_out_of_sweeps_is_reported():
    differences, similar, bounds = problem(5)
    each = np.where(similar, *bounds)
    short = solve(differences, similar, each, gamma=0.1, max_sweeps=2, tolerance=1e-6)
    long = solve(differences, similar, each, gamma=0.1, max_sweeps=1000, tolerance=1e-6)
    assert (short.sweeps, short.converged) == (2, False)
    assert long.converged
    assert 2 < long.sweeps < 1000


@pytest.mark.parametrize("rank", [3, 40])
@pytest.mark.parametrize("count", [0, 4])
def test_pairs_of_identical_points_are_skipped_and_counted(rank, count):
    zeros = np.zeros((count, rank))
    found = solve(zeros, [False] * count, np.ones(count), gamma=1, max_sweeps=5, tolerance=0)
    assert (found.skipped, found.converged) == (count, True)
    np.testing.assert_array_equal(found.matrix, np.eye(rank))


def test_the_arguments_are_left_unchanged():
    differences, similar, _ = problem(4)
    bounds, before = np.ones(len(similar)), differences.copy()
    solve(differences, similar, bounds, gamma=1, max_sweeps=3, tolerance=0)
    assert (bounds == 1).all()
    assert (differences == before).all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"gamma": 0}, UsageError, "gamma"),
        ({"gamma": np.nan}, UsageError, "gamma"),
        ({"bounds": [0.0]}, UsageError, "bound"),
        ({"bounds": [1.0, 1.0]}, UsageError, "one bound a row"),
        ({"differences": [[np.nan, 1.0]]}, InputError, "NaN"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    good = {"differences": [[1.0, 2.0]], "similar": [True], "bounds": [1.0], "gamma": 1}
    with pytest.raises(error, match=message):
        solve(**(good | change), max_sweeps=1, tolerance=0)
