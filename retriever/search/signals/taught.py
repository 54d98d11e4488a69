"""The signals that supervision gives.

A document that has answered a judged query is drawn toward every query that is a little like that
one. Left alone, such documents would crowd out the answers to queries on new subjects. So each
signal here sets them against their *rival*, the best document that has answered none.
"""

from collections.abc import Sequence

import numpy as np

from indexer.model.similar_queries import SimilarQueries
from retriever.search.first_stage import FirstStage
from retriever.search.signals.group import SignalGroup

JUDGED, REJECTED, TRAINED, FAMILIAR = "judged", "rejected", "trained", "familiar"
CLASS, KNOWN_ITEM = "class", "known item"
_ROUNDING = 0.01  # an engine's sum of factors may differ from ours by less than this


def _judgments(stage: FirstStage) -> Sequence[np.ndarray]:
    candidates = stage.candidates
    if not (similar := stage.model.supervised.similar_queries):
        return list(np.zeros((2, len(candidates.rows)), np.float32))
    relevant, rejected = similar.support(stage.plan.query, stage.backend.ids(candidates.rows))
    return np.maximum(relevant - _rival_cosine(stage, similar), 0), rejected


def _rival_cosine(stage: FirstStage, similar: SimilarQueries) -> float:
    """How close the query comes to the words of a document that has answered nothing."""
    backend, (rows, scores) = stage.backend, stage.by_terms
    firsts = backend.ids(rows[: stage.model.config.rival_depth])
    places = np.flatnonzero(~similar.are_answers(firsts))
    cosines = scores[places] / np.maximum(backend.norms(rows[places]), 1e-9)
    return float(cosines.max(initial=0) / (np.linalg.norm(stage.plan.query.counts) or 1.0))


def _trained(stage: FirstStage) -> Sequence[np.ndarray]:
    """The cosine under R, in two parts. The second is the earlier answers' lead over the rival."""
    parts, rows, vector = stage.model.supervised, stage.candidates.rows, stage.formula.vector
    if vector is None or not (parts.projection and parts.similar_queries):
        return list(np.zeros((2, len(rows)), np.float32))
    columns = slice(-parts.projection.rank, None)
    cosines = stage.backend.factors(rows)[:, columns] @ vector[columns] / parts.projection.weight
    is_answer = parts.similar_queries.are_answers(stage.backend.ids(rows))
    lead = 0 if is_answer.all() else cosines.max() - cosines[~is_answer].max()
    return cosines - lead * is_answer, lead * is_answer


def _classes(stage: FirstStage) -> Sequence[np.ndarray]:
    model, candidates, vector = stage.model, stage.candidates, stage.formula.vector
    if vector is None or not (classifier := model.supervised.classifier):
        return list(np.zeros((2, len(candidates.rows)), np.float32))
    products = stage.backend.factors(candidates.rows) * vector
    # The first stage may have given a known item more than its own classes earn.
    credit = (candidates.factors - products.sum(axis=1)) / classifier.weight
    own = products[:, model.class_columns].sum(axis=1) / classifier.weight
    return own, credit * (credit > _ROUNDING)


JUDGMENTS = SignalGroup(
    {
        JUDGED: "it was judged relevant to queries like this one",
        REJECTED: "it was judged not relevant to queries like this one",
    },
    _judgments,
)
TRAINED_FACTORS = SignalGroup(
    {
        TRAINED: "it is like the answers that such queries were given",
        FAMILIAR: "it has answered queries before, and such documents suit this one best",
    },
    _trained,
)
CLASSES = SignalGroup(
    {
        CLASS: "it is of the class that the query seems to be",
        KNOWN_ITEM: "it is one of the few that hold every word of the query",
    },
    _classes,
)
