"""Build an index, and learn again: the two writes that make a new model.

How a model is trained is not known here. The caller hands that in as a function.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from corpora.errors import InputError, StorageError
from corpora.ids import match_ids
from corpora.notes import log, progress
from corpora.records import Document
from indexer.analysis.layout import STANDARD_FIELDS
from indexer.analysis.passages import Passages
from indexer.encoders import EncoderIdentity
from indexer.encoders.given import BlankQueries, GivenEncoder
from indexer.fields.metadata import field_name
from indexer.index.snapshot import Snapshot
from indexer.model.blank import blank_model, same_encoder, without_encoder
from indexer.model.model import Model
from indexer.model.settings import Settings
from indexer.model.supervision import Labels, Supervision, describe_unmatched
from indexer.store import journal, salvage
from indexer.store.check import damaged_files
from indexer.store.manifest import Manifest
from indexer.store.migration import migrate
from indexer.store.pins import reword_pins
from indexer.store.sql import Tables
from indexer.store.store import Commit, Store
from indexer.store.stored_supervision import (
    store_supervision,
    stored_labels,
    stored_supervision,
    unmatched_counts,
)
from indexer.write.analyzing import analyze_again, keeps_vectors, with_vectors
from indexer.write.encoding import Encoding, Fetch, KnownVectors, stored_vectors
from indexer.write.intake import Incoming, Intake
from indexer.write.passage_marks import follow_edits
from indexer.write.renames import follow_renames
from indexer.write.rollback import way_back
from indexer.write.writer import Source, incoming, no_documents, paths_or_records


class TrainingInput(NamedTuple):
    blank: Model
    passages: Passages
    supervision: Supervision  # without labels
    read_labels: Callable[[str], Labels]  # from the metadata field of that name


class Embeddings(NamedTuple):
    """What the user gives that the settings cannot hold."""

    encoder: GivenEncoder | None = None
    vectors: np.ndarray | None = None  # one for each document


Train = Callable[[TrainingInput], Snapshot]


def build(
    store: Store,
    source: Source,
    settings: Settings,
    embeddings: Embeddings,
    given: Supervision,
    train: Train,
) -> dict[str, int]:
    """Replace every document. Returns how much supervision of each kind was kept from before.

    Where encoding will take long and no whole index is there to answer meanwhile, the words are
    committed first.
    """
    blank = _blank(settings, embeddings)  # first, so that a bad encoder fails before any reading
    encodes = blank.settings.encoder is not None and embeddings.vectors is None
    encoding = Encoding(blank, store.folder, "index")
    paths, records = paths_or_records(source)
    damaged = salvage.make_writable(store)
    if encodes:  # An older index's vectors may spare the encoder its work.
        with suppress(StorageError):
            migrate(store)
    with store.locked("index", create=True):
        old_index_answers, known = _old_index(store, blank) if encodes else (False, {})
        with store.changing() as tables:
            last = store.last_manifest(tables)
            kept = tables.supervision_counts()
            passages, manifest = _replace_documents(store, tables, paths or records, blank, damaged)
            unmatched = unmatched_counts(tables)
            given = _checked(given, passages)
            store_supervision(tables, given)
            first, fetch = blank, tables.documents_by_number
            if encodes:
                encoding.prepare(passages.numbers, passages.spans, fetch, known)
            if encoding.is_long and store.folder and not old_index_answers:
                assert blank.encoder_identity
                first = blank_model(without_encoder(blank.settings), previous=blank)
                manifest = replace(manifest, awaited_encoder=asdict(blank.encoder_identity))
            elif encodes:
                passages = replace(passages, encodings=encoding.run(fetch))
            else:
                passages = with_vectors(passages, blank, fetch, embeddings.vectors)
                manifest = replace(manifest, borrowed_vectors=embeddings.vectors is not None)
            inputs = TrainingInput(first, passages, given, partial(stored_labels, tables))
            snapshot = _trained(train, inputs)
            awaiting = inputs._replace(blank=blank) if manifest.awaited_encoder else None
            del passages, inputs  # They are larger than the index, and writing needs room too.
            progress.info("Writing the index")
            store.commit(tables, manifest, snapshot)
        store.use_encoder(blank.given_encoder)
        if awaiting:
            del snapshot  # which would hold its memory for all of the encoding
            _complete(store, awaiting, encoding, train)
        journal.discard(store.folder)
    if last and blank.settings.encoder is None:
        _note_lost_encoder(last)
    if unmatched:
        log.warning(describe_unmatched(unmatched))
    return kept


def _replace_documents(
    store: Store, tables: Tables, source: Source, blank: Model, damaged: bool
) -> tuple[Passages, Manifest]:
    paths, records = paths_or_records(source)
    last = store.last_manifest(tables)
    rescued = salvage.rescue_documents(store, tables) if damaged else []
    intake = Intake(tables, blank.settings, 0)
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
    follow_edits(tables, intake.turnover)
    reword_pins(tables, blank.analyzer)
    size = intake.next_number
    return passages, replace(manifest, documents=size, next_number=size, learned_from=size)


def learn(
    store: Store,
    change_settings: Callable[[Settings], Settings],
    encoder: GivenEncoder | None,
    given: Supervision,
    train: Train,
    *,
    forget: bool,
) -> None:
    """Train on the stored documents and supervision. `forget` drops that supervision first.

    An encoding that `build` did not finish is finished here.
    """
    with store.locked("learn"):
        with store.reading() as commit:
            model = _with_awaited_encoder(commit)
            blank = blank_model(change_settings(model.settings), previous=model, encoder=encoder)
            if not commit.snapshot.size:
                raise InputError("the index holds no documents to learn from; `add` some first")
            encoding = Encoding(blank, store.folder, "learn")
            passages = analyze_again(commit.snapshot, commit.tables, blank, encoding)
            _check_weighted_fields(blank, passages)
            given = _checked(given, passages)
            supervision = given if forget else stored_supervision(commit.tables, given)
            if not forget and (unmatched := unmatched_counts(commit.tables)):
                log.warning(describe_unmatched(unmatched))
        # No transaction is open meanwhile, so feedback can still be stored.
        inputs = TrainingInput(blank, passages, supervision, partial(_read_labels, store))
        snapshot = _trained(train, inputs)
        with store.changing() as tables:
            if forget:
                tables.clear_supervision()
            reword_pins(tables, blank.analyzer)
            store_supervision(tables, given)
            borrowed = commit.manifest.borrowed_vectors
            manifest = replace(
                commit.manifest,
                model_file=None,
                learned_from=commit.manifest.documents,
                changed=0,
                awaited_encoder=None,
                previous=None if forget else way_back(commit, blank),
                borrowed_vectors=borrowed and keeps_vectors(commit.snapshot.model, blank),
            )
            store.commit(tables, manifest, snapshot)
        store.use_encoder(blank.given_encoder)
        encoding.committed()
        if commit.manifest.awaited_encoder:
            journal.discard(store.folder)


def _blank(settings: Settings, embeddings: Embeddings) -> Model:
    encoder, vectors = embeddings
    if vectors is None or settings.encoder is not None:
        return blank_model(settings, encoder=encoder)
    identity = EncoderIdentity(name="vectors made elsewhere", dimension=vectors.shape[1])
    return blank_model(replace(settings, encoder=identity.name), identity=identity)


def _trained(train: Train, inputs: TrainingInput) -> Snapshot:
    """An index whose vectors came with no encoder is taught by its queries' words alone."""
    blank, identity = inputs.blank, inputs.blank.encoder_identity
    if blank.can_encode or not (identity and identity.is_unknown):
        return train(inputs)
    stand_in = GivenEncoder(BlankQueries(identity.dimension))
    snapshot = train(inputs._replace(blank=replace(blank, given_encoder=stand_in)))
    return Snapshot(replace(snapshot.model, given_encoder=None), snapshot.segments, snapshot.live)


