"""Copy an index into a new version of a collection, and switch to that once it is whole."""

import os
import re
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from corpora.errors import StorageError, UsageError
from corpora.notes import log, progress
from indexer.model.model import Model
from indexer.store.store import Store
from retriever.engines.remote.entries import stored_entries
from retriever.engines.remote.published import Site


def publish_store(store: Store, site: Site, collection: str) -> str:
    """Returns the name of the new version, for which `collection` is now an alias."""
    alias = checked_name(collection)
    _keep_model(store)
    with closing(site), store.reading() as commit:
        model, size = commit.snapshot.model, commit.snapshot.size
        if (before := site.serving(alias)) is not None and not is_version(before, alias):
            raise UsageError(
                f"{alias!r} names something in {site.engine} that hdilr did not make; "
                "choose another --collection"
            )
        version = f"{alias}_hdilr_{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
        entries = stored_entries(commit)
        try:
            progress.info("Creating %s", version)
            with closing(site.create(version, commit.snapshot, entries)) as sending:
                for sent in sending:
                    progress.info("Publishing: %s of %s", f"{sent:,}", f"{size:,}")
            if (held := site.count_passages(version, model)) != size:
                raise StorageError(
                    f"{site.engine} holds {held:,} passages of the {size:,} sent, so the alias was "
                    "not switched; check its logs, and publish again"
                )
        except BaseException:
            with suppress(StorageError):  # what is left, the next publish clears
                site.drop(version)
            raise
        site.switch(alias, version)
        try:
            _clear_up(site, alias, version, before, model)
        except StorageError as error:
            log.warning(f"Published, but older collections are still there: {error}")
        if commit.manifest.changed and model.config.term_weighting == "bm25":
            log.warning(
                f"The index has changed since it learned, and {site.engine} weighs words as they "
                "were then. For the same scores in both, run `learn` and publish again."
            )
    return version


def _keep_model(store: Store) -> None:
    """Have the index keep its model through later refits, for clients that name its folder."""
    if not (store.folder and os.access(store.folder, os.W_OK)):
        return
    try:
        with store.changing() as tables:
            if file := store.manifest(tables).model_file:
                tables.put_published(file["sha256"])
                tables.commit()
    except StorageError as error:
        log.warning(f"Give clients a saved model, as the index may not keep this one: {error}")


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", name):
        raise UsageError(
            f"a collection's name is up to 100 letters, digits, '_', '.' and '-', not {name!r}"
        )
    return name


def is_version(name: str, alias: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(alias)}_hdilr_\d{{8}}_\d{{6}}_\d{{6}}", name))


def _clear_up(site: Site, alias: str, new: str, before: str | None, model: Model) -> None:
    """Drop what earlier publishes left, unless it holds documents that no index does."""
    for name, is_served in site.versions().items():
        if not is_version(name, alias) or name >= new:
            continue
        try:
            if streamed := site.count_streamed(name, model):
                log.warning(
                    f"{name} holds {streamed:,} documents that were added straight to "
                    f"{site.engine}. Add them again if you want them served; that collection "
                    "stays until you delete it."
                )
            elif name != before and not is_served:
                site.drop(name)
        except StorageError as error:
            log.warning(f"Published, but the older {name} is still there: {error}")
