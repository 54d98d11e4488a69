"""How a model's passages lie in Solr."""

import base64
import io
import zipfile
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from corpora.errors import InputError
from indexer.fields import metadata
from indexer.model.model import Model
from indexer.store.model_file import fingerprint
from retriever.engines.remote.entries import (
    Entry,
    as_text,
    check_id,
    digest,
    evidence_of,
    longest_factor,
    name_of,
    on_unit_sphere,
    record_of,
)

Fields = dict[str, Any]  # one Solr document

# A term's weight, which is at most 1, is indexed as a term frequency of this many steps. Unlike a
# payload, that lets Lucene skip the passages that cannot reach the top.
STEPS = 2**16
RECORD = "id,title,text,details"  # the fields that `document_of` reads

_VERSION = 1  # of this layout
_MOST_STEPS = 2**31 - 1  # Lucene adds up a field's frequencies in an int


class Schema:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.fingerprint = fingerprint(model, _VERSION)
        self.terms, self.factors = f"terms_{self.fingerprint}", f"factors_{self.fingerprint}"
        self.row = "key,id" + ",start,end" * model.layout.divides_documents
        self._reach = longest_factor(model)
        self.has_evidence = bool(model.config.last_stage_depth)

    def configset(self) -> bytes:
        folder, packed = files(__package__), io.BytesIO()
        schema = Template((folder / "schema.xml").read_text("utf-8")).substitute(
            terms=self.terms, factors=self.factors, dimension=self.model.width + 1
        )
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("schema.xml", schema)
            archive.writestr("solrconfig.xml", (folder / "solrconfig.xml").read_bytes())
        return packed.getvalue()

    def query_vector(self, factor: np.ndarray) -> tuple[str, float]:
        """A unit vector, and the size s for which a factor score is 2·s·similarity − s."""
        length = float(np.linalg.norm(factor)) or 1.0
        return as_text(np.append(factor / length, 0)), length * self._reach

    def passages(self, entry: Entry) -> list[Fields]:
        """What Solr is to hold for one document."""
        document, passages = entry.document, []
        check_id(document, "Solr")
        shared = _filterable(entry.values) | {"id": document.id, "document": name_of(document.id)}
        for passage in entry.passages:
            steps = np.maximum(np.rint(passage.weights * STEPS), 1).astype(np.int64)
            if steps.sum() > _MOST_STEPS:
                raise InputError(
                    f"{document.origin}: {document.id!r} has too many distinct words for one "
                    "passage in Solr; index with --split"
                )
            pairs = zip(passage.terms, steps.tolist(), strict=True)
            terms = " ".join(f"{term}|{step}" for term, step in pairs)
            fields = shared | {"key": passage.key, self.terms: terms}
            if passage.span is not None:
                fields["start"], fields["end"] = passage.span
            if passage.norm is not None:
                fields["norm"] = passage.norm
            if passage.is_empty:
                fields["empty"] = True
            if passage.factor is not None:
                fields |= self._factor(passage.factor)
            passages.append(fields)
        if self.has_evidence:
            for fields, evidence in zip(passages, evidence_of(self.model, entry), strict=True):
                fields["evidence"] = evidence
        passages[0] |= record_of(document) | {"passages": len(passages)}
        return passages

    def _factor(self, factor: np.ndarray) -> Fields:
        fields: Fields = {self.factors: _listed(on_unit_sphere(factor, self._reach))}
        if self.model.config.feedback_hits:
            # Solr cannot give back an indexed vector, and a stored one takes more room.
            fields["feedback"] = base64.b64encode(factor.astype("<f4").tobytes()).decode()
        return fields


def factor_of(fields: Fields, width: int) -> np.ndarray:
    """Earlier releases stored it at half precision."""
    packed = base64.b64decode(fields["feedback"])
    return np.frombuffer(packed, f"<f{len(packed) // width}").astype(np.float32)


def range_field(scale: str, name: str) -> str:
    return f"{scale}_{digest(name)}"


def _filterable(values: list[metadata.Key]) -> Fields:
    """`values` has a digest for each name, and one for each name with a value."""
    fields: dict[str, set] = {}
    for key in values:
        fields.setdefault("values", set()).update((digest(key.name), digest(key.name, key.text)))
        for scale, value in (("number", key.number), ("time", key.time)):
            if value is not None:  # adding 0 turns −0, which Lucene puts below 0, into 0
                fields.setdefault(range_field(scale, key.name), set()).add(value + 0.0)
    return {name: sorted(values) for name, values in fields.items()}


def _listed(vector: np.ndarray) -> list[float]:
    return vector.astype(float).round(9).tolist()
