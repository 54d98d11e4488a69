"""The model: all that is needed to score a text, and no document."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.counting import count_terms, unpacked
from indexer.lazy_sparse import sparse
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.config import RankingConfig
from indexer.model.judged import Judged
from indexer.model.spaces import Space, Vectors
from indexer.model.weighting import Bm25, row_sums, sublinear, tfidf_idf, unit
from indexer.settings import Settings
from indexer.strings import Strings, Vocabulary

if TYPE_CHECKING:
    from indexer.encoders.onnx import Encoder


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Its statistics are frozen when it is learned. A term that it never saw counts as rare."""

    settings: Settings  # what the user chose
    config: RankingConfig
    analyzer: Analyzer
    vocabulary: Vocabulary
    frequencies: np.ndarray  # in how many passages each term is, and a last 0 for column -1
    burstiness: np.ndarray  # a factor on each term's idf, laid out likewise
    size: int  # the passages that it was learned from
    average_length: float
    spaces: tuple[Space, ...] = ()
    judged: Judged | None = None
    taught: Strings = field(default_factory=lambda: Strings.of([]))  # the queries it learned from
    report: dict[str, Any] = field(default_factory=dict)  # what learning used and gained

    @property
    def width(self) -> int:
        """The length of a stored factor. The paper's metrics add one column, for −½ xᵀAx."""
        return sum(space.rank for space in self.spaces) + self.config.by_distance

    def idf(self, columns: np.ndarray | slice) -> np.ndarray:
        formula = Bm25.idf if self.config.term_weighting == "bm25" else tfidf_idf
        idf = formula(self.frequencies[columns], self.size).astype(np.float32)
        return idf * self.burstiness[columns]

    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray:
        return self.frequencies[self.vocabulary.find_all(terms)]

    def encode(self, texts: Sequence[str], *, query: bool) -> np.ndarray:
        if self.settings.encoder is None:
            return np.zeros((len(texts), 0), np.float32)
        return load_encoder(self.settings.encoder).encode(texts, query=query)

    def analyze(self, text: str, encoding: np.ndarray | None = None) -> AnalyzedQuery:
        if encoding is None:
            encoding = self.encode([text], query=True)[0]
        return self.query_of(Counter(self.analyzer.terms(text)), encoding, text)

    def query_of(
        self, counted: Mapping[str, float], encoding: np.ndarray, text: str = ""
    ) -> AnalyzedQuery:
        """A query made of terms that are already counted."""
        terms, counts = list(counted), np.array(list(counted.values()), np.float32)
        if not self.config.uses_vectors:
            unknown = np.full(len(terms), -1)
            return AnalyzedQuery(text, terms, counts, unknown, counts, counts, encoding)
        columns = self.vocabulary.find_all(terms)
        idf = self.idf(columns)
        weights = unit(sublinear(counts) * idf)
        return AnalyzedQuery(text, terms, counts, columns, idf, weights, encoding)

    def query_vectors(self, texts: Sequence[str]) -> Vectors:
        terms, counts = count_terms(self.analyzer, texts)
        tfidf, _ = self.weigh(counts, self.vocabulary.find_all(terms), query=True)
        return Vectors(tfidf, self.encode(texts, query=True))

    def weigh(
        self, counts: sparse.csr_array, columns: np.ndarray, *, query: bool = False
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Unit Tf-Idf rows over the model's vocabulary, and their lengths before scaling.

        `columns` gives the model's column for each column of `counts`. Where terms are scored by
        BM25, a passage's counts saturate as they do there. All other counts are sublinear.
        """
        ours, sizes, bm25 = columns[counts.indices], np.diff(counts.indptr), self.config.bm25
        values = unpacked(counts.data, bm25.title_weight)
        if self.config.term_weighting == "bm25" and not query:
            lengths = np.repeat(row_sums(counts, values), sizes)
            values = bm25.saturated(values, lengths, self.average_length)
        else:
            values = sublinear(values)
        values *= self._whole_idf[ours]
        norms = np.sqrt(row_sums(counts, values**2))
        values *= (ours >= 0) / np.repeat(norms, sizes)
        tfidf = sparse.csr_array(
            (values, np.maximum(ours, 0).astype(counts.indices.dtype), counts.indptr.copy()),
            shape=(counts.shape[0], len(self.vocabulary)),
        )
        tfidf.eliminate_zeros()
        return tfidf, norms

    def knows_any(self, ids: Sequence[str]) -> bool:
        """Whether the model has learned something about one of these documents in particular."""
        known = [space.anchors.documents for space in self.spaces if space.anchors]
        known += [self.judged.documents] if self.judged else []
        return any((documents.find_all(ids) >= 0).any() for documents in known)

    def with_renamed_documents(self, new_ids: Mapping[str, str | None]) -> Model:
        """What was learned about each document moves to its new id; None sets it aside.

        Segments that were built under this model stay valid under the result.
        """
        spaces = tuple(space.with_renamed_documents(new_ids) for space in self.spaces)
        judged = self.judged and replace(
            self.judged, documents=self.judged.documents.renamed(new_ids)
        )
        return replace(self, spaces=spaces, judged=judged)

    @functools.cached_property
    def _whole_idf(self) -> np.ndarray:
        return self.idf(slice(None))


@functools.lru_cache(2)
def load_encoder(name: str) -> Encoder:
    from indexer.encoders.onnx import Encoder

    return Encoder(name)
