"""The signals that supervision gives. They are all 0 under a model that was taught nothing."""

from collections.abc import Sequence

import numpy as np

from retriever.search.first_stage import FirstStage
from retriever.search.signals.group import SignalGroup

JUDGED, REJECTED, TRAINED, CLASS = "judged", "rejected", "trained", "class"


def _judgments(stage: FirstStage) -> Sequence[np.ndarray]:
    """Format 1 adds its judged queries in the first stage already."""
    candidates = stage.candidates
    if similar := stage.model.supervised.similar_queries:
        return similar.support(stage.plan.query, stage.backend.ids(candidates.rows))
    return candidates.boosts, np.zeros_like(candidates.boosts)


def _blocks(stage: FirstStage) -> Sequence[np.ndarray]:
    model, candidates, vector = stage.model, stage.candidates, stage.formula.vector
    trained, classes = np.zeros((2, len(candidates.rows)), np.float32)
    if vector is None:
        return trained, classes
    products = stage.backend.factors(candidates.rows) * vector
    if projection := model.supervised.projection:
        trained = products[:, -projection.rank :].sum(axis=1) / projection.weight
    if classifier := model.supervised.classifier:
        # The first stage may have given a known item more than its own classes earn.
        credit = candidates.factors - products.sum(axis=1)
        own = products[:, model.class_columns].sum(axis=1)
        classes = (own + credit) / classifier.weight
    return trained, classes


JUDGMENTS = SignalGroup(
    {
        JUDGED: "it was judged relevant to queries like this one",
        REJECTED: "it was judged not relevant to queries like this one",
    },
    _judgments,
)
TAUGHT_FACTORS = SignalGroup(
    {
        TRAINED: "it is like the answers that such queries were given",
        CLASS: "it is of the class that the query seems to be",
    },
    _blocks,
)
