"""One index or alias in OpenSearch, read and written under one model."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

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
    passing,
    sources,
)
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.remote.entries import Entry, document_of, key_of, name_of, needs_norms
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

_EVERY_ROW = 100_000  # more than the passages of any few documents
_LISTS = {"ids": {"values": [LISTS_ID]}}
_UNMAPPED = re.compile("No mapping found for|strict_dynamic_mapping")


class IndexCollection:
    engine = RestClient.engine

    def __init__(
        self, client: RestClient, name: str, model: Model, lists: FactorLists | None = None
    ) -> None:
        self.name, self.model, self._client, self._mark = name, model, client, mark_of(model)
        self.layout = layout_of(self._mark, lists)
        self._row_fields = ["id", *["start", "end"] * model.layout.divides_documents]
        self._row_fields += ["norm"] * needs_norms(model)

    @property
    def address(self) -> str:
        return self._client.url

    def check_model(self) -> None:
        """It also reads the lists and the size of the version that is served now."""
        with self._explaining():
            found = self._client.search(self.name, {"query": _LISTS})["hits"]
        lists = FactorLists.of(found[0]["_source"]["record"]) if found else None
        layout = layout_of(self._mark, lists)
        self._search(layout, {"query": {"match_none": {}}, "size": 1})
        self.layout = layout._replace(size=self.count({"match_all": {}}) if lists else 0)

    def scorer(self, plan: Plan, selection: Selection) -> IndexScorer:
        return IndexScorer(self.model, self._find, self.count, plan, selection)

    def rows_of(self, ids: Sequence[str], selection: Selection) -> list[Row]:
        tests = map(passing, [in_documents(ids), *label_tests(selection)])
        return self._find({"bool": {"filter": [*tests, {"term": {"empty": False}}]}}, _EVERY_ROW)

    def factors(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        keys = [row["key"] for row in rows]
        found = self._find({"ids": {"values": keys}}, len(keys), fields=(), with_factor=True)
        return {row["key"]: row["vector"] for row in found if "vector" in row}

    def documents(self, names: Sequence[str]) -> Iterable[Document]:
        return (
            document_of(row["record"]) for row in self._firsts(names, fields=(), with_record=True)
        )

    def passage_counts(self, ids: Sequence[str]) -> dict[str, int]:
        firsts = self._firsts(list(map(name_of, ids)), fields=["id", "passages"])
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
        def actions() -> Iterator[bytes]:
            for entry in entries:
                writes, id = self.writes(entry, streamed=True), entry.document.id
                yield from map(_deletion, surplus_keys(id, len(writes), known.get(id, 0)))
                yield from writes

        return self.send(actions(), through_alias=True)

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

    def writes(self, entry: Entry, *, streamed: bool) -> list[bytes]:
        layout = self.layout
        return [
            b"%b\n%b\n" % (as_json({"index": {"_id": source[layout.key]}}), as_json(source))
            for source in sources(entry, layout, streamed=streamed)
        ]

    def send(self, actions: Iterable[bytes], *, through_alias: bool) -> Sending:
        """If an alias has gone, a write must fail, and not make an index of that name."""
        path = f"{self.name}/_bulk?require_alias={str(through_alias).lower()}"
        with self._explaining():
            yield from self._client.bulk(path, actions)
            self._client.request("POST", f"{self.name}/_refresh", patience=WRITING)

    def _firsts(self, names: Sequence[str], **options: Any) -> list[Row]:
        return self._find({"ids": {"values": list(map(key_of, names))}}, len(names), **options)

    def _find(
        self,
        query: Json | Callable[[Layout], Json],
        size: int,
        *,
        fields: Sequence[str] | None = None,
        script: Json | None = None,
        by_score: bool = False,
        with_record: bool = False,
        with_factor: bool = False,
    ) -> list[Row]:
        """Each row has its key, its `fields` or else the usual ones, and the script's "scores"."""
        body = {
            "size": size,
            "sort": ["_score"] * by_score,
            "docvalue_fields": [
                *(self._row_fields if fields is None else fields),
                *["factor"] * with_factor,
            ],
            "script_fields": {"scores": {"script": script}} if script else {},
        }
        body |= {"_source": True} if with_record else {"stored_fields": "_none_"}

        def search(layout: Layout) -> list[Json]:
            return self._search(
                layout, body | {"query": query(layout) if callable(query) else query}
            )

        try:
            hits = search(self.layout)
        except OtherModelError:  # The same model may have been published again, with new lists.
            self.check_model()
            hits = search(self.layout)
        rows = []
        for hit in hits:
            rows.append(row := hit.get("_source") or {})
            row["key"], row["score"] = hit["sort"][-1], hit["sort"][0]
            if "fields" in hit:
                for name, values in hit["fields"].items():
                    row[name] = values if name == "scores" else values[0]
                if "factor" in row:
                    row["vector"] = factor_from(row.pop("factor"))
        return rows

    def _search(self, layout: Layout, body: Json) -> list[Json]:
        with self._explaining():
            body = body | {"sort": [*body.get("sort", ()), layout.key], "track_total_hits": False}
            return self._client.search(self.name, body)["hits"]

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
