"""The last stage: a weighted sum of signals, over the first stage's best few candidates."""

from typing import NamedTuple

import numpy as np

from retriever.search.first_stage import FirstStage
from retriever.search.signals import GROUPS


class Signals(NamedTuple):
    """A row for each candidate, and a column for each name."""

    names: list[str]
    values: np.ndarray


class Ranking(NamedTuple):
    """Hits, best first. A hit's row of `parts` adds up to its score."""

    rows: np.ndarray
    scores: np.ndarray
    parts: Signals


def compute_signals(stage: FirstStage, names: list[str]) -> Signals:
    columns: dict[str, np.ndarray] = {}
    for group in GROUPS:
        if not group.descriptions.keys().isdisjoint(names):
            columns.update(zip(group.descriptions, group.compute(stage), strict=True))
    return Signals(names, np.array([columns[name] for name in names], np.float32).T)


def run_last_stage(stage: FirstStage) -> Ranking:
    weights = stage.model.config.signal_weights
    signals = compute_signals(stage, list(weights))
    parts = signals.values * np.array(list(weights.values()), np.float32)
    rows, scores = stage.candidates.rows, parts.sum(axis=1)
    order = stage.backend.order(rows, scores)
    return Ranking(rows[order], scores[order], Signals(signals.names, parts[order]))
