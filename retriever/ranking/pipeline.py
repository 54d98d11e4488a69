"""The one ranking. Searching, reranking, explaining, training and evaluation all come here."""

from collections.abc import Sequence

import numpy as np

from indexer.store.pins import Pin
from retriever.query.plan import Plan
from retriever.query.request import Request
from retriever.ranking.backend import Backend
from retriever.ranking.definitions import name_sought, with_definitions
from retriever.ranking.first_stage import FirstStage, first_stage, identities
from retriever.ranking.last_stage import Ranking, last_stage
from retriever.ranking.rules import places_of_unpinned, with_pins, with_verdicts

_FIRST_TIER = 50  # hits; up to here, the first stage's depth does not depend on k
_GROWTH = 4


def rank(
    backend: Backend, plan: Plan, request: Request, pins: Sequence[Pin] = ()
) -> tuple[Ranking, FirstStage]:
    """The best `request.k` hits, and the first stage that found the first of them.

    An approximate vector index finds more when it is asked for more, and what it adds may belong
    on an earlier page. So for a request that is `paged`, it is asked only for fixed numbers of
    hits, and each such tier adds those that the tiers before it lack.
    """
    if plan.wording and not request.reranks:
        plan = plan._replace(wording="")
    model, size = backend.model, request.k + len(pins)
    first = max(model.config.last_stage_depth, _FIRST_TIER)
    if request.paged and backend.approximate and model.spaces:
        size = min(size, first)
    ranking, stage = _tier(backend, plan, request, size)
    is_full = len(ranking.rows) >= size
    while is_full and _count_unpinned(backend, ranking, pins) < request.k:
        size = first if size < first else size * _GROWTH
        tier, _ = _tier(backend, plan, request, size)
        shown = set(identities(backend, ranking.rows, request.group))
        is_new = [hit not in shown for hit in identities(backend, tier.rows, request.group)]
        ranking = ranking.followed_by(tier.take(np.flatnonzero(is_new))).falling()
        is_full = len(tier.rows) >= size
    if pins:
        ranking = with_pins(backend, ranking, pins, stage.candidates.rows)
    return ranking if len(ranking.rows) <= request.k else ranking.take(slice(request.k)), stage


def _count_unpinned(backend: Backend, ranking: Ranking, pins: Sequence[Pin]) -> int:
    """Each passage of a pinned or hidden document may be a hit of its own."""
    return len(places_of_unpinned(backend, ranking, pins) if pins else ranking.rows)


def _tier(backend: Backend, plan: Plan, request: Request, size: int) -> tuple[Ranking, FirstStage]:
    model, stored = backend.model, backend.model.supervised.verdicts
    stage = first_stage(backend, plan, request if size == request.k else request._replace(k=size))
    verdicts = stored and stored.about(model.analyzer, plan.query.text)
    is_word = " " not in plan.query.text.strip() and not request.keep_all
    name = name_sought(stage) if is_word and backend.may_hold_code else None
    if not (verdicts or name):
        return last_stage(stage, request, size), stage
    ranking = last_stage(stage, request, len(stage.candidates.rows))
    if name:
        ranking = with_definitions(backend, ranking, name, request)
    if verdicts:
        ranking = with_verdicts(backend, ranking, verdicts, request)
    return ranking.take(slice(size)), stage
