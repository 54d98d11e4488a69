"""Solr's kinds of request, and its ways of reporting a failure."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from retriever.engines.remote.http_client import (
    ADMINISTERING,
    READING,
    WRITING,
    HttpClient,
    HttpError,
)

Parameters = Mapping[str, Any]  # a list repeats its name

_SOLRS_OWN = {"responseHeader", "response"}  # every answer has one
_LOST_SHARD = re.compile("no (active )?servers hosting shard|no live solrservers", re.IGNORECASE)


class Client(HttpClient):
    engine, example = "Solr", "http://localhost:8983/solr"

    def read(self, path: str, parameters: Parameters) -> Any:
        """The parameters go in the body, which has no limit like a URL's."""
        body = urlencode(parameters, doseq=True).encode()
        kind = "application/x-www-form-urlencoded"
        answer = self.send("POST", path, body, READING, kind)
        if answer.get("responseHeader", {}).get("partialResults"):
            raise HttpError("Solr could give only part of the answer; check the cluster's health")
        return answer

    def get(self, path: str, **parameters: Any) -> Any:
        return self.send("GET", f"{path}?{urlencode(parameters)}", None, READING)

    def update(self, collection: str, body: bytes) -> None:
        """Every update names its keys, so to send it twice does no harm."""
        self.send("POST", f"{collection}/update", body, WRITING)

    def administer(self, what: str, action: str, body: bytes = b"", **parameters: Any) -> None:
        path = f"admin/{what}?{urlencode({'action': action} | parameters)}"
        answer = self.send("POST", path, body, ADMINISTERING, "application/octet-stream")
        if cause := _failure(answer):
            raise HttpError(f"Solr could not {action.lower()}: {self.told(cause)}")

    def is_own(self, answer: Any) -> bool:
        return isinstance(answer, dict) and bool(answer.keys() & _SOLRS_OWN)

    def explained(self, node: str, status: int, answer: Any) -> str | None:
        error = answer.get("error") if isinstance(answer, dict) else None
        if cause := _failure(answer):  # the error's own message says only that something failed
            return f"Solr at {node} answered HTTP {status}: {self.told(cause)}"
        if not isinstance(error, dict):
            return None
        reason = self.told(error.get("msg") or "no reason given")
        if _LOST_SHARD.search(reason):
            return (
                "a shard has no live replica, so the answer would be partial; start its node, "
                f"or publish with --replicas 2 (Solr: {reason})"
            )
        return f"Solr at {node} answered HTTP {status}: {reason}"


def _failure(answer: Any) -> str:
    """Why an action failed on the nodes, which Solr reports apart from its error."""
    failure = answer.get("failure") if isinstance(answer, dict) else None
    if isinstance(failure, dict):
        return "; ".join(dict.fromkeys(map(str, failure.values())))
    return str(failure or "")
