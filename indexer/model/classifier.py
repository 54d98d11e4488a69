"""A linear classifier of texts, as a block of factors.

A passage's factor marks its classes, or the predicted ones if it has no label. A query's factor
holds how likely each class is. Their dot product is high where the two agree.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np

from indexer.analysis.passages import Passages
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import Vocabulary
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.sparse_rows import SparseRows
from indexer.model.weighting import row_sums, sublinear, unit

BIAS = np.zeros(1, np.uint64)  # the key of a feature that every text has


class StemStreams(NamedTuple):
    """Texts as the hashes of their stems, in order and with the stop words."""

    hashes: np.ndarray
    starts: np.ndarray  # text t is hashes[starts[t]:starts[t + 1]]

    @classmethod
    def build(cls, streams: TokenStreams) -> StemStreams:
        terms, places = np.unique(streams.token_terms[streams.tokens], return_inverse=True)
        hashes = stem_hashes(map(streams.vocabulary.__getitem__, terms.tolist()))
        return cls(hashes[places], streams.starts[:: streams.fields])

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """The text and the key of each feature: the bias, every stem, and every adjacent pair."""
        texts = np.arange(len(self.starts) - 1, dtype=np.int32)
        owners = texts.repeat(np.diff(self.starts))
        adjacent = owners[:-1] == owners[1:]
        return (
            np.concatenate([texts, owners, owners[1:][adjacent]]),
            np.concatenate([BIAS.repeat(len(texts)), self.hashes, _pairs(self.hashes)[adjacent]]),
        )

    def counts(self, keys: np.ndarray) -> sparse.csr_array:
        """How often each text has each of these features, whose keys are sorted."""
        texts, found = self.features()
        columns, known = _find(keys, found)
        entries = np.ones(known.sum(), np.float32), (texts[known], columns[known])
        return sparse.csr_array(entries, shape=(len(self.starts) - 1, len(keys)))


def stem_hashes(stems: Iterable[str]) -> np.ndarray:
    """Numbers below 2³², so that two make the key of a pair."""
    return np.array([crc32(stem.encode("utf-8", "replace")) for stem in stems], np.uint64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier:
    keys: np.ndarray  # of the features, sorted
    idf: np.ndarray
    weights: np.ndarray  # (features, classes)
    encoder_weights: np.ndarray  # (the encoder's width or 0, classes)
    codes: np.ndarray  # (classes, rank): each class's direction; the identity if the rank allows
    documents: Vocabulary  # those that have labels
    labels: SparseRows  # for each of them, its classes
    weight: float  # of the classes in the first stage, for a query as long as a document
    document_length: float  # in words: nine labelled documents in ten are at least this long
    sharpness: float = 5.0  # how fast a class's chance falls with its margin

    @property
    def rank(self) -> int:
        return self.codes.shape[1]

    def query_factor(self, query: AnalyzedQuery) -> np.ndarray:
        """Its dot product with a passage of the likeliest class is `query_weight`."""
        hashes = stem_hashes(token.term for token in query.tokens)
        columns, known = _find(self.keys, np.concatenate([BIAS, hashes, _pairs(hashes)]))
        columns, counts = np.unique(columns[known], return_counts=True)
        margins = unit(sublinear(counts) * self.idf[columns]) @ self.weights[columns]
        chances = self._relative_chances(margins + query.encoding @ self.encoder_weights)
        return (self.query_weight(len(hashes)) * chances @ self.codes).astype(np.float32)

    def query_weight(self, words: int) -> float:
        """A whole document asks for its class, but a few typed words ask for their own answer."""
        return self.weight * min(1.0, words / self.document_length) ** 2

    def passage_factors(self, passages: Passages) -> np.ndarray:
        features = weighed(StemStreams.build(passages.streams).counts(self.keys), self.idf)
        used = np.unique(features.indices)
        margins = features[:, used] @ self.weights[used].astype(np.float32)
        marks = self._relative_chances(margins + passages.encodings @ self.encoder_weights)
        marks /= marks.sum(axis=1, keepdims=True)
        rows, classes, _ = self.labels.entries(self.documents.find_all(passages.ids))
        marks[rows] = 0
        marks[rows, classes] = 1
        return marks @ self.codes

    def _relative_chances(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(self.sharpness * (margins - margins.max(axis=-1, keepdims=True)))


def weighed(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    """Sublinear Tf-Idf rows of unit length."""
    values = sublinear(counts.data) * idf[counts.indices]
    values /= np.sqrt(row_sums(counts, values**2)).repeat(np.diff(counts.indptr))
    return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def _pairs(hashes: np.ndarray) -> np.ndarray:
    return hashes[:-1] << np.uint64(32) | hashes[1:]


def _find(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each of `wanted` is among the sorted keys, and whether it is there at all."""
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return places, keys[places] == wanted
