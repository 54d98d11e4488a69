"""Build an index, and learn again: the two writes that make a new model.

How a model is trained is not known here. The caller hands that in as a function.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from corpora.errors import InputError
from corpora.ids import match_ids
from corpora.notes import log, progress
from corpora.records import Document
from indexer.analysis.layout import STANDARD_FIELDS
from indexer.analysis.passages import Passages
from indexer.analyzing import analyze_again
from indexer.index.snapshot import Snapshot
from indexer.intake import Incoming, Intake
from indexer.metadata import field_name
from indexer.model.blank import blank_model
from indexer.model.model import Model
from indexer.renames import follow_renames
from indexer.settings import Settings
from indexer.store import salvage
from indexer.store.manifest import Manifest
from indexer.store.store import Store
from indexer.store.stored_supervision import (
    store_supervision,
    stored_labels,
    stored_supervision,
    unmatched_counts,
)
from indexer.supervision import Labels, Supervision, describe_unmatched
from indexer.writer import Source, incoming, no_documents, paths_or_records


class TrainingInput(NamedTuple):
    blank: Model
    passages: Passages
    supervision: Supervision  # without labels
    read_labels: Callable[[str], Labels]  # from the metadata field of that name


Train = Callable[[TrainingInput], Snapshot]


def build(
    store: Store, source: Source, settings: Settings, given: Supervision, train: Train
) -> dict[str, int]:
    """Replace every document. Returns how much supervision of each kind was kept from before."""
    blank = blank_model(settings)  # first, so that a bad encoder fails before anything is read
    paths, records = paths_or_records(source)
    damaged = salvage.make_writable(store)
    with store.locked("index", create=True), store.changing() as tables:
        last = store.last_manifest(tables)
        kept = tables.supervision_counts()
        rescued = salvage.rescue_documents(store, tables) if damaged else []
        intake = Intake(tables, settings, 0)
        intake.remove_all()
        manifest = Manifest(commit=last.commit if last else 0)
        documents, manifest = incoming(intake, paths or records, manifest, store.folder)
        if paths and rescued:  # No file would give them again.
            documents = _followed_by(documents, rescued)
        passages = intake.take(documents, blank)
        if not len(passages):
            raise no_documents(paths, intake)
        if summary := intake.skipped.summary():
            log.warning(summary)
        _check_weighted_fields(blank, passages)
        follow_renames(tables, intake.turnover)
        unmatched = unmatched_counts(tables)
        given = _checked(given, passages)
        store_supervision(tables, given)
        snapshot = train(TrainingInput(blank, passages, given, partial(stored_labels, tables)))
        progress.info("Writing the index")
        size = intake.next_number
        store.commit(
            tables, replace(manifest, documents=size, next_number=size, learned_from=size), snapshot
        )
    if unmatched:
        log.warning(describe_unmatched(unmatched))
    return kept


def learn(
    store: Store,
    change_settings: Callable[[Settings], Settings],
    given: Supervision,
    train: Train,
    *,
    forget: bool,
) -> None:
    """Train on the stored documents and supervision. `forget` drops that supervision first.

    The result is in the newest stored format, whatever the index was in before.
    """

    def read_labels(name: str) -> Labels:
        with store.reading() as commit:
            return stored_labels(commit.tables, name)

    with store.locked("learn"):
        with store.reading() as commit:
            model = commit.snapshot.model
            blank = blank_model(change_settings(model.settings), previous=model)
            if not commit.snapshot.size:
                raise InputError("the index holds no documents to learn from; `add` some first")
            passages = analyze_again(commit.snapshot, commit.tables, blank)
            _check_weighted_fields(blank, passages)
            given = _checked(given, passages)
            supervision = given if forget else stored_supervision(commit.tables, given)
            if not forget and (unmatched := unmatched_counts(commit.tables)):
                log.warning(describe_unmatched(unmatched))
        # No transaction is open meanwhile, so feedback can still be stored.
        snapshot = train(TrainingInput(blank, passages, supervision, read_labels))
        with store.changing() as tables:
            if forget:
                tables.clear_supervision()
            store_supervision(tables, given)
            size = commit.manifest.documents
            store.commit(
                tables,
                replace(commit.manifest, model_file=None, learned_from=size, changed=0),
                snapshot,
            )


def _followed_by(documents: Iterator[Incoming], rescued: list[Document]) -> Iterator[Incoming]:
    """The new documents, and then the rescued ones whose ids are still free."""
    left = {document.id: document for document in rescued}
    for document, file in documents:
        left.pop(document.id, None)
        yield document, file
    yield from ((document, None) for document in left.values())
    if left:
        log.warning(f"Documents from outside the sources stay in the new index: {len(left):,}.")


def _check_weighted_fields(blank: Model, passages: Passages) -> None:
    """A weight for a field that no document has is most likely a slip."""
    streams = passages.streams
    sizes = np.diff(streams.starts).reshape(-1, streams.fields).sum(axis=0)
    empty = {name for name, size in zip(blank.config.field_weights, sizes, strict=True) if not size}
    for name, _ in blank.settings.weight:
        if field_name(name) in empty - set(STANDARD_FIELDS):
            log.warning(
                f"No document has a field {name!r} to give a weight to. If that is the documents' "
                "only text field, call it 'body'."
            )


def _checked(given: Supervision, passages: Passages) -> Supervision:
    if given:
        given = replace(given, judgments=match_ids(given.judgments, passages.rows_by_id))
        given.check_against(passages.rows_by_id)
    return given
