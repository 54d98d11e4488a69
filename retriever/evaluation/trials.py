"""The same documents under another model, which is learned in memory and never stored."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from corpora.records import Qrels, Queries, Written
from indexer.analysis.passages import Passages
from indexer.model.blank import blank_model
from indexer.store.stored_supervision import stored_labels
from indexer.write.analyzing import analyze_again
from indexer.write.models import fetcher
from indexer.write.written import placed_written
from retriever.api import Retriever
from retriever.build import trained
from retriever.options import for_method, without_labels
from retriever.training.supervision_input import read_supervision


def learn_afresh(
    retriever: Retriever,
    *,
    method: str | None = None,
    queries: Queries | None = None,
    qrels: Qrels | None = None,
    labels: str | None = None,
    written: Sequence[Written] = (),
    only: Collection[str] | None = None,
) -> Retriever:
    """All the documents or `only` some, taught by just what is given here."""
    supervision = read_supervision(queries, qrels)
    with retriever.store.reading() as (tables, _, snapshot):
        settings = for_method(snapshot.model.settings, method)
        if labels:
            settings = replace(settings, labels=labels)
            supervision = replace(supervision, labels=stored_labels(tables, labels))
        else:
            settings = without_labels(settings)
        blank = blank_model(settings, previous=snapshot.model)
        passages = analyze_again(snapshot, tables, blank)
        placed = placed_written(tables, blank, passages, written, stored=False)
        supervision = replace(supervision, written=placed)
    if only is not None:
        kept = set(only)
        rows = np.flatnonzero([id in kept for id in passages.ids])
        passages = Passages.joined([passages.take(rows)])
    learned = trained(blank, passages, supervision, fetcher(retriever.store))
    return Retriever(retriever.store.viewed_as(learned), with_pins=False)
