"""All that the last stage sees of one query. It is the same for an index and for an engine."""

from typing import NamedTuple

import numpy as np

from indexer.model.model import Model
from retriever.query.plan import Plan, Statistics
from retriever.ranking.backend import Candidates, Evidence, Formula
from retriever.ranking.first_stage import LEAST_DEPTH, FirstStage


class Head(NamedTuple):
    """The *head* is the first stage's best few candidates, however many hits were asked for."""

    model: Model
    statistics: Statistics
    plan: Plan
    formula: Formula
    candidates: Candidates
    evidence: Evidence  # of the candidates
    leaders: Evidence  # of the best passages by terms, in order
    leading_scores: np.ndarray  # their term scores


def head_of(stage: FirstStage, places: np.ndarray | slice | None = None) -> Head:
    """Or, with `places`, the same for those of the candidates."""
    backend, plan, formula, candidates, (rows, scores, _) = stage
    model = backend.model
    if places is not None:
        candidates = candidates.take(places)
    elif 0 < model.config.last_stage_depth < len(candidates.rows):
        candidates = candidates.take(slice(model.config.last_stage_depth))
    evidence, leaders = backend.gather(candidates.rows), backend.gather(rows[:LEAST_DEPTH])
    return Head(model, backend.statistics, plan, formula, candidates, evidence, leaders, scores)
