import numpy as np
import pytest
from sklearn.metrics import average_precision_score, pairwise_distances
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import paper_data
from benchmarks.paper import ALLOWANCE, COMPARED, PROTOTYPE
from benchmarks.paper_methods import METHODS, accuracy, euclidean, scores, vote


def test_the_benchmarks_measures_agree_with_scikit_learn(monkeypatch):
    monkeypatch.setattr("benchmarks.paper_methods.NEIGHBOURS", 9)  # two classes then never tie
    labels = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 5)) + 0.6 * labels[:, None]
    fold = paper_data.Fold(X[:100], labels[:100], X[100:], labels[100:])
    right = KNeighborsClassifier(9).fit(*fold[:2]).score(*fold[2:])
    precisions = [
        average_precision_score(fold.train_labels == label, -row)
        for row, label in zip(pairwise_distances(X[100:], X[:100]), labels[100:], strict=True)
    ]
    assert scores(euclidean, [fold], 0)[:2] == pytest.approx((right, np.mean(precisions)))
    assert accuracy(euclidean, [fold], 0) == right


def test_a_tied_vote_goes_to_the_nearer_label():
    assert vote(np.array([[2, 1, 1, 2], [0, 1, 1, 2]])).tolist() == [2, 1]


def test_the_papers_protocol_holds_on_classic3(data):
    rank, targets = PROTOTYPE["classic3"]
    folds = paper_data.text(data, "classic3")
    found = [scores(METHODS[name], folds, rank)[:2] for name in COMPARED]
    assert (np.array(found) >= np.array(targets) - ALLOWANCE).all()
