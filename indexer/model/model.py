"""The model: all that is needed to score a text, and no document."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.counting import count_terms, unpacked
from indexer.lazy_sparse import sparse
from indexer.model.judged import Judged
from indexer.model.spaces import Space, Vectors
from indexer.model.weighting import BM25, TUNED_BM25, Bm25, row_sums, sublinear, tfidf_idf
from indexer.settings import PAPER_METHODS, Settings
from indexer.store.packs import Arrays, nested, under
from indexer.strings import Strings, Vocabulary

if TYPE_CHECKING:
    from indexer.encoders.onnx import Encoder


class Question(NamedTuple):
    """An analysed query. The arrays follow `terms`."""

    text: str
    terms: list[str]  # distinct
    counts: np.ndarray
    columns: np.ndarray  # in the model's vocabulary; -1 for a term that it never saw
    idf: np.ndarray
    weights: np.ndarray  # the unit Tf-Idf vector
    encoding: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """Its statistics are frozen when it is learned. A term that it never saw counts as rare."""

    settings: Settings
    analyzer: Analyzer
    vocabulary: Vocabulary
    frequencies: np.ndarray  # of each term, and a last 0 that column -1 finds
    burstiness: np.ndarray  # likewise; a factor of the idf, which is 1 except under `auto`
    size: int  # passages learned from
    average_length: float
    spaces: tuple[Space, ...] = ()
    judged: Judged | None = None
    taught: Strings = field(default_factory=lambda: Strings.of([]))  # the queries it learned from
    report: dict[str, Any] = field(default_factory=dict)  # what learning used and gained

    @property
    def width(self) -> int:
        """Of a stored factor. The paper's metrics add one column, for −½ xᵀAx."""
        return sum(space.rank for space in self.spaces) + self.by_distance

    @property
    def by_distance(self) -> bool:
        return self.settings.method in PAPER_METHODS

    @property
    def bm25(self) -> Bm25:
        return TUNED_BM25 if self.settings.method == "auto" else BM25

    def idf(self, columns: np.ndarray | slice) -> np.ndarray:
        formula = Bm25.idf if self.settings.method == "auto" else tfidf_idf
        idf = formula(self.frequencies[columns], self.size).astype(np.float32)
        return idf * self.burstiness[columns]

    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray:
        return self.frequencies[self.vocabulary.find_all(terms)]

    def encode(self, texts: Sequence[str], *, query: bool) -> np.ndarray:
        if self.settings.encoder is None:
            return np.zeros((len(texts), 0), np.float32)
        return load_encoder(self.settings.encoder).encode(texts, query=query)

    def question(self, text: str, encoding: np.ndarray | None = None) -> Question:
        counted = Counter(self.analyzer.terms(text))
        if encoding is None:
            encoding = self.encode([text], query=True)[0]
        return self.question_of(
            list(counted), np.array(list(counted.values()), "f4"), encoding, text
        )

    def question_of(
        self, terms: list[str], counts: np.ndarray, encoding: np.ndarray, text: str = ""
    ) -> Question:
        if self.settings.method == "bm25":  # it reads only the terms and their counts
            return Question(text, terms, counts, np.full(len(terms), -1), counts, counts, encoding)
        columns = self.vocabulary.find_all(terms)
        idf = self.idf(columns)
        weights = sublinear(counts) * idf
        weights *= (float(weights @ weights) or 1.0) ** -0.5
        return Question(text, terms, counts, columns, idf, weights, encoding)

    def query_vectors(self, texts: Sequence[str]) -> Vectors:
        terms, counts = count_terms(self.analyzer, texts)
        tfidf, _ = self.weigh(counts, self.vocabulary.find_all(terms), query=True)
        return Vectors(tfidf, self.encode(texts, query=True))

    def weigh(
        self, counts: sparse.csr_array, columns: np.ndarray, *, query: bool = False
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Unit Tf-Idf rows over the model's vocabulary, and their lengths before scaling.

        `columns` gives the model's column for each of those of `counts`. Under `auto`, a
        passage's counts saturate as in BM25; otherwise they are sublinear.
        """
        ours, sizes = columns[counts.indices], np.diff(counts.indptr)
        values = unpacked(counts.data, self.bm25.title_weight)
        if self.settings.method == "auto" and not query:
            lengths = np.repeat(row_sums(counts, values), sizes)
            values = self.bm25.saturated(values, lengths, self.average_length)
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

    @functools.cached_property
    def _whole_idf(self) -> np.ndarray:
        return self.idf(slice(None))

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
        judged = self.judged and self.judged.with_renamed_documents(new_ids)
        return replace(self, spaces=spaces, judged=judged)

    def header(self) -> dict[str, Any]:
        """With `arrays`, the whole model."""
        return {
            "settings": asdict(self.settings),
            "analysis": self.analyzer.setup,
            "size": self.size,
            "average_length": self.average_length,
            "spaces": [space.header() for space in self.spaces],
            "judged": self.judged and self.judged.header(),
            "report": self.report,
        }

    def arrays(self) -> Arrays:
        arrays = {"frequencies": self.frequencies, "burstiness": self.burstiness}
        arrays |= nested("vocabulary", self.vocabulary.arrays)
        arrays |= nested("taught", self.taught.arrays)
        for space in self.spaces:
            arrays |= nested(space.kind, space.arrays())
        return arrays | nested("judged", self.judged.arrays if self.judged else {})

    @classmethod
    def restore(cls, header: dict[str, Any], arrays: Arrays) -> Model:
        return cls(
            Settings(**header["settings"]),
            Analyzer(**header["analysis"]),
            Vocabulary(under("vocabulary", arrays)),
            arrays["frequencies"],
            arrays["burstiness"],
            header["size"],
            header["average_length"],
            tuple(Space.restore(space, under(space["kind"], arrays)) for space in header["spaces"]),
            header["judged"] and Judged(under("judged", arrays), **header["judged"]),
            Strings(under("taught", arrays)),
            header["report"],
        )


@functools.lru_cache(2)
def load_encoder(name: str) -> Encoder:
    from indexer.encoders.onnx import Encoder

    return Encoder(name)
