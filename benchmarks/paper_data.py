"""The collections of the paper's experiments, each as the two folds of a cross-validation."""

import csv
import functools
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.preprocessing import normalize

from corpora.fields import Fields
from corpora.folders import list_files
from corpora.skipped import Skipped
from corpora.sources import read_file
from corpora.svmlight import read_svmlight
from indexer.analysis.analyzer import Analyzer

TERMS = 5000
GENRES = 5  # as in the paper's songs
LEAST_RATINGS = 5


class Fold(NamedTuple):
    train: Any
    train_labels: np.ndarray
    test: Any
    test_labels: np.ndarray


def text(data: Path, name: str, *, sublinear: bool = True, unit: bool = True) -> list[Fold]:
    """Tf-Idf over the commonest stems; by default with the weighting that an index uses."""
    counts, labels = _counts(data / ("20newsgroups" if name == "politics" else name))
    if name == "politics":
        rows = np.flatnonzero(np.char.startswith(labels, "talk.politics."))
        counts, labels = counts[rows], labels[rows]
    folds = []
    for train, test in _halves(labels):
        frequencies = np.bincount(counts[train].indices, minlength=counts.shape[1])
        common = counts[:, np.argsort(-frequencies, kind="stable")[:TERMS]]
        weighting = TfidfTransformer(sublinear_tf=sublinear, norm="l2" if unit else None)
        folds.append(_fold(weighting.fit(common[train]).transform(common), labels, train, test))
    return folds


def traces(data: Path, *, attacks_only: bool) -> list[Fold]:
    """System-call n-grams as Tf-Idf. Traces of one run are near copies, and share a fold."""
    counts, targets = read_svmlight(data / "adfa-ld" / "ngram123.svm.gz")
    with (data / "adfa-ld" / "ngram123.rows.tsv").open(encoding="utf-8", newline="") as table:
        about = list(csv.DictReader(table, delimiter="\t"))
    attack = np.array([row["label"] != "normal" for row in about])
    runs = np.array([row["run"] if row["label"] != "normal" else row["id"] for row in about])
    rows = np.flatnonzero(attack) if attacks_only else np.arange(len(about))
    counts, labels = counts[rows], targets[rows]
    splits = StratifiedGroupKFold(2, shuffle=True, random_state=0).split(rows, labels, runs[rows])
    weighting = TfidfTransformer(sublinear_tf=True)
    return [
        _fold(weighting.fit(counts[train]).transform(counts), labels, train, test)
        for train, test in splits
    ]


def ratings(data: Path, name: str, *, unit: bool) -> list[Fold]:
    """Items by users, for the items of the commonest genres that have one genre only."""
    X, labels = read_svmlight(data / name / "data.svm")
    usable = (labels >= 0) & (np.diff(X.indptr) >= LEAST_RATINGS)
    genres = [genre for genre, _ in Counter(labels[usable]).most_common(GENRES)]
    rows = np.flatnonzero(usable & np.isin(labels, genres))
    X, labels = X[rows].log1p(), labels[rows]  # play counts span five orders of magnitude
    return [_fold(normalize(X) if unit else X, labels, *halves) for halves in _halves(labels)]


def synthetic(features: int, density: float) -> tuple[Any, np.ndarray]:
    """900 rows in 3 classes, each of which has larger values in its own third of the features."""
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    X = sparse.random_array((900, features), density=density, format="csr", rng=rng)
    X.data += 0.5 * (X.indices % 3 == np.repeat(labels, np.diff(X.indptr)))
    X = normalize(X)
    return X.toarray() if density == 1 else X, labels


@functools.cache
def _counts(folder: Path) -> tuple[Any, np.ndarray]:
    skipped = Skipped()
    (file,) = list_files([folder / "corpus.jsonl.gz"], skipped=skipped)
    documents = list(read_file(file, Fields(), skipped))
    counting = CountVectorizer(analyzer=Analyzer.for_language("en").terms)
    counts = counting.fit_transform(f"{each.title}\n{each.text}" for each in documents)
    return counts, np.array([each.metadata["label"] for each in documents])


def _halves(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(StratifiedKFold(2, shuffle=True, random_state=0).split(labels, labels))


def _fold(X: Any, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> Fold:
    X, classes = sparse.csr_array(X), np.unique(labels, return_inverse=True)[1]
    train = train[np.diff(X.indptr)[train] > 0]  # an empty row would be everyone's neighbour
    return Fold(X[train], classes[train], X[test], classes[test])
