"""The three parts of the first stage's score."""

from collections.abc import Sequence

import numpy as np

from retriever.search.first_stage import FirstStage
from retriever.search.signals.group import SignalGroup


def _parts(stage: FirstStage) -> Sequence[np.ndarray]:
    return stage.candidates.terms, stage.candidates.boosts, stage.candidates.factors


FIRST_STAGE_PARTS = SignalGroup(
    {
        "terms": "it holds words of the query",
        "judged": "it was judged for queries like this one",
        "factors": "it is about the same subject",
    },
    _parts,
)
