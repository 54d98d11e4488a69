"""OpenSearch's indexes and aliases, as `publish` needs them."""

from collections.abc import Iterable
from typing import Any

from corpora.errors import StorageError, UsageError
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from indexer.model.settings import whole_number
from retriever.engines.opensearch.factor_lists import FactorLists
from retriever.engines.opensearch.index_collection import STREAMED, IndexCollection
from retriever.engines.opensearch.mapping import LISTS_ID, index_definition
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.remote.entries import Entry
from retriever.engines.remote.http_client import ADMINISTERING, as_json
from retriever.engines.remote.published import Sending
from retriever.engines.remote.switching import checked_name


class AliasSite:
    engine = RestClient.engine

    def __init__(self, url: str, shards: int, replicas: int) -> None:
        self._shards = whole_number("shards", shards, 1, 1024)
        self._replicas = whole_number("replicas", replicas, 1, 64)
        self._client = RestClient(url)

    def serving(self, alias: str) -> str | None:
        found = self._client.request("GET", f"_resolve/index/{checked_alias(alias)}*")
        for kind in ("aliases", "indices", "data_streams"):
            for item in found.get(kind, ()):
                if item["name"] == alias:
                    return ",".join(item.get("indices", [alias]))
        return None

    def create(self, version: str, snapshot: Snapshot, entries: Iterable[Entry]) -> Sending:
        lists = FactorLists.learn(snapshot)
        collection = IndexCollection(self._client, version, snapshot.model, lists)
        definition = index_definition(collection.layout.key, self._shards, self._replicas)
        path = f"{version}?wait_for_active_shards=all"
        if not self._client.request("PUT", path, definition, ADMINISTERING)["shards_acknowledged"]:
            raise StorageError(
                f"OpenSearch could not start {self._replicas} copies of each shard; each copy "
                "needs a node of its own, with room on its disk"
            )
        if lists:
            lines = as_json({"index": {"_id": LISTS_ID}}), as_json({"record": lists.record})
            list(self._client.bulk(f"{version}/_bulk", [b"%b\n%b\n" % lines]))
        yield from collection.send(collection.writes(entries), through_alias=False)

    def count_passages(self, version: str, model: Model) -> int:
        """It also checks the model, since a write makes an index anew if it was deleted."""
        collection = IndexCollection(self._client, version, model)
        collection.check_model()
        return collection.count({"match_all": {}})

    def switch(self, alias: str, version: str) -> None:
        """The cluster works out what the alias meant, so two publishes cannot both stay in it."""
        actions = [
            {"remove": {"index": f"{alias}_hdilr_*", "alias": alias}},
            {"add": {"index": version, "alias": alias}},
        ]
        self._client.request("POST", "_aliases", {"actions": actions}, ADMINISTERING)

    def versions(self) -> dict[str, bool]:
        found = self._client.request("GET", "_resolve/index/*_hdilr_*")["indices"]
        return {index["name"]: bool(index.get("aliases")) for index in found}

    def count_streamed(self, version: str, model: Model) -> int:
        return IndexCollection(self._client, version, model).count(STREAMED)

    def drop(self, version: str) -> None:
        self._client.request("DELETE", version, patience=ADMINISTERING)

    def close(self) -> None:
        self._client.close()


def checked_alias(name: Any) -> str:
    if checked_name(name) != name.lower() or name.startswith("_"):
        raise UsageError(
            "in OpenSearch, a collection's name has no capitals and does not start with '_', "
            f"unlike {name!r}"
        )
    return name
