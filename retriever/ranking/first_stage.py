"""The first stage: candidates from the postings and from the vectors, and their exact scores.

    score = terms + factors

Postings plus one dot product is a shape that any engine can run.
"""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.arrays.ordering import best_places
from retriever.query.plan import Plan, query_vector
from retriever.query.request import Request
from retriever.ranking.backend import Backend, Candidates, Cut, Formula, Scored, Scorer
from retriever.ranking.known_items import seeks_known_items, with_known_items

NOISE = 1e-4  # a cosine below this is rounding, not likeness
LEAST_DEPTH = 100
_ROUNDING = 1e-5  # how far FAISS's sums may be from ours, as a share of their size
_BOOSTED_PLACES = 15  # at the end of the head


class FirstStage(NamedTuple):
    backend: Backend
    plan: Plan
    formula: Formula
    candidates: Candidates  # best first
    by_terms: Scored  # the best passages by term score, best first


def first_stage(backend: Backend, plan: Plan, request: Request) -> FirstStage:
    """The best `request.k` candidates, or as many as the last stage reads if that is more."""
    model, scorer = backend.model, backend.scorer(plan)
    count = max(request.k, model.config.last_stage_depth)
    depth = max(2 * count, LEAST_DEPTH) if model.spaces else count
    by_terms = scorer.best_by_terms(depth)
    formula = _formula(backend, plan, by_terms, request)

    # Sections are never hits of their own, as the passages of `--split` are.
    by_document = backend.divides_documents and (request.group or not model.settings.split)
    # Under a cosine, a passage that matches nothing is no hit. Any distance counts.
    keeps_all = request.keep_all or (model.config.by_distance and formula.vector is not None)
    cut = Cut(count, by_document, -math.inf if keeps_all else NOISE)
    if formula.vector is None and not keeps_all:
        best = _best_by_terms(backend, scorer, formula, by_terms, depth, cut)
    else:
        best = _best_by_both(backend, scorer, formula, by_terms, depth, cut)

    if formula.vector is not None and seeks_known_items(model, plan.query):
        best = with_known_items(backend, plan.query, formula, by_terms, best, cut)
    if model.config.boosts and not request.keep_all:
        best = _with_boosted(backend, scorer, formula, best, cut)
    return FirstStage(backend, plan, formula, best, by_terms)


def identities(backend: Backend, rows: np.ndarray, by_document: bool) -> list:
    """What makes two hits the same one. A document's best section may differ between answers."""
    evidence = backend.gather(rows)
    keys = evidence.keys().tolist()
    if by_document or not (backend.model.settings.split and len(rows)):
        return keys
    return list(zip(keys, evidence.spans()[:, 0].tolist(), strict=True))


def _formula(backend: Backend, plan: Plan, by_terms: Scored, request: Request) -> Formula:
    model, (rows, scores, _) = backend.model, by_terms
    scale = 1 / scores.item(0) if model.config.relative_terms and len(rows) else 1.0
    is_asked_for = request.keep_all or request.vectors is not None
    if not (model.spaces and (len(rows) or is_asked_for or _means_anything(backend, plan))):
        return Formula(scale)
    # Pseudo-relevance feedback. The hits for stop words alone, as for "The Who", share no subject.
    if not (model.config.feedback_hits and len(rows)) or all(map(is_stop, plan.terms)):
        return Formula(scale, query_vector(model, plan.query))
    factors = backend.gather(rows[: model.config.feedback_hits]).factors()
    return Formula(scale, query_vector(model, plan.query, (factors, scores)))


def _means_anything(backend: Backend, plan: Plan) -> bool:
    """Whether the vector of a query that has no hit by terms may find passages nonetheless."""
    model, query = backend.model, plan.query
    if query.terms and len(query.encoding):
        return True
    if model.supervised.projection and any(map(model.was_taught, query.terms)):
        return True
    # The model also has a factor for a word that only removed or filtered-out documents hold.
    in_basis = (query.columns >= 0) & (query.columns < max(len(s.basis) for s in model.spaces))
    holders = backend.words().frequency if plan.terms else backend.statistics.frequency
    return any(map(holders, compress(query.terms, in_basis)))


def _best_by_terms(
    backend: Backend, scorer: Scorer, formula: Formula, by_terms: Scored, depth: int, cut: Cut
) -> Candidates:
    """Deepen the list until it has enough documents."""
    while True:
        places: slice | np.ndarray = slice(cut.size)
        if cut.by_document:
            keys = backend.gather(by_terms.rows).keys()
            places = best_places(by_terms.scores, keys, cut.size, True)
        rows, terms = by_terms.rows[places], by_terms.scores[places] * formula.term_scale
        if len(rows) == cut.size or not by_terms.bound:
            return Candidates(rows, terms, np.zeros(len(rows), np.float32))
        depth *= 4
        by_terms = scorer.best_by_terms(depth)


def _best_by_both(
    backend: Backend, scorer: Scorer, formula: Formula, by_terms: Scored, depth: int, cut: Cut
) -> Candidates:
    """Deepen both lists until they are sure to hold the best.

    No passage outside the two lists can beat the sum of their last scores. An approximate vector
    index gives no such bound, so there a full cut is enough.
    """
    while True:
        best, factor_bound = scorer.best(formula, by_terms, depth, cut)
        if factor_bound == -math.inf or not (by_terms.bound or factor_bound >= cut.least / 2):
            return best
        if len(best.rows) == cut.size:
            if backend.approximate:
                return best
            bound = by_terms.bound * formula.term_scale + factor_bound
            if best.scores().item(-1) > bound + _ROUNDING * (1 + abs(factor_bound)):
                return best
        depth *= 4
        by_terms = scorer.best_by_terms(depth)


def _with_boosted(
    backend: Backend, scorer: Scorer, formula: Formula, best: Candidates, cut: Cut
) -> Candidates:
    """Bring a best-seller to the last stage, though hundreds of documents match as well."""
    head = backend.model.config.last_stage_depth
    if len(best.rows) < head:  # Then every match is in the head already.
        return best
    boosted, kept = scorer.most_boosted(formula, _BOOSTED_PLACES), head - _BOOSTED_PLACES
    joined = best.take(slice(kept)).followed_by(boosted, best.take(slice(kept, None)))
    firsts: dict[object, int] = {}
    for place, identity in enumerate(identities(backend, joined.rows, cut.by_document)):
        firsts.setdefault(identity, place)
    return joined.take(np.array(list(firsts.values())[: cut.size]))
