"""From passages and supervision to a model."""

from dataclasses import replace

import numpy as np

from corpora.errors import UsageError
from indexer.analysis.passages import Passages
from indexer.model.classes import Classes
from indexer.model.fitting import base_model, untaught
from indexer.model.model import Model
from indexer.model.supervision import Supervision
from retriever.training.from_labels import teach_by_labels
from retriever.training.from_pairs import teach_by_pairs
from retriever.training.from_queries import teach_by_queries
from retriever.training.from_written import teach_by_written, without_projection
from retriever.training.paper_metrics import teach_paper_metric

NOTHING_TO_LEARN_FROM = (
    "--method {} needs something to learn from: --labels FIELD, --labels folder, "
    "--queries with --qrels, --pairs or --clicks; `learn` also uses what an index has stored. "
    "The default, auto, needs none"
)


def teach(blank: Model, passages: Passages, supervision: Supervision) -> tuple[Model, Passages]:
    """The model, and the passages as it searches them."""
    settings = blank.settings
    rng = np.random.default_rng(settings.seed)
    model = base_model(blank, passages)
    if supervision:
        supervision = supervision.about(passages.rows_by_id)
    if model.config.supervision == "required":
        if not replace(supervision, written=()):
            raise UsageError(NOTHING_TO_LEARN_FROM.format(settings.method))
        return teach_paper_metric(model, passages, supervision, rng), passages
    model = untaught(model, passages, rng)
    if model.config.supervision == "unused":
        return model, passages
    # Each kind is tested against the model so far. Queries come last, as they choose the weights.
    report = {}
    if supervision.pairs:
        model, report["pairs"] = teach_by_pairs(model, passages, supervision.pairs, rng)
    if supervision.labels:
        classes = Classes.build(passages, supervision.labels)
        model, report["labels"] = teach_by_labels(model, passages, classes, rng)
    if supervision.written:
        model, passages, report["written"] = teach_by_written(model, passages, supervision, rng)
    if supervision.judgments or supervision.clicks or supervision.model_labelled:
        # A projection from written searches stays only if real ones teach nothing.
        before, start = model, without_projection(model)
        model, report["queries"] = teach_by_queries(start, passages, supervision, rng)
        if not report["queries"]["used"]:
            parts = replace(model.supervised, projection=before.supervised.projection)
            model = replace(model, config=before.config, supervised=parts)
    return replace(model, report=report), passages
