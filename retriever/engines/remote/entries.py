"""What an engine is given of each document, before it is put in that engine's own form.

Ids, field names and field values reach an engine's queries only as digests, so none can be taken
for syntax.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from corpora.errors import InputError
from corpora.records import Document, Heading, new_document
from indexer.analysis.sections import section_at
from indexer.fields import metadata
from indexer.fields.notations import with_points
from indexer.index.segment import Segment
from indexer.model.model import Model
from indexer.model.weighting import sublinear
from indexer.store.store import Commit

_AT_ONCE = 200  # documents read from the index
_LONGEST_ID = 32_766  # bytes in one of Lucene's doc values
_SHORT_RECORD = 8000  # characters of a record that is sent with each candidate


class Passage(NamedTuple):
    key: str
    terms: list[str]
    weights: np.ndarray  # for each term; none is above 1
    span: tuple[int, int] | None  # None under a model that divides no document
    norm: float | None  # None under a model that has no use for it
    factor: np.ndarray | None
    is_empty: bool  # then it is never a hit


class Entry(NamedTuple):
    document: Document
    passages: list[Passage]
    values: list[metadata.Key]  # what filters compare


def entries(
    model: Model, segment: Segment, documents: Iterable[tuple[int, Document]]
) -> Iterator[Entry]:
    """An entry for each of the segment's numbered `documents`."""
    counts, vocabulary = segment.passages(model.layout).counts, list(segment.vocabulary)
    empty, factors = set(segment.empty_rows.tolist()), segment.factors

    def passage(row: int, key: str) -> Passage:
        held = slice(*counts.indptr[row : row + 2])
        return Passage(
            key,
            [vocabulary[term] for term in counts.indices[held].tolist()],
            _weights(model, segment, row, counts.data[held]),
            tuple(segment.spans[row].tolist()) if model.layout.divides_documents else None,
            float(segment.norms[row]) if needs_norms(model) else None,
            factors.rows(np.array([row]))[0] if factors and row not in empty else None,
            row in empty,
        )

    for number, document in documents:
        rows = range(*segment.numbers.searchsorted([number, number + 1]))
        name = name_of(document.id)
        passages = [passage(row, key_of(name, place)) for place, row in enumerate(rows)]
        yield Entry(document, passages, _filterable(document, model.settings.title_field))


def stored_entries(commit: Commit) -> Iterator[Entry]:
    """An entry for each document of an index."""
    snapshot, live = commit.snapshot, commit.snapshot.live
    for segment, rows in snapshot.parts:
        numbers = np.unique(segment.numbers if live is None else segment.numbers[live[rows]])
        parts = (numbers[start : start + _AT_ONCE] for start in range(0, len(numbers), _AT_ONCE))
        found = (commit.tables.documents_by_number(part.tolist()) for part in parts)
        yield from entries(snapshot.model, segment, (d for some in found for d in some.items()))


def needs_norms(model: Model) -> bool:
    """Whether a search compares judged queries with passages, which takes their cosines."""
    return model.supervised.similar_queries is not None


def name_of(id: str) -> str:
    """Names sort as the local index orders equal scores."""
    return f"{crc32(id.encode('utf-8', 'replace')):08x}{digest(id)}"


def key_of(name: str, passage: int = 0) -> str:
    """Solr routes by what comes before the `!`, so a document's passages share a shard."""
    return f"{name}!{passage:07d}"


@lru_cache(4096)
def digest(*texts: str) -> str:
    return blake2b(json.dumps(texts).encode(), digest_size=10).hexdigest()


def record_of(document: Document) -> dict[str, str]:
    """The document as four strings, from which `document_of` makes it again."""
    details = {"metadata": document.metadata, "pages": document.pages, "origin": document.origin}
    details |= {"headings": document.headings, "fields": document.fields}
    texts = {"id": document.id, "title": document.title, "text": document.text}
    return texts | {"details": json.dumps(details)}


