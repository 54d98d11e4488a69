"""How a model's passages lie in Solr. Whatever is written here is also read back here.

Ids, field names and field values reach Solr's query syntax only as digests, so none can be
taken for syntax.
"""

import base64
import io
import json
import zipfile
from collections.abc import Iterator
from hashlib import blake2b
from importlib.resources import files
from string import Template
from typing import Any
from zlib import crc32

import numpy as np

from corpora.errors import InputError
from corpora.records import Document, Heading
from indexer import metadata
from indexer.index.segment import Segment
from indexer.model.model import Model
from indexer.model.weighting import sublinear
from indexer.store.model_file import fingerprint

Fields = dict[str, Any]  # one Solr document

# A term's weight, which is at most 1, is indexed as a term frequency of this many steps. Unlike a
# payload, that lets Lucene skip the passages that cannot reach the top.
STEPS = 2**16
RECORD = "id,title,text,details"  # the fields that `document_of` reads

_VERSION = 1  # of this layout
_MOST_STEPS = 2**31 - 1  # Lucene adds up a field's frequencies in an int
_LONGEST_ID = 32_766  # bytes in a doc value


class Schema:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.fingerprint = fingerprint(model, _VERSION)
        self.terms, self.factors = f"terms_{self.fingerprint}", f"factors_{self.fingerprint}"
        self._reach = _reach(model)

    def configset(self) -> bytes:
        folder, packed = files(__package__), io.BytesIO()
        schema = Template((folder / "schema.xml").read_text("utf-8")).substitute(
            terms=self.terms, factors=self.factors, dimension=self.model.width + 1
        )
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("schema.xml", schema)
            archive.writestr("solrconfig.xml", (folder / "solrconfig.xml").read_bytes())
        return packed.getvalue()

    def query_vector(self, factor: np.ndarray) -> tuple[list[float], float]:
        """A unit vector, and the size s for which a factor score is 2·s·similarity − s."""
        length = float(np.linalg.norm(factor)) or 1.0
        return _listed(np.append(factor / length, 0)), length * self._reach

    def passages(
        self, segment: Segment, documents: Iterator[tuple[int, Document]]
    ) -> Iterator[list[Fields]]:
        """For each of the segment's numbered `documents`, what Solr is to hold."""
        counts, vocabulary = segment.passages(self.model.layout).counts, list(segment.vocabulary)
        empty = set(segment.empty_rows.tolist())
        for number, document in documents:
            if len(document.id.encode()) > _LONGEST_ID:
                raise InputError(
                    f"{document.origin}: the id is longer than Solr's {_LONGEST_ID:,} bytes"
                )
            rows = range(*segment.numbers.searchsorted([number, number + 1]))
            shared = _filterable(document, self.model.settings.title_field)
            shared |= {"id": document.id, "document": name_of(document.id)}
            passages = []
            for place, row in enumerate(rows):
                entries = slice(*counts.indptr[row : row + 2])
                steps = self._steps(segment, row, counts.data[entries])
                if steps.sum() > _MOST_STEPS:
                    raise InputError(
                        f"{document.origin}: {document.id!r} has too many distinct words for one "
                        "passage in Solr; index with --split"
                    )
                pairs = zip(counts.indices[entries].tolist(), steps.tolist(), strict=True)
                fields = shared | {
                    "key": key_of(document.id, place),
                    self.terms: " ".join(f"{vocabulary[term]}|{step}" for term, step in pairs),
                }
                if self.model.layout.divides_documents:
                    fields["start"], fields["end"] = segment.spans[row].tolist()
                if self.model.judged:
                    fields["norm"] = float(segment.norms[row])
                if row in empty:
                    fields["empty"] = True
                elif segment.factors:
                    fields |= self._factor(segment.factors.rows(slice(row, row + 1))[0])
                passages.append(fields)
            passages[0] |= _record(document) | {"passages": len(passages)}
            yield passages

    def _steps(self, segment: Segment, row: int, counts: np.ndarray) -> np.ndarray:
        model = self.model
        if model.config.term_weighting == "bm25":
            weights = model.config.bm25.saturated(
                counts, segment.lengths[row], model.average_length
            )
        else:
            weights = sublinear(counts) / segment.norms[row]
        return np.maximum(np.rint(weights * STEPS), 1).astype(np.int64)

    def _factor(self, factor: np.ndarray) -> Fields:
        """`dot_product` wants unit vectors, so a last column makes up the length."""
        inside = factor.astype(float) / self._reach
        fields: Fields = {
            self.factors: _listed(np.append(inside, max(0.0, 1 - inside @ inside) ** 0.5))
        }
        if self.model.config.feedback_hits:
            # Solr cannot give back an indexed vector, and a stored one takes over twice this room.
            fields["feedback"] = base64.b64encode(factor.astype("<f2").tobytes()).decode()
        return fields


def factor_of(fields: Fields) -> np.ndarray:
    return np.frombuffer(base64.b64decode(fields["feedback"]), "<f2").astype(np.float32)


def document_of(fields: Fields) -> Document:
    details = json.loads(fields["details"])
    return Document(
        fields["id"],
        fields.get("text", ""),
        fields.get("title", ""),
        details["metadata"],
        tuple(details["pages"]),
        details["origin"],
        tuple(Heading(*heading) for heading in details.get("headings", ())),
        fields=tuple(map(tuple, details.get("fields", ()))),
    )


def name_of(id: str) -> str:
    """Names sort as the local index orders equal scores."""
    return f"{crc32(id.encode('utf-8', 'replace')):08x}{digest(id)}"


def key_of(id: str, passage: int) -> str:
    """Solr routes by what comes before the `!`, so a document's passages share a shard."""
    return f"{name_of(id)}!{passage:07d}"


def digest(*texts: str) -> str:
    return blake2b(json.dumps(texts).encode(), digest_size=10).hexdigest()


def range_field(scale: str, name: str) -> str:
    return f"{scale}_{digest(name)}"


def _record(document: Document) -> Fields:
    details = {"metadata": document.metadata, "pages": document.pages, "origin": document.origin}
    details |= {"headings": document.headings, "fields": document.fields}
    return {"title": document.title, "text": document.text, "details": json.dumps(details)}


def _filterable(document: Document, title_field: str | None) -> Fields:
    """`values` has a digest for each name, and one for each name with a value."""
    fields: dict[str, set] = {}
    names = {"title", metadata.field_name(title_field or "title")}
    titles = dict.fromkeys(names - set(map(metadata.field_name, document.metadata)), document.title)
    for key in metadata.keys({**document.metadata, **titles}):
        fields.setdefault("values", set()).update((digest(key.name), digest(key.name, key.text)))
        for scale, value in (("number", key.number), ("time", key.time)):
            if value is not None:  # adding 0 turns −0, which Lucene puts below 0, into 0
                fields.setdefault(range_field(scale, key.name), set()).add(value + 0.0)
    return {name: sorted(values) for name, values in fields.items()}


def _reach(model: Model) -> float:
    """No factor is longer than this, whatever text is added later."""
    if not model.config.by_distance:
        return max(len(model.spaces), 1) ** 0.5  # each block is a direction
    root = model.spaces[0].root
    stretch = 1.0 if root is None else max(1.0, float(np.linalg.norm(root.astype(float), 2)))
    return float(np.hypot(stretch, stretch**2 / 2))  # the coordinates, and −½ xᵀAx


def _listed(vector: np.ndarray) -> list[float]:
    return vector.astype(float).round(9).tolist()
