"""Build an index, and learn again. Each reads, analyses, trains and commits, in that order."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import default_rng

from corpora.errors import InputError, StorageError, UsageError
from corpora.folders import supervision_hint
from corpora.ids import match_ids
from corpora.notes import log, progress
from indexer.analysis.layout import STANDARD_FIELDS
from indexer.analysis.passages import Passages
from indexer.encoders import EncoderIdentity
from indexer.encoders.arrays import read_vectors
from indexer.encoders.given import BlankQueries
from indexer.fields.metadata import field_name
from indexer.index.snapshot import Snapshot
from indexer.model.blank import blank_for_vectors, blank_model, same_encoder, without_encoder
from indexer.model.classes import Classes
from indexer.model.model import Model
from indexer.model.supervision import Supervision, describe_unmatched
from indexer.store import damage, journal
from indexer.store.damage import damaged_files
from indexer.store.files import Privacy
from indexer.store.manifest import Manifest
from indexer.store.migration import migrate
from indexer.store.pins import reword_pins
from indexer.store.sql import Tables
from indexer.store.store import Commit, Store
from indexer.store.stored_supervision import (
    erase_unmatched,
    store_supervision,
    stored_labels,
    stored_supervision,
    unmatched_counts,
)
from indexer.write.analyzing import analyze_again, with_vectors
from indexer.write.encoding import Encoding, Fetch, KnownVectors, stored_vectors
from indexer.write.models import caught_up, fetcher
from indexer.write.rebuild import Rebuild
from indexer.write.sources import Source, is_same_collection, paths_or_records
from indexer.write.trust import with_trust
from indexer.write.written import erase_written, placed_written, store_written
from retriever.options import models_apart, settings_for_build, settings_for_learning
from retriever.training.from_labels import label_constraints
from retriever.training.supervision_input import read_supervision
from retriever.training.trainer import NOTHING_TO_LEARN_FROM, teach

_PATIENCE = 1.0  # seconds, in which `learn` finds a gap between another process's writes


def build(
    store: Store, source: Source, options: dict[str, Any], teaching: Sequence[Any], *, fresh: bool
) -> None:
    """Replace every document. `teaching` holds the arguments of `read_supervision`.

    Where encoding will take long and no whole index is there to answer meanwhile, the words are
    committed first.
    """
    given, (paths, records) = read_supervision(*teaching), paths_or_records(source)
    options, models = models_apart(options)
    vectors = options.pop("vectors", None)
    vectors = None if vectors is None else read_vectors(vectors, np.float16)
    last = None if fresh else _last_manifest(store)
    is_again = last is not None and is_same_collection(paths, last)
    settings = settings_for_build(last, is_again, options, given)
    if vectors is not None and options["encoder"] is None:
        blank = blank_for_vectors(without_encoder(settings), vectors.shape[1], models)
    else:
        blank = blank_model(settings, given=models)
    _check_reranker(blank, options)  # A bad model fails before any reading.
    needs_teaching = blank.config.supervision == "required" and not (given or settings.labels)
    if needs_teaching and not is_again:
        raise UsageError(NOTHING_TO_LEARN_FROM.format(settings.method))
    encodes = blank.settings.encoder is not None and vectors is None
    encoding = Encoding(blank, store.folder, "index")
    is_damaged = damage.make_writable(store)
    if encodes:  # An older index's vectors may spare the encoder its work.
        with suppress(StorageError):
            migrate(store)

    with store.learning("index", create=True):
        _keep_private(store, [*teaching, options.get("synonyms")])
        old_index_answers, known = _old_index(store, blank) if encodes else (False, {})
        with store.changing() as tables:
            kept = tables.supervision_counts()
            keeps_added = (is_again or is_damaged) and vectors is None
            rebuild = Rebuild(store, tables, blank, keeps_added=keeps_added, is_damaged=is_damaged)
            passages, manifest = rebuild.read(paths, records, may_empty=fresh)
            _check_weighted_fields(blank, passages)
            unmatched, given = unmatched_counts(tables), _checked(given, passages)
            store_supervision(tables, given)
            supervision = stored_supervision(tables, given) if needs_teaching else given
            supervision = _with_labels(supervision, tables, blank, passages, options)
            written = placed_written(tables, blank, passages, given.unplaced, stored=False)
            store_written(tables, written)
            skipped = rebuild.last and rebuild.last.model["settings"].get("skip_field", ())
            if skips_more := bool(rebuild.last and set(settings.skip_field) - set(skipped or ())):
                erase_written(tables, blank.layout)  # They may quote the field.
            supervision = replace(supervision, written=written)

            fetch = tables.documents_by_number
            if encodes:
                encoding.prepare(passages.numbers, passages.spans, fetch, known)
            if last and known and encoding.is_mostly_known:
                blank = replace(blank, config=blank.config.trusting_as(last.model["config"]))
            first = blank
            if encoding.is_long and store.folder and not old_index_answers:
                assert blank.encoder_identity
                first = blank_model(without_encoder(blank.settings), previous=blank)
                manifest = replace(manifest, awaited_encoder=asdict(blank.encoder_identity))
            elif encodes:
                passages = replace(passages, encodings=encoding.run(fetch))
            else:
                passages = with_vectors(passages, blank, fetch, vectors)
                manifest = replace(manifest, borrowed_vectors=vectors is not None)

            snapshot = trained(first, passages, supervision, fetch)
            awaiting = passages if manifest.awaited_encoder else None
            del passages  # They are larger than the index, and writing needs room too.

            progress.info("Writing the index")
            rebuild.rescue()
            store.commit(tables, manifest, snapshot)
        store.use_given(blank.given)
        if awaiting:
            del snapshot  # which would hold its memory for all of the encoding
            _complete(store, blank, awaiting, supervision, encoding)
        journal.discard(store.folder)
        if skips_more:
            store.vacuum()

    if rebuild.last and blank.settings.encoder is None:
        _note_lost_encoder(rebuild.last)
    if unmatched:
        log.warning(describe_unmatched(unmatched))
    is_untaught = not (given or settings.labels) and blank.config.supervision == "optional"
    if kept and not needs_teaching:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kept.items())
        log.info(f"Kept the supervision stored before ({counts}); run `learn` to use all of it.")
    elif is_untaught and (found := supervision_hint(paths)):
        log.info(f"Untaught; {found}")


def learn(
    store: Store, options: dict[str, Any], teaching: Sequence[Any], *, forget: bool, erase: bool
) -> None:
    """Train on the stored documents and supervision, and finish any encoding that `build` left.

    `forget` drops that supervision first. `erase` leaves nothing of any removed document.
    Others may write while it trains, and its commit takes in what they wrote.
    """
    given = read_supervision(*teaching)
    options, models = models_apart(options)
    with store.learning("learn", patience=_PATIENCE) as let_others_write:
        _keep_private(store, [*teaching, options.get("synonyms")])
        let_others_write()
        with store.reading() as commit:
            old, tables = _with_awaited_encoder(commit), commit.tables
            settings = settings_for_learning(old.settings, options, given, forget=forget)
            if not (commit.snapshot.size or erase):
                raise InputError("the index holds no documents to learn from; `add` some first")

            blank = blank_model(settings, previous=old, given=models)
            _check_reranker(blank, options)
            encoding = Encoding(blank, store.folder, "learn")
            passages = analyze_again(commit.snapshot, tables, blank, encoding, from_text=erase)
            _check_weighted_fields(blank, passages)
            given = _checked(given, passages)
            supervision = given if forget else stored_supervision(tables, given)
            supervision = _with_labels(supervision, tables, blank, passages, options)
            written = placed_written(tables, blank, passages, given.unplaced, stored=not forget)
            supervision = replace(supervision, written=written)
            if not (forget or erase) and (unmatched := unmatched_counts(tables)):
                log.warning(describe_unmatched(unmatched))

        # No transaction is open meanwhile, which in memory would hold up every other call.
        snapshot = trained(blank, passages, supervision, fetcher(store))

        with store.locked("learn", patience=-1):
            manifest, snapshot, given = caught_up(
                store, commit, snapshot, given, keep_old=not (forget or erase)
            )
            with store.changing() as changed:
                if forget:
                    changed.clear_supervision()
                reword_pins(changed, blank.analyzer)
                store_supervision(changed, given)
                store_written(changed, written)
                if erase:
                    erase_unmatched(changed)
                    erase_written(changed, blank.layout)
                    changed.erase_traces()
                store.commit(changed, manifest, snapshot)
            store.use_given(blank.given)
            encoding.committed()
            if commit.manifest.awaited_encoder or erase:
                journal.discard(store.folder)
            if erase:
                store.vacuum()
    if erase and store.folder and (saved := damage.saved_files(store.folder)):
        names = ", ".join(map(str, saved))
        log.warning(f"What was saved from an earlier index is left for you to delete: {names}.")


def trained(blank: Model, passages: Passages, supervision: Supervision, fetch: Fetch) -> Snapshot:
    """An empty index keeps its blank model, until the first documents fit it."""
    if not len(passages):
        return Snapshot(blank, [])
    if not passages.has_terms.any():
        raise InputError(
            "no document holds a searchable word; check --text-field and --language, or add some"
        )
    if supervision and blank.config.supervision == "unused":
        method = blank.settings.method
        log.warning(f"{method} does not use the stored supervision; --method auto does.")
    blank = with_trust(blank, passages, fetch)
    identity, teachable = blank.encoder_identity, blank
    if identity and identity.is_unknown and not blank.can_encode:
        # The vectors came with no encoder, so only the words of the queries can teach.
        given = replace(blank.given, encoder=BlankQueries(identity.dimension))
        teachable = replace(blank, given=given)
    model, passages = teach(teachable, replace(passages, fetch=fetch), supervision)
    return Snapshot.build(passages, replace(model, given=blank.given))


def _with_labels(
    supervision: Supervision, tables: Tables, blank: Model, passages: Passages, options: dict
) -> Supervision:
    """Labels that were asked for earlier are left out if the documents no longer bear them."""
    name = blank.settings.labels
    if name is None or blank.config.supervision == "unused" or not len(passages):
        return supervision
    if options.get("labels") is not None:
        return replace(supervision, labels=stored_labels(tables, name))
    try:
        labels = stored_labels(tables, name)
        label_constraints(Classes.build(passages, labels), default_rng(0))
    except InputError as error:
        log.warning(f"The labels in {name!r} are left out: {error}")
        return supervision
    return replace(supervision, labels=labels)


def _complete(
    store: Store, blank: Model, passages: Passages, supervision: Supervision, encoding: Encoding
) -> None:
    """Encode the passages whose words are committed, and commit again with their vectors."""
    log.info(
        "The index answers by words from now on, while its passages are encoded. If this is "
        "stopped, `learn` or the same `index` goes on from where it was."
    )
    passages = replace(passages, encodings=encoding.run(fetcher(store)))
    snapshot = trained(blank, passages, supervision, fetcher(store))
    progress.info("Writing the index")
    with store.changing() as tables:
        manifest = replace(store.manifest(tables), model_file=None, awaited_encoder=None)
        store.commit(tables, manifest, snapshot)


def _last_manifest(store: Store) -> Manifest | None:
    """Whatever keeps it from being read, the write itself will mend or report."""
    with suppress(StorageError), store.database.transaction(write=False) as connection:
        return store.last_manifest(Tables(connection))
    return None


def _keep_private(store: Store, inputs: Iterable[Any]) -> None:
    """The index stores what these hold, so each that is a file counts as a source."""
    privacy = Privacy(store.folder)
    for given in inputs:
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, os.PathLike) or (isinstance(given, str) and given != "-"):
                privacy.follow(Path(each).expanduser().resolve())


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


def _with_awaited_encoder(commit: Commit) -> Model:
    """The commit's model, with the encoder that its build asked for."""
    model = commit.snapshot.model
    if not commit.manifest.awaited_encoder:
        return model
    identity = EncoderIdentity(**commit.manifest.awaited_encoder)
    settings = replace(
        model.settings,
        encoder=identity.name,
        encoder_url=identity.url,
        query_prompt=identity.query_prompt or None,
        passage_prompt=identity.passage_prompt or None,
    )
    return replace(model, settings=settings, encoder_identity=identity)