def document_of(record: dict[str, Any]) -> Document:
    details = json.loads(record["details"])
    return new_document(
        record["id"],
        record.get("text", ""),
        record.get("title", ""),
        details["metadata"],
        tuple(details["pages"]),
        details["origin"],
        tuple(Heading(*heading) for heading in details.get("headings", ())),
        (),
        tuple(map(tuple, details.get("fields", ()))),
    )


def field_texts(model: Model, document: Document, span: tuple[int, int] | None) -> list[str]:
    """What the last stage reads of a passage."""
    section = section_at(document, *span or (0, len(document.text)))
    return model.layout.field_texts(document, section)


def evidence_of(model: Model, entry: Entry) -> Iterator[str]:
    """For each passage, its row with all that the last stage reads, as JSON in base64.

    Lucene gives back one such value far faster than several fields. A short document comes whole,
    so that its hit needs no further request.
    """
    document, record = entry.document, record_of(entry.document)
    is_short = len(entry.passages) == 1 and sum(map(len, record.values())) <= _SHORT_RECORD
    for passage in entry.passages:
        row: dict[str, Any] = {"key": passage.key, "id": document.id}
        if passage.span is not None:
            row["start"], row["end"] = passage.span
        row["texts"] = texts = field_texts(model, document, passage.span)
        if is_short:  # A text that is there already is given by its place.
            row["record"] = {k: texts.index(v) if v in texts else v for k, v in record.items()}
        text = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
        yield b64encode(text.encode("utf-8", "surrogatepass")).decode()


def rows_in(evidence: Iterable[str]) -> list[dict[str, Any]]:
    """The inverse of `evidence_of`. OpenSearch drops the padding."""
    return json.loads(b"[%b]" % b",".join([b64decode(f"{text}==") for text in evidence]))


def document_in(row: dict[str, Any]) -> Document:
    """That of a row whose evidence brought its "record"."""
    texts = row["texts"]
    return document_of({k: texts[v] if type(v) is int else v for k, v in row["record"].items()})


def check_id(document: Document, engine: str) -> None:
    if len(document.id.encode()) > _LONGEST_ID:
        raise InputError(
            f"{document.origin}: the id is longer than {engine}'s {_LONGEST_ID:,} bytes"
        )


def longest_factor(model: Model) -> float:
    """No factor is longer than this, whatever text is added later."""
    if not model.config.by_distance:
        return max(len(model.spaces), 1) ** 0.5  # each block is a direction
    root = model.spaces[0].root
    stretch = 1.0 if root is None else max(1.0, float(np.linalg.norm(root.astype(float), 2)))
    return float(np.hypot(stretch, stretch**2 / 2))  # the coordinates, and −½ xᵀAx


def on_unit_sphere(factor: np.ndarray, longest: float) -> np.ndarray:
    """HNSW wants vectors of one length, so a last column makes up each one's length."""
    inside = factor.astype(float) / longest
    return np.append(inside, max(0.0, 1 - inside @ inside) ** 0.5)


def as_text(vector: np.ndarray) -> str:
    """As a JSON list. Whole numbers are written several times faster than floats are."""
    return f"[{'e-8,'.join(map(str, np.rint(vector * 1e8).astype(np.int64).tolist()))}e-8]"


def _weights(model: Model, segment: Segment, row: int, counts: np.ndarray) -> np.ndarray:
    if model.config.term_weighting == "bm25":
        return model.config.bm25.saturated(counts, segment.lengths[row], model.average_length)
    return sublinear(counts) / segment.norms[row]


def _filterable(document: Document, title_field: str | None) -> list[metadata.Key]:
    names = {"title", metadata.field_name(title_field or "title")}
    titles = dict.fromkeys(names - set(map(metadata.field_name, document.metadata)), document.title)
    return list(map(with_points, metadata.keys({**document.metadata, **titles})))
