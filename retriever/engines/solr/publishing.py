"""SolrCloud's collections and aliases, as `publish` needs them."""

import re
from collections.abc import Iterable
from typing import Any

from corpora.errors import StorageError
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.model.settings import whole_number
from retriever.engines.remote.entries import Entry
from retriever.engines.remote.http_client import HttpError
from retriever.engines.remote.published import Sending
from retriever.engines.solr.client import Client
from retriever.engines.solr.collection import Collection

_OLDEST_SOLR = (9, 9)  # the first with RawTFSimilarityFactory, which the schema uses


class SolrSite:
    engine = Client.engine

    def __init__(self, url: str, shards: int, replicas: int) -> None:
        self._layout: dict[str, Any] = {
            "numShards": whole_number("shards", shards, 1, 1024),
            "replicationFactor": whole_number("replicas", replicas, 1, 64),
            "waitForFinalState": "true",
        }
        self._client = Client(url)

    def serving(self, alias: str) -> str | None:
        _check_version(self._client)
        try:
            aliases = self._aliases()
        except HttpError as error:
            if error.status == 400:
                raise StorageError(f"publishing needs Solr in cloud mode; {error}") from None
            raise
        return alias if alias in self._collections() else aliases.get(alias)

    def create(self, version: str, snapshot: Snapshot, entries: Iterable[Entry]) -> Sending:
        collection = Collection(self._client, version, snapshot.model)
        self._client.administer("configs", "UPLOAD", collection.schema.configset(), name=version)
        layout: dict[str, Any] = self._layout | {"collection.configName": version}
        self._client.administer("collections", "CREATE", name=version, **layout)
        passages = (fields for entry in entries for fields in collection.schema.passages(entry))
        yield from collection.write(passages)

    def count_passages(self, version: str, model: Model) -> int:
        return Collection(self._client, version, model).count("*:*")

    def switch(self, alias: str, version: str) -> None:
        self._client.administer("collections", "CREATEALIAS", name=alias, collections=version)

    def versions(self) -> dict[str, bool]:
        served = ",".join(self._aliases().values()).split(",")
        return {name: name in served for name in self._collections()}

    def count_streamed(self, version: str, model: Model) -> int:
        return Collection(self._client, version, model).count("streamed:true")

    def drop(self, version: str) -> None:
        if version in self._collections():
            self._client.administer("collections", "DELETE", name=version)
        self._client.administer("configs", "DELETE", name=version)

    def close(self) -> None:
        self._client.close()

    def _aliases(self) -> dict[str, str]:
        return self._client.get("admin/collections", action="LISTALIASES").get("aliases", {})

    def _collections(self) -> list[str]:
        return self._client.get("admin/collections", action="LIST").get("collections", [])


def _check_version(client: Client) -> None:
    try:
        system = client.get("admin/info/system")
    except HttpError as error:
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
