"""Order another engine's candidates, whether or not they were ever indexed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from corpora.errors import InputError
from corpora.records import Document
from indexer.encoders.arrays import check_count
from indexer.index.segment import Segment
from indexer.write.analyzing import analyze_unstored
from indexer.write.intake import Record, as_documents
from retriever.hits import Hit
from retriever.local.backend import LocalBackend
from retriever.query.request import (
    Request,
    checked_confidence,
    checked_list,
    checked_text,
    checked_vector,
    checked_vectors,
)
from retriever.ranking.pipeline import rank
from retriever.searcher import Searcher


def rerank(
    backend: LocalBackend,
    text: str,
    candidates: Iterable[Record],
    vector: Any = None,
    vectors: Any = None,
    min_confidence: float | None = None,
) -> list[Hit]:
    """Every candidate once, best first. A string that is no stored document's id is a text.

    `vector` is the query's, and `vectors` has a row for each candidate.
    """
    snapshot, candidates = backend.snapshot, checked_list(candidates)
    model, strings = snapshot.model, (c for c in candidates if isinstance(c, str))
    text, least = checked_text(text), checked_confidence(min_confidence)
    known = backend.commit.tables.numbers_by_id(strings) if backend.commit else {}
    read = list(as_documents(candidates, model.settings))
    if not (places := _first_places(candidates, read, known)):
        return []
    if (vectors := checked_vectors(vectors)) is not None:
        check_count(vectors, len(read), "candidates")
    # Numbered below 0, they stay apart from the index's own documents.
    outside = {place - len(read): id for id, place in places.items() if id not in known}
    if outside:
        # A record keeps its lack of an id here, or it would take the judgments on a namesake.
        unstored = {number: read[number] for number in outside}
        own_vectors = None if vectors is None else vectors[list(outside)]
        passages = analyze_unstored(unstored, model, own_vectors)
        snapshot = snapshot.followed_by(Segment.build(passages, model, compress=False))
    backend = replace(
        backend,
        snapshot=snapshot,
        exact=True,
        allowed=snapshot.mask([*known.values(), *outside]),
        unstored={number: _named(read[number], id) for number, id in outside.items()},
    )
    searcher = Searcher(backend)
    request = Request(
        k=len(places),
        group=True,
        keep_all=True,
        vectors=checked_vector(vector),
        min_confidence=least,
    )
    query = searcher.prepare(text, request)
    plan = searcher.plan(query, searcher.encodings([query.encoder_text], request)[0])
    ranking, _ = rank(backend, plan, request)
    if snapshot.findable is not None:  # a text with no terms goes last
        last = min(ranking.scores.min(), 0) - 1
        scores = np.where(snapshot.findable[ranking.rows], ranking.scores, last)
        ranking = ranking._replace(scores=scores)
    # Where the model cannot tell candidates apart, the other engine's order stands.
    by_number = {known.get(id, place - len(read)): place for id, place in places.items()}
    given = np.array([by_number[n] for n in snapshot.numbers[ranking.rows].tolist()])
    return searcher.hits(ranking.take(np.lexsort((given, -ranking.scores))).confident(least))


def _first_places(
    candidates: list[Record], read: list[Document], known: Mapping[str, int]
) -> dict[str, int]:
    """By id. A bare text is its own id, and a record without one gets its place in the list."""
    places: dict[str, int] = {}
    for place, (candidate, document) in enumerate(zip(candidates, read, strict=True)):
        id = document.text if isinstance(candidate, str) else document.id or str(place)
        first = read[places.setdefault(id, place)]
        is_repeat = first is not document and id not in known
        if is_repeat and _named(first, id) != _named(document, id):
            raise InputError(f"two different candidates have the id {id!r}")
    return places


def _named(document: Document, id: str) -> Document:
    return document if document.id == id else replace(document, id=id)
