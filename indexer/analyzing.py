"""Documents to the passages that a model scores, with its encoder's vectors."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from corpora.records import Document
from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.model.blank import same_encoder
from indexer.model.model import Model
from indexer.store.sql import Tables

Fetch = Callable[[list[int]], Mapping[int, Document]]  # documents by their numbers


def analyze_documents(
    documents: Iterable[tuple[int, Document]], model: Model, fetch: Fetch
) -> Passages:
    """`fetch` gives the documents again for the encoder, so that they need not all be held."""
    return _encoded(Passages.build(documents, model.analyzer, model.layout), model, fetch)


def analyze_unstored(documents: Mapping[int, Document], model: Model) -> Passages:
    return analyze_documents(documents.items(), model, lambda _: documents)


def analyze_again(snapshot: Snapshot, tables: Tables, model: Model) -> Passages:
    """An index's passages under a new model. It needs no source file, and no second encoding."""
    old = snapshot.model
    if old.analyzer is model.analyzer and old.layout == model.layout:
        passages = snapshot.passages()
    else:
        passages = Passages.build(tables.documents(), model.analyzer, model.layout)
    if model.settings.encoder and same_encoder(old.settings, model.settings):
        return replace(passages, encodings=_inherited_encodings(snapshot, passages))
    return _encoded(passages, model, tables.documents_by_number)


def _encoded(passages: Passages, model: Model, fetch: Fetch) -> Passages:
    if model.settings.encoder is None:
        return replace(passages, encodings=passages.encodings[:, :0])
    numbers = passages.numbers.tolist()
    documents = fetch(numbers)
    texts = [
        f"{documents[number].title} {documents[number].text[start:end]}".strip()
        for number, (start, end) in zip(numbers, passages.spans.tolist(), strict=True)
    ]
    return replace(passages, encodings=model.encode(texts, query=False).astype(np.float16))


def _inherited_encodings(snapshot: Snapshot, passages: Passages) -> np.ndarray:
    """Each passage gets the vector of the old passage of its document that its middle lies in."""
    starts = np.concatenate([segment.spans[:, 0] for segment in snapshot.segments])
    starts[np.diff(snapshot.numbers, prepend=-1) != 0] = 0  # a document's first passage
    middles = passages.spans.sum(axis=1) // 2
    rows = (snapshot.numbers << 32 | starts).searchsorted(passages.numbers << 32 | middles, "right")
    return np.concatenate([segment.encodings for segment in snapshot.segments])[rows - 1]
