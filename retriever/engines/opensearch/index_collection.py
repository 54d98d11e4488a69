"""One index or alias in OpenSearch, read and written under one model."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from time import monotonic

import numpy as np

from corpora.records import Document
from indexer.model.model import Model
from retriever.engines.opensearch.factor_lists import FactorLists
from retriever.engines.opensearch.index_scorer import IndexScorer
from retriever.engines.opensearch.mapping import (
    LISTS_ID,
    Json,
    Layout,
    factor_from,
    holding,
    layout_of,
    mark_of,
    needing,
    passing,
    row_fields,
    sources,
)
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.remote.entries import Entry, document_of, key_of, name_of, rows_in
from retriever.engines.remote.filter_labels import in_documents, label_tests, with_field
from retriever.engines.remote.http_client import WRITING, HttpError, as_json
from retriever.engines.remote.published import (
    OtherModelError,
    Row,
    Selection,
    Sending,
    another_model,
    no_collection,
    surplus_keys,
)
from retriever.query.plan import Plan

STREAMED = {"term": {"streamed": True}}

_RECOUNT_SECONDS = 10  # Others may be adding documents.
_EVERY_ROW = 100_000  # more than the passages of any few documents
_LISTS = {"ids": {"values": [LISTS_ID]}}
_ANY = {"query": {"match_all": {}}, "size": 1}
_UNMAPPED = re.compile("is not mapped on|No mapping found for|strict_dynamic_mapping")


class IndexCollection:
    engine = RestClient.engine

    def __init__(
        self, client: RestClient, name: str, model: Model, lists: FactorLists | None = None
    ) -> None:
        self.name, self.model, self._client, self._mark = name, model, client, mark_of(model)
        self.layout = layout_of(self._mark, lists)
        self._counted_at = -math.inf

    @property
    def address(self) -> str:
        return self._client.url

    def check_model(self) -> None:
        """It also reads the lists and the size of the version that is served now."""
        with self._explaining():
            answer = self._client.request("POST", f"{self.name}/_search", {"query": _LISTS})
        found, shards = answer["hits"]["hits"], answer["_shards"]["total"]
        lists = FactorLists.of(found[0]["_source"]["record"]) if found else None
        layout = layout_of(self._mark, lists)
        try:
            self._search(layout, _ANY)
        except OtherModelError:
            self._search(layout := layout._replace(has_evidence=False), _ANY)
        self.layout, self._counted_at = layout._replace(shards=shards), -math.inf
        self._count_again()

    def scorer(self, plan: Plan, selection: Selection) -> IndexScorer:
        self._count_again()
        return IndexScorer(self.model, self._ask, self.count, plan, selection)

    def rows_of(self, ids: Sequence[str], selection: Selection) -> list[Row]:
        tests = map(passing, [in_documents(ids), *label_tests(selection)])
        return self._find({"bool": {"filter": [*tests, {"term": {"empty": False}}]}}, _EVERY_ROW)

    def factors(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        keys = [row["key"] for row in rows]
        found = self._find({"ids": {"values": keys}}, len(keys), ["factor"])
        return {row["key"]: row["vector"] for row in found if "vector" in row}

    def documents(self, names: Sequence[str]) -> Iterable[Document]:
        return (document_of(row["record"]) for row in self._firsts(names, [], with_record=True))

    def passage_counts(self, ids: Sequence[str]) -> dict[str, int]:
        firsts = self._firsts(list(map(name_of, ids)), ["id", "passages"])
        return {row["id"]: row["passages"] for row in firsts}

    def count_holding(self, terms: Sequence[str], selection: Selection) -> int:
        tests = [*map(holding, terms), *map(passing, label_tests(selection))]
        return self.count({"bool": {"filter": tests}})

    def rows_holding(self, terms: Sequence[str], selection: Selection, limit: int) -> list[Row]:
        tests = [{"bool": {"should": list(map(holding, terms))}}]
        tests += map(passing, label_tests(selection))
        return self._find({"bool": {"filter": tests}}, limit)

    def has_field(self, name: str) -> bool:
        return self.count(passing(with_field(name))) > 0

    def sizes(self) -> tuple[int, int]:
        return self.count({"exists": {"field": "passages"}}), self.count({"match_all": {}})

    def put(self, entries: Iterable[Entry], known: Mapping[str, int]) -> Sending:
        yield from self.send(self.writes(entries, known), through_alias=True)
        self._counted_at = -math.inf

    def remove(self, known: Mapping[str, int]) -> None:
        keys = (key for id, held in known.items() for key in surplus_keys(id, 0, held))
        deque(self.send(map(_deletion, keys), through_alias=True), maxlen=0)

    def close(self) -> None:
        self._client.close()

    def count(self, query: Json) -> int:
        """It does not check the model, so it also serves for older versions."""
        with self._explaining():
            query = {"bool": {"filter": query, "must_not": _LISTS}}
            body = {"query": query, "size": 0, "track_total_hits": True}
            return self._client.search(self.name, body)["total"]["value"]

    def writes(
        self, entries: Iterable[Entry], known: Mapping[str, int] | None = None
    ) -> Iterator[bytes]:
        """Only streamed documents may be `known`."""
        layout = self.layout
        for passages in sources(self.model, entries, layout):
            passages[0]["streamed"] = known is not None
            id = passages[0]["id"]
            yield from map(_deletion, surplus_keys(id, len(passages), (known or {}).get(id, 0)))
            for source in passages:
                yield b"%b\n%b\n" % (
                    as_json({"index": {"_id": source[layout.key]}}),
                    as_json(source),
                )

    def send(self, actions: Iterable[bytes], *, through_alias: bool) -> Sending:
        """If an alias has gone, a write must fail, and not make an index of that name."""
        path = f"{self.name}/_bulk?require_alias={str(through_alias).lower()}"
        with self._explaining():
            yield from self._client.bulk(path, actions)
            self._client.request("POST", f"{self.name}/_refresh", patience=WRITING)

    def _count_again(self) -> None:
        if self.layout.lists and monotonic() > self._counted_at + _RECOUNT_SECONDS:
            size, streamed = self.count({"match_all": {}}), self.count(STREAMED)
            self.layout = self.layout._replace(size=size, has_streamed=streamed > 0)
            self._counted_at = monotonic()

    def _firsts(
        self, names: Sequence[str], fields: list[str], *, with_record: bool = False
    ) -> list[Row]:
        body = {"query": {"ids": {"values": list(map(key_of, names))}}, "size": len(names)}
        return self._ask(lambda _: body | {"docvalue_fields": fields, "_source": with_record})

    def _find(self, query: Json, size: int, fields: list[str] | None = None) -> list[Row]:
        def body(layout: Layout) -> Json:
            wanted = [layout.key, *(fields or row_fields(self.model))]
            return {"query": query, "size": size, "docvalue_fields": wanted}

        return sorted(self._ask(body), key=itemgetter("key"))

    def _ask(self, body: Callable[[Layout], Json]) -> list[Row]:
        """Each row has its "score", and whatever fields the body asks for."""
        try:
            hits = self._search(layout := self.layout, body(layout))
        except OtherModelError:  # The same model may have been published again, with new lists.
            self.check_model()
            hits = self._search(layout := self.layout, body(layout))
        rows = []
        for hit in hits:
            fields = hit.get("fields", {}).items()
            row = {name: values if values[1:] else values[0] for name, values in fields}
            row.update(hit.get("_source", ()), score=hit["_score"], key=row.pop(layout.key, None))
            if "factor" in row:
                row["vector"] = factor_from(row.pop("factor"))
            rows.append(row)
        if rows and "evidence" in rows[0]:
            each = rows_in(row.pop("evidence") for row in rows)
            return [row | own for row, own in zip(rows, each, strict=True)]
        return rows

    def _search(self, layout: Layout, body: Json) -> list[Json]:
        needed = [layout.key, *["evidence"] * layout.has_evidence]
        query = {"bool": {"must": body["query"], "must_not": list(map(needing, needed))}}
        body = body | {"query": query, "track_total_hits": False}
        with self._explaining():
            stored = {} if body.get("_source") else {"stored_fields": "_none_"}
            return self._client.search(self.name, body | stored)["hits"]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except HttpError as error:
            if error.status == 404:
                raise no_collection(self, "opensearch") from None
            if error.status == 400 and _UNMAPPED.search(str(error)):
                raise another_model(self) from None
            raise


def _deletion(key: str) -> bytes:
    return as_json({"delete": {"_id": key}}) + b"\n"