def _old_index(store: Store, blank: Model) -> tuple[bool, KnownVectors]:
    """Whether a whole and sound index is there, and its vectors if they are this encoder's."""
    try:
        with store.database.transaction(write=False) as connection:
            manifest = store.last_manifest(Tables(connection))
        # The files are verified before they are opened, as a rebuild must get past any damage.
        if manifest is None or manifest.awaited_encoder or any(damaged_files(store, manifest)):
            return False, {}
        with store.reading() as (tables, _, snapshot):
            is_same = snapshot.model.recognises_encoder and same_encoder(snapshot.model, blank)
            if manifest.borrowed_vectors or not is_same:
                return True, {}
            return True, stored_vectors(snapshot, tables.documents_by_number)
    except StorageError:
        return False, {}


def _complete(store: Store, inputs: TrainingInput, encoding: Encoding, train: Train) -> None:
    """Encode the passages whose words are committed, and commit again with their vectors."""
    log.info(
        "The index answers by words from now on, while its passages are encoded. If this is "
        "stopped, `learn` or the same `index` goes on from where it was."
    )
    passages = replace(inputs.passages, encodings=encoding.run(_fetcher(store)))
    read_labels = partial(_read_labels, store)
    snapshot = train(inputs._replace(passages=passages, read_labels=read_labels))
    progress.info("Writing the index")
    with store.changing() as tables:
        manifest = replace(store.manifest(tables), model_file=None, awaited_encoder=None)
        store.commit(tables, manifest, snapshot)


def _with_awaited_encoder(commit: Commit) -> Model:
    """The commit's model, with the encoder that its build asked for."""
    model = commit.snapshot.model
    if not commit.manifest.awaited_encoder:
        return model
    identity = EncoderIdentity(**commit.manifest.awaited_encoder)
    settings = replace(
        model.settings,
        encoder=identity.name,
        query_prompt=identity.query_prompt or None,
        passage_prompt=identity.passage_prompt or None,
    )
    return replace(model, settings=settings, encoder_identity=identity)


def _note_lost_encoder(last: Manifest) -> None:
    awaited = last.awaited_encoder or {}
    if name := awaited.get("name") or last.model["settings"].get("encoder"):
        log.warning(
            f"The old index also ranked with {name}, and the new one does not. To have that back, "
            "build it again with --encoder or --vectors."
        )


def _fetcher(store: Store) -> Fetch:
    """It keeps no transaction open between calls, so feedback can be stored meanwhile."""

    def fetch(numbers: list[int]) -> dict[int, Document]:
        with store.reading() as commit:
            return commit.tables.documents_by_number(numbers)

    return fetch


def _read_labels(store: Store, name: str) -> Labels:
    with store.reading() as commit:
        return stored_labels(commit.tables, name)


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
