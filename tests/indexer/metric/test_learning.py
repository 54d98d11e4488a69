import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from corpora.errors import InputError
from indexer.metric.bases import lsa_basis
from indexer.metric.constraints import Constraints, from_labels
from indexer.metric.labels import membership_of
from indexer.metric.learning import DEFAULT_GAMMA, choose_gamma, learn_metric
from indexer.metric.solver import solve

both = pytest.mark.parametrize("identity", [False, True])
EXACTLY = {"max_sweeps": 5000, "tolerance": 1e-11}


def rng():
    return np.random.default_rng(0)


def classes(rows=90, features=12):
    """Three classes that differ in two features, among others that are louder."""
    labels = np.arange(rows) % 3
    X = rng().normal(size=(rows, features))
    X[:, :2] = 0.1 * X[:, :2] + np.eye(3, 2)[labels]
    return X, labels


def triplets_of(labels, count, seed=0):
    drawn = np.random.default_rng(seed).integers(len(labels), size=(20 * count, 3))
    anchor, nearer, farther = labels[drawn].T
    return drawn[(anchor == nearer) & (anchor != farther)][:count]


@both
def test_the_optimum_is_that_of_the_documented_bounds(identity):
    X, labels = classes()
    basis, constraints = lsa_basis(X, 4, rng()), from_labels(membership_of(labels), rng())
    whole = X[constraints.pairs[:, 0]] - X[constraints.pairs[:, 1]]
    inside = ((whole @ basis) ** 2).sum(axis=1)
    start = (whole**2).sum(axis=1) if identity else inside
    bounds = np.where(constraints.similar, *np.percentile(start, [1, 99])) - (start - inside)
    assert (bounds.min() < 0) == identity
    if identity:
        bounds += min(inside.mean(), np.percentile(start, 1)) - bounds.min()
    expected = solve(whole @ basis, constraints.similar, bounds, gamma=0.03, **EXACTLY)
    found = learn_metric(
        sparse.coo_array(X), basis, constraints, identity=identity, gamma=0.03, rng=rng(), **EXACTLY
    )
    np.testing.assert_allclose(found.matrix, expected.matrix, atol=1e-7)


@both
def test_no_basis_and_a_basis_of_the_whole_space_are_plain_itml(identity):
    X, labels = classes()
    constraints = from_labels(membership_of(labels), rng())
    plain, whole = (
        learn_metric(X, basis, constraints, identity=flag, gamma=0.1, rng=rng()).matrix
        for basis, flag in [(None, False), (np.eye(12), identity)]
    )
    np.testing.assert_allclose(plain, whole, atol=1e-10)
    assert plain[0, 0] > 5 * plain[5, 5]


@both
def test_triplets_teach_the_order_of_triplets_not_seen(identity):
    X, labels = classes()
    basis, taught = np.eye(12, 9), Constraints(triplets=triplets_of(labels, 300))
    found = learn_metric(X, basis, taught, identity=identity, gamma=1, rng=rng())

    def right(M):
        A = identity * (np.eye(12) - basis @ basis.T) + basis @ M @ basis.T
        anchor, *others = X[triplets_of(labels, 300, seed=1).T]
        nearer, farther = (((anchor - row) @ A * (anchor - row)).sum(axis=1) for row in others)
        return np.mean(nearer < farther)

    assert right(np.eye(9)) < 0.7
    assert right(found.matrix) > 0.95


@both
@pytest.mark.parametrize("similar", [True, False])
@pytest.mark.parametrize("rows", [2, 90])
def test_a_single_pair_moves_the_right_way(identity, similar, rows):
    X = classes()[0][:rows]
    basis, one = lsa_basis(X, 4, rng()), Constraints([[0, 1]], [similar])
    found = learn_metric(X, basis, one, identity=identity, gamma=1, rng=rng())
    z = (X[0] - X[1]) @ basis
    ratio = z @ found.matrix @ z / (z @ z)
    assert ratio < 0.9 if similar else ratio > 1.1


@both
def test_rows_that_are_all_equally_far_apart_are_still_told_apart(identity):
    constraints = from_labels(membership_of([0, 0, 1, 1]), rng())
    root = learn_metric(
        np.eye(4), np.eye(4), constraints, identity=identity, gamma=1, rng=rng()
    ).root
    assert 2 * np.sum((root[0] - root[1]) ** 2) < np.sum((root[0] - root[2]) ** 2)


@both
def test_many_near_duplicates_do_not_collapse_the_metric(identity):
    X, labels = classes()
    X = np.vstack([X, X + 1e-9 * rng().normal(size=X.shape)])
    constraints = from_labels(membership_of(np.tile(labels, 2)), rng())
    constraints += Constraints([[row, row + 90] for row in range(90)], [True] * 90)
    found = learn_metric(X, np.eye(12, 6), constraints, identity=identity, gamma=1, rng=rng())
    assert np.linalg.eigvalsh(found.matrix).min() > 1e-3


@pytest.mark.parametrize("kind", ["pairs", "triplets"])
def test_cross_validation_pulls_harder_when_that_orders_unseen_constraints_better(kind):
    X, labels = classes(features=30)
    constraints = from_labels(membership_of(labels), rng(), per_class=30)
    if kind == "triplets":
        constraints = Constraints(triplets=triplets_of(labels, 100))
    assert choose_gamma(X, None, constraints, identity=False, rng=rng()) >= 0.1


def test_cross_validation_stays_gentle_when_no_metric_beats_the_euclidean():
    similar = np.arange(200) < 100
    X = np.vstack([rng().normal(size=(200, 20)) * np.where(similar, 1, 1.3)[:, None], np.zeros(20)])
    constraints = Constraints([[row, 200] for row in range(200)], similar)
    assert choose_gamma(X, None, constraints, identity=True, rng=rng()) < DEFAULT_GAMMA["hdilr"]


def test_cross_validation_with_nothing_to_compare_keeps_the_default():
    only_similar = Constraints([[0, 3], [1, 4]], [True, True])
    chosen = choose_gamma(classes()[0], np.eye(12, 3), only_similar, identity=True, rng=rng())
    assert chosen == DEFAULT_GAMMA["hdilr"]


@pytest.mark.parametrize(
    ("constraints", "message"),
    [(Constraints(), "no pairs"), (Constraints(triplets=[[0, 1, 3]]), "row 3.*0 to 2")],
)
def test_unusable_constraints_are_refused(constraints, message):
    with pytest.raises(InputError, match=message):
        learn_metric(np.eye(3), None, constraints, identity=False, gamma=1, rng=rng())


def test_the_index_can_learn_without_importing_scikit_learn():
    modules = "indexer.metric.learning, indexer.metric.bases, indexer.metric.labels"
    code = f"import sys; sys.path[:0] = {sys.path!r}; import {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"sklearn" not in loaded.split()
