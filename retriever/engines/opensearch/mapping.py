"""How a model's passages lie in an OpenSearch index, one to each of its documents."""

import base64
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from corpora.errors import InputError
from indexer.model.model import Model
from indexer.store.model_file import fingerprint
from retriever.engines.opensearch.factor_lists import FactorLists
from retriever.engines.remote.entries import Entry, record_of
from retriever.engines.remote.filter_labels import LabelGroup, LabelTest, labels_of
from retriever.query.filters import AND, NOT, OR

Json = dict[str, Any]

# `rank_features` finds the best passages quickly, but keeps only 9 bits of a weight. So each term
# is also packed into a long, with its hash above this many bits of its weight.
WEIGHT_BITS = 24
STEPS = 2**WEIGHT_BITS - 1

LISTS_ID = "lists"  # of the one document that is no passage; it holds the centroids

_VERSION = 1  # of this layout
_LONGEST_ID = 32_766  # bytes in a doc value
_UNLIMITED = 2**30  # hdilr's own limit on k bounds every list


class Layout(NamedTuple):
    """What a client must know of the version that it uses."""

    # Every request sorts by this field or writes it, and so fails if it is made with another model
    # or with other lists.
    key: str
    lists: FactorLists | None
    size: int = 0  # passages, when they were last counted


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


def sources(entry: Entry, layout: Layout, *, streamed: bool) -> list[Json]:
    """What OpenSearch is to hold for one document."""
    document, labels, found = entry.document, labels_of(entry), []
    if len(document.id.encode()) > _LONGEST_ID:
        raise InputError(
            f"{document.origin}: the id is longer than OpenSearch's {_LONGEST_ID:,} bytes"
        )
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
                source["labels"] = [*labels, layout.lists.label_of(passage.factor)]
        found.append(source)
    found[0] |= {"passages": len(found), "streamed": streamed, "record": record_of(document)}
    return found


def factor_from(text: str) -> np.ndarray:
    """A doc value comes back without its padding."""
    return np.frombuffer(base64.b64decode(f"{text}=="), "<f4")


def term_hash(term: str) -> int:
    """It also names the term's feature, where a dot in the term itself would match nothing."""
    hashed = blake2b(term.encode("utf-8", "replace"), digest_size=8).digest()
    return int.from_bytes(hashed) >> (WEIGHT_BITS + 1)


def holding(term: str, weight: float = 1.0) -> Json:
    """Its score is `weight` times the passage's steps for the term."""
    field = f"terms.{term_hash(term)}"
    return {"rank_feature": {"field": field, "linear": {}, "boost": max(weight, 0.0)}}


def passing(test: LabelTest | LabelGroup) -> Json:
    if isinstance(test, LabelGroup):
        if test.operator == OR and not test.parts:
            return {"match_none": {}}
        occurrence = {AND: "filter", OR: "should", NOT: "must_not"}[test.operator]
        return {"bool": {occurrence: list(map(passing, test.parts))}}
    either: list[Json] = [{"terms": {"labels": test.labels}}]
    either += ({"range": {"labels": {"gte": low, "lte": high}}} for low, high in test.ranges)
    return {"bool": {"should": either}}
