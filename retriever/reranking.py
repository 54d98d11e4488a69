"""Order another engine's candidates, whether or not they were ever indexed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from corpora.errors import InputError
from corpora.records import Document
from indexer.analysis.passages import Passages
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.intake import Record, as_documents, encoded
from indexer.model.model import Model
from indexer.store.sql import Tables
from retriever.answering import as_hits, checked_list, question
from retriever.hits import Hit
from retriever.search.scoring import Scoring, Statistics
from retriever.search.searcher import ranked


def rerank(
    snapshot: Snapshot,
    tables: Tables | None,
    statistics: Statistics,
    text: str,
    candidates: Iterable[Record],
) -> list[Hit]:
    """Every candidate once, best first. With no `tables`, every string is a text."""
    model, candidates = snapshot.model, checked_list(candidates)
    asked = question(model, text)
    known = tables.numbers_by_id(c for c in candidates if isinstance(c, str)) if tables else {}
    documents = tables.documents_by_number(known.values()) if tables else {}
    read = list(as_documents(candidates, model.settings))
    places = _first_places(candidates, read, known)
    # Numbered below 0, they stay apart from the index's own documents.
    outside = {place - len(read): id for id, place in places.items() if id not in known}
    if outside:
        # A record keeps its lack of an id here, or it would take the judgments on a namesake.
        passages = passages_of({number: read[number] for number in outside}, model)
        snapshot = snapshot.followed_by(Segment.of(passages, model, compress=False))
    documents |= {number: replace(read[number], id=id) for number, id in outside.items()}
    allowed = snapshot.mask(documents)
    scoring = Scoring(snapshot, asked, allowed, statistics=statistics)
    rows = np.flatnonzero(allowed)
    scores = scoring.totals(rows)
    if snapshot.findable is not None and (empty := ~snapshot.findable[rows]).any():
        scores[empty] = min(scores.min(), 0) - 1
    hits = as_hits(snapshot, ranked(scoring, rows, scores, len(rows), group=True), documents)
    # Where the model cannot tell candidates apart, the other engine's order stands.
    return sorted(hits, key=lambda hit: (-hit.score, places[hit.id]))


def passages_of(documents: Mapping[int, Document], model: Model) -> Passages:
    """The passages of documents that are in no index, by number."""
    passages = Passages.of(documents.items(), model.analyzer, model.settings.split)
    return encoded(passages, model.settings.encoder, lambda _: documents)


def _first_places(
    candidates: list[Record], read: list[Document], known: Mapping[str, int]
) -> dict[str, int]:
    """By id. A bare text is its own id, and a record without one gets its place in the list."""
    places: dict[str, int] = {}
    for place, (candidate, document) in enumerate(zip(candidates, read, strict=True)):
        id = document.text if isinstance(candidate, str) else document.id or str(place)
        first = read[places.setdefault(id, place)]
        if id not in known and replace(first, id=id) != replace(document, id=id):
            raise InputError(f"two different candidates have the id {id!r}")
    return places