def _checked(given: Supervision, passages: Passages) -> Supervision:
    if given:
        judged, labelled = (
            match_ids(each, passages.rows_by_id) for each in (given.judgments, given.model_labelled)
        )
        given = replace(given, judgments=judged, model_labelled=labelled)
        given.check_against(passages.rows_by_id)
    return given


def _check_reranker(blank: Model, options: dict[str, Any]) -> None:
    if options["reranker"] or options.get("reranker_url"):
        reranker = blank.reranker
        if blank.given.reranker is None:  # The user's own code may know only real texts.
            reranker.log_odds("a query", ["a text"])


def _check_weighted_fields(blank: Model, passages: Passages) -> None:
    """A weight for a field that no document has is most likely a slip."""
    if not len(passages):
        return
    streams = passages.streams
    sizes = np.diff(streams.starts).reshape(-1, streams.fields).sum(axis=0)
    empty = {name for name, size in zip(blank.config.field_weights, sizes, strict=True) if not size}
    for name, _ in blank.settings.weight:
        if field_name(name) in empty - set(STANDARD_FIELDS):
            log.warning(
                f"No document has a field {name!r} to give a weight to. If that is the documents' "
                "only text field, call it 'body'."
            )


def _note_lost_encoder(last: Manifest) -> None:
    awaited = last.awaited_encoder or {}
    if name := awaited.get("name") or last.model["settings"].get("encoder"):
        log.warning(
            f"The old index also ranked with {name}, and the new one does not. To have that back, "
            "build it again with --encoder or --vectors."
        )
