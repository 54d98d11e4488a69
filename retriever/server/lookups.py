"""What the index stores, as a page needs it: a document with its layout, and the marks."""

from typing import Any

from indexer.analysis.sections import section_at
from indexer.model.supervision import query_key
from indexer.store.stored_supervision import stored_marks as all_marks
from retriever import Retriever
from retriever.server import reading, schemas

_HIGHLIGHTED = 500_000  # characters of a document
_AT_ONCE = 200  # documents held while their titles are read


def stored_document(index: Retriever, id: str, query: str | None) -> schemas.StoredDocument:
    """With a query, even an empty one, it has the layout too."""
    found = reading.fetch(index, id)
    fields: dict[str, Any] = {
        "id": found.id,
        "text": found.text,
        "title": found.title,
        "metadata": found.metadata,
    }
    if query is not None:
        highlighter = reading.highlighter(index, reading.sought(index, query, syntax=True))
        fields |= {
            "headings": [schemas.Heading(**heading._asdict()) for heading in found.headings],
            "blocks": list(found.blocks),
            "fields": list(found.fields),
            "marks": highlighter.spans(found.text[:_HIGHLIGHTED]),
        }
    return schemas.StoredDocument.model_construct(None, **fields)


def stored_marks(
    index: Retriever, query: str | None, *, with_titles: bool
) -> list[schemas.Judgment]:
    key = None if query is None else query_key(query)
    with index.store.reading() as (tables, _, _):
        marks = [
            schemas.Judgment(
                query=text,
                id=id,
                relevant=grade > 0,
                grade=grade if grade > 1 else None,
                start=start,
            )
            for text, id, grade, start in all_marks(tables)
            if key in (None, text)
        ]
        for first in range(0, len(marks) if with_titles else 0, _AT_ONCE):
            some = marks[first : first + _AT_ONCE]
            numbers = tables.numbers_by_id(mark.id for mark in some)
            documents = tables.documents_by_number(numbers.values())
            for mark in some:
                if document := documents.get(numbers.get(mark.id, -1)):
                    mark.title = document.title
                    if mark.start is not None:
                        mark.heading = section_at(document, mark.start, mark.start + 1).heading
    return marks
