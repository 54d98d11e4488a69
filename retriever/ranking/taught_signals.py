"""The signals that supervision gives.

A document that has answered a judged query is drawn toward every query that is a little like that
one. Left alone, such documents would crowd out the answers to queries on new subjects. So each
signal here sets them against their *rival*, the best document that has answered none.
"""

import numpy as np

from indexer.model.classifier import Classifier
from indexer.model.similar_queries import SimilarQueries
from indexer.model.trained_projection import TrainedProjection
from retriever.ranking.head import Head

JUDGED, REJECTED, TRAINED, FAMILIAR = "judged", "rejected", "trained", "familiar"
CLASS, KNOWN_ITEM = "class", "known item"

DESCRIPTIONS = {
    JUDGED: "it was judged relevant to queries like this one",
    REJECTED: "it was judged not relevant to queries like this one",
    TRAINED: "it is like the answers that such queries were given",
    FAMILIAR: "it has answered queries before, and such documents suit this one best",
    CLASS: "it is of the class that the query seems to be",
    KNOWN_ITEM: "it is one of the few that hold every word of the query",
}

_ROUNDING = 0.01  # an engine's sum of factors may differ from ours by less than this


def taught_signals(head: Head) -> dict[str, np.ndarray]:
    parts, vector = head.model.supervised, head.formula.vector
    signals: dict[str, np.ndarray] = {}
    if similar := parts.similar_queries:
        signals |= judgments(head, similar)
    if parts.projection and vector is not None:
        signals |= _trained(head, vector, parts.projection, similar)
    if parts.classifier and vector is not None:
        signals |= _classes(head, vector, parts.classifier)
    return {name: values.astype(np.float32) for name, values in signals.items()}


def judgments(head: Head, similar: SimilarQueries) -> dict[str, np.ndarray]:
    relevant, rejected = similar.support(head.plan.query, head.evidence.ids())
    return {JUDGED: np.maximum(relevant - _rival_cosine(head, similar), 0), REJECTED: rejected}


def _rival_cosine(head: Head, similar: SimilarQueries) -> float:
    """How close the query comes to the words of a document that has answered nothing."""
    firsts = head.leaders.ids()[: head.model.config.rival_depth]
    places = np.flatnonzero(~similar.are_answers(firsts))
    cosines = head.leading_scores[places] / np.maximum(head.leaders.norms()[places], 1e-9)
    return float(cosines.max(initial=0) / (np.linalg.norm(head.plan.query.counts) or 1.0))


def _trained(
    head: Head, vector: np.ndarray, projection: TrainedProjection, similar: SimilarQueries | None
) -> dict[str, np.ndarray]:
    """The cosine under R, in two parts. The second is the earlier answers' lead over the rival."""
    columns = slice(-projection.rank, None)
    cosines = head.evidence.factors()[:, columns] @ vector[columns] / projection.weight
    if similar is None:  # Written searches trained it, and they cover nearly every passage.
        return {TRAINED: cosines}
    is_answer = similar.are_answers(head.evidence.ids())
    lead = 0 if is_answer.all() else cosines.max() - cosines[~is_answer].max()
    return {TRAINED: cosines - lead * is_answer, FAMILIAR: lead * is_answer}


def _classes(head: Head, vector: np.ndarray, classifier: Classifier) -> dict[str, np.ndarray]:
    products = head.evidence.factors() * vector
    # The first stage may have given a known item more than its own classes earn.
    credit = (head.candidates.factors - products.sum(axis=1)) / classifier.weight
    own = products[:, head.model.class_columns].sum(axis=1) / classifier.weight
    return {CLASS: own, KNOWN_ITEM: credit * (credit > _ROUNDING)}
