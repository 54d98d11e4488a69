"""JSON requests to a model at an OpenAI-compatible address."""

import json
import os
from typing import Any
from urllib.parse import urlsplit

from corpora.errors import HdilrError, UsageError
from corpora.extras import require

_CONNECT_SECONDS = 10
_TRIES_AGAIN = 4
_BACKOFF = 0.5  # seconds, which double; a Retry-After header overrules them
_PASSING = (408, 429, 500, 502, 503, 504)
_MOST_BYTES = 256 << 20  # of a reply
_MOST_CONNECTIONS = 64


class EndpointError(HdilrError):
    """`status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Endpoint:
    """`url` is the base, such as http://localhost:11434/v1. Threads may share it.

    The key is read from the environment's `key_variable`, and None sends none. No redirect is
    followed, so neither text nor key goes to an address that the user did not give.
    """

    def __init__(self, url: str, key_variable: str | None, seconds: float = 120) -> None:
        if any(sign in url for sign in "@?#"):  # No message repeats a URL before this is known.
            advice = f"; a key goes in {key_variable}" if key_variable else ""
            raise UsageError(f"a model's address takes no password and no query{advice}")
        try:
            parts = urlsplit(url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound:
            raise UsageError(f"{url!r} is no address like http://localhost:11434/v1")
        self.url, self._key_variable = url.rstrip("/"), key_variable
        self._key = os.environ.get(key_variable, "").strip() if key_variable else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{key_variable} holds a character that no key has")
        self._http, self._seconds = require("urllib3", "llm"), seconds
        self._pools: dict[int, Any] = {}

    def post(self, path: str, body: Any) -> Any:
        """The parsed reply of `path`, such as "embeddings"."""
        address = f"{self.url}/{path}"
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        options = {"headers": headers, "redirect": False, "preload_content": False}
        try:
            with self._pool().request("POST", address, body=json.dumps(body), **options) as reply:
                status, data = reply.status, reply.read(_MOST_BYTES)
        except self._http.exceptions.HTTPError as error:
            cause = self._told(str(getattr(error, "reason", None) or error))
            raise EndpointError(f"no answer from {address}: {cause}") from None
        if status != 200:
            words = self._told(data.decode(errors="replace"))
            is_refused = status in (401, 403) and self._key_variable
            advice = f"; check {self._key_variable}" if is_refused else ""
            raise EndpointError(f"{address} answered {status}: {words}{advice}", status)
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise EndpointError(f"{address} did not answer in JSON", status) from None

    def _pool(self) -> Any:
        """One for each process, since a forked worker shares its parent's sockets."""
        if (process := os.getpid()) not in self._pools:
            retries = self._http.Retry(
                _TRIES_AGAIN,
                read=1,
                allowed_methods=None,
                status_forcelist=_PASSING,
                backoff_factor=_BACKOFF,
                raise_on_status=False,
            )
            timeout = self._http.Timeout(connect=_CONNECT_SECONDS, read=self._seconds)
            self._pools[process] = self._http.PoolManager(
                maxsize=_MOST_CONNECTIONS, retries=retries, timeout=timeout
            )
        return self._pools[process]

    def _told(self, words: str) -> str:
        """Another's words as one short line, less the key if they repeat it."""
        return " ".join((words.replace(self._key, "***") if self._key else words).split())[:300]
