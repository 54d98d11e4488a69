"""The first stage: candidates from the postings and from the vectors, and their exact scores.

    score = terms + judged queries + factors

Postings plus one dot product is a shape that any engine can run.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.model.model import Model
from retriever.backends.interface import Backend, Candidates, Formula, Scored, Scorer
from retriever.query.plan import Plan, emphasised_counts, query_vector
from retriever.query.request import Request
from retriever.search.known_items import HANDFUL, known_items, seeks_known_items, with_known_items

NOISE = 1e-4  # a cosine below this is rounding, not likeness
LEAST_DEPTH = 100
_FEW_TO_SORT = 64
_ROUNDING = 1e-5  # how far FAISS's sums may be from ours, as a share of their size


class FirstStage(NamedTuple):
    """One query's first stage, once it has run. Signals and explanations are made from it."""

    model: Model
    backend: Backend
    plan: Plan
    scorer: Scorer
    formula: Formula
    candidates: Candidates  # best first
    by_terms: Scored  # the best passages by term score, unordered


def run_first_stage(model: Model, backend: Backend, plan: Plan, request: Request) -> FirstStage:
    scorer = backend.scorer(plan)
    depth = max(2 * request.k, LEAST_DEPTH) if model.spaces or model.judged else request.k
    by_terms = scorer.top_by_terms(depth)
    formula = Formula(_term_scale(model, by_terms), _boosts(model, backend, plan, by_terms))
    if model.spaces:
        feedback = _feedback_hits(model, backend, scorer, formula, by_terms)
        has_vector = request.vectors is not None
        if (
            request.keep_all
            or has_vector
            or _says_anything(model, backend, plan, by_terms, feedback)
        ):
            # The hits for stop words alone, as for "The Who", have no subject in common.
            has_subject = not (plan.terms and all(map(is_stop, plan.terms)))
            centroid = _centroid(model, backend, feedback) if has_subject else None
            vector = query_vector(model, plan.query, centroid)
            formula = formula._replace(vector=vector if vector.any() else None)
    if model.config.by_distance and formula.vector is not None:
        request = replace(request, keep_all=True)  # any distance counts
    if request.exact:
        best = _collect(model, backend, scorer.all_candidates(formula), request)
    else:
        best = _widen(model, backend, scorer, formula, by_terms, depth, request)
    if formula.vector is not None and seeks_known_items(model, plan.query):
        places = top(backend, *by_terms, HANDFUL)
        handful = Scored(by_terms.rows[places], by_terms.scores[places])
        known = known_items(model, backend, plan.query, formula, handful)
        best = _collect(model, backend, with_known_items(backend, best, known), request)
    return FirstStage(model, backend, plan, scorer, formula, best, by_terms)


