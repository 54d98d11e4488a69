"""Add and remove documents straight in an engine, with no local index of them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpora.errors import HdilrError, InputError
from corpora.notes import log, progress
from corpora.records import Document
from indexer.encoders.arrays import check_count
from indexer.index.segment import Segment
from indexer.store.manifest import Manifest
from indexer.store.store import Store
from indexer.write.analyzing import analyze_unstored
from indexer.write.intake import Incoming, Intake
from indexer.write.sources import Source, incoming, no_documents, paths_or_records
from retriever.engines.remote.entries import entries
from retriever.engines.remote.published import Published

# Documents are projected together, and under `auto` find their neighbours, in batches this large.
_BATCH_DOCUMENTS = 50_000
_BATCH_CHARACTERS = 100_000_000


class Counts(NamedTuple):
    """Of documents. A stream's ids may be too many to list."""

    added: int = 0
    replaced: int = 0
    removed: int = 0


def add(
    collection: Published,
    source: Source,
    manifest: Manifest,
    folder: Path | None,
    vectors: np.ndarray | None = None,
) -> Counts:
    """Files get the ids that they would in the index with this manifest and folder."""
    collection.check_model()
    paths, records = paths_or_records(source)
    scratch, added, replaced = Store(None), 0, 0  # an intake notes its files in some tables
    with scratch.locked("add"), scratch.changing() as tables:
        intake = Intake(tables, collection.model.settings, 0)
        try:
            documents = incoming(intake, paths or records, manifest, folder)[0]
            if vectors is not None:  # They are counted first, or a wrong pairing would be sent.
                check_count(vectors, len(every := list(documents)), "documents")
                documents = iter(every)
            for batch in _batches(documents):
                done = added + replaced
                own_vectors = None if vectors is None else vectors[done : done + len(batch)]
                known = _put(collection, batch, own_vectors, done)
                added, replaced = added + len(batch) - known, replaced + known
        except HdilrError:
            if added + replaced:
                log.warning(
                    f"At least the first {added + replaced:,} documents are in "
                    f"{collection.engine}. To add them again does no harm."
                )
            raise
    if paths and not added + replaced:
        raise no_documents(paths, intake)
    if summary := intake.skipped.summary():
        log.warning(summary)
    return Counts(added, replaced)


def remove(collection: Published, ids: Sequence[str]) -> Counts:
    collection.check_model()
    known = collection.passage_counts(ids)
    if missing := [id for id in ids if id not in known]:
        more = f" or {len(missing) - 1:,} more of those ids" if missing[1:] else ""
        raise InputError(
            f"the collection has no document {missing[0]!r}{more}; nothing was removed"
        )
    collection.remove(known)
    return Counts(removed=len(known))


def _put(
    collection: Published, batch: list[Document], vectors: np.ndarray | None, done: int
) -> int:
    """Write and commit the documents, and return how many of them were there before."""
    model, numbered = collection.model, dict(enumerate(batch))
    segment = Segment.build(analyze_unstored(numbered, model, vectors), model, compress=False)
    known = collection.passage_counts([document.id for document in batch])
    with closing(collection.put(entries(model, segment, numbered.items()), known)) as sending:
        for sent in sending:
            progress.info("Adding: %s documents", f"{done + sent * len(batch) // len(segment):,}")
    return len(known)


def _batches(documents: Iterator[Incoming]) -> Iterator[list[Document]]:
    batch: dict[str, Document] = {}
    characters = 0
    for document, _ in documents:
        if not document.id:
            raise InputError(f"{document.origin} has no id, which a published document needs")
        if (first := batch.setdefault(document.id, document)) is not document:
            raise InputError(
                f"the id {document.id!r} is used twice: at {first.origin} and at "
                f"{document.origin}; give each document its own"
            )
        characters += len(document.text)
        if len(batch) >= _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS:
            yield list(batch.values())
            batch, characters = {}, 0
    if batch:
        yield list(batch.values())
