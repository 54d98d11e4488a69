"""The parts of the first stage's score."""

from collections.abc import Sequence

import numpy as np

from retriever.search.first_stage import FirstStage
from retriever.search.signals.group import SignalGroup

_FULL_PASSAGE = 40  # at this mean length, the subject counts half as much as it can


def _parts(stage: FirstStage) -> Sequence[np.ndarray]:
    """A last stage weighs the encoder, and whatever was taught, apart from the other factors."""
    model, candidates, vector = stage.model, stage.candidates, stage.formula.vector
    factors, encoder = candidates.factors, np.zeros(len(candidates.rows), np.float32)
    if model.config.last_stage_depth and len(model.ranks) > 1 and vector is not None:
        products, start = stage.backend.factors(candidates.rows) * vector, 0
        factors = np.zeros_like(factors)
        for space in model.spaces:
            part = encoder if space.kind == "encoder" else factors
            part += products[:, start : start + space.rank].sum(axis=1)
            start += space.rank
    # A sentence says too little for its factor to mean much. An abstract says enough.
    fullness = model.average_length / (model.average_length + _FULL_PASSAGE)
    return candidates.terms, factors, factors * fullness, encoder


FIRST_STAGE_PARTS = SignalGroup(
    {
        "terms": "it holds words of the query",
        "factors": "it is about the same subject",
        "subject": "its subject is the same, which says more where passages are long",
        "encoder": "the encoder finds it close in meaning",
    },
    _parts,
)
