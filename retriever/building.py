"""Build an index, and learn again: the two writes that make a new model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.random import default_rng

from corpora.errors import InputError, UsageError
from corpora.ids import match_ids
from corpora.notes import log, progress
from corpora.sources import supervision_hint
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.intake import Intake, encoded
from indexer.model.classes import Classes
from indexer.model.model import load_encoder
from indexer.settings import PAPER_METHODS, Settings
from indexer.store.manifest import Manifest
from indexer.store.sql import Tables
from indexer.store.store import Commit, Store
from indexer.supervision import Supervision, stored_labels
from indexer.writer import Source, incoming, no_documents, paths_or_records
from retriever.training.from_labels import label_constraints
from retriever.training.trainer import NOTHING_TO_LEARN_FROM, teach

_LEARNING = ("auto", *PAPER_METHODS)
_FIXED = ("language", "stemmer", "split", "id_field", "title_field", "text_field")


def build(store: Store, source: Source, options: dict[str, Any], given: Supervision) -> None:
    settings = _settings(Settings(), options)
    _check_learns(settings, given, options)
    if settings.method in PAPER_METHODS and not (given or settings.labels):
        raise UsageError(NOTHING_TO_LEARN_FROM.format(settings.method))
    analyzer = Analyzer.for_language(settings.language, settings.stemmer)
    with store.locked("index", create=True), store.changing() as tables:
        last = store.last_manifest(tables)
        kept = tables.supervision_counts()
        tables.clear_documents()
        intake = Intake(tables, settings, 0)
        manifest = Manifest(commit=last.commit if last else 0)
        documents, manifest = incoming(intake, source, manifest, store.folder)
        passages = intake.take(documents, analyzer)
        if not len(passages):
            raise no_documents(source, intake)
        if summary := intake.skipped.summary():
            log.warning(summary)
        given = _checked(given, passages)
        given.store(tables)
        snapshot = taught(passages, settings, analyzer, _with_labels(given, tables, settings))
        progress.info("Writing the index")
        size = intake.next_number
        store.commit(
            tables, replace(manifest, documents=size, next_number=size, learned_from=size), snapshot
        )
    if kept:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kept.items())
        log.info(f"Kept the supervision stored before ({counts}); run `learn` to use all of it.")
    elif not (given or settings.labels) and settings.method == "auto":
        hint = supervision_hint(paths_or_records(source)[0])
        if hint:
            log.info(f"Untaught; {hint}")


def learn(store: Store, options: dict[str, Any], given: Supervision, forget: bool) -> None:
    for name in _FIXED:
        if options.get(name) is not None:
            raise UsageError(f"{name} is fixed when an index is built; run `index` to change it")
    with store.locked("learn"):
        with store.reading() as commit:
            model = commit.snapshot.model
            before = without_labels(model.settings) if forget else model.settings
            settings = _settings(for_method(before, options.get("method")), options)
            _check_learns(settings, given, options)
            passages = _passages(commit, settings)
            given = _checked(given, passages)
            supervision = given if forget else Supervision.stored(commit.tables, given)
            try:
                supervision = _with_labels(supervision, commit.tables, settings)
                if supervision.labels:
                    label_constraints(Classes.of(passages, supervision.labels), default_rng(0))
            except InputError as error:
                if options.get("labels") is not None:
                    raise
                # The documents have changed since these labels were asked for.
                log.warning(f"The labels in {settings.labels!r} are left out: {error}")
                supervision = replace(supervision, labels={})
        if supervision and settings.method not in _LEARNING:
            log.warning(
                f"{settings.method} does not use the stored supervision; --method auto does."
            )
        # No transaction is open meanwhile, so feedback can still be stored.
        snapshot = taught(passages, settings, model.analyzer, supervision)
        with store.changing() as tables:
            if forget:
                tables.clear_supervision()
            given.store(tables)
            size = commit.manifest.documents
            store.commit(
                tables,
                replace(commit.manifest, model_file=None, learned_from=size, changed=0),
                snapshot,
            )


def taught(
    passages: Passages, settings: Settings, analyzer: Analyzer, supervision: Supervision
) -> Snapshot:
    if not passages.has_terms.any():
        raise InputError(
            "no document holds a searchable word; check --text-field and --language, or add some"
        )
    return Snapshot.of(passages, teach(passages, settings, analyzer, supervision))


def for_method(settings: Settings, method: str | None) -> Settings:
    """The settings, less those that were chosen for another method."""
    if method is None or method == settings.method:
        return settings
    return replace(settings, method=method, rank=None, basis=None, gamma=None, encoder=None)


def without_labels(settings: Settings) -> Settings:
    return replace(settings, labels=None, basis=None if settings.basis != "lsa" else "lsa")


def _settings(before: Settings, options: dict[str, Any]) -> Settings:
    settings = before.updated(options)
    if settings.encoder and settings.encoder != before.encoder:
        if Path(settings.encoder).is_dir():  # so that it is found from any working folder
            settings = replace(settings, encoder=str(Path(settings.encoder).resolve()))
        load_encoder(str(settings.encoder))  # fail before the documents are read
    return settings


def _check_learns(settings: Settings, given: Supervision, options: dict[str, Any]) -> None:
    if (given or options.get("labels") is not None) and settings.method not in _LEARNING:
        raise UsageError(
            f"--method {settings.method} does not learn; use auto, hdilr or hdlr with supervision"
        )


def _passages(commit: Commit, settings: Settings) -> Passages:
    if not commit.snapshot.size:
        raise InputError("the index holds no documents to learn from; `add` some first")
    passages = commit.snapshot.passages()
    if settings.encoder == commit.snapshot.model.settings.encoder:
        return passages
    return encoded(passages, settings.encoder, commit.tables.documents_by_number)


def _checked(given: Supervision, passages: Passages) -> Supervision:
    if given:
        given = replace(given, judgments=match_ids(given.judgments, passages.rows_by_id))
        given.check_against(passages.rows_by_id)
    return given


def _with_labels(supervision: Supervision, tables: Tables, settings: Settings) -> Supervision:
    if settings.labels is None or settings.method not in _LEARNING:
        return supervision
    return replace(supervision, labels=stored_labels(tables, settings.labels))
