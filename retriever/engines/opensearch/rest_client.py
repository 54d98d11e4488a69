"""OpenSearch's requests, and its ways of reporting a failure or half an answer."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from retriever.engines.remote.http_client import (
    READING,
    WRITING,
    HttpClient,
    HttpError,
    Patience,
    as_json,
    in_batches,
)

_OWN = {"hits", "items", "acknowledged", "_shards", "indices", "succeeded"}  # every answer has one
_LOST_SHARD = re.compile("missing shards|no_shard_available|unavailable_shards|all shards failed$")
_PARTIAL = (
    "a shard has no live copy or did not answer, so the answer would be partial; start its node, "
    "or keep more replicas"
)


class RestClient(HttpClient):
    engine, example = "OpenSearch", "http://localhost:9200"

    def request(
        self, method: str, path: str, body: Any = None, patience: Patience = READING
    ) -> Any:
        answer = self.send(method, path, None if body is None else as_json(body), patience)
        shards = answer.get("_shards", {})
        if "hits" in answer and (answer["timed_out"] or shards["successful"] < shards["total"]):
            raise HttpError(_PARTIAL)
        return answer

    def search(self, index: str, body: dict[str, Any]) -> Any:
        path = f"{index}/_search?allow_partial_search_results=false"
        return self.request("POST", path, body)["hits"]

    def bulk(self, path: str, actions: Iterable[bytes]) -> Iterator[int]:
        """After each batch, it gives the number of actions so far. To repeat one does no harm."""
        sent = 0
        for batch in in_batches(actions):
            self.send("POST", path, b"".join(batch), WRITING, "application/x-ndjson")
            yield (sent := sent + len(batch))

    def outcome(self, status: int, answer: Any) -> tuple[int, Any]:
        """A bulk request succeeds even if its items fail. The first of those is its failure."""
        if status == 200 and self.is_own(answer) and answer.get("errors"):
            results = (result for item in answer["items"] for result in item.values())
            failed = next(result for result in results if "error" in result)
            return failed["status"], failed
        return status, answer

    def is_own(self, answer: Any) -> bool:
        return isinstance(answer, dict) and bool(answer.keys() & _OWN)

    def explained(self, node: str, status: int, answer: Any) -> str | None:
        error = answer.get("error") if isinstance(answer, dict) else None
        if not isinstance(error, dict):
            return None
        reason = self.told("; ".join(dict.fromkeys(_reasons(error))))
        if _LOST_SHARD.search(reason):
            return f"{_PARTIAL} (OpenSearch: {reason})"
        return f"OpenSearch at {node} answered HTTP {status}: {reason}"


def _reasons(error: dict[str, Any]) -> Iterator[str]:
    """From the general to the particular."""
    yield f"{error.get('type')}: {error.get('reason') or ''}"
    for cause in (*error.get("root_cause", ())[:1], error.get("caused_by")):
        if cause:
            yield from _reasons(cause)
