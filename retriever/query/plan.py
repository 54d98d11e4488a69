"""A query under a model, as flat arrays that a kernel or an engine can run."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.model.weighting import unit

_FEW_PASSAGES = 1000  # postings that cost nothing to read


class Statistics(Protocol):
    """BM25's view of a collection: an index's live figures, or a model's frozen ones."""

    @property
    def size(self) -> int: ...
    @property
    def average_length(self) -> float: ...
    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray: ...


class Plan(NamedTuple):
    """A passage's term score is the sum of `weights` times its own weights for `terms`."""

    query: AnalyzedQuery
    terms: list[str]  # empty under a ranking that has no term score
    weights: np.ndarray
    matching: int  # the first so many terms make a match, and the others only add to one
    all_terms_bonus: float = 0.0  # the share that is added for holding every matching term


def plan_query(model: Model, query: AnalyzedQuery, statistics: Statistics) -> Plan:
    config, matching = model.config, len(query.terms)
    if config.term_weighting == "none":
        return Plan(query, [], np.zeros(0, np.float32), 0)
    if config.term_weighting == "tfidf":
        return Plan(query, query.terms, query.weights * query.idf, matching)
    terms, counts = query.terms, emphasised_counts(model, query)
    if config.burstiness:
        counts = counts * model.burstiness[query.columns]
    if stop_terms := _telling_stop_terms(model, query, statistics):
        terms, counts = terms + stop_terms, np.append(counts, np.ones(len(stop_terms), np.float32))
    idf = config.bm25.idf(statistics.frequencies_of(terms), statistics.size).astype(np.float32)
    bonus = config.all_terms_bonus if 2 <= matching <= config.all_terms_limit else 0.0
    return Plan(query, terms, idf * counts, matching, bonus)


def _telling_stop_terms(model: Model, query: AnalyzedQuery, statistics: Statistics) -> list[str]:
    """In a short query such as "vitamin D", a stop word that is not too common says something."""
    stop_terms = [token.term for token in query.tokens if is_stop(token.term)]
    other_words = len(query.tokens) - len(stop_terms)
    if not stop_terms or not 0 < other_words <= model.config.short_query_length:
        return []
    stop_terms, most = list(dict.fromkeys(stop_terms)), max(statistics.size / 5, _FEW_PASSAGES)
    return list(compress(stop_terms, statistics.frequencies_of(stop_terms) <= most))


def emphasised_counts(model: Model, query: AnalyzedQuery) -> np.ndarray:
    """The terms' counts, times the weights that judged queries taught."""
    return query.counts * model.judged.emphasis(query.terms) if model.judged else query.counts


def query_vector(model: Model, query: AnalyzedQuery, centroid: np.ndarray | None) -> np.ndarray:
    """The vector whose dot product with a passage's factor is the passage's factor score.

    `centroid` is the mean factor of the hits that pseudo-relevance feedback moves the query toward.
    """
    config, parts, start = model.config, [], 0
    for space in model.spaces:
        own = space.coordinates_of(query.columns, query.weights, query.encoding)
        if config.factors == "low-rank":
            return np.append(space.mapped(own), np.float32(1))
        if config.factors == "identity-plus-low-rank":
            assert space.root is not None
            return np.append(space.root @ space.mapped(own) - own, np.float32(1))  # (M − I)Uᵀq
        direction, weight = space.directions(own), space.weight
        if space.feedback and centroid is not None:
            direction = unit(direction + space.feedback * centroid[start : start + space.rank])
        if space.kind == "class-means":
            least, most = config.class_weight_range
            length = float(query.counts @ (query.columns >= 0))
            weight *= min(max(length / config.class_query_length, least), most)
        parts.append(weight * direction)
        start += space.rank
    parts += model.supervised.query_factors(query)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
