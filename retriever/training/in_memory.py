"""Search passages in memory, under a model that is not stored."""

from dataclasses import replace

import numpy as np

from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.fitting import base_model
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from retriever.backends.local.backend import LocalBackend
from retriever.query.request import Request
from retriever.search.searcher import Searcher


def searcher_of(snapshot: Snapshot, allowed: np.ndarray | None = None) -> Searcher:
    """It uses the model's statistics, as the snapshot may hold only a part of the collection."""
    allowed = snapshot.findable if allowed is None else allowed
    return Searcher(snapshot.model, LocalBackend(snapshot, snapshot.model, allowed))


def bm25_model(model: Model, passages: Passages) -> Model:
    """The baseline, with the same analysis."""
    return base_model(
        passages, replace(model.settings, encoder=None), PRESETS["bm25"], model.analyzer
    )


def term_matches(snapshot: Snapshot, query: AnalyzedQuery, count: int) -> np.ndarray:
    """The best rows, in order, of a snapshot whose model has no factors."""
    return searcher_of(snapshot).first_stage(query, Request(k=count)).candidates.rows
