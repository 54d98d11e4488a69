"""A local index that behaves as the frameworks expect a vector store to."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import UsageError
from corpora.records import Document, File
from indexer.encoders.arrays import read_vectors
from indexer.store import database
from indexer.store.store import Commit
from indexer.write import changes
from retriever.api import Retriever
from retriever.hits import Hit
from retriever.integrations.exchange import identified
from retriever.query.filters import Where, allowed_rows, conditions, leaves
from retriever.query.request import LONGEST_QUERY, Request, checked_k, checked_text, checked_vector

_BATCH = 500


class ChunkStore:
    """The index at `path`, which is made with `build`'s `options` if it is not there yet."""

    def __init__(self, path: File | Retriever | None, encoder: Any = None, **options: Any) -> None:
        if not isinstance(path, str | os.PathLike | Retriever | None):
            raise UsageError(f"path must be a folder or a Retriever, not {type(path).__name__}")
        if isinstance(path, Retriever):
            if encoder is not None:
                raise UsageError("give the embedding to Retriever.open or build, as encoder=")
            self.index = path
        elif path is not None and (Path(path).expanduser() / database.NAME).exists():
            models = options.keys() & {"encoder_url", "reranker", "reranker_url"}
            self.index = Retriever.open(path, encoder=encoder, **{n: options[n] for n in models})
        else:
            self.index = Retriever.build([], path, encoder=encoder, **options)
        if names := options.get("skip_field"):
            own = self.index.model.settings
            if kept := set(own.updated({"skip_field": names}).skip_field) - set(own.skip_field):
                raise UsageError(
                    f"this store was made without skip_field={min(kept)!r}, and would keep that "
                    "field; make a new store"
                )

    def add(
        self,
        documents: Iterable[Any],
        ids: Iterable[str | None] | None = None,
        embeddings: Sequence[Sequence[float] | None] | None = None,
    ) -> list[str]:
        """Add all or none, and return each one's id. Of those that share an id, the last stays."""
        read = identified(self.index, documents, ids)
        if places := list({document.id: place for place, document in enumerate(read)}.values()):
            vectors = None if embeddings is None else self._rows([embeddings[n] for n in places])
            changes.add(self.index.store, [read[n] for n in places], vectors, may_widen=True)
        return [document.id for document in read]

    def remove(self, ids: Iterable[str] | None = None, where: Where | None = None) -> int:
        """Remove those that have one of the ids and pass the filter, and count them."""
        if ids is None and not any(leaves(conditions(where))):
            raise UsageError("give ids, or a filter with a condition; nothing was deleted")
        listed = _listed(ids)
        return len(changes.remove(self.index.store, lambda at: _chosen(at, listed, where)))

    def clear(self) -> None:
        changes.remove(self.index.store, lambda commit: commit.tables.ids())

    def count(self) -> int:
        with self.index.store.reading(needs_tables=False) as commit:
            return commit.manifest.documents

    def ids(self, ids: Iterable[str] | None = None, where: Where | None = None) -> list[str]:
        """Those that are stored and pass the filter, in the order given or else oldest first."""
        with self.index.store.reading() as commit:
            return _chosen(commit, _listed(ids), where)

    def get(
        self, ids: Iterable[str] | None = None, where: Where | None = None
    ) -> Iterator[Document]:
        chosen = iter(self.ids(ids, where))
        while some := list(islice(chosen, _BATCH)):
            with self.index.store.reading() as (tables, _, _):
                numbers = tables.numbers_by_id(some)
                found = tables.documents_by_number(numbers.values())
            yield from (found[numbers[id]] for id in some if id in numbers)

    def embeddings(self, ids: Sequence[str]) -> dict[str, list[float]]:
        """By id, for those that have one. They are stored at unit length and half precision."""
        found: dict[str, list[float]] = {}
        with self.index.store.reading() as (tables, _, snapshot):
            if snapshot.model.encoding_width:
                rows = snapshot.mask(tables.numbers_by_id(ids).values()).nonzero()[0]
                for id, row in zip(snapshot.ids(rows), rows.tolist(), strict=True):
                    segment, own = snapshot.locate(row)
                    if (vector := segment.encodings[own]).any():
                        found.setdefault(id, vector.tolist())
        return found

    def search(
        self,
        text: str,
        k: int,
        where: Where | None = None,
        vector: Any = None,
        min_confidence: float | None = None,
    ) -> list[Hit]:
        """A vector store gives `k` results if it holds as many, so unrelated ones fill the list."""
        text, model = checked_text(text[:LONGEST_QUERY]), self.index.model
        if not model.encoding_width:
            if vector is not None and not text.strip() and self.count():
                raise UsageError("the store holds no embeddings, so a search needs its text")
            vector = None
        elif vector is None:
            can_encode = model.can_encode and text.strip()
            vector = model.encode([text], query=True) if can_encode else [0] * model.encoding_width
        hits = self.index.search(text, k, where=where, vector=vector, min_confidence=min_confidence)
        if len(hits) == k or min_confidence:
            return hits
        request = Request(k=k, keep_all=True, vectors=checked_vector(vector), min_confidence=0.0)
        with self.index.searching() as searcher:
            every = searcher.filtered(where).search(text, request)
        shown = {(hit.id, hit.location) for hit in hits}
        return [*hits, *(hit for hit in every if (hit.id, hit.location) not in shown)][:k]

    def diverse(self, hits: Sequence[Hit], k: int, relevance: float) -> list[Hit]:
        """Maximal marginal relevance. At a `relevance` of 1, the hits keep their order.

        It weighs a hit's own score, and not just its cosine, so that the words still count.
        """
        if not 0 <= relevance <= 1:
            raise UsageError(f"the weight of relevance in MMR is from 0 to 1, not {relevance}")
        if not hits:
            return []
        factors, scores = self._factors(hits), np.array([hit.score for hit in hits])
        scores -= min(scores.min(), 0)
        gains = relevance * scores / (scores.max() or 1)
        chosen, likeness = [0], np.zeros(len(hits))
        while len(chosen) < min(checked_k(k), len(hits)):
            likeness = np.maximum(likeness, factors @ factors[chosen[-1]])
            marginal = gains - (1 - relevance) * likeness
            marginal[chosen] = -np.inf
            chosen.append(int(marginal.argmax()))
        return [hits[place] for place in chosen]

    def _factors(self, hits: Sequence[Hit]) -> np.ndarray:
        """A unit row for each hit's passage, or zeros if it has just been removed."""
        with self.index.searching() as searcher:
            backend = searcher.backend
            if not backend.model.spaces and backend.model.config.factors == "none":
                raise UsageError(f"MMR needs vectors, and {backend.model.settings.method} has none")
            evidence = backend.gather(backend.rows_of([hit.id for hit in hits]))
            passages = zip(evidence.ids(), evidence.spans()[:, 0].tolist(), strict=True)
            known = dict(zip(passages, evidence.factors(), strict=True))
            blank = np.zeros(backend.model.width)
        rows = np.array(
            [known.get((h.id, h.location.start if h.location else 0), blank) for h in hits]
        )
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)

    def _rows(self, embeddings: Sequence[Sequence[float] | None]) -> np.ndarray | None:
        """A document with no embedding gets zeros, and is found by its words.

        One number has no direction. It is what LlamaIndex gives when it has no embedding model.
        """
        model = self.index.model
        given = [each if each is not None and len(each) > 1 else None for each in embeddings]
        width = next((len(each) for each in given if each is not None), model.encoding_width)
        if model.can_encode or not width:
            return None
        return read_vectors([[0.0] * width if each is None else each for each in given])


def _listed(ids: Iterable[str] | None) -> list[str] | None:
    if ids is None:
        return None
    return list(dict.fromkeys(str(id).strip() for id in ([ids] if isinstance(ids, str) else ids)))


def _chosen(commit: Commit, ids: list[str] | None, where: Where | None) -> list[str]:
    snapshot = commit.snapshot
    if not conditions(where):
        known = None if ids is None else commit.tables.numbers_by_id(ids)
        return commit.tables.ids() if known is None else [id for id in ids or () if id in known]
    allowed = allowed_rows(commit, where, snapshot.live, quietly=True)
    assert allowed is not None
    rows = allowed.nonzero()[0]
    passing = dict.fromkeys(snapshot.ids(rows[snapshot.numbers[rows].argsort(kind="stable")]))
    return list(passing) if ids is None else [id for id in ids if id in passing]
