"""A query under a model, as flat arrays that a kernel or an engine can run."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cython
import numpy as np
from cython import cast
from cython.cimports.indexer.arrays.pointers import f32, f32s, f64, i64, new_f32s, p_f32
from cython.cimports.indexer.arrays.strings import Vocabulary
from cython.cimports.libc.math import log, pow, sqrt

from indexer.analysis.tokens import STOP_MARK
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.model.weighting import sublinear

_FEW_PASSAGES = 1000  # postings that cost nothing to read


class Statistics(Protocol):
    """BM25's view of a collection: an index's live figures, or a model's frozen ones."""

    @property
    def size(self) -> int: ...
    @property
    def average_length(self) -> float: ...
    def frequency(self, term: str) -> int: ...
    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray: ...


class Plan(NamedTuple):
    """A passage's term score is the sum of `weights` times its own weights for `terms`."""

    query: AnalyzedQuery
    terms: list[str]  # empty under a ranking that has no term score
    weights: np.ndarray
    matching: int  # the first so many terms make a match, and the others only add to one
    wording: str = ""  # what a reranker reads as the query; without it, none is asked


def plan_query(model: Model, query: AnalyzedQuery, statistics: Statistics) -> Plan:
    config = model.config
    if config.term_weighting == "none":
        return Plan(query, [], np.zeros(0, np.float32), 0)
    if config.term_weighting == "tfidf":
        return _tfidf_plan(model, query)
    terms: list = query.terms
    counts: list = query.counts.tolist()
    if query.discounts or query.alternatives:
        terms, counts = _with_alternatives(query, counts, 1.0)
    matching: i64 = len(terms)
    if config.short_query_length:
        terms = terms + _telling_stop_terms(model, query, statistics, terms)

    weights = new_f32s(len(terms))
    own, burstiness, frequency = f32s(weights), f32s(model.burstiness), statistics.frequency
    vocabulary: Vocabulary = model.vocabulary
    unseen: i64 = len(model.burstiness) - 1 if config.burstiness else -1
    passages: f64 = statistics.size
    for place in range(len(terms)):
        weight: f64 = log((passages + 1) / (cast(f64, frequency(terms[place])) + 0.5))
        if place < matching:
            weight *= cast(f64, counts[place])
        if place < matching and unseen >= 0:
            column = vocabulary.find(terms[place])
            weight *= burstiness[column if 0 <= column < unseen else unseen]
        own[place] = weight
    return Plan(query, terms, weights, matching)


def _tfidf_plan(model: Model, query: AnalyzedQuery) -> Plan:
    terms, weights = query.terms, query.weights * query.idf
    if query.terms and (query.discounts or query.alternatives):
        # An alternative joins the query's vector at the scale of a word that is typed once.
        scale = query.weights[0] / (sublinear(query.counts[0]) * query.idf[0])
        own = (query.weights / query.idf).tolist()
        terms, counts = _with_alternatives(query, own, float(scale))
        weights = np.array(counts, np.float32) * model.idf(model.vocabulary.find_all(terms)) ** 2
    return Plan(query, terms, weights, len(terms))


def _with_alternatives(query: AnalyzedQuery, counts: list, scale: float) -> tuple[list, list]:
    """The query's own terms with their discounted counts, and then those of its alternatives."""
    discounts = dict(query.discounts)
    own = {
        term: count * discounts.get(term, 1)
        for term, count in zip(query.terms, counts, strict=True)
    }
    others: dict = {}
    for alternative in query.alternatives:
        for term in alternative.terms:
            if term not in own:
                others[term] = max(others.get(term, 0), scale * alternative.boost)
    return [*own, *others], [*own.values(), *others.values()]


@cython.cfunc
def _telling_stop_terms(
    model: Model, query: AnalyzedQuery, statistics: Statistics, planned: list
) -> list:
    """In a short query such as "vitamin D", a stop word that is not too common says something."""
    stop_terms = [token[1] for token in query.tokens if token[1][0] == STOP_MARK]
    if not 0 < len(query.tokens) - len(stop_terms) <= model.config.short_query_length:
        return []
    most = max(statistics.size / 5.0, _FEW_PASSAGES)
    distinct = dict.fromkeys(stop_terms)
    return [term for term in distinct if term not in planned and statistics.frequency(term) <= most]


def query_vector(
    model: Model, query: AnalyzedQuery, feedback: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray | None:
    """The vector whose dot product with a passage's factor is its factor score; None if it is 0.

    `feedback` has the factors of the hits that the query moves toward, and their falling scores.
    """
    config, width = model.config, model.width
    if config.by_distance:
        (space,) = model.spaces
        own = space.coordinates_of(query.columns, query.weights, query.encoding)
        mapped = space.mapped(own)
        if config.factors == "identity-plus-low-rank":
            mapped = space.root @ mapped - own  # (M − I)Uᵀq
        return np.append(mapped, np.float32(1))

    vector = new_f32s(width)
    values = f32s(vector)
    if feedback is not None:
        _add_centroid(values, width, feedback[0], feedback[1], config.feedback_power)
    start: i64 = 0
    for space in model.spaces:
        own = space.mapped(space.coordinates_of(query.columns, query.weights, query.encoding))
        rank: i64 = min(len(own), width - start)
        block, direction = values + start, f32s(own)
        scale: f32 = _unit_scale(direction, rank)
        pull: f32 = space.feedback
        for column in range(rank):
            block[column] = direction[column] * scale + pull * block[column]
        scale = _unit_scale(block, rank) * cast(f32, space.weight * space.stretch)
        for column in range(rank):
            block[column] *= scale
        start += rank
    if start < width:
        vector[start:] = np.concatenate(model.supervised.query_factors(query))
    return vector if _unit_scale(values, width) else None


@cython.cfunc
def _add_centroid(
    total: p_f32, width: i64, factors: np.ndarray, scores: np.ndarray, power: f64
) -> cython.void:
    """A hit's share of their mean grows with a power of its score."""
    if factors.shape[1] != width:
        raise ValueError(f"factors of shape {factors.shape} are not {width} wide")
    rows, own = f32s(factors), f32s(scores)
    count: i64 = min(len(factors), len(scores))
    whole: f64 = 0
    for hit in range(count):
        whole += pow(own[hit] / own[0], power)
    for hit in range(count):
        share: f32 = pow(own[hit] / own[0], power) / whole
        for column in range(width):
            total[column] += share * rows[hit * width + column]


@cython.cfunc
def _unit_scale(values: p_f32, size: i64) -> f32:
    """What brings a vector to length 1; 0 if it has none."""
    squares: f64 = 0
    for place in range(size):
        squares += values[place] * values[place]
    return 1 / sqrt(squares) if squares else 0
