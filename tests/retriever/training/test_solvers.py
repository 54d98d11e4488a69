"""The numerical parts of training, each against an independent calculation."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.svm import LinearSVC

from retriever.training.classifier_trainer import train_svms
from retriever.training.contrastive import (
    Schedule,
    TrainingPairs,
    batch_gradient,
    draw_columns,
    train_projection,
)
from retriever.training.own_weights import CandidateLists, Prior, fit_weights, penalty_matrix


def test_the_projections_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    texts = rng.random((9, 12)) * (rng.random((9, 12)) < 0.5)
    texts[:, 0], texts[:, 7] = 1, 0
    basis, offsets, targets = rng.normal(size=(12, 4)), rng.normal(size=(3, 6)), np.array([2, 0, 2])
    offsets[1, 3] = -np.inf

    def loss(flat):
        factors = texts @ flat.reshape(basis.shape)
        factors /= np.linalg.norm(factors, axis=1, keepdims=True)
        logits = 8 * factors[:3] @ factors[3:].T + offsets
        return -special.log_softmax(logits, axis=1)[range(3), targets].sum()

    expected = optimize.approx_fprime(basis.ravel(), loss, 1e-7).reshape(basis.shape)
    terms, gradient = batch_gradient(basis, sparse.csr_array(texts), offsets, targets, 8)
    assert 7 not in terms
    assert gradient == pytest.approx(expected[terms], abs=1e-4)


def test_columns_are_drawn_in_proportion_to_their_weights():
    weights = sparse.csr_array(np.array([[0, 1, 3.0], [0, 0, 0], [5, 0, 0]]))
    drawn = draw_columns(weights, np.tile([0, 2], 4000), np.random.default_rng(0))
    assert set(drawn[1::2]) == {0}
    assert np.bincount(drawn[::2]) / 4000 == pytest.approx([0, 0.25, 0.75], abs=0.02)


def test_the_projection_joins_words_that_never_meet_and_only_for_the_queries_given():
    queries = sparse.eye_array(20, 40, dtype=np.float32, format="csr")
    passages = sparse.eye_array(20, 40, k=20, dtype=np.float32, format="csr")
    answers = sparse.eye_array(20, dtype=np.float32, format="csr")
    none = sparse.csr_array((20, 20), dtype=np.float32)
    pairs = TrainingPairs(queries, passages, queries, passages, answers, answers, none)
    start = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32) / 4

    def train():
        return train_projection(start, pairs, np.arange(15), Schedule(), np.random.default_rng(1))

    basis = train()
    assert (basis[:15] @ basis[20:35].T).argmax(axis=1).tolist() == list(range(15))
    assert np.array_equal(basis[15:20], start[15:20])
    assert np.array_equal(basis, train())


def candidate_lists(truth, queries=60):
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(queries, 8, len(truth))).astype(np.float32)
    present = np.arange(8) < rng.integers(4, 9, (queries, 1))
    merit = signals @ truth + rng.normal(size=(queries, 8))
    gains = (np.digitize(merit, [1, 2.5]) * present).astype(np.float32)
    return CandidateLists(signals, gains, present)


def test_own_weights_are_the_minimum_that_scipy_finds():
    lists = candidate_lists(np.array([1.0, -1, 0.5]))
    start, pull = np.array([1.0, 1, 0]), np.array([1.0, 0.2, 3])

    def objective(weights):
        loss = (weights - start) @ penalty_matrix(start, pull) @ (weights - start) / 2
        for signals, gains, present in zip(*lists, strict=True):
            if gains.any():
                targets = gains[present] ** 2 / (gains**2).sum()
                loss -= targets @ special.log_softmax(signals[present] @ weights)
        return loss

    weights = fit_weights(lists, Prior(start, pull, np.zeros(3, bool)))
    assert weights == pytest.approx(optimize.minimize(objective, start).x, abs=2e-3)


def test_a_signed_weight_stops_at_zero_and_a_fixed_one_stays():
    prior = Prior(np.array([1.0, 1, 3]), np.array([1, 1, np.inf]), np.array([False, True, False]))
    weights = fit_weights(candidate_lists(np.array([1.0, -1, 0.5])), prior)
    assert weights[0] > 0
    assert weights[1:].tolist() == [0, 3]


def test_queries_with_no_relevant_candidate_leave_the_weights_alone():
    lists = candidate_lists(np.zeros(2))
    prior = Prior(np.array([1.0, 2]), np.ones(2), np.zeros(2, bool))
    assert fit_weights(lists._replace(gains=lists.gains * 0), prior).tolist() == [1, 2]


def test_the_svms_agree_with_liblinear_for_rows_of_several_classes():
    rng = np.random.default_rng(0)
    features = sparse.csr_array(rng.normal(size=(80, 30)) * (rng.random((80, 30)) < 0.2) / 3)
    membership = features @ rng.normal(size=(30, 3)) > 0.2
    weights = train_svms(features, sparse.csr_array(membership), 2.0, rng, passes=100)
    for label in range(3):
        peer = LinearSVC(C=2.0, fit_intercept=False, tol=1e-8).fit(features, membership[:, label])
        assert weights[:, label] == pytest.approx(peer.coef_[0], abs=1e-3)
