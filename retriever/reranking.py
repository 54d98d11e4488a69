"""Order another engine's candidates, whether or not they were ever indexed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from corpora.errors import InputError, UsageError
from corpora.records import Document
from indexer.intake import Record, as_documents, encoded
from indexer.model.model import Model
from indexer.passages import Passages
from indexer.storage.segment import Segment
from indexer.storage.snapshot import Snapshot
from indexer.storage.tables import Tables
from retriever.answering import as_hits, question
from retriever.hits import Hit
from retriever.scoring import Scoring, Statistics
from retriever.search import ranked


def rerank(
    snapshot: Snapshot,
    tables: Tables | None,
    statistics: Statistics,
    text: str,
    candidates: Iterable[Record],
) -> list[Hit]:
    """Every candidate once, best first. With no `tables`, every string is a text."""
    if isinstance(candidates, str | Mapping):
        raise UsageError("rerank takes a list of candidates")
    model, candidates = snapshot.model, list(candidates)
    asked = question(model, text)
    known = tables.numbers_by_id(c for c in candidates if isinstance(c, str)) if tables else {}
    documents = tables.documents_by_number(known.values()) if tables else {}
    # Numbered below 0, they stay apart from the index's own documents.
    outside = dict(enumerate(_outsiders(candidates, known, model), -len(candidates)))
    if outside:
        passages = passages_of(outside, model)
        snapshot = snapshot.followed_by(Segment.of(passages, model, compress=False))
    documents |= outside
    allowed = snapshot.mask(documents)
    scoring = Scoring(snapshot, asked, allowed, statistics=statistics)
    rows = np.flatnonzero(allowed)
    scores = scoring.totals(rows)
    if snapshot.findable is not None and (empty := ~snapshot.findable[rows]).any():
        scores[empty] = min(scores.min(), 0) - 1
    hits = as_hits(snapshot, ranked(scoring, rows, scores, len(rows), group=True), documents)
    # Where the model cannot tell candidates apart, the other engine's order stands.
    given = [*(c for c in candidates if isinstance(c, str)), *(d.id for d in outside.values())]
    order = {id: place for place, id in reversed(list(enumerate(given)))}
    return sorted(hits, key=lambda hit: (-hit.score, order[hit.id]))


def passages_of(documents: Mapping[int, Document], model: Model) -> Passages:
    """The passages of documents that are in no index, by number."""
    passages = Passages.of(documents.items(), model.analyzer, model.settings.split)
    return encoded(passages, model.settings.encoder, lambda _: documents)


def _outsiders(candidates: list[Record], known: Mapping[str, int], model: Model) -> list[Document]:
    """A bare text is its own id, and a record without one gets its place in the list."""
    found: dict[str, Document] = {}
    read = as_documents(candidates, model.settings)
    for place, (candidate, document) in enumerate(zip(candidates, read, strict=True)):
        if isinstance(candidate, str) and candidate in known:
            continue
        id = document.text if isinstance(candidate, str) else document.id or str(place)
        document = replace(document, id=id)
        if found.setdefault(id, document) != document:
            raise InputError(f"two different candidates have the id {id!r}")
    return [document for id, document in found.items() if id not in known]
