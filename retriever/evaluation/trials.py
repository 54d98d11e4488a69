"""The same documents under another model, which is learned in memory and never stored."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from corpora.records import Qrels, Queries
from indexer.analysis.passages import Passages
from indexer.store.stored_supervision import stored_labels
from retriever import building
from retriever.api import Retriever
from retriever.training.supervision_input import read_supervision


def learn_afresh(
    retriever: Retriever,
    *,
    method: str | None = None,
    queries: Queries | None = None,
    qrels: Qrels | None = None,
    labels: str | None = None,
    only: Collection[str] | None = None,
) -> Retriever:
    """All the documents or `only` some, taught by just what is given here."""
    supervision = read_supervision(queries, qrels)
    with retriever.store.reading() as (tables, _, snapshot):
        if labels:
            supervision = replace(supervision, labels=stored_labels(tables, labels))
    model, passages = snapshot.model, snapshot.passages()
    if only is not None:
        kept = set(only)
        passages = Passages.joined(
            [passages.take(np.flatnonzero([i in kept for i in passages.ids]))]
        )
    settings = building.for_method(model.settings, method)
    settings = replace(settings, labels=labels) if labels else building.without_labels(settings)
    taught = building.taught(passages, settings, model.analyzer, supervision)
    return Retriever(retriever.store.viewed_as(taught))
