"""The model: all that is needed to score a text, and no document."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.synonyms import parse_synonyms
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.layout import Layout
from indexer.analysis.recorder import record
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.strings import Strings, Vocabulary
from indexer.encoders import Encoder, EncoderIdentity
from indexer.encoders.encoder import check_dimension
from indexer.encoders.given import NONE_GIVEN, GivenModels, missing_encoder
from indexer.encoders.reranker import Reranker
from indexer.model.analyzed_query import AnalyzedQuery, analyze_tokens, idf_of
from indexer.model.config import RankingConfig
from indexer.model.settings import Settings
from indexer.model.spaces import Space, Vectors
from indexer.model.supervised import SupervisedParts
from indexer.model.thesaurus import Thesaurus
from indexer.model.weighting import row_sums, sublinear


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Its statistics are frozen when it is learned. A term that it never saw counts as rare.

    With only the first five fields it is *blank*: it can analyse documents, and has seen none.
    """

    settings: Settings  # what the user chose
    config: RankingConfig
    analyzer: Analyzer
    encoder_identity: EncoderIdentity | None = None
    given: GivenModels = NONE_GIVEN  # by the caller, and never stored
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary.build([]))
    # In how many passages each term is, and a factor on its idf. Column -1 finds the last values.
    frequencies: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int32))
    burstiness: np.ndarray = field(default_factory=lambda: np.ones(1, np.float32))
    size: int = 0  # the passages that it was learned from
    average_length: float = 0.0
    spaces: tuple[Space, ...] = ()
    supervised: SupervisedParts = field(default_factory=SupervisedParts)
    taught: Strings = field(
        default_factory=lambda: Strings.build([])
    )  # the queries it learned from
    report: dict[str, Any] = field(default_factory=dict)  # what learning used and gained
    # If it was converted from an older format, the name by which engines know its collections.
    published_as: str | None = None

    @functools.cached_property
    def layout(self) -> Layout:
        config, split = self.config, self.settings.split
        sections = None if split else config.sections
        written = self.supervised.written
        return Layout(config.field_weights, config.stop_words, split, sections, written)

    @functools.cached_property
    def thesaurus(self) -> Thesaurus:
        return Thesaurus(parse_synonyms(self.settings.synonyms), self.analyzer)

    @functools.cached_property
    def width(self) -> int:
        """The length of a stored factor. The paper's metrics add one column, for −½ xᵀAx."""
        return sum(self.ranks.values()) + self.config.by_distance

    @functools.cached_property
    def ranks(self) -> dict[str, int]:
        """The width of each block of a factor, in their order."""
        return {space.kind: space.rank for space in self.spaces} | self.supervised.ranks

    @property
    def class_columns(self) -> slice:
        """Where in a factor the classifier's block lies."""
        start, classifier = sum(space.rank for space in self.spaces), self.supervised.classifier
        return slice(start, start + (classifier.rank if classifier else 0))

    @property
    def encoder(self) -> Encoder | None:
        """None if the ranking takes no vectors. It raises if the caller must give one."""
        name, identity = self.settings.encoder, self.encoder_identity
        if name is None or identity is None:
            return None
        if not self.can_encode:
            raise missing_encoder(identity)
        encoder = self.given.loaded_encoder(name, identity)
        check_dimension(name, encoder.dimension, identity.dimension)
        return encoder

    @functools.cached_property
    def reranks(self) -> bool:
        given = self.given.reranker  # An empty name drops the index's own.
        is_named = self.settings.reranker if given is None else given != ""
        return bool(is_named and self.config.last_stage_depth)

    @property
    def reranker(self) -> Reranker:
        return self.given.loaded_reranker(self.settings.reranker, self.settings.reranker_url)

    @property
    def can_encode(self) -> bool:
        """Whether its encoder was given, or can be loaded by name."""
        identity = self.encoder_identity
        return bool(identity and (self.given.encoder is not None or identity.has_name))

    @property
    def recognises_encoder(self) -> bool:
        """Whether it can tell its own encoder from another without a look at stored vectors."""
        return bool(self.encoder_identity and self.encoder_identity.is_distinctive)

    @property
    def encoding_width(self) -> int:
        return self.encoder_identity.dimension if self.encoder_identity else 0

    def idf(self, columns: np.ndarray) -> np.ndarray:
        return idf_of(self, np.ascontiguousarray(columns, np.int64))

    def frequency(self, term: str) -> int:
        return self.frequencies.item(self.vocabulary.find(term))

    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray:
        return self.frequencies[self.vocabulary.find_all(terms)]

    def encode(self, texts: Sequence[str], *, query: bool) -> np.ndarray:
        if self.settings.encoder is None:
            return np.zeros((len(texts), 0), np.float32)
        if not self.can_encode and not any(map(str.strip, texts)):
            return np.zeros((len(texts), self.encoding_width), np.float32)
        encoder = self.encoder
        assert encoder
        return encoder.encode(texts, query=query)

    def with_given(self, given: GivenModels) -> Model:
        model = self if given is self.given else replace(self, given=given)
        model.check_given()
        return model

    def check_given(self) -> None:
        """Refuse the wrong encoder or reranker now, and not at the first query."""
        given = self.given
        if (given.encoder is not None or given.encoder_url) and self.encoder is None:
            raise UsageError(
                "this index was built without an encoder; leave out encoder= and its address, or "
                "add one with learn(encoder=...)"
            )
        if given.reranker != "" and (given.reranker is not None or given.reranker_url):
            if not self.config.last_stage_depth:
                method = self.settings.method
                raise UsageError(f"--reranker works with --method auto, not with {method}")
            _ = self.reranker

    def checked_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Rows that were made elsewhere, once they are seen to fit this model."""
        width = self.encoding_width
        if not width:
            raise UsageError(
                "this index holds no vectors; build it with --vectors or --encoder to use any"
            )
        if len(vectors) and vectors.shape[1] != width:
            raise InputError(
                f"the given vectors have {vectors.shape[1]:,} dimensions, but the index's have "
                f"{width:,}; make them all with one model"
            )
        return vectors.reshape(-1, width)

    def analyze(self, text: str, encoding: np.ndarray | None = None) -> AnalyzedQuery:
        if encoding is None:
            encoding = self.encode([text], query=True)[0]
        return analyze_tokens(self, self.analyzer.tokens(text), encoding, text)

    def query_vectors(self, texts: Sequence[str]) -> Vectors:
        streams = record(self.analyzer, ([text] for text in texts), fields=1)
        tfidf, _ = self.weigh(streams.counts([1], stop_words=False), *self.columns_of(streams))
        return Vectors(tfidf, self.encode(texts, query=True))

    def columns_of(self, streams: TokenStreams) -> tuple[np.ndarray, np.ndarray]:
        """The model's column and idf for each of the streams' terms. A stop word's idf is 0."""
        columns = self.vocabulary.find_all(streams.vocabulary)
        return columns, self.idf(columns) * ~streams.is_stop

    def weigh(
        self,
        counts: sparse.csr_array,
        columns: np.ndarray,
        idf: np.ndarray,
        lengths: np.ndarray | None = None,
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Unit Tf-Idf rows over the model's vocabulary, and their norms before scaling.

        `columns` and `idf` follow the columns of `counts`. Where terms are scored by BM25, the
        counts of passages, which have `lengths`, saturate as they do there. Others are sublinear.
        """
        ours, sizes = columns[counts.indices], np.diff(counts.indptr)
        if self.config.term_weighting == "bm25" and lengths is not None:
            each = np.repeat(lengths, sizes)
            values = self.config.bm25.saturated(counts.data, each, self.average_length)
        else:
            values = sublinear(counts.data)
        values *= idf[counts.indices]
        norms = np.sqrt(row_sums(counts, values**2))
        values *= (ours >= 0) / np.repeat(np.where(norms > 0, norms, 1), sizes)
        tfidf = sparse.csr_array(
            (values, np.maximum(ours, 0).astype(counts.indices.dtype), counts.indptr.copy()),
            shape=(counts.shape[0], len(self.vocabulary)),
        )
        tfidf.eliminate_zeros()
        return tfidf, norms

    def was_taught(self, term: str) -> bool:
        """Whether judged queries have given the term a meaning, though no document may hold it."""
        judged = self.supervised.similar_queries
        projection = self.supervised.projection
        if projection is not None and projection.query_terms.find(term) >= 0:
            return True
        return judged is not None and judged.terms.find(term) >= 0

    def knows_any(self, ids: Sequence[str]) -> bool:
        """Whether the model has learned something about one of these documents in particular."""
        known = self.supervised.documents()
        return any((documents.find_all(ids) >= 0).any() for documents in known)

    def with_renamed_documents(self, new_ids: Mapping[str, str | None]) -> Model:
        """What was learned about each document moves to its new id; None sets it aside.

        Segments that were built under this model stay valid under the result.
        """
        supervised = self.supervised.with_renamed_documents(new_ids)
        return replace(self, supervised=supervised, published_as=None)
