"""What the adapters share: opening an index, and hits and candidates in a framework's terms."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from corpora.decoding import encodable
from corpora.errors import UsageError
from corpora.frameworks import NODE_FIELD
from corpora.records import Document
from retriever.api import Retriever
from retriever.hits import Hit, Location
from retriever.integrations.published_retriever import PublishedRetriever
from retriever.saved_model import SavedModel

OpenIndex = Retriever | PublishedRetriever
Index = OpenIndex | str | os.PathLike
Ranker = Retriever | SavedModel | str | os.PathLike


def open_index(index: Index) -> OpenIndex:
    if isinstance(index, OpenIndex):
        return index
    if not isinstance(index, str | os.PathLike):
        raise UsageError(
            "index must be a Retriever, its folder or a published collection, not "
            f"{type(index).__name__}"
        )
    return Retriever.open(index)


def open_ranker(ranker: Ranker) -> Retriever | SavedModel:
    """A path names an index's folder, or a saved model's file."""
    if isinstance(ranker, Retriever | SavedModel):
        return ranker
    if not isinstance(ranker, str | os.PathLike):
        raise UsageError(
            "a reranker's model must be a Retriever, a SavedModel or the path of either, not "
            f"{type(ranker).__name__}"
        )
    return SavedModel.load(ranker) if Path(ranker).is_file() else Retriever.open(ranker)


def add_documents(
    index: OpenIndex,
    documents: Iterable[Any],
    ids: Iterable[str] | None = None,
    vectors: Any = None,
) -> list[str]:
    """Add them all or none, and return each one's id. One that has no id gets a random one."""
    if read := identified(index, documents, ids):
        index.add(read, vectors=vectors)
    return [document.id for document in read]


def identified(
    index: OpenIndex, documents: Iterable[Any], ids: Iterable[str | None] | None
) -> list[Document]:
    from indexer.write.intake import as_documents

    read = list(as_documents(documents, index.model.settings))
    given = [document.id for document in read] if ids is None else list(ids)
    if len(given) != len(read):
        raise UsageError(f"there are {len(given):,} ids for {len(read):,} documents")
    named = (uuid4() if id in (None, "") else id for id in given)
    return [replace(d, id=str(id).strip()) for d, id in zip(read, named, strict=True)]


def needs_vectors(index: OpenIndex | SavedModel) -> bool:
    """Only then are a framework's embeddings used, as they may belong to another retriever."""
    model = index.model
    return model.encoding_width > 0 and not model.can_encode


def embeddings_for(index: OpenIndex | SavedModel, documents: Iterable[Any]) -> list[Any] | None:
    """The documents' own embeddings, if the index needs vectors and all of them have one."""
    embeddings = [getattr(document, "embedding", None) for document in documents]
    complete = all(embedding is not None for embedding in embeddings)
    return embeddings if complete and needs_vectors(index) else None


def unique_id(hit: Hit | Document) -> str:
    """Frameworks merge results that share an id, as a document's passages would."""
    return f"{hit.id}#{place.start}" if (place := _passage(hit)) else hit.id


def _passage(hit: Hit | Document) -> Location | None:
    """A whole document also has a location, which is that of its best section."""
    return hit.location if isinstance(hit, Hit) and hit.best_text == hit.text else None


def metadata_of(hit: Hit | Document) -> dict[str, Any]:
    """The document's own fields, and what the frameworks have no other place for."""
    texts = (value.split() for value in hit.metadata.values() if isinstance(value, str))
    is_there = not hit.title or hit.title.split() in texts
    added: dict[str, Any] = {} if is_there else {"title": hit.title}
    if place := _passage(hit):
        added["passage"] = {"document": hit.id, "start": place.start, "end": place.end}
        added["passage"] |= {"line": place.line, "page": place.page}
    own = {name: value for name, value in hit.metadata.items() if name != NODE_FIELD}
    return own | {name: value for name, value in added.items() if name not in own}


def confidence_field(hit: Hit, min_confidence: float | None) -> dict[str, float]:
    """It is added only for those who set a threshold, as documents may have such a field."""
    return {} if min_confidence is None else {"confidence": hit.confidence}


def reranked(
    ranker: Retriever | SavedModel,
    query: str,
    candidates: Iterable[tuple[Any, Any, Any]],
    min_confidence: float | None = None,
    vector: Any = None,
    vectors: Any = None,
) -> list[tuple[int, Hit]]:
    """The place and the hit of each (id, title, text), best first.

    An id may be missing or shared. It is passed on where possible, since judgments go by id.
    """
    documents: dict[str, Document] = {}
    for place, (id, title, text) in enumerate(candidates):
        id = _text(id).strip()
        if not id or id in documents:
            id = f"\0{place}"  # which no judged document has
        documents[id] = Document(id, _text(text), _text(title))
    places = {id: place for place, id in enumerate(documents)}
    hits = ranker.rerank(
        query, documents.values(), vector=vector, vectors=vectors, min_confidence=min_confidence
    )
    return [(places[hit.id], hit) for hit in hits]


def _text(value: Any) -> str:
    return encodable(value) if isinstance(value, str) else ""
