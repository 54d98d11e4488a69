"""What the index stores, as a page needs it: a document with its layout, and the marks."""

from functools import cache, partial
from typing import Any

from indexer.analysis.sections import section_at
from indexer.model.supervision import query_key
from indexer.model.verdicts import wording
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
        sought = reading.sought(index, query, as_the_page=True)
        highlighter = reading.highlighter(index, sought, [found.text])
        fields |= {
            "headings": [schemas.Heading(**heading._asdict()) for heading in found.headings],
            "blocks": list(found.blocks),
            "fields": list(found.fields),
            "marks": highlighter.spans(found.text[:_HIGHLIGHTED]),
        }
    return schemas.StoredDocument.model_construct(None, **fields)


def unlearned_marks(index: Retriever) -> int:
    """How many marks are new or changed since the model in use was learned."""
    with index.store.reading() as (tables, _, snapshot):
        verdicts, analyzer = snapshot.model.supervised.verdicts, snapshot.model.analyzer

        @cache
        def learned(query: str) -> set[tuple[str, int]]:
            return {(v.id, v.grade) for v in verdicts.about(analyzer, query)} if verdicts else set()

        waiting = [m.id for m in all_marks(tables) if (m.id, m.grade) not in learned(m.query)]
        present = tables.numbers_by_id(waiting)
    return sum(id in present for id in waiting)


def stored_marks(
    index: Retriever, query: str | None, *, with_titles: bool, reworded: bool
) -> list[schemas.Judgment]:
    with index.store.reading() as (tables, _, snapshot):
        key_of = cache(partial(wording, snapshot.model.analyzer)) if reworded else str
        key = None if query is None else key_of(query_key(query))
        marks = [
            schemas.Judgment(
                query=text,
                id=id,
                relevant=grade > 0,
                grade=grade if grade > 1 else None,
                start=start,
            )
            for text, id, grade, start in all_marks(tables)
            if key is None or key == key_of(text)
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
