"""The distances that the paper compares, and how it scores them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from benchmarks.paper_data import Fold
from benchmarks.paper_peers import lmnn
from indexer import HDILR, HDLR
from indexer.metric.bases import class_means_basis, lsa_basis
from indexer.metric.labels import membership_of

NEIGHBOURS = 10
RECALLS = (0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
LMNN_ROWS = 600  # its cost is quadratic in the rows
_BATCH = 2000

Distances = Callable[[Any], np.ndarray]  # test rows -> their distances to the training rows
Method = Callable[[Fold, int], Distances]


class Scores(NamedTuple):
    accuracy: float
    average_precision: float
    precisions: np.ndarray  # at each of RECALLS


def accuracy(method: Method, folds: list[Fold], rank: int) -> float:
    """10-NN accuracy over both folds."""
    right = []
    for fold in folds:
        distances = method(fold, rank)
        for rows, labels in _batches(fold):
            batch = distances(rows)
            nearest = np.argpartition(batch, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
            order = np.argsort(np.take_along_axis(batch, nearest, axis=1), axis=1)
            right.append(vote(fold.train_labels[np.take_along_axis(nearest, order, 1)]) == labels)
    return float(np.concatenate(right).mean())


def scores(method: Method, folds: list[Fold], rank: int) -> Scores:
    """Accuracy, and precision with each test row as a query for the training rows of its class."""
    right, averages, precisions = [], [], []
    for fold in folds:
        distances = method(fold, rank)
        for rows, labels in _batches(fold):
            ranked = fold.train_labels[np.argsort(distances(rows), axis=1)]
            right.append(vote(ranked[:, :NEIGHBOURS]) == labels)
            for ranking, label in zip(ranked, labels, strict=True):
                places = np.flatnonzero(ranking == label) + 1
                at_hits = np.arange(1, len(places) + 1) / places
                averages.append(at_hits.mean())
                precisions.append(
                    at_hits[np.ceil(np.multiply(RECALLS, len(places))).astype(int) - 1]
                )
    return Scores(
        float(np.concatenate(right).mean()), float(np.mean(averages)), np.mean(precisions, axis=0)
    )


def vote(neighbours: np.ndarray) -> np.ndarray:
    """Each row's commonest label; of several, the one that comes first, which is the nearest."""
    support = (neighbours[:, :, None] == neighbours[:, None, :]).sum(axis=2)
    return neighbours[np.arange(len(neighbours)), support.argmax(axis=1)]


def euclidean(fold: Fold, rank: int) -> Distances:
    return lambda rows: euclidean_distances(rows, fold.train, squared=True)


def lsa(fold: Fold, rank: int) -> Distances:
    return _projected(fold, lsa_basis(fold.train, rank, np.random.default_rng(0)))


def class_means(fold: Fold, rank: int) -> Distances:
    membership, rng = membership_of(fold.train_labels), np.random.default_rng(0)
    return _projected(fold, class_means_basis(fold.train, membership, rank, rng))


def lmnn_on_lsa(fold: Fold, rank: int) -> Distances:
    rng = np.random.default_rng(0)
    basis = lsa_basis(fold.train, rank, rng)
    sample = rng.permutation(len(fold.train_labels))[:LMNN_ROWS]
    labels = fold.train_labels[sample]
    sample = sample[np.bincount(labels)[labels] > 3]  # it needs three neighbours of each class
    learned = lmnn().fit(fold.train[sample] @ basis, fold.train_labels[sample])
    return _projected(fold, basis @ learned.components_.T)


def learned(estimator: Any, basis: str, **settings: Any) -> Method:
    def method(fold: Fold, rank: int) -> Distances:
        metric = estimator(rank=rank, basis=basis, random_state=0, **settings)
        metric.fit(fold.train, fold.train_labels)
        return lambda rows: metric.pairwise_distances(rows, fold.train)

    return method


METHODS: dict[str, Method] = {
    "Euclidean": euclidean,
    "LSA": lsa,
    "class means": class_means,
    "LMNN, LSA": lmnn_on_lsa,
    "HDLR, LSA": learned(HDLR, "lsa", gamma="cv"),
    "HDILR, LSA": learned(HDILR, "lsa", gamma="cv"),
    "HDLR, class means": learned(HDLR, "class-means", gamma="cv"),
    "HDILR, class means": learned(HDILR, "class-means", gamma="cv"),
}


def _projected(fold: Fold, projection: np.ndarray) -> Distances:
    train = fold.train @ projection
    return lambda rows: euclidean_distances(rows @ projection, train, squared=True)


def _batches(fold: Fold) -> list[tuple[Any, np.ndarray]]:
    return [
        (fold.test[start : start + _BATCH], fold.test_labels[start : start + _BATCH])
        for start in range(0, len(fold.test_labels), _BATCH)
    ]
