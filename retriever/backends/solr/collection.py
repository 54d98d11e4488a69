"""One collection or alias, read and written under one model."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from corpora.errors import StorageError, UsageError
from retriever.backends.solr.client import Client, Parameters, SolrError
from retriever.backends.solr.schema import Fields, Schema, key_of

_BATCH_BYTES = 2 << 20
_AT_ONCE = 1000  # keys in one look-up or deletion
_WHOLE_OR_NOTHING = {"shards.tolerant": "false", "expandMacros": "false"}


class Collection:
    def __init__(self, client: Client, name: str, schema: Schema) -> None:
        self.client, self.name, self.schema = client, name, schema

    def check_model(self) -> None:
        with self._explaining():
            self.count(f"{self.schema.terms}:x")

    def select(self, parameters: Parameters) -> Any:
        with self._explaining():
            path = f"{self.name}/select"
            return self.client.read(path, {**parameters, **_WHOLE_OR_NOTHING})["response"]

    def count(self, query: str) -> int:
        return self.select({"q": query, "rows": 0})["numFound"]

    def firsts(self, ids: Iterable[str], fields: str) -> dict[str, Fields]:
        """The first passage of each document that is there, committed or not, by id."""
        found: dict[str, Fields] = {}
        for keys in _some_at_a_time([key_of(id, 0) for id in dict.fromkeys(ids)]):
            with self._explaining():
                asked = {"ids": ",".join(keys), "fl": f"id,{fields}"} | _WHOLE_OR_NOTHING
                answer = self.client.read(f"{self.name}/get", asked)
            found |= {first["id"]: first for first in answer["response"]["docs"]}
        return found

    def write(self, documents: Iterable[list[Fields]]) -> Iterator[int]:
        """Send passages in batches, and after each give the number sent so far."""
        batch: list[bytes] = []
        size = sent = 0
        for passages in documents:
            for fields in passages:
                batch.append(json.dumps(fields, separators=(",", ":")).encode())
                size, sent = size + len(batch[-1]), sent + 1
                if size >= _BATCH_BYTES:
                    self._update(b"[%b]" % b",".join(batch))
                    batch, size = [], 0
                    yield sent
        if batch:
            self._update(b"[%b]" % b",".join(batch))
            yield sent

    def delete(self, keys: Sequence[str]) -> None:
        for some in _some_at_a_time(keys):
            self._update(json.dumps({"delete": some}).encode())

    def commit(self) -> None:
        self._update(b'{"commit":{}}')

    def _update(self, body: bytes) -> None:
        with self._explaining():
            self.client.update(self.name, body)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except SolrError as error:
            if error.status in (404, 405):
                raise StorageError(
                    f"there is no collection {self.name!r} at {self.client.url}; check the URL, "
                    "or make it with `publish solr`"
                ) from None
            if error.status == 400 and re.search("(undefined|unknown) field", str(error)):
                raise StorageError(
                    f"the collection {self.name!r} was not published with this model; use the "
                    "index or saved model that it came from, or publish again"
                ) from None
            raise


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", name):
        raise UsageError(
            f"a collection's name is up to 100 letters, digits, '_', '.' and '-', not {name!r}"
        )
    return name


def _some_at_a_time(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))
