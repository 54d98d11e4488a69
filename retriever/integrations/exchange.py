"""What the adapters share: opening an index, and hits and candidates in a framework's terms."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from corpora.records import Document
from retriever.api import Retriever
from retriever.hits import Hit
from retriever.saved_model import SavedModel

Index = Retriever | str | os.PathLike
Ranker = Index | SavedModel


def open_index(index: Index) -> Retriever:
    return index if isinstance(index, Retriever) else Retriever.open(index)


def open_ranker(ranker: Ranker) -> Retriever | SavedModel:
    """A path names an index's folder, or a saved model's file."""
    if isinstance(ranker, Retriever | SavedModel):
        return ranker
    return SavedModel.load(ranker) if Path(ranker).is_file() else Retriever.open(ranker)


def unique_id(hit: Hit) -> str:
    """Frameworks merge results that share an id, as a document's passages would."""
    return f"{hit.id}#{hit.location.start}" if hit.location else hit.id


def metadata_of(hit: Hit) -> dict[str, Any]:
    """The document's own fields, and what the frameworks have no other place for."""
    added: dict[str, Any] = {"title": hit.title} if hit.title else {}
    if place := hit.location:
        added["passage"] = {"document": hit.id, "start": place.start, "end": place.end}
        added["passage"] |= {"line": place.line, "page": place.page}
    return added | dict(hit.metadata)


def reranked(
    ranker: Retriever | SavedModel, query: str, candidates: Iterable[tuple[Any, Any, Any]]
) -> list[tuple[int, float]]:
    """The place and the score of each (id, title, text), best first.

    An id may be missing or shared. It is passed on where possible, since judgments go by id.
    """
    documents: dict[str, Document] = {}
    for place, (id, title, text) in enumerate(candidates):
        id = _text(id).strip()
        if not id or id in documents:
            id = f"\0{place}"  # which no judged document has
        documents[id] = Document(id, _text(text), _text(title))
    places = {id: place for place, id in enumerate(documents)}
    return [(places[hit.id], hit.score) for hit in ranker.rerank(query, documents.values())]


def _text(value: Any) -> str:
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else ""
