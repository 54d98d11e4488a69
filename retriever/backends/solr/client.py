"""HTTP to a cluster: credentials, bounded retries, and errors of one line."""

import base64
import json
import os
import re
from collections.abc import Mapping
from time import sleep
from typing import Any
from urllib.parse import urlencode, urlsplit

from corpora.errors import StorageError, UsageError
from corpora.extras import require
from corpora.notes import progress

Parameters = Mapping[str, Any]  # a list repeats its name

USER, PASSWORD, TOKEN = "HDILR_SOLR_USER", "HDILR_SOLR_PASSWORD", "HDILR_SOLR_TOKEN"
CONNECTIONS = 4

# Seconds before each new try. A person waits for a read; a write should outlast an election.
_READ_PAUSES = (0.2, 1.0)
_WRITE_PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_CONNECT_SECONDS, _READ_SECONDS, _WRITE_SECONDS = 5, 60, 600
_PASSING = (429, 500, 502, 503, 504, 510)  # 500 is also how a node reports another's death
_SOLRS_OWN = {"responseHeader", "response"}  # every answer has one
_LOST_SHARD = re.compile("no (active )?servers hosting shard|no live solrservers", re.IGNORECASE)


class SolrError(StorageError):
    """`status` is the HTTP status, or 0 if there was no answer from Solr."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """`url` is one node, or several parted by commas; the next is tried when one fails."""

    def __init__(self, url: str) -> None:
        if "@" in url:  # no message repeats a URL before this is known
            raise UsageError(f"keep credentials out of the URL; set {USER} and {PASSWORD}")
        self._nodes = [_node(address.strip()) for address in url.split(",")]
        self._current = 0
        self._headers = _authorization()
        self._http = require("urllib3", "solr")
        self._pool = self._http.PoolManager(maxsize=CONNECTIONS, retries=False)
        self.url = ",".join(self._nodes)

    def read(self, path: str, parameters: Parameters) -> Any:
        """The parameters go in the body, which has no limit like a URL's."""
        body = urlencode(parameters, doseq=True).encode()
        kind = "application/x-www-form-urlencoded"
        answer = self._send("POST", path, body, kind, _READ_PAUSES, _READ_SECONDS)
        if answer.get("responseHeader", {}).get("partialResults"):
            raise SolrError("Solr could give only part of the answer; check the cluster's health")
        return answer

    def get(self, path: str, **parameters: Any) -> Any:
        path = f"{path}?{urlencode(parameters)}"
        return self._send("GET", path, None, "application/json", _READ_PAUSES, _READ_SECONDS)

    def update(self, collection: str, body: bytes) -> None:
        """Every update names its keys, so to send it twice does no harm."""
        path = f"{collection}/update"
        self._send("POST", path, body, "application/json", _WRITE_PAUSES, _WRITE_SECONDS)

    def administer(self, what: str, action: str, body: bytes = b"", **parameters: Any) -> None:
        """Tried once: the cluster may go on with an action whose answer was lost."""
        path = f"admin/{what}?{urlencode({'action': action} | parameters)}"
        answer = self._send("POST", path, body, "application/octet-stream", None, _WRITE_SECONDS)
        if cause := _failure(answer):
            raise SolrError(f"Solr could not {action.lower()}: {self._told(cause)}")

    def close(self) -> None:
        self._pool.clear()

    def _send(
        self,
        method: str,
        path: str,
        body: bytes | None,
        kind: str,
        pauses: tuple[float, ...] | None,
        seconds: float,
    ) -> Any:
        """Try every node, then pause, then try them again. With no `pauses`, try just once."""
        others = [0.0] * (len(self._nodes) - 1)
        waits = [] if pauses is None else [*others, *(w for p in pauses for w in (p, *others))]
        while True:
            place = self._current
            try:
                return self._once(self._nodes[place], method, path, body, kind, seconds)
            except SolrError as error:
                if not waits or error.status not in (0, *_PASSING):
                    raise
                if pauses is _WRITE_PAUSES:
                    progress.info("Trying again: %s", error)
            self._current = (place + 1) % len(self._nodes)
            sleep(waits.pop(0))

    def _once(
        self, node: str, method: str, path: str, body: bytes | None, kind: str, seconds: float
    ) -> Any:
        try:
            response = self._pool.request(
                method,
                f"{node}/{path}",
                body=body,
                headers=self._headers | {"Content-Type": kind},
                timeout=self._http.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                redirect=False,  # the credentials are for this address alone
            )
        except self._http.exceptions.HTTPError as error:
            reason = getattr(error.__cause__, "strerror", None) or error
            raise SolrError(f"cannot reach Solr at {node}: {self._told(reason)}") from None
        try:
            answer = json.loads(response.data)
        except ValueError:
            answer = None
        if response.status == 200 and isinstance(answer, dict) and answer.keys() & _SOLRS_OWN:
            return answer
        raise SolrError(self._explained(node, response.status, answer), response.status)

    def _explained(self, node: str, status: int, answer: Any) -> str:
        if status in (401, 403):
            fault = "refused the credentials in" if self._headers else "wants credentials; set"
            return f"Solr at {node} {fault} {USER} and {PASSWORD}, or {TOKEN} (HTTP {status})"
        error = answer.get("error") if isinstance(answer, dict) else None
        if cause := _failure(answer):  # the error's own message says only that something failed
            return f"Solr at {node} answered HTTP {status}: {self._told(cause)}"
        if not isinstance(error, dict):
            return f"{node} answered HTTP {status}, and not as Solr does; check the URL"
        reason = self._told(error.get("msg") or "no reason given")
        if _LOST_SHARD.search(reason):
            return (
                "a shard has no live replica, so the answer would be partial; start its node, "
                f"or publish with --replicas 2 (Solr: {reason})"
            )
        return f"Solr at {node} answered HTTP {status}: {reason}"

    def _told(self, words: object) -> str:
        """Another's words as one short line, less any credentials that they repeat."""
        text = str(words)
        sent = self._headers.get("Authorization", "").partition(" ")[2]
        for secret in filter(None, (sent, os.environ.get(PASSWORD))):
            text = text.replace(secret, "***")
        text = " ".join(text.split())
        # Java puts the root cause last.
        return text if len(text) <= 500 else f"{text[:200]} … {text[-300:]}"


def _failure(answer: Any) -> str:
    """Why an action failed on the nodes, which Solr reports apart from its error."""
    failure = answer.get("failure") if isinstance(answer, dict) else None
    if isinstance(failure, dict):
        return "; ".join(dict.fromkeys(map(str, failure.values())))
    return str(failure or "")


def _node(address: str) -> str:
    try:
        parts = urlsplit(address)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or parts.query:
        raise UsageError("Solr's URL must look like http://localhost:8983/solr")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/solr'}"


def _authorization() -> dict[str, str]:
    user, password, token = (os.environ.get(name, "") for name in (USER, PASSWORD, TOKEN))
    if token and (user or password):
        raise UsageError(f"set either {TOKEN}, or {USER} and {PASSWORD}, not both")
    if bool(user) != bool(password):
        raise UsageError(f"set both {USER} and {PASSWORD}")
    if user:
        pair = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
        return {"Authorization": f"Basic {pair}"}
    if token and not re.fullmatch("[!-~]+", token.strip()):
        raise UsageError(f"{TOKEN} holds a character that no token has")
    return {"Authorization": f"Bearer {token.strip()}"} if token else {}
