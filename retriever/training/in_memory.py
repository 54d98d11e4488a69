"""Search passages in memory, under a model that is not stored."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.index.vectors import Factors
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.blank import without_encoder
from indexer.model.fitting import base_model
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from retriever.local.backend import LocalBackend
from retriever.query.plan import plan_query
from retriever.query.request import Request
from retriever.ranking.pipeline import rank


def backend_of(snapshot: Snapshot, *, exact: bool = False) -> LocalBackend:
    """It uses the model's statistics, as the snapshot may hold only a part of the collection."""
    return LocalBackend(snapshot, snapshot.model, snapshot.findable, exact=exact)


def ranked_rows(snapshot: Snapshot, query: AnalyzedQuery, request: Request) -> np.ndarray:
    plan = plan_query(snapshot.model, query, snapshot.model)
    return rank(backend_of(snapshot, exact=request.exact), plan, request)[0].rows


def with_projection(snapshot: Snapshot, model: Model, tfidf: sparse.csr_array) -> Snapshot:
    """Under a model that adds only a trained projection, so that the other factors can stay."""
    (segment,), projection = snapshot.segments, model.supervised.projection
    assert segment.factors and projection
    values = np.hstack([segment.factors.values, projection.passage_factors(tfidf)])
    factors = Factors.build([values], (len(values), model.width), compress=False, unit=True)
    return Snapshot(model, [replace(segment, factors=factors)])


def bm25_model(model: Model, passages: Passages) -> Model:
    """The baseline, over the same passages."""
    layout = {"field_weights": model.config.field_weights, "stop_words": model.config.stop_words}
    config = replace(PRESETS["bm25"], sections=model.config.sections, **layout)  # type: ignore[arg-type]
    settings = without_encoder(model.settings)
    return base_model(Model(settings=settings, config=config, analyzer=model.analyzer), passages)
