"""The first stage: candidates from the postings and from the vectors, and their exact scores.

    score = terms + factors

Postings plus one dot product is a shape that any engine can run.
"""

import math
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import is_stop
from indexer.model.model import Model
from retriever.backends.interface import Backend, Candidates, Formula, Scored, Scorer
from retriever.query.plan import Plan, query_vector
from retriever.query.request import Request
from retriever.search.known_items import HANDFUL, known_items, seeks_known_items, with_known_items

NOISE = 1e-4  # a cosine below this is rounding, not likeness
LEAST_DEPTH = 100
_ROUNDING = 1e-5  # how far FAISS's sums may be from ours, as a share of their size


class FirstStage(NamedTuple):
    """One query's first stage, once it has run. Signals and explanations are made from it."""

    model: Model
    backend: Backend
    plan: Plan
    scorer: Scorer
    formula: Formula
    candidates: Candidates  # best first
    by_terms: Scored  # the best passages by term score, best first


def run_first_stage(model: Model, backend: Backend, plan: Plan, request: Request) -> FirstStage:
    scorer = backend.scorer(plan)
    depth = max(2 * request.k, LEAST_DEPTH) if model.spaces else request.k
    by_terms = scorer.top_by_terms(depth)
    formula = Formula(_term_scale(model, by_terms))
    if model.spaces:
        count = model.config.feedback_hits
        feedback = Scored(by_terms.rows[:count], by_terms.scores[:count])
        has_vector = request.vectors is not None
        if request.keep_all or has_vector or _says_anything(model, backend, plan, by_terms):
            # The hits for stop words alone, as for "The Who", have no subject in common.
            has_subject = not (plan.terms and all(map(is_stop, plan.terms)))
            centroid = _centroid(model, backend, feedback) if has_subject else None
            vector = query_vector(model, plan.query, centroid, backend.compiled)
            formula = Formula(formula.term_scale, vector if np.count_nonzero(vector) else None)
    if model.config.by_distance and formula.vector is not None:
        request = request._replace(keep_all=True)  # any distance counts
    if request.exact:
        best = _collect(model, backend, scorer.all_candidates(formula), request)
    else:
        best = _widen(model, backend, scorer, formula, by_terms, depth, request)
    if formula.vector is not None and seeks_known_items(model, plan.query):
        handful = Scored(by_terms.rows[:HANDFUL], by_terms.scores[:HANDFUL])
        known = known_items(model, backend, plan.query, formula, handful)
        best = _collect(model, backend, with_known_items(backend, best, known), request)
    return FirstStage(model, backend, plan, scorer, formula, best, by_terms)


def _term_scale(model: Model, by_terms: Scored) -> float:
    relative = model.config.relative_terms and len(by_terms.rows)
    return 1 / float(by_terms.scores[0]) if relative else 1.0


def _centroid(model: Model, backend: Backend, hits: Scored) -> np.ndarray | None:
    if not len(hits.rows):
        return None
    scores, power = hits.scores.tolist(), model.config.feedback_power
    shares = [(score / scores[0]) ** power for score in scores]
    total = sum(shares)
    return backend.sum_of_factors(hits.rows, np.array([s / total for s in shares], np.float32))


def _says_anything(model: Model, backend: Backend, plan: Plan, by_terms: Scored) -> bool:
    """Whether the query's vector means anything, and so may find passages that lack its words."""
    query = plan.query
    if len(by_terms.rows) or (query.terms and len(query.encoding)):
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
    terms_alone = formula.vector is None
    while True:
        if terms_alone:
            terms = by_terms.scores * formula.term_scale
            zeros = np.zeros(len(terms), np.float32)
            candidates, factor_bound = Candidates(by_terms.rows, terms, zeros), 0.0
        else:
            candidates, factor_bound = scorer.candidates(formula, by_terms, depth)
        if terms_alone and not backend.divides_documents:  # They are in order, and all are hits.
            best = candidates.take(slice(request.k))
        else:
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
            term_bound = float(by_terms.scores[-1]) * formula.term_scale if more_by_terms else 0
            if best.scores()[-1] > term_bound + factor_bound + _ROUNDING * (1 + abs(factor_bound)):
                return best
        depth *= 4
        by_terms = scorer.top_by_terms(depth)


def _collect(
    model: Model, backend: Backend, candidates: Candidates, request: Request
) -> Candidates:
    """The best `k` in order. Under a cosine, a passage that matches nothing is no hit."""
    # Sections are never hits of their own, as the passages of `--split` are.
    by_document = backend.divides_documents and (request.group or not model.settings.split)
    rows, scores = candidates.rows, candidates.scores()
    places = backend.best(rows, scores, request.k, by_document=by_document)
    if not request.keep_all and len(places) and scores[places[-1]] <= NOISE:
        kept = np.flatnonzero((scores > NOISE) | (candidates.terms > 0))
        places = kept[backend.best(rows[kept], scores[kept], request.k, by_document=by_document)]
    return candidates.take(places)
