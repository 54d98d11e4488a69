"""Copy an index into a new collection, and point the alias at it once it is whole."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from corpora.errors import StorageError, UsageError
from corpora.notes import log, progress
from corpora.records import Document
from indexer.settings import whole_number
from indexer.store.sql import Tables
from indexer.store.store import Commit, Store
from retriever.backends.solr.client import Client, SolrError
from retriever.backends.solr.collection import Collection, checked_name
from retriever.backends.solr.schema import Fields, Schema

_AT_ONCE = 200  # documents read from the index
_OLDEST_SOLR = (9, 9)  # the first with RawTFSimilarityFactory, which the schema uses


def publish_store(store: Store, url: str, collection: str, shards: int, replicas: int) -> str:
    """Returns the name of the new collection, for which `collection` is now an alias."""
    alias = checked_name(collection)
    layout: dict[str, Any] = {
        "numShards": whole_number("shards", shards, 1, 1024),
        "replicationFactor": whole_number("replicas", replicas, 1, 64),
        "waitForFinalState": "true",
    }
    with closing(Client(url)) as client, store.reading() as commit:
        _check_version(client)
        before = _serving(client, alias)
        name = f"{alias}_hdilr_{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
        schema = Schema(commit.snapshot.model)
        try:
            progress.info("Creating %s", name)
            client.administer("configs", "UPLOAD", schema.configset(), name=name)
            layout |= {"collection.configName": name}
            client.administer("collections", "CREATE", name=name, **layout)
            _fill(Collection(client, name, schema), commit)
        except BaseException:
            with suppress(SolrError):  # what is left, the next publish clears
                _drop(client, name)
            raise
        client.administer("collections", "CREATEALIAS", name=alias, collections=name)
        try:
            _clear_up(client, alias, name, before, schema)
        except StorageError as error:
            log.warning(f"Published, but older collections are still there: {error}")
        if commit.manifest.changed and schema.model.config.term_weighting == "bm25":
            log.warning(
                "The index has changed since it learned, and Solr weighs words as they were "
                "then. For the same scores in both, run `learn` and publish again."
            )
    return name


def _check_version(client: Client) -> None:
    try:
        system = client.get("admin/info/system")
    except SolrError as error:
        if error.status in (403, 404):  # an account or a proxy may allow publishing but not this
            return
        raise
    version = re.match(
        r"(\d+)\.(\d+)[\d.]*", str(system.get("lucene", {}).get("solr-spec-version"))
    )
    if version and (int(version[1]), int(version[2])) < _OLDEST_SOLR:
        raise StorageError(
            f"publishing needs Solr {_OLDEST_SOLR[0]}.{_OLDEST_SOLR[1]} or later, and "
            f"{client.url} runs {version[0]}; nothing was changed"
        )


def _serving(client: Client, alias: str) -> str | None:
    """The collection behind the alias. A name that is somebody else's is refused."""
    try:
        aliases = client.get("admin/collections", action="LISTALIASES").get("aliases", {})
    except SolrError as error:
        if error.status == 400:
            raise StorageError(f"publishing needs Solr in cloud mode; {error}") from None
        raise
    serving = aliases.get(alias)
    if alias in _collections(client) or (serving and not _is_ours(serving, alias)):
        raise UsageError(
            f"{alias!r} is a collection or alias that hdilr did not make; choose another "
            "--collection"
        )
    return serving


def _fill(collection: Collection, commit: Commit) -> None:
    size = commit.snapshot.size
    for sent in collection.write(_passages(collection.schema, commit)):
        progress.info("Publishing: %s of %s", f"{sent:,}", f"{size:,}")
    collection.commit()
    if (held := collection.count("*:*")) != size:
        raise StorageError(
            f"Solr holds {held:,} passages of the {size:,} sent, so the alias was not switched; "
            "check the cluster's logs, and publish again"
        )


def _passages(schema: Schema, commit: Commit) -> Iterator[list[Fields]]:
    live = commit.snapshot.live
    for segment, rows in commit.snapshot.parts:
        numbers = np.unique(segment.numbers if live is None else segment.numbers[live[rows]])
        yield from schema.passages(segment, _documents(commit.tables, numbers))


def _documents(tables: Tables, numbers: np.ndarray) -> Iterator[tuple[int, Document]]:
    for start in range(0, len(numbers), _AT_ONCE):
        yield from tables.documents_by_number(numbers[start : start + _AT_ONCE].tolist()).items()


def _clear_up(client: Client, alias: str, new: str, before: str | None, schema: Schema) -> None:
    """Drop what earlier publishes left, unless it holds documents that no index does."""
    aliases = client.get("admin/collections", action="LISTALIASES")["aliases"]
    in_use = {before, *",".join(aliases.values()).split(",")}
    for name in _collections(client):
        if not _is_ours(name, alias) or name >= new:
            continue
        try:
            if streamed := Collection(client, name, schema).count("streamed:true"):
                log.warning(
                    f"{name} holds {streamed:,} documents that were added straight to Solr. Add "
                    "them again if you want them served; that collection stays until you delete it."
                )
            elif name not in in_use:
                _drop(client, name)
        except StorageError as error:
            log.warning(f"Published, but the older {name} is still there: {error}")


def _drop(client: Client, name: str) -> None:
    if name in _collections(client):
        client.administer("collections", "DELETE", name=name)
    client.administer("configs", "DELETE", name=name)


def _collections(client: Client) -> list[str]:
    return client.get("admin/collections", action="LIST").get("collections", [])


def _is_ours(name: str, alias: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(alias)}_hdilr_\d{{8}}_\d{{6}}_\d{{6}}", name))
