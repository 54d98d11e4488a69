"""HTTP to a cluster: credentials, bounded retries, and errors of one line."""

import base64
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import sleep
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from corpora.errors import StorageError, UsageError
from corpora.extras import require
from corpora.notes import progress
from retriever.engines.remote.published import CONNECTIONS

JSON = "application/json"

_BATCH_BYTES = 2 << 20
_CONNECT_SECONDS = 5
_PASSING = (0, 429, 500, 502, 503, 504, 510)  # 500 is also how a node reports another's death
# A managed service's gateway gives these in words of its own.
_GATEWAY_CAUSES = {
    413: "the request is larger than it accepts; raise its limit, or index with --split",
    429: "it has too many requests; try again later, or give the cluster more capacity",
}


class Patience(NamedTuple):
    pauses: tuple[float, ...] | None  # the seconds before each new try; None for a single try
    seconds: float  # to wait for an answer
    passing: tuple[int, ...] = _PASSING  # the statuses that are worth a new try


# A person waits for a read, and a write should outlast an election. A change to the cluster itself
# is tried once, since the cluster may go on with an action whose answer was lost.
READING = Patience((0.2, 1.0), 60)
WRITING = Patience((0.5, 1.0, 2.0, 4.0, 8.0, 16.0), 600)
ADMINISTERING = Patience(None, 600)
# A second try would skip a page whose answer was lost. A request that was turned away read none.
SCROLLING = Patience(WRITING.pauses, 600, passing=(429,))


class HttpError(StorageError):
    """`status` is the HTTP status, or 0 if there was no answer from the engine."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class HttpClient(ABC):
    """`url` is one node, or several parted by commas; the next is tried when one fails."""

    engine: ClassVar[str]  # it also names the extra, and the variables that hold credentials
    example: ClassVar[str]  # of a URL, whose path is used if none is given

    def __init__(self, url: str) -> None:
        self._user, self._password, self._token, self._api_key, self._ca_file = (
            f"HDILR_{self.engine.upper()}_{name}"
            for name in ("USER", "PASSWORD", "TOKEN", "API_KEY", "CA_FILE")
        )
        self._authorities = os.environ.get(self._ca_file) or None
        if self._authorities and not Path(self._authorities).is_file():
            raise UsageError(f"{self._ca_file} names {self._authorities}, which is not a file")
        if "@" in url:  # no message repeats a URL before this is known
            raise UsageError(
                f"keep credentials out of the URL; set {self._user} and {self._password}"
            )
        self._nodes = [self._node(address.strip()) for address in url.split(",")]
        self._current = 0
        self._headers = self._authorization()
        self._http = require("urllib3", self.engine.lower())
        self._pools: dict[int, Any] = {}
        self.url = ",".join(self._nodes)

    @property
    def _pool(self) -> Any:
        """One for each process, since a forked worker shares its parent's sockets."""
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = self._http.PoolManager(
                maxsize=CONNECTIONS, retries=False, ca_certs=self._authorities
            )
        return self._pools[process]

    @abstractmethod
    def is_own(self, answer: Any) -> bool:
        """Whether the body of a successful answer is such as this engine gives."""

    @abstractmethod
    def explained(self, node: str, status: int, answer: Any) -> str | None:
        """The failure in words, or None if the answer is not such as this engine gives."""

    def outcome(self, status: int, answer: Any) -> tuple[int, Any]:
        """The status and the body that count, for an engine that may fail inside a success."""
        return status, answer

    def send(
        self, method: str, path: str, body: bytes | None, patience: Patience, kind: str = JSON
    ) -> Any:
        """Try every node, then pause, then try them again."""
        others, pauses = [0.0] * (len(self._nodes) - 1), patience.pauses
        waits = [] if pauses is None else [*others, *(w for p in pauses for w in (p, *others))]
        while True:
            place = self._current
            try:
                return self._once(self._nodes[place], method, path, body, kind, patience.seconds)
            except HttpError as error:
                if not waits or error.status not in patience.passing:
                    raise
                if patience is WRITING:
                    progress.info("Trying again: %s", error)
            self._current = (place + 1) % len(self._nodes)
            sleep(waits.pop(0))

    def told(self, words: object) -> str:
        """Another's words as one short line, less any credentials that they repeat."""
        text = str(words)
        sent = self._headers.get("Authorization", "").partition(" ")[2]
        for secret in filter(None, (sent, os.environ.get(self._password))):
            text = text.replace(secret, "***")
        text = " ".join(text.split())
        # Java puts the root cause last.
        return text if len(text) <= 500 else f"{text[:200]} … {text[-300:]}"

    def close(self) -> None:
        self._pool.clear()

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
            message = f"cannot reach {self.engine} at {node}: {self.told(reason)}"
            if "CERTIFICATE_VERIFY_FAILED" in message:
                message += f"; to trust a private authority, name its PEM file in {self._ca_file}"
            raise HttpError(message) from None
        try:
            answer = json.loads(response.data)
        except ValueError:
            answer = None
        status, answer = self.outcome(response.status, answer)
        if status == 200 and self.is_own(answer):
            return answer
        explanation = self.explained(node, status, answer)
        if not explanation and status in _GATEWAY_CAUSES:
            words = self.told(response.data.decode(errors="replace"))
            cause = f"{_GATEWAY_CAUSES[status]} ({words or 'no reason given'})"
            explanation = f"{self.engine} at {node} answered HTTP {status}: {cause}"
        if status == 401 or (status == 403 and not explanation):  # a read-only index gives 403 too
            fault = "refused the credentials in" if self._headers else "wants credentials; set"
            names = f"{self._user} and {self._password}, or {self._token}, or {self._api_key}"
            raise HttpError(f"{self.engine} at {node} {fault} {names} (HTTP {status})", status)
        foreign = f"{node} answered HTTP {status}, and not as {self.engine} does; check the URL"
        raise HttpError(explanation or foreign, status)

    def _node(self, address: str) -> str:
        try:
            parts = urlsplit(address)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or parts.query:
            raise UsageError(f"{self.engine}'s URL must look like {self.example}")
        path = parts.path.rstrip("/") or urlsplit(self.example).path
        return f"{parts.scheme}://{parts.netloc}{path}"

    def _authorization(self) -> dict[str, str]:
        names = self._user, self._password, self._token, self._api_key
        user, password, token, key = (os.environ.get(name, "") for name in names)
        if sum(map(bool, (user or password, token, key))) > 1:
            raise UsageError(
                f"set either {self._token}, or {self._user} and {self._password}, or "
                f"{self._api_key}, and not two of these"
            )
        if bool(user) != bool(password):
            raise UsageError(f"set both {self._user} and {self._password}")
        if user:
            pair = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
            return {"Authorization": f"Basic {pair}"}
        name, scheme = (self._api_key, "ApiKey") if key else (self._token, "Bearer")
        if (secret := key or token) and not re.fullmatch("[!-~]+", secret.strip()):
            raise UsageError(f"{name} holds a character that no token has")
        return {"Authorization": f"{scheme} {secret.strip()}"} if secret else {}


def as_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def in_batches(items: Iterable[bytes]) -> Iterator[list[bytes]]:
    """As many items as are worth a request, at a time."""
    batch: list[bytes] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
