"""From the options of `index` and `learn`, and those that an index has stored, to its settings."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from corpora.decoding import check_encoding
from corpora.errors import UsageError
from corpora.globs import Globs
from corpora.notes import log
from corpora.synonyms import parse_synonyms, read_synonyms
from indexer.encoders import EncoderIdentity
from indexer.encoders.function import name_of
from indexer.encoders.given import CODE_MARK, GivenModels
from indexer.model.blank import without_encoder
from indexer.model.presets import PRESETS
from indexer.model.settings import Settings
from indexer.model.supervision import Supervision
from indexer.store.manifest import Manifest

_FIXED = (
    *("language", "stemmer", "split", "id_field", "title_field", "text_field", "skip_field"),
    *("include", "exclude", "no_ignore", "encoding", "vectors", "list_field"),
)


def settings_for_build(
    last: Manifest | None, is_again: bool, options: dict[str, Any], given: Supervision
) -> Settings:
    """What was left out of the `last` index stays out. If it `is_again`, all its options stay."""
    before = Settings()
    if last:
        stored, encoder = last.model["settings"], last.model.get("encoder")
        names = asdict(before) if is_again else ("exclude", "skip_field")
        before = Settings(**{name: stored[name] for name in names if name in stored})
        if encoder and not EncoderIdentity(**encoder).has_name:
            before = without_encoder(before)
        if str(before.reranker).endswith(CODE_MARK) and options["reranker"] is None:
            log.warning(f"The old index's reranker, {before.reranker}, is code, and is not kept.")
            before = replace(before, reranker=None)
        if options.get("language") not in (None, before.language):
            before = replace(before, stemmer=None)
        before = for_method(before, options.get("method"))
    defaults = vars(Settings())
    if kept := [n for n, v in vars(before).items() if v != defaults[n] and options.get(n) is None]:
        listed = ", ".join(f"--{name.replace('_', '-')}" for name in kept)
        log.info(f"Kept from the old index: {listed}. `--fresh` starts from the defaults.")
    settings = _updated(before, options, given)
    Globs(settings.include, settings.exclude)  # These two fail before anything is written.
    if settings.encoding is not None:
        check_encoding(settings.encoding)
    return settings


def settings_for_learning(
    stored: Settings, options: dict[str, Any], given: Supervision, *, forget: bool
) -> Settings:
    for name in _FIXED:
        if options.get(name) is not None:
            raise UsageError(f"{name} is fixed when an index is built; run `index` to change it")
    before = without_labels(stored) if forget else stored
    return _updated(for_method(before, options.get("method")), options, given)


def for_method(settings: Settings, method: str | None) -> Settings:
    """The settings, less those that were chosen for another method."""
    if method is None or method == settings.method:
        return settings
    unset: dict[str, Any] = dict.fromkeys(("rank", "basis", "gamma", "reranker", "reranker_url"))
    return replace(without_encoder(settings), method=method, boost=(), **unset)


def without_labels(settings: Settings) -> Settings:
    return replace(settings, labels=None, basis=None if settings.basis != "lsa" else "lsa")


def _updated(before: Settings, options: dict[str, Any], given: Supervision) -> Settings:
    if options.get("encoder") not in (None, before.encoder):  # Its prompts and address go too.
        before = without_encoder(before)
    if options.get("reranker") not in (None, before.reranker):
        before = replace(before, reranker_url=None)
    if options.get("synonyms") is not None:
        encoding = options.get("encoding") or before.encoding
        options = options | {"synonyms": _synonym_rules(options["synonyms"], encoding)}
    settings = before.updated(options)
    supervision = PRESETS[settings.method].supervision
    if (given or options.get("labels") is not None) and supervision == "unused":
        raise UsageError(
            f"--method {settings.method} does not learn; use auto, hdilr or hdlr with supervision"
        )
    if given.unplaced and supervision == "required":
        raise UsageError(f"--written works with --method auto, not with {settings.method}")
    return settings


def models_apart(options: dict[str, Any]) -> tuple[dict[str, Any], GivenModels]:
    """The options with only names for the encoder and the reranker, and what cannot be stored."""
    names, given = {}, []
    for role, mark in (("encoder", ""), ("reranker", CODE_MARK)):
        source, url = options.get(role), options.get(f"{role}_url")
        is_code = not isinstance(source, str | os.PathLike | None)
        given += [source if is_code else None, url or None]
        if is_code:
            source = name_of(source) + mark
        elif source and not url and Path(source).is_dir():  # to be found from any folder
            source = Path(source).resolve()
        names[role] = source and os.fspath(source)
    return options | names, GivenModels.of(*given)


def _synonym_rules(given: Any, encoding: str | None) -> list[str]:
    """The rules themselves are stored, so the file is not needed again."""
    if isinstance(given, str | os.PathLike):
        return [rule.line() for rule in read_synonyms(Path(given).expanduser(), encoding)]
    lines = list(given) if isinstance(given, Iterable) and not isinstance(given, dict) else [given]
    if not all(isinstance(line, str) for line in lines):
        raise UsageError('synonyms takes a file, or a list of rules such as ["couch, sofa"]')
    return [rule.line() for rule in parse_synonyms(lines)]
