"""How a model's passages lie in an OpenSearch index, one to each of its documents."""

import base64
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from indexer.model.model import Model
from indexer.store.model_file import fingerprint
from retriever.engines.opensearch.factor_lists import FactorLists
from retriever.engines.remote.entries import (
    Entry,
    check_id,
    evidence_of,
    longest_factor,
    needs_norms,
    record_of,
)
from retriever.engines.remote.filter_labels import LabelGroup, LabelTest, labels_of
from retriever.query.filters import AND, NOT, OR

Json = dict[str, Any]

# `rank_features` finds the best passages quickly, but keeps only 9 bits of a weight. So each term
# is also packed into a long, with its hash above this many bits of its weight.
WEIGHT_BITS = 24
STEPS = 2**WEIGHT_BITS - 1

LISTS_ID = "lists"  # of the one document that is no passage; it holds the centroids

_VERSION = 1  # of this layout
_AT_ONCE = 50  # documents that are given their lists
_UNLIMITED = 2**30  # hdilr's own limit on k bounds every list


class Layout(NamedTuple):
    """What a client must know of the version that it uses."""

    # Every request names this field, and so fails if it is made with another model or other lists.
    key: str
    lists: FactorLists | None
    size: int = 0  # passages, when they were last counted
    has_streamed: bool = False  # Then the lists may have grown unevenly.
    shards: int = 1
    has_evidence: bool = True  # An earlier release made no such field.


def layout_of(model_mark: str, lists: FactorLists | None) -> Layout:
    return Layout(f"key_{model_mark}" + (f"_{lists.checksum}" if lists else ""), lists)


def mark_of(model: Model) -> str:
    return fingerprint(model, _VERSION)


def index_definition(key: str, shards: int, replicas: int) -> Json:
    def column(kind: str) -> Json:
        return {"type": kind, "index": False}

    properties = {
        key: {"type": "keyword"},
        "id": column("keyword"),
        "start": column("integer"),
        "end": column("integer"),
        "norm": column("float"),
        "empty": {"type": "boolean"},
        "terms": {"type": "rank_features"},
        "packed": column("long"),
        "factor": {"type": "binary", "doc_values": True},
        "sketch": {"type": "binary", "doc_values": True},
        "evidence": {"type": "binary", "doc_values": True},
        "labels": {"type": "keyword", "doc_values": False},
        # Only a document's first passage has these.
        "passages": {"type": "integer"},
        "streamed": {"type": "boolean"},
        "record": {"type": "object", "enabled": False},
    }
    return {
        "settings": {
            "number_of_shards": shards,
            "number_of_replicas": replicas - 1,
            "max_result_window": _UNLIMITED,
            "max_terms_count": _UNLIMITED,
        },
        "mappings": {
            "dynamic": "strict",
            "_source": {"includes": ["record"]},
            "properties": properties,
        },
    }


def sources(model: Model, entries: Iterable[Entry], layout: Layout) -> Iterator[list[Json]]:
    """What OpenSearch is to hold for each document."""
    remaining = iter(entries)
    while batch := list(islice(remaining, _AT_ONCE)):
        factors = [p.factor for entry in batch for p in entry.passages if p.factor is not None]
        lists = iter(layout.lists.labels_of(factors) if layout.lists else ())
        yield from (_sources(model, entry, layout, lists) for entry in batch)


def _sources(model: Model, entry: Entry, layout: Layout, lists: Iterator[str]) -> list[Json]:
    document, labels, found = entry.document, labels_of(entry), []
    check_id(document, "OpenSearch")
    for passage in entry.passages:
        steps = np.clip(np.rint(passage.weights.astype(float) * STEPS), 1, STEPS).astype(np.int64)
        pairs = list(zip(map(term_hash, passage.terms), steps.tolist(), strict=True))
        source: Json = {
            layout.key: passage.key,
            "id": document.id,
            "labels": labels,
            "empty": passage.is_empty,
            "terms": {str(term): step for term, step in pairs},
            "packed": [term << WEIGHT_BITS | step for term, step in pairs],
        }
        if passage.span is not None:
            source["start"], source["end"] = passage.span
        if passage.norm is not None:
            source["norm"] = passage.norm
        if passage.factor is not None:
            source["factor"] = base64.b64encode(passage.factor.astype("<f4").tobytes()).decode()
            if layout.lists:
                source["labels"] = [*labels, next(lists)]
                source["sketch"] = _sketch(passage.factor / longest_factor(model))
        found.append(source)
    if layout.has_evidence and model.config.last_stage_depth:
        for source, evidence in zip(found, evidence_of(model, entry), strict=True):
            source["evidence"] = evidence
    found[0] |= {"passages": len(found), "record": record_of(document)}
    return found


def _sketch(factor: np.ndarray) -> str:
    """A byte for its size, and one for each column. Their product over 127² is about the column."""
    size = min(int(np.abs(factor).max() * 127) + 1, 127)
    columns = np.rint(factor * (127**2 / size)).clip(-127, 127).astype(np.int8)
    return base64.b64encode(bytes([size]) + columns.tobytes()).decode()


def row_fields(model: Model) -> list[str]:
    return [
        "id",
        *["start", "end"] * model.layout.divides_documents,
        *["norm"] * needs_norms(model),
    ]


def factor_from(text: str) -> np.ndarray:
    """A doc value comes back without its padding."""
    return np.frombuffer(base64.b64decode(f"{text}=="), "<f4")


@lru_cache(2**16)
def term_hash(term: str) -> int:
    """It also names the term's feature, where a dot in the term itself would match nothing."""
    hashed = blake2b(term.encode("utf-8", "replace"), digest_size=8).digest()
    return int.from_bytes(hashed) >> (WEIGHT_BITS + 1)


def holding(term: str, weight: float = 1.0) -> Json:
    """Its score is `weight` times the passage's steps for the term."""
    field = f"terms.{term_hash(term)}"
    return {"rank_feature": {"field": field, "linear": {}, "boost": max(weight, 0.0)}}


def needing(field: str) -> Json:
    """It matches nothing, and fails if the field is not mapped, as few other queries do."""
    random = {"seed": 0, "field": field}
    return {"function_score": {"query": {"term": {"labels": ""}}, "random_score": random}}


def passing(test: LabelTest | LabelGroup) -> Json:
    if isinstance(test, LabelGroup):
        if test.operator == OR and not test.parts:
            return {"match_none": {}}
        occurrence = {AND: "filter", OR: "should", NOT: "must_not"}[test.operator]
        return {"bool": {occurrence: list(map(passing, test.parts))}}
    either: list[Json] = [{"terms": {"labels": test.labels}}]
    either += ({"range": {"labels": {"gte": low, "lte": high}}} for low, high in test.ranges)
    return {"bool": {"should": either}}
