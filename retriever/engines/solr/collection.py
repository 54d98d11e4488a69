"""One collection or alias, read and written under one model."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from corpora.records import Document
from indexer.model.model import Model
from retriever.engines.remote.entries import Entry, digest, document_of, key_of, name_of
from retriever.engines.remote.http_client import HttpError, as_json, in_batches
from retriever.engines.remote.published import (
    OtherModelError,
    Row,
    Selection,
    Sending,
    another_model,
    no_collection,
    surplus_keys,
)
from retriever.engines.solr.client import Client, Parameters
from retriever.engines.solr.schema import RECORD, Fields, Schema, factor_of
from retriever.engines.solr.solr_scorer import SolrScorer
from retriever.engines.solr.syntax import all_of, any_of, filters, weighted
from retriever.query.plan import Plan

_AT_ONCE = 1000  # keys in one look-up or deletion
_EVERY_ROW = 100_000  # more than the passages of any few documents
_WHOLE_OR_NOTHING = {"shards.tolerant": "false", "expandMacros": "false", "indent": "false"}


class Collection:
    engine = Client.engine

    def __init__(self, client: Client, name: str, model: Model) -> None:
        self.client, self.name, self.model, self.schema = client, name, model, Schema(model)

    @property
    def address(self) -> str:
        return self.client.url

    def check_model(self) -> None:
        with self._explaining():
            self.count(f"{self.schema.terms}:x")
        self._look_for_evidence()

    def scorer(self, plan: Plan, selection: Selection) -> SolrScorer:
        return SolrScorer(self.select, self.schema, plan, filters(selection))

    def rows_of(self, ids: Sequence[str], selection: Selection) -> list[Row]:
        return self._rows(any_of("document", map(name_of, ids)), selection, _EVERY_ROW)

    def factors(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        """The hits for feedback may have come with theirs."""
        if missing := [row["key"] for row in rows if "feedback" not in row]:
            asked = {"q": any_of("key", missing), "fl": "key,feedback", "rows": len(missing)}
            rows = [*rows, *self.select(asked | {"distrib.singlePass": "true"})["docs"]]
        return {row["key"]: factor_of(row, self.model.width) for row in rows if "feedback" in row}

    def documents(self, names: Sequence[str]) -> Iterable[Document]:
        return map(document_of, self._firsts(names, RECORD).values())

    def passage_counts(self, ids: Sequence[str]) -> dict[str, int]:
        firsts = self._firsts(map(name_of, ids), "passages")
        return {id: first["passages"] for id, first in firsts.items()}

    def count_holding(self, terms: Sequence[str], selection: Selection) -> int:
        query = all_of(self.schema.terms, terms, [1] * len(terms)) if terms else "*:*"
        return self.select({"q": query, "fq": filters(selection), "rows": 0})["numFound"]

    def rows_holding(self, terms: Sequence[str], selection: Selection, limit: int) -> list[Row]:
        (query,) = weighted(self.schema.terms, terms, [1] * len(terms), "^=")
        return self._rows(query, selection, limit)

    def has_field(self, name: str) -> bool:
        return self.count(f"values:{digest(name)}") > 0

    def sizes(self) -> tuple[int, int]:
        return self.count("passages:[* TO *]"), self.count("*:*")

    def put(self, entries: Iterable[Entry], known: Mapping[str, int]) -> Sending:
        self._look_for_evidence()

        def marked() -> Iterator[Fields]:
            for entry in entries:
                (first, *rest), id = self.schema.passages(entry), entry.document.id
                self._delete(surplus_keys(id, len(entry.passages), known.get(id, 0)))
                yield from (first | {"streamed": True}, *rest)

        return self.write(marked())

    def remove(self, known: Mapping[str, int]) -> None:
        self._delete([key for id, held in known.items() for key in surplus_keys(id, 0, held)])
        self._commit()

    def close(self) -> None:
        self.client.close()

    def write(self, passages: Iterable[Fields]) -> Sending:
        """Send passages in batches, after each give the number sent so far, and then commit."""
        sent = 0
        for batch in in_batches(map(as_json, passages)):
            self._update(b"[%b]" % b",".join(batch))
            yield (sent := sent + len(batch))
        self._commit()

    def select(self, parameters: Parameters) -> Any:
        with self._explaining():
            path = f"{self.name}/select"
            return self.client.read(path, {**parameters, **_WHOLE_OR_NOTHING})["response"]

    def count(self, query: str) -> int:
        return self.select({"q": query, "rows": 0})["numFound"]

    def _look_for_evidence(self) -> None:
        """A collection that an earlier release published has no such field."""
        try:
            self.count("+key:none +evidence:*")
            self.schema.has_evidence = bool(self.model.config.last_stage_depth)
        except OtherModelError:
            self.schema.has_evidence = False

    def _rows(self, query: str, selection: Selection, limit: int) -> list[Row]:
        asked = {"q": query, "fl": self.schema.row, "rows": limit}
        return self.select(asked | {"fq": [*filters(selection), "-empty:true"]})["docs"]

    def _firsts(self, names: Iterable[str], fields: str) -> dict[str, Fields]:
        """The first passage of each document that is there, committed or not, by id."""
        found: dict[str, Fields] = {}
        for keys in _some_at_a_time(list(map(key_of, dict.fromkeys(names)))):
            with self._explaining():
                asked = {"ids": ",".join(keys), "fl": f"id,{fields}"} | _WHOLE_OR_NOTHING
                answer = self.client.read(f"{self.name}/get", asked)
            found |= {first["id"]: first for first in answer["response"]["docs"]}
        return found

    def _delete(self, keys: Sequence[str]) -> None:
        for some in _some_at_a_time(keys):
            self._update(as_json({"delete": some}))

    def _commit(self) -> None:
        self._update(b'{"commit":{}}')

    def _update(self, body: bytes) -> None:
        with self._explaining():
            self.client.update(self.name, body)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except HttpError as error:
            if error.status in (404, 405):
                raise no_collection(self, "solr") from None
            if error.status == 400 and re.search("(undefined|unknown) field", str(error)):
                raise another_model(self) from None
            raise


def _some_at_a_time(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))
