"""Encoders and rerankers that run at an address, behind /embeddings and /rerank."""

import ipaddress
import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from corpora.errors import UsageError
from indexer.encoders.encoder import EncoderIdentity, ModelError, check_probe, probe_of
from indexer.encoders.endpoint import Endpoint, EndpointError
from indexer.encoders.function import FunctionEncoder

_BATCH = 32  # texts in a request, which the strictest of the usual servers allows
_SECONDS = 60
_TRUSTED_SECONDS = 60  # after which an encoder is asked again whether it is the same model
_TOO_LONG = re.compile(r"too (large|long)|context (length|size)|less than \d+ tokens", re.I)
_SHORTEST_CUT = 200  # characters


class Address(NamedTuple):
    url: str
    role: str  # "encoder" or "reranker"
    is_given: bool  # by the user, and not only by an index


def chosen_address(role: str, given: str | None, stored: str | None) -> Address | None:
    """An index may come from anyone. So its own address gets no key, and only on this machine
    does it get any text."""
    if not isinstance(given, str | None):
        raise UsageError(f"{role}_url takes an address, as a string, not {type(given).__name__}")
    if url := given or (stored and os.environ.get(f"HDILR_{role.upper()}_URL")):
        return Address(url, role, is_given=True)
    if not stored:
        return None
    Endpoint(stored, None)  # This refuses what is no address.
    if not _is_this_machine(urlsplit(stored).hostname or ""):
        raise ModelError(
            f"this index's {role} runs at {stored!r}, and text goes only to an address that you "
            f"give; to use that one, {_how_to_give(role)}"
        )
    return Address(stored, role, is_given=False)


def _is_this_machine(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _how_to_give(role: str) -> str:
    return f"give it as --{role}-url, {role}_url= or HDILR_{role.upper()}_URL"


class RemoteModel:
    def __init__(self, name: Any, address: Address) -> None:
        if not isinstance(name, str):
            raise UsageError(f"with an address, {address.role} is the model's name there")
        key_variable = f"HDILR_{address.role.upper()}_API_KEY" if address.is_given else None
        self._name, self._address = name, address
        self._endpoint = Endpoint(address.url, key_variable, _SECONDS)

    def embed(self, texts: Sequence[str]) -> list:
        """A blank text gets a vector of zeros, as some servers refuse one."""

        def ask(some: Sequence[str]) -> list:
            reply = self._post("embeddings", {"input": some, "encoding_format": "float"})
            return self._in_order(reply, "data", "embedding", len(some))

        places = [place for place, text in enumerate(texts) if text.strip()]
        vectors = _in_batches(ask, [texts[place] for place in places] or ["."])
        by_place = dict(zip(places, vectors, strict=False))
        zeros = [0.0] * np.size(vectors[0])
        return [by_place.get(place, zeros) for place in range(len(texts))]

    def rerank(self, query: str, texts: Sequence[str]) -> list:
        def ask(some: Sequence[str]) -> list:
            reply = self._post("rerank", {"query": query, "documents": some, "top_n": len(some)})
            return self._in_order(reply, "results", "relevance_score", len(some))

        return _in_batches(ask, texts)

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        role = self._address.role
        try:
            return self._endpoint.post(path, {"model": self._name, **body})
        except EndpointError as error:
            message = f"the {role} {self._name} failed: {error}"
            if error.status in (401, 403) and not self._address.is_given:
                message += "; no key goes to an address that only an index names, so "
                message += _how_to_give(role)
            raise EndpointError(message, error.status) from None

    def _in_order(self, reply: Any, key: str, value: str, count: int) -> list:
        try:
            by_index = {item["index"]: item[value] for item in reply[key]}
            return [by_index[index] for index in range(count)]
        except (KeyError, TypeError):
            raise EndpointError(
                f"the {self._address.role} {self._name} at {self._endpoint.url} did not answer "
                f"with {key!r} that hold an index and {value!r} for each text"
            ) from None


def _in_batches(ask: Callable[[Sequence[str]], list], texts: Sequence[str]) -> list:
    batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
    return [answer for batch in batches for answer in _cut_to_fit(ask, batch)]


def _cut_to_fit(ask: Callable[[Sequence[str]], list], texts: Sequence[str]) -> list:
    """A local model cuts a text off at its limit, where many servers refuse the whole batch."""
    try:
        return ask(texts)
    except EndpointError as error:
        is_too_long = error.status == 413 or (error.status != 429 and _TOO_LONG.search(str(error)))
        if not is_too_long or sum(map(len, texts)) < _SHORTEST_CUT:
            raise
    if half := len(texts) // 2:
        return _cut_to_fit(ask, texts[:half]) + _cut_to_fit(ask, texts[half:])
    return _cut_to_fit(ask, [texts[0][: len(texts[0]) * 3 // 4]])


class RemoteEncoder:
    """An `Encoder`. The model behind an address can be swapped at any time, so it is watched."""

    def __init__(
        self, name: str, address: Address, prompts: tuple[str, str], dimension: int | None
    ) -> None:
        embed = RemoteModel(name, address).embed
        self._encoder = FunctionEncoder(embed, *prompts, dimension, name=name)
        self.identity: EncoderIdentity = self._encoder.identity
        self.dimension, self._checked_at = self.identity.dimension, time.monotonic()

    def encode(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        if time.monotonic() - self._checked_at > _TRUSTED_SECONDS:
            check_probe(self.identity.name, probe_of(self._encoder), self.identity.probe)
            self._checked_at = time.monotonic()
        return self._encoder.encode(texts, query=query)