def top(backend: Backend, rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the best `count` rows, best first."""
    if len(rows) <= count + _FEW_TO_SORT:
        return backend.order(rows, scores)[:count]
    places = (scores >= np.partition(scores, -count)[-count]).nonzero()[0]
    return places[backend.order(rows[places], scores[places])[:count]]


def _term_scale(model: Model, by_terms: Scored) -> float:
    relative = model.config.relative_terms and len(by_terms.rows)
    return 1 / float(by_terms.scores.max()) if relative else 1.0


def _boosts(model: Model, backend: Backend, plan: Plan, by_terms: Scored) -> np.ndarray | None:
    """What judged queries give each judged document, or None if they give nothing.

    A document gains only what it has over its rival: the best of the first hits whose document
    has answered no query. Otherwise, documents judged before would crowd out all others.
    """
    if not (judged := model.judged):
        return None
    places = top(backend, *by_terms, model.config.rival_depth)
    slots = backend.judged_slots(by_terms.rows[places])
    places, rival = places[~np.append(judged.answers, False)[slots]], 0.0
    if len(places):
        cosines = by_terms.scores[places] / backend.norms(by_terms.rows[places])
        rival = float(cosines.max() / np.linalg.norm(emphasised_counts(model, plan.query)))
    boosts = judged.scores(plan.query, rival, model.config.verdict_weight)
    return np.append(boosts, np.float32(0)) if boosts.any() else None


def _feedback_hits(
    model: Model, backend: Backend, scorer: Scorer, formula: Formula, by_terms: Scored
) -> Scored:
    """The best few hits by terms and judged queries."""
    rows, scores = by_terms
    if not (count := model.config.feedback_hits):
        return Scored(rows[:0], scores[:0])
    if formula.boosts is not None:
        boosted, _ = scorer.candidates(formula, by_terms, count)
        positive = boosted.take(boosted.scores() > 0)
        rows, scores = positive.rows, positive.scores()
    places = top(backend, rows, scores, count)
    return Scored(rows[places], scores[places])


def _centroid(model: Model, backend: Backend, hits: Scored) -> np.ndarray | None:
    if not len(hits.rows):
        return None
    shares = (hits.scores / hits.scores[0]) ** model.config.feedback_power
    return shares @ backend.factors(hits.rows) / float(shares.sum())


def _says_anything(
    model: Model, backend: Backend, plan: Plan, by_terms: Scored, feedback: Scored
) -> bool:
    """Whether the query's vector means anything, and so may find passages that lack its words."""
    query = plan.query
    if len(by_terms.rows) or len(feedback.rows) or (query.terms and len(query.encoding)):
        return True
    if model.supervised.projection and any(map(model.was_taught, query.terms)):
        return True
    # The model still has a factor for a word whose last document is gone.
    in_basis = (query.columns >= 0) & (query.columns < max(len(s.basis) for s in model.spaces))
    return bool((backend.statistics.frequencies_of(query.terms) * in_basis).any())


def _widen(
    model: Model,
    backend: Backend,
    scorer: Scorer,
    formula: Formula,
    by_terms: Scored,
    depth: int,
    request: Request,
) -> Candidates:
    """Deepen both lists until they are sure to hold the best `k`.

    No passage outside the two lists can beat the sum of their last scores. An approximate vector
    index gives no such bound, so there `k` hits are enough.
    """
    terms_alone = formula.boosts is None and formula.vector is None
    while True:
        if terms_alone:
            zeros, terms = np.zeros_like(by_terms.scores), by_terms.scores * formula.term_scale
            candidates, factor_bound = Candidates(by_terms.rows, terms, zeros, zeros), 0.0
        else:
            candidates, factor_bound = scorer.candidates(formula, by_terms, depth)
        best = _collect(model, backend, candidates, request)
        more_by_terms = len(by_terms.rows) >= depth
        more_by_factors = model.config.by_distance or factor_bound >= NOISE / 2
        if factor_bound == -math.inf or not (
            more_by_terms or (more_by_factors and not terms_alone)
        ):
            return best
        if len(best.rows) == request.k:
            if terms_alone or backend.approximate:
                return best
            term_bound = float(by_terms.scores.min()) * formula.term_scale if more_by_terms else 0
            if best.scores()[-1] > term_bound + factor_bound + _ROUNDING * (1 + abs(factor_bound)):
                return best
        depth *= 4
        by_terms = scorer.top_by_terms(depth)


def _collect(
    model: Model, backend: Backend, candidates: Candidates, request: Request
) -> Candidates:
    """The best `k` in order. Under a cosine, a passage that matches nothing is no hit."""
    scores = candidates.scores()
    places = np.arange(len(scores))
    if not request.keep_all:
        places = ((scores > NOISE) | (candidates.terms + candidates.boosts > 0)).nonzero()[0]
    rows, scores = candidates.rows[places], scores[places]
    # Sections are never hits of their own, as the passages of `--split` are.
    if not (backend.divides_documents and (request.group or not model.settings.split)):
        return candidates.take(places[top(backend, rows, scores, request.k)])
    # Twice as many passages usually come from enough documents, and are quicker to sort than all.
    for count in (2 * request.k, len(rows)):
        order = top(backend, rows, scores, count)
        firsts = np.unique(backend.document_keys(rows[order]), return_index=True)[1]
        if len(firsts) >= request.k or count >= len(rows):
            break
    return candidates.take(places[order[np.sort(firsts)[: request.k]]])
