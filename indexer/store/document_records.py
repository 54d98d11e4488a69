"""A document as the strings that are stored for it, and back."""

import json
from collections.abc import Sequence

from corpora.records import Document, Heading, new_document

# The origin, metadata, pages, title, text and structure. The last is "" if there is none.
Record = Sequence[str]


def record_of(document: Document) -> Record:
    metadata = json.dumps(document.metadata) if document.metadata else "{}"
    pages = json.dumps(document.pages) if document.pages else "[]"
    headings, blocks, fields, structure = document.headings, document.blocks, document.fields, ""
    if headings or blocks or fields:
        structure = json.dumps({"headings": headings, "blocks": blocks, "fields": fields})
    return document.origin, metadata, pages, document.title, document.text, structure


def document_of(id: str, record: Record) -> Document:
    """Raises ValueError, TypeError or KeyError if the record is garbled."""
    origin, metadata, pages, title, text, structure = record
    starts = () if pages == "[]" else tuple(json.loads(pages))
    values = {} if metadata == "{}" else json.loads(metadata)
    if not structure:
        return new_document(id, text, title, values, starts, origin)
    parts = json.loads(structure)
    headings = tuple(Heading(*heading) for heading in parts["headings"])
    blocks, fields = (tuple(map(tuple, parts[name])) for name in ("blocks", "fields"))
    return new_document(id, text, title, values, starts, origin, headings, blocks, fields)
