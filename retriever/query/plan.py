"""A query under a model, as flat arrays that a kernel or an engine can run."""

from collections.abc import Sequence
from itertools import repeat
from operator import mul
from typing import NamedTuple, Protocol

import numpy as np

from indexer.analysis.tokens import STOP_MARK
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.model.weighting import Bm25, sublinear, unit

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


def plan_query(model: Model, query: AnalyzedQuery, statistics: Statistics) -> Plan:
    config = model.config
    if config.term_weighting == "none":
        return Plan(query, [], np.zeros(0, np.float32), 0)
    if config.term_weighting == "tfidf":
        return _tfidf_plan(model, query)
    terms, counts = query.terms, query.counts.tolist()
    if query.discounts or query.alternatives:
        terms, counts = _with_alternatives(query, counts, 1.0)
    if config.burstiness:
        factors = map(model.burstiness.item, map(model.vocabulary.find, terms))
        counts = list(map(mul, counts, factors))
    matching = len(terms)
    if config.short_query_length and (stop_terms := _telling_stop_terms(model, query, statistics)):
        stop_terms = [term for term in stop_terms if term not in terms]
        terms, counts = terms + stop_terms, counts + [1.0] * len(stop_terms)
    idf = map(Bm25.idf_of_one, map(statistics.frequency, terms), repeat(statistics.size))
    weights = np.array(list(map(mul, idf, counts)), np.float32)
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


def _with_alternatives(
    query: AnalyzedQuery, counts: list[float], scale: float
) -> tuple[list[str], list[float]]:
    """The query's own terms with their discounted counts, and then those of its alternatives."""
    discounts = dict(query.discounts)
    own = {
        term: count * discounts.get(term, 1)
        for term, count in zip(query.terms, counts, strict=True)
    }
    others: dict[str, float] = {}
    for alternative in query.alternatives:
        for term in alternative.terms:
            if term not in own:
                others[term] = max(others.get(term, 0), scale * alternative.boost)
    return [*own, *others], [*own.values(), *others.values()]


def _telling_stop_terms(model: Model, query: AnalyzedQuery, statistics: Statistics) -> list[str]:
    """In a short query such as "vitamin D", a stop word that is not too common says something."""
    stop_terms = [term for _, term, _, _ in query.tokens if term[0] == STOP_MARK]
    other_words = len(query.tokens) - len(stop_terms)
    if not stop_terms or not 0 < other_words <= model.config.short_query_length:
        return []
    stop_terms, most = list(dict.fromkeys(stop_terms)), max(statistics.size / 5, _FEW_PASSAGES)
    return [term for term in stop_terms if statistics.frequency(term) <= most]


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
        direction = space.directions(own)
        if space.feedback and centroid is not None:
            direction = unit(direction + space.feedback * centroid[start : start + space.rank])
        parts.append(space.weight * direction)
        start += space.rank
    if len(model.ranks) > len(parts):
        parts += model.supervised.query_factors(query)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
