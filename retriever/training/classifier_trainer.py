"""Train the classifier on labelled passages: a linear SVM for each class against the rest.

The method is the dual coordinate descent of Hsieh et al. (ICML 2008) for the squared hinge loss.
All the classes are solved in one pass over the rows, and a row may belong to several of them.
"""

from functools import partial

import numpy as np
from scipy import sparse

from corpora.notes import progress
from indexer.analysis.passages import Passages
from indexer.arrays.strings import Vocabulary
from indexer.metric.bases import MAX_DEFAULT_RANK
from indexer.metric.sweeps import descend
from indexer.model.classes import Classes
from indexer.model.classifier import BIAS, Classifier, StemStreams, weighed
from indexer.model.model import Model
from indexer.model.sparse_rows import SparseRows
from indexer.model.weighting import tfidf_idf, unit
from retriever.training.validation import choose_strength

_COST = 2.0
_WEIGHT = 2.0  # times the weights of the first stage's other parts, so that the class decides
_SHORT_DOCUMENTS = 10  # the percentile of lengths from which a query counts as a document

# Limits that keep the memory of training, and the size of the model, within bounds.
_MOST_CLASSES = 2048
_MOST_WEIGHTS = 1 << 24
_MOST_TOKENS = 6_000_000
_MOST_DUALS = 1 << 26  # passages times classes
PASSES = 12


def train_classifier(
    model: Model, passages: Passages, classes: Classes, rng: np.random.Generator
) -> Classifier:
    progress.info("Training the classifier")
    classes = _largest(classes)
    count = classes.membership.shape[1]
    tokens = np.diff(passages.streams.starts[:: passages.streams.fields])[classes.rows]
    order = rng.permutation(len(tokens))[: _MOST_DUALS // count]
    sample = classes.take(np.sort(order[tokens[order].cumsum() - tokens[order] < _MOST_TOKENS]))

    streams = StemStreams.build(passages.streams.take(sample.rows))
    keys = _commonest_features(streams, _MOST_WEIGHTS // count)
    counts = streams.counts(keys)
    frequencies = np.bincount(counts.indices, minlength=len(keys))
    idf = tfidf_idf(frequencies, len(sample.rows)).astype(np.float32)
    encodings = sparse.csr_array(passages.encodings[sample.rows].astype(np.float32))
    features = sparse.hstack([weighed(counts, idf), encodings], format="csr")
    mistakes = partial(_held_out_mistakes, features, sample.membership, rng)
    cost = _COST * choose_strength(model.settings, mistakes)
    weights = train_svms(features, sample.membership, cost, rng)

    _, firsts, of_row = np.unique(
        passages.numbers[classes.rows], return_index=True, return_inverse=True
    )
    labels = classes.membership[firsts]
    return Classifier(
        keys=keys,
        idf=idf,
        weights=weights[: len(keys)].astype(np.float16),
        encoder_weights=weights[len(keys) :].copy(),
        codes=_codes(model, count, rng),
        documents=Vocabulary.build([passages.ids[row] for row in classes.rows[firsts]]),
        labels=SparseRows(labels.indptr, labels.indices, labels.data),
        weight=_WEIGHT * (1 + sum(space.weight for space in model.spaces)),
        document_length=float(np.percentile(np.bincount(of_row, tokens), _SHORT_DOCUMENTS)),
    )


def _held_out_mistakes(
    features: sparse.csr_array,
    membership: sparse.csr_array,
    rng: np.random.Generator,
    strength: float,
) -> float:
    """How many of every fourth passage are put in a wrong class, when the others teach."""
    is_held = np.arange(features.shape[0]) % 4 == 0
    kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    weights = train_svms(features[kept], membership[kept], _COST * strength, rng)
    predicted = (features[held] @ weights).argmax(axis=1)
    return float(len(held) - membership[held, predicted].sum())


def _largest(classes: Classes) -> Classes:
    """A passage that has none of the largest classes counts as having no label."""
    sizes = classes.membership.sum(axis=0)
    largest = np.argsort(-sizes, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(sizes))]
    membership = classes.membership[:, np.sort(largest)]
    return Classes(classes.rows, membership).take(np.flatnonzero(np.diff(membership.indptr)))


def _commonest_features(streams: StemStreams, most: int) -> np.ndarray:
    """Their sorted keys. A pair of stems that occurs only once says nothing of another text."""
    keys, occurrences = np.unique(streams.features()[1], return_counts=True)
    is_useful = (occurrences > 1) | (keys < 2**32)
    keys, occurrences = keys[is_useful], occurrences[is_useful]
    return np.union1d(keys[np.argsort(-occurrences, kind="stable")[:most]], BIAS)


def _codes(model: Model, count: int, rng: np.random.Generator) -> np.ndarray:
    """With more classes than columns, each gets a random direction, nearly at right angles."""
    settings = model.settings
    rank = (settings.basis == "class-means" and settings.rank) or MAX_DEFAULT_RANK
    if count <= rank:
        return np.eye(count, dtype=np.float32)
    return unit(rng.standard_normal((count, rank), np.float32))


def train_svms(
    features: sparse.csr_array,
    membership: sparse.csr_array,
    cost: float,
    rng: np.random.Generator,
    passes: int = PASSES,
) -> np.ndarray:
    """Weights of shape (features, classes), whose product with a row gives its margins.

    For each class, they minimise ½‖w‖² + cost · Σ max(0, 1 − y w·x)².
    """
    signs = 2 * (membership != 0).astype(np.int8).toarray(order="C") - np.int8(1)
    duals = np.zeros(signs.shape, np.float32)
    weights = np.zeros((features.shape[1], signs.shape[1]), np.float32)
    starts, columns = features.indptr.astype(np.int64), features.indices.astype(np.int32)
    matrix = starts, columns, features.data.astype(np.float32)
    for _ in range(passes):
        descend(matrix, signs, 0.5 / cost, rng.permutation(len(signs)), duals, weights)
    return weights
