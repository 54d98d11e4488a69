"""Bring a best-seller to the last stage, though hundreds of documents match the words as well."""

import numpy as np

from retriever.backends.interface import Candidates
from retriever.query.request import Request
from retriever.search.first_stage import FirstStage
from retriever.search.pages import identities

_PLACES = 15  # at the end of the head


def with_boosted_candidates(stage: FirstStage, request: Request) -> FirstStage:
    """The matches that are best by terms and boosts together join the head, whatever `k` is."""
    model, backend, best = stage.model, stage.backend, stage.candidates
    depth = model.config.last_stage_depth
    if request.keep_all or len(best.rows) < depth:  # Then every match is in the head already.
        return stage
    boosted, kept = stage.scorer.most_boosted(stage.formula, _PLACES), depth - _PLACES
    parts = best.take(slice(kept)), boosted, best.take(slice(kept, None))
    joined = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    firsts: dict[object, int] = {}
    for place, identity in enumerate(identities(model, backend, joined.rows, request)):
        firsts.setdefault(identity, place)
    return stage._replace(candidates=joined.take(np.array(list(firsts.values())[: request.k])))
