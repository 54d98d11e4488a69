import doctest
import logging
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from corpora.errors import InputError, UsageError
from indexer import HDILR, HDLR
from indexer.metric import estimators

kinds = pytest.mark.parametrize("kind", [HDLR, HDILR])
forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
bases = pytest.mark.parametrize("basis", ["lsa", "class-means"])


def classes(rows=120, seed=0):
    """Three classes that differ in three features, among 17 that are louder."""
    labels = np.arange(rows) % 3
    X = np.random.default_rng(seed).normal(size=(rows, 20))
    X[:, :3] = 0.1 * X[:, :3] + np.eye(3)[labels]
    return X, labels


def dense_formula(metric, A, B):
    U, M = metric.basis_, metric.metric_
    matrix = U @ M @ U.T
    if isinstance(metric, HDILR):
        matrix = np.eye(len(U)) + U @ (M - np.eye(len(M))) @ U.T
    differences = A[:, None] - B[None]
    return np.einsum("abi,ij,abj->ab", differences, matrix, differences)


def agreement(metric, labels):
    X, wanted = classes(seed=1)
    return np.mean(labels[metric.kneighbors(X, return_distance=False)] == wanted[:, None])


@parametrize_with_checks([HDLR(), HDILR(), HDILR(n_neighbors=3)])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_the_docstring_examples_hold():
    failed, attempted = doctest.testmod(estimators)
    assert (failed, attempted > 0) == (0, True)


@kinds
@forms
@bases
def test_distances_embedding_and_neighbours_equal_the_dense_formula(kind, form, basis):
    (X, labels), (queries, _) = classes(), classes(7, seed=1)
    metric = kind(rank=5, basis=basis, random_state=0).fit(form(X), labels)
    expected = dense_formula(metric, queries, X)
    assert np.abs(metric.metric_ - np.eye(5)).max() > 0.1
    for A, B in [(form(queries), form(X)), (queries, form(X)), (form(queries), X)]:
        np.testing.assert_allclose(metric.pairwise_distances(A, B), expected, atol=1e-9)
    embedded = metric.transform(form(queries))[:, None] - metric.transform(form(X))[None]
    np.testing.assert_allclose((embedded**2).sum(axis=2), expected, atol=1e-9)
    distances, rows = metric.kneighbors(form(queries), 4)
    np.testing.assert_array_equal(rows, expected.argsort(axis=1)[:, :4])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :4], atol=1e-9)


@kinds
def test_distances_keep_their_digits_far_from_the_origin(kind):
    X, labels = classes()
    metric = kind(random_state=0).fit(X, labels)
    np.testing.assert_allclose(
        metric.pairwise_distances(X + 1e7), dense_formula(metric, X, X), atol=1e-4
    )


def test_a_fitted_row_is_not_its_own_neighbour_in_any_batch(monkeypatch):
    X, labels = classes()
    metric = HDILR(random_state=0).fit(X, labels)
    monkeypatch.setattr(estimators, "_BATCH", 7 * len(X))
    expected = dense_formula(metric, X, X).argsort(axis=1)[:, 1:4]
    np.testing.assert_array_equal(metric.kneighbors(n_neighbors=3)[1], expected)


def test_ties_go_to_the_lower_row_and_there_are_no_more_neighbours_than_rows():
    X = sparse.csr_array([[1, 0], [0, 1], [1, 0], [0, 1]])
    metric = HDILR(random_state=0).fit(X, [0, 1, 0, 1])
    assert metric.kneighbors([[0, 1]], 10, return_distance=False).tolist() == [[1, 3, 0, 2]]
    assert metric.kneighbors([[0, 1]], 3, return_distance=False).tolist() == [[1, 3, 0]]


@kinds
@pytest.mark.parametrize("source", ["labels", "pairs", "triplets", "judgments"])
@pytest.mark.parametrize("gamma", [1, "cv"])
def test_each_kind_of_supervision_finds_the_features_that_matter(kind, source, gamma):
    X, labels = classes()
    drawn = np.random.default_rng(0).integers(len(X), size=(1500, 3))
    anchor, second, third = labels[drawn].T
    metric = kind(basis="lsa", gamma=gamma, max_iter=30, random_state=0)
    if source == "labels":
        metric.fit(X, labels)
    elif source == "pairs":
        metric.fit_pairs(X, drawn[:500, :2], (anchor == second)[:500])
    elif source == "triplets":
        metric.fit_triplets(X, drawn[(anchor == second) & (anchor != third)])
    else:
        queries, wanted = classes(12, seed=2)
        metric.fit_judgments(X, queries, np.argwhere(wanted[:, None] == labels))
    assert KNeighborsClassifier().fit(X, labels).score(*classes(seed=1)) < 0.7
    assert agreement(metric, labels) > 0.9


def test_the_cross_validated_gamma_gives_the_same_metric_when_named():
    X, labels = classes()
    chosen = HDLR(gamma="cv", random_state=0).fit(X, labels)
    named = HDLR(gamma=chosen.gamma_, random_state=0).fit(X, labels)
    np.testing.assert_array_equal(chosen.metric_, named.metric_)


@pytest.mark.parametrize(
    ("metric", "measure"),
    [(HDLR(), "euclidean"), (HDILR(), "euclidean"), (HDILR(n_neighbors=5), "precomputed")],
)
def test_a_grid_search_over_a_pipeline_finds_the_rank_that_is_needed(metric, measure):
    X, labels = classes()
    metric.set_params(basis="lsa", gamma=1, random_state=0)
    pipeline = make_pipeline(metric, KNeighborsClassifier(metric=measure))
    rank = f"{pipeline.steps[0][0]}__rank"
    search = GridSearchCV(pipeline, {rank: [2, 20]}, cv=2, error_score="raise")
    search.fit(sparse.csr_matrix(X), labels)
    assert search.best_params_ == {rank: 20}
    assert search.best_score_ > 0.95


