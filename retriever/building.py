"""Build an index, and learn again: the two writes that make a new model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpora.errors import InputError, UsageError
from corpora.ids import match_ids
from corpora.judgments import read_clicks, read_pairs, read_qrels
from corpora.notes import log, progress
from corpora.queries import read_queries
from corpora.records import Impression, Pair, Qrels, Queries
from corpora.sources import supervision_hint
from indexer.changing import Source, incoming, no_documents, paths_or_records
from indexer.intake import Intake, encoded
from indexer.model.model import load_encoder
from indexer.passages import Passages
from indexer.settings import PAPER_METHODS, Settings
from indexer.storage.manifest import Manifest
from indexer.storage.snapshot import Snapshot
from indexer.storage.store import Commit, Store
from indexer.storage.tables import Tables
from indexer.supervision import Supervision, by_query_text, stored_labels
from indexer.text.analysis import Analyzer
from retriever.tuning.teaching import NOTHING_TO_LEARN_FROM, teach

File = str | os.PathLike

_FIXED = ("language", "stemmer", "split", "id_field", "title_field", "text_field")


def read_supervision(
    queries: Queries | File | None = None,
    qrels: Qrels | File | None = None,
    pairs: Iterable[tuple[str, str, bool]] | File | None = None,
    clicks: Iterable[Any] | File | None = None,
) -> Supervision:
    """Each kind may be a file, or the values themselves."""
    if (queries is None) != (qrels is None):
        raise UsageError("--queries and --qrels go together: the texts, and their judgments")
    if isinstance(queries, File):
        queries = read_queries(Path(queries))
    if isinstance(qrels, File):
        qrels = read_qrels(Path(qrels), queries)
    if isinstance(pairs, File):
        pairs = read_pairs(Path(pairs))
    if isinstance(clicks, File):
        clicks = read_clicks(Path(clicks))
    try:
        texts = {str(query): text + "" for query, text in (queries or {}).items()}
        grades = {
            str(q): {str(d): int(g) for d, g in row.items()} for q, row in (qrels or {}).items()
        }
        linked = [Pair(str(a), str(b), bool(alike > 0)) for a, b, alike in pairs or ()]
        shown = [_impression(click) for click in clicks or ()]
    except (TypeError, ValueError, AttributeError, KeyError) as error:
        raise InputError(
            "give queries as {id: text}, qrels as {query id: {document id: grade}}, pairs as "
            f"(id, id, similar) and clicks as (query, shown ids, clicked ids): {error}"
        ) from error
    return Supervision(by_query_text(grades, texts) if qrels is not None else {}, linked, shown)


def _impression(click: Any) -> Impression:
    query, *lists = [click[f] for f in Impression._fields] if isinstance(click, Mapping) else click
    if any(isinstance(ids, str) for ids in lists):
        raise TypeError("the ids shown and clicked are lists")
    return Impression(query + "", *(tuple(map(str, ids)) for ids in lists))


def build(store: Store, source: Source, options: dict[str, Any], given: Supervision) -> None:
    settings = _settings(Settings(), options)
    _check_method(settings, bool(given), required=True)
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
    if kept and not given:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kept.items())
        log.info(f"Kept the stored supervision ({counts}); run `learn` to use it.")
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
            passages = _passages(commit, settings)
            given = _checked(given, passages)
            stored = Supervision() if forget else Supervision.stored(commit.tables)
            supervision = _with_labels(stored.joined(given), commit.tables, settings)
        _check_method(settings, bool(given), required=False)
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
    """The settings, less those that another method cannot use."""
    if method in (None, settings.method):
        return settings
    if method not in ("auto", *PAPER_METHODS):
        settings = without_labels(settings)
    return replace(settings, method=method, encoder=None)  # type: ignore[arg-type]


def without_labels(settings: Settings) -> Settings:
    return replace(settings, labels=None, basis=None if settings.basis != "lsa" else "lsa")


def _settings(before: Settings, options: dict[str, Any]) -> Settings:
    settings = before.updated(options)
    if settings.encoder and settings.encoder != before.encoder:
        if Path(settings.encoder).is_dir():  # so that it is found from any working folder
            settings = replace(settings, encoder=str(Path(settings.encoder).resolve()))
        load_encoder(str(settings.encoder))  # fail before the documents are read
    return settings


def _check_method(settings: Settings, given: bool, *, required: bool) -> None:
    supervised = given or settings.labels is not None
    if supervised and settings.method not in ("auto", *PAPER_METHODS):
        raise UsageError(
            f"--method {settings.method} does not learn; use auto, hdilr or hdlr with supervision"
        )
    if required and not supervised and settings.method in PAPER_METHODS:
        raise UsageError(NOTHING_TO_LEARN_FROM.format(settings.method))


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
    if settings.labels is None:
        return supervision
    return replace(supervision, labels=stored_labels(tables, settings.labels))
