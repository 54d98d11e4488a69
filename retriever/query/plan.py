"""A query under a model, as flat arrays that a kernel or an engine can run."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.model.weighting import unit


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
    all_terms_bonus: float  # the share that is added for a passage with every one of `terms`


def plan_query(model: Model, query: AnalyzedQuery, statistics: Statistics) -> Plan:
    config = model.config
    if config.term_weighting == "none":
        return Plan(query, [], np.zeros(0, np.float32), 0.0)
    if config.term_weighting == "tfidf":
        return Plan(query, query.terms, query.weights * query.idf, 0.0)
    idf = config.bm25.idf(statistics.frequencies_of(query.terms), statistics.size)
    weights = idf.astype(np.float32) * emphasised_counts(model, query)
    if config.burstiness:
        weights *= model.burstiness[query.columns]
    bonus = config.all_terms_bonus if 2 <= len(query.terms) <= config.all_terms_limit else 0.0
    return Plan(query, query.terms, weights, bonus)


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
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