def test_the_graph_and_the_embedding_give_a_classifier_the_same_answers():
    (X, labels), (queries, _) = classes(), classes(seed=1)
    graph, embedding = (
        make_pipeline(
            HDILR(rank=2, n_neighbors=count, random_state=0),
            KNeighborsClassifier(metric=measure, weights="distance"),
        ).fit(X, labels)
        for count, measure in [(5, "precomputed"), (None, "euclidean")]
    )
    np.testing.assert_allclose(graph.predict_proba(queries), embedding.predict_proba(queries))


@kinds
def test_a_dissimilar_pair_of_identical_rows_is_skipped_and_counted(kind, caplog):
    X, _ = classes()
    X[1] = X[0]
    with caplog.at_level(logging.INFO, "hdilr"):
        metric = kind(rank=4).fit_pairs(X, [[0, 1], [2, 5], [2, 3]], [False, True, False])
    assert metric.n_skipped_ == 1
    assert "skipped" in caplog.text
    assert np.isfinite(metric.pairwise_distances(X)).all()


@kinds
@pytest.mark.parametrize("gamma", [0.01, 1000, "cv"])
def test_the_same_pair_as_similar_and_dissimilar_leaves_m_positive_definite(kind, gamma):
    metric = kind(rank=4, gamma=gamma, random_state=0)
    metric.fit_pairs(classes()[0], [[0, 1], [0, 1]], [True, False])
    assert np.linalg.eigvalsh(metric.metric_).min() > 1e-3


@kinds
@bases
@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_scale_of_the_features_does_not_change_the_neighbours(kind, basis, precision, scale):
    X, labels = classes()
    plain, scaled = (
        kind(rank=6, basis=basis, random_state=0).fit(
            sparse.csr_array(rows, dtype=precision), labels
        )
        for rows in (X, scale * X)
    )
    np.testing.assert_array_equal(plain.kneighbors()[1], scaled.kneighbors()[1])


@kinds
@bases
def test_rank_300_with_20_rows_is_lowered_with_a_note(kind, basis, caplog):
    X = np.random.default_rng(0).random((20, 500))
    metric = kind(rank=300, basis=basis, random_state=0).fit(X, np.arange(20) % 2)
    assert metric.basis_.shape == (500, 20)
    assert "lowered from 300 to 20" in caplog.text


@kinds
def test_lone_classes_unlabelled_rows_and_several_labels_leave_enough_to_learn(kind):
    X, labels = classes()
    messy = [None, "lone", [2, "extra"], {0, "extra"}, float("nan"), *labels[5:]]
    assert agreement(kind(basis="lsa", gamma=1, random_state=0).fit(X, messy), labels) > 0.9
    assert kind(random_state=0).fit(X, messy).rank_ == 5


def test_grades_of_zero_and_below_and_missing_rows_are_left_out(caplog):
    X, _ = classes()
    plain = HDLR(random_state=0).fit_judgments(X, X[:2], [[0, 3], [1, 4]])
    graded = HDLR(random_state=0).fit_judgments(
        X, X[:2], [[0, 3], [0, 5], [1, 4], [1, 6], [2, 0], [0, 999]], grades=[2, 0, 1, -1, 1, 1]
    )
    np.testing.assert_array_equal(plain.metric_, graded.metric_)
    assert "missing query or row: 2" in caplog.text
    with pytest.raises(InputError, match="No judgment"):
        HDLR().fit_judgments(X, X[:2], [[0, 999]])


@bases
def test_a_million_features_take_memory_for_the_non_zeros_and_the_rank(basis):
    labels = np.arange(300) % 3
    X = sparse.random_array((300, 1_000_000), density=1e-4, rng=0, format="lil")
    X[np.arange(300), labels] = 5
    X = X.tocsr()
    HDILR(rank=4).fit(*classes())  # compiling takes memory of its own
    tracemalloc.start()
    try:
        metric = HDILR(rank=4, basis=basis, random_state=0).fit(X, labels)
        neighbours = metric.kneighbors(return_distance=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (labels[neighbours] == labels[:, None]).all()
    assert peak < 2 * metric.basis_.nbytes
    with pytest.raises(UsageError, match="n_neighbors"):
        metric.transform(X)
    assert metric.set_params(n_neighbors=5).transform(X).nnz == 300 * 6


@pytest.mark.parametrize(
    "setting",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"basis": "pca"},
        {"gamma": -1},
        {"gamma": "auto"},
        {"gamma": None},
        {"max_iter": 0},
        {"tol": -1},
        {"n_neighbors": 0},
    ],
)
def test_a_bad_parameter_is_named_with_its_value(setting):
    ((name, value),) = setting.items()
    with pytest.raises(UsageError, match=f"{name} must .* not {value!r}"):
        HDILR(**setting).fit(*classes())


def test_data_that_cannot_teach_says_why_and_leaves_the_estimator_unfitted():
    X, labels = classes()
    metric = HDILR(basis="class-means").fit(X, labels)
    for rows, given, reason in [
        (X, ["same"] * len(X), "one class"),
        (X, labels[:-1], "120 rows, but y has 119"),
        (0 * X, labels, "all zero"),
        (np.nan * X, labels, "NaN"),
    ]:
        with pytest.raises(InputError, match=reason):
            metric.fit(rows, given)
    with pytest.raises(UsageError, match="needs labels"):
        metric.fit_pairs(X, [[0, 1]], [True])
    with pytest.raises(NotFittedError):
        metric.transform(X)
