"""Turn the options of `index` and `learn` into settings, and hand the builder a trainer."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import default_rng

from corpora.errors import InputError, UsageError
from corpora.globs import Globs
from corpora.notes import log
from corpora.sources import check_encoding, supervision_hint
from corpora.synonyms import parse_synonyms, read_synonyms
from indexer.analysis.passages import Passages
from indexer.encoders.arrays import read_vectors
from indexer.encoders.function import name_of
from indexer.encoders.given import GivenEncoder
from indexer.index.snapshot import Snapshot
from indexer.model.classes import Classes
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from indexer.model.settings import Settings
from indexer.model.supervision import Supervision
from indexer.store.store import Store
from indexer.write import builder
from indexer.write.writer import Source, paths_or_records
from retriever.encoder_hint import encoder_hint
from retriever.training.from_labels import label_constraints
from retriever.training.trainer import NOTHING_TO_LEARN_FROM, teach

_FIXED = (
    *("language", "stemmer", "split", "id_field", "title_field", "text_field"),
    *("include", "exclude", "encoding", "vectors"),
)


def build(store: Store, source: Source, options: dict[str, Any], given: Supervision) -> None:
    options, encoder = _encoder_apart(options)
    vectors = options.pop("vectors", None)
    settings = _settings(Settings(), options, given)
    if vectors is not None:
        if not PRESETS[settings.method].encoder_weight:
            raise UsageError(f"--vectors works with --method auto, not with {settings.method}")
        vectors = read_vectors(vectors, np.float16)
    supervision = PRESETS[settings.method].supervision
    if supervision == "required" and not (given or settings.labels):
        raise UsageError(NOTHING_TO_LEARN_FROM.format(settings.method))
    Globs(settings.include, settings.exclude)  # These two fail before anything is written.
    if settings.encoding is not None:
        check_encoding(settings.encoding)
    paths, records = paths_or_records(source)
    hints = []

    def train(inputs: builder.TrainingInput) -> Snapshot:
        if settings.encoder is None and vectors is None:
            hints.append(encoder_hint(inputs.blank, inputs.passages))
        return _train(inputs, labels_required=True)

    embeddings = builder.Embeddings(encoder, vectors)
    if kept := builder.build(store, paths or records, settings, embeddings, given, train):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kept.items())
        log.info(f"Kept the supervision stored before ({counts}); run `learn` to use all of it.")
    elif not (given or settings.labels) and supervision == "optional":
        hint = supervision_hint(paths)
        if hint:
            log.info(f"Untaught; {hint}")
    for hint in filter(None, hints):
        log.info(hint)


def learn(store: Store, options: dict[str, Any], given: Supervision, forget: bool) -> None:
    for name in _FIXED:
        if options.get(name) is not None:
            raise UsageError(f"{name} is fixed when an index is built; run `index` to change it")
    options, encoder = _encoder_apart(options)

    def change_settings(stored: Settings) -> Settings:
        before = without_labels(stored) if forget else stored
        return _settings(for_method(before, options.get("method")), options, given)

    train = partial(_train, labels_required=options.get("labels") is not None)
    builder.learn(store, change_settings, encoder, given, train, forget=forget)


def _train(inputs: builder.TrainingInput, *, labels_required: bool) -> Snapshot:
    """Labels that were asked for earlier are left out if the documents no longer bear them."""
    blank, passages, supervision, read_labels = inputs
    settings = blank.settings
    if PRESETS[settings.method].supervision == "unused":
        if supervision:
            log.warning(
                f"{settings.method} does not use the stored supervision; --method auto does."
            )
    elif settings.labels is not None and labels_required:
        supervision = replace(supervision, labels=read_labels(settings.labels))
    elif settings.labels is not None:
        try:
            labels = read_labels(settings.labels)
            label_constraints(Classes.build(passages, labels), default_rng(0))
            supervision = replace(supervision, labels=labels)
        except InputError as error:
            log.warning(f"The labels in {settings.labels!r} are left out: {error}")
    return taught(blank, passages, supervision)


def taught(blank: Model, passages: Passages, supervision: Supervision) -> Snapshot:
    if not passages.has_terms.any():
        raise InputError(
            "no document holds a searchable word; check --text-field and --language, or add some"
        )
    return Snapshot.build(passages, teach(blank, passages, supervision))


def for_method(settings: Settings, method: str | None) -> Settings:
    """The settings, less those that were chosen for another method."""
    if method is None or method == settings.method:
        return settings
    chosen = ("rank", "basis", "gamma", "encoder", "query_prompt", "passage_prompt")
    unset: dict[str, Any] = dict.fromkeys(chosen)
    return replace(settings, method=method, boost=(), **unset)


def without_labels(settings: Settings) -> Settings:
    return replace(settings, labels=None, basis=None if settings.basis != "lsa" else "lsa")


def _settings(before: Settings, options: dict[str, Any], given: Supervision) -> Settings:
    if options.get("encoder") not in (None, before.encoder):  # Prompts belong to one encoder.
        before = replace(before, query_prompt=None, passage_prompt=None)
    if options.get("synonyms") is not None:
        options = options | {"synonyms": _synonym_rules(options["synonyms"])}
    settings = before.updated(options)
    if (given or options.get("labels") is not None) and PRESETS[
        settings.method
    ].supervision == "unused":
        raise UsageError(
            f"--method {settings.method} does not learn; use auto, hdilr or hdlr with supervision"
        )
    return settings


def _encoder_apart(options: dict[str, Any]) -> tuple[dict[str, Any], GivenEncoder | None]:
    """The options with only a name as the encoder, and the user's own code if it was that."""
    source = options.get("encoder")
    if not isinstance(source, str | os.PathLike | None):
        return options | {"encoder": name_of(source)}, GivenEncoder(source)
    if source and Path(source).is_dir():  # to be found from any folder
        source = str(Path(source).resolve())
    return options | {"encoder": source}, None


def _synonym_rules(given: Any) -> list[str]:
    """The rules themselves are stored, so the file is not needed again."""
    if isinstance(given, str | os.PathLike):
        return [rule.line() for rule in read_synonyms(Path(given).expanduser())]
    lines = list(given) if isinstance(given, Iterable) and not isinstance(given, dict) else [given]
    if not all(isinstance(line, str) for line in lines):
        raise UsageError('synonyms takes a file, or a list of rules such as ["couch, sofa"]')
    return [rule.line() for rule in parse_synonyms(lines)]
