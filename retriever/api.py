"""`Retriever`: the one way in, for programs, the command line, the server and the adapters."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from corpora.records import Document, File, Qrels, Queries
from indexer.encoders.given import GivenModels
from indexer.model.model import Model
from indexer.model.settings import whole_number
from indexer.model.supervision import Mark
from indexer.store.migration import open_store
from indexer.store.pins import Pin, PinLookup, delete_pin, put_pin, stored_pins
from indexer.store.stamps import stale_ids
from indexer.store.store import Commit, Reading, Store
from indexer.store.stored_supervision import (
    delete_feedback,
    put_feedback,
    stored_judgments,
    stored_marks,
)
from retriever.hits import Hit, Suggestion
from retriever.index_info import describe
from retriever.local.backend import LocalBackend
from retriever.query.filters import Where, ids_to_remove
from retriever.query.request import checked_k, checked_text, checked_vectors
from retriever.searchable import Searchable
from retriever.searcher import Searcher

if TYPE_CHECKING:  # the writing side is imported late, since a query never needs it
    from indexer.write.intake import Changes, Record
    from indexer.write.sources import Source

_HIGHEST_GRADE = 100


class Retriever(Searchable):
    """An index. Make one with `build` or `open`.

    It may be used from many threads, and each call sees the latest commit, whoever made it.

    >>> search = Retriever.build(["reset your password", "track a parcel"])
    >>> search.search("passwords")[0].text
    'reset your password'
    """

    def __init__(self, store: Store, *, with_pins: bool = True) -> None:
        if not isinstance(store, Store):
            raise UsageError("use Retriever.open(path), or Retriever.build(source)")
        self.store = store
        self._with_pins = with_pins

    @classmethod
    def build(
        cls,
        source: "Source",
        path: File | None = None,
        *,
        queries: Queries | File | None = None,
        qrels: Qrels | File | None = None,
        pairs: Iterable[tuple[str, str, bool]] | File | None = None,
        clicks: Iterable[Any] | File | None = None,
        written: Iterable[Any] | File | None = None,
        fresh: bool = False,
        **options: Any,
    ) -> Self:
        """Index a file, a folder, a list of `Path`s, or an iterable of strings or dicts.

        An index at `path` is replaced only once the new one is whole; with no path, the index
        stays in memory. `options` are those of the `index` command, with `_` for `-`.
        `encoder` may also be a function from texts to vectors, or an embedding object; `vectors`
        is an array or a .npy file with a row for each document. An empty list makes an empty
        index. `fresh` takes over no option or added document from the index that is replaced.
        """
        from retriever import build as building

        store = Store(None if path is None else Path(path))
        teaching = queries, qrels, pairs, clicks, written
        building.build(store, source, options, teaching, fresh=fresh)
        return cls(store)

    @classmethod
    def open(
        cls,
        path: File,
        *,
        encoder: Any = None,
        encoder_url: str | None = None,
        reranker: Any = None,
        reranker_url: str | None = None,
    ) -> Self:
        """`encoder` is the function or object that the index was built with, if it was.

        A `reranker` takes the place of any that the index names, and is not stored.
        The addresses say where either runs, and that text and a key may be sent there.
        """
        store = open_store(Path(path), GivenModels.of(encoder, encoder_url, reranker, reranker_url))
        with store.reading() as (tables, manifest, snapshot):
            if manifest.awaited_encoder:
                log.warning(
                    "The index ranks by words alone until its passages are encoded; `info` says "
                    "how far that has come."
                )
                return cls(store)
            snapshot.model.check_given()
            if encoder is not None and not snapshot.model.recognises_encoder:
                from indexer.write.analyzing import check_stored_vectors

                check_stored_vectors(snapshot, snapshot.model, tables.documents_by_number)
        return cls(store)

    def rerank(
        self,
        text: str,
        candidates: Iterable["Record"],
        *,
        vector: Any = None,
        vectors: Any = None,
        min_confidence: float | None = None,
    ) -> list[Hit]:
        """Order another engine's candidates, best first. Only `min_confidence` drops any.

        A string is a document's id or, if the index has no such id, a text that is its own id.
        A dict or a `Document` is scored by the text that it carries. Vectors that were made
        elsewhere are given as `vector`, for the query, and as `vectors`, one for each candidate.
        """
        from retriever.reranking import rerank

        with self.store.reading() as commit:
            return rerank(self._backend(commit), text, candidates, vector, vectors, min_confidence)

    def suggest(self, text: str, k: int = 10, *, where: Where | None = None) -> list[Suggestion]:
        """At most `k` ways to complete a query that is being typed: words, and then titles.

        Each is a string, and a title has its document's `id`.
        """
        from retriever.local.suggestions import suggest

        with self.store.reading() as commit:
            return suggest(self._backend(commit).filtered(where), checked_text(text), checked_k(k))

    def ids(self) -> list[str]:
        with self.store.reading() as commit:
            return commit.tables.ids()

    def documents(self) -> Iterator[Document]:
        """Every document, oldest first, read a few at a time."""
        ids = self.ids()
        for start in range(0, len(ids), 500):
            with self.store.reading() as (tables, _, _):
                numbers = tables.numbers_by_id(ids[start : start + 500]).values()
                found = tables.documents_by_number(numbers)
            yield from (found[number] for number in sorted(found))

    def add(self, source: "Source", *, vectors: Any = None) -> "Changes":
        """Add what `build` would take, with any `vectors`. A known id replaces its document."""
        from indexer.write.changes import add

        return add(self.store, source, checked_vectors(vectors))

    def remove(
        self, ids: str | Iterable[str] | None = None, *, where: Where | None = None
    ) -> "Changes":
        """Remove those that pass a filter, or these documents; if any id is unknown, none."""
        from indexer.write.changes import remove

        if where is not None and ids is None:
            return remove(self.store, lambda commit: ids_to_remove(commit, where))
        if where is not None or ids is None:
            raise UsageError("remove takes either ids or where")
        listed = list(map(str, [ids] if isinstance(ids, str | int) else ids))
        return remove(self.store, lambda _: listed)

    def sync(self, *, force: bool = False) -> "Changes":
        """Follow new, changed and deleted files in the sources; with `force`, also emptied ones."""
        from indexer.write.changes import sync

        return sync(self.store, force=force)

    def stale(self, ids: Iterable[str]) -> set[str]:
        """Those of these documents whose files have changed or gone since they were read."""
        return stale_ids(self.store, ids)

    def learn(
        self,
        *,
        queries: Queries | File | None = None,
        qrels: Qrels | File | None = None,
        pairs: Iterable[tuple[str, str, bool]] | File | None = None,
        clicks: Iterable[Any] | File | None = None,
        written: Iterable[Any] | File | None = None,
        forget: bool = False,
        erase: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Learn again from stored and new supervision, and return `info()["learning"]`.

        `forget` drops what was stored first. `options` may change method, labels, rank, basis,
        gamma, seed, weight, boost, synonyms, compress, and the encoder's and reranker's. `erase`
        leaves nothing of any removed document in the index's files, and so no way back.
        """
        from retriever import build as building

        teaching = queries, qrels, pairs, clicks, written
        building.learn(self.store, options, teaching, forget=forget, erase=erase)
        return self.info()["learning"]

    def undo_learning(self) -> None:
        """Go back to the model that the last `learn` replaced. Documents and feedback stay."""
        from indexer.write.models import roll_back

        roll_back(self.store)

    def add_feedback(
        self,
        query: str,
        id: str,
        relevant: bool,
        *,
        grade: int | None = None,
        start: int | None = None,
    ) -> None:
        """Store one verdict for the next `learn`. It is on the disk when this returns.

        `grade` says how relevant, from 1 up. `start`, which is a hit's `location.start`, makes it a
        verdict on that passage and not on the whole document.
        """
        if grade is not None:
            least, most = (1, _HIGHEST_GRADE) if relevant else (0, 0)
            grade = whole_number(f"with relevant={bool(relevant)}, grade", grade, least, most)
        mark = Mark(checked_text(query), str(id), grade or int(bool(relevant)), _checked(start))
        put_feedback(self.store, mark)

    def remove_feedback(self, query: str, id: str, *, start: int | None = None) -> None:
        """Withdraw the verdicts on a document, or only that on the passage at `start`."""
        delete_feedback(self.store, checked_text(query), str(id), _checked(start))

    def marks(self) -> list[Mark]:
        """Every stored verdict, as (query text, document id, grade, passage start or None)."""
        with self.store.reading() as commit:
            return stored_marks(commit.tables)

    def feedback(self) -> dict[str, dict[str, int]]:
        """The verdicts, as {query text: {document id: grade}}, by a document's best passage."""
        with self.store.reading() as commit:
            return stored_judgments(commit.tables, "feedback")

    def pin(self, query: str, id: str) -> None:
        """Put a document first for a query and its trivial rewordings, after any earlier pins."""
        put_pin(self.store, Pin(checked_text(query), str(id), hidden=False))

    def hide(self, query: str, id: str) -> None:
        """Leave a document out of the hits for a query and its trivial rewordings."""
        put_pin(self.store, Pin(checked_text(query), str(id), hidden=True))

    def unpin(self, query: str, id: str) -> bool:
        """Take back a `pin` or a `hide`, and return whether there was one."""
        return delete_pin(self.store, checked_text(query), str(id))

    def pins(self, query: str | None = None) -> list[Pin]:
        """What is pinned or hidden, oldest first: all of it, or what applies to one query."""
        with self.store.reading() as (tables, _, snapshot):
            if query is None:
                return stored_pins(tables)
            return PinLookup(tables, snapshot.model.analyzer).about(checked_text(query))

    def save_model(self, path: File) -> None:
        """Write the model without the documents, for `SavedModel.load`."""
        from indexer.store.files import file_mode
        from indexer.store.model_file import write_model

        with self.store.reading() as commit:
            snapshot, mode = commit.snapshot, file_mode(self.store.folder)
            pins = stored_pins(commit.tables)
            write_model(snapshot.model, Path(path).expanduser(), snapshot.lexicons(), mode, pins)

    def backup(self, path: File) -> None:
        """Copy the latest commit to a new or empty folder. Writes may go on meanwhile."""
        from indexer.store.backup import backup

        backup(self.store, Path(path))

    def info(self) -> dict[str, Any]:
        with self.store.reading() as commit:
            return describe(commit, self.store.origin)

    def check(self) -> list[str]:
        """Verify every checksum, and return a line for each damaged file."""
        from indexer.store.damage import problems

        return problems(self.store)

    def close(self) -> None:
        """Let go of the index's files. Using it again opens them again."""
        self.store.close()

    # What follows serves the rest of this package, and is not part of the public interface.

    def searching(self, *, needs_tables: bool = True) -> AbstractContextManager[Searcher]:
        return Reading(self.store, needs_tables, self._searcher)

    @property
    def model(self) -> Model:
        with self.store.reading(needs_tables=False) as commit:
            return commit.snapshot.model

    def _searcher(self, commit: Commit) -> Searcher:
        model = commit.snapshot.model
        has_pins = self._with_pins and commit.tables.has_pins
        pins = PinLookup(commit.tables, model.analyzer) if has_pins else None
        return Searcher(self._backend(commit), pins)

    def _vector_if_no_encoder(self, id: str) -> np.ndarray | None:
        with self.store.reading() as (tables, _, snapshot):
            if snapshot.model.can_encode or not snapshot.model.encoding_width:
                return None
            if not len(rows := snapshot.mask(tables.numbers_by_id([id]).values()).nonzero()[0]):
                return None
            segment, row = snapshot.locate(rows[0])
            return segment.encodings[row, None].astype(np.float32)

    def _backend(self, commit: Commit) -> LocalBackend:
        snapshot = commit.snapshot
        return LocalBackend(snapshot, snapshot, snapshot.findable, commit)


def _checked(start: int | None) -> int | None:
    return None if start is None else whole_number("start", start, 0, 2**31 - 1)
