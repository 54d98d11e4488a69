"""`Retriever`'s way of searching, for a collection that was published to any engine."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpora.errors import StorageError, UsageError
from indexer.encoders.given import GivenModels
from indexer.model.model import Model
from indexer.store.manifest import Manifest, read_kept_model
from indexer.store.migration import open_store
from indexer.store.model_file import read_lexicons, read_model, read_pins
from indexer.store.pins import PinLookup, stored_pins
from retriever.engines.remote.published import OtherModelError, Published
from retriever.engines.remote.remote_backend import RemoteBackend
from retriever.query.filters import Where
from retriever.query.request import checked_vectors
from retriever.searchable import Searchable
from retriever.searcher import Searcher

if TYPE_CHECKING:
    from indexer.write.sources import Source
    from retriever.engines.remote.updates import Counts


class PublishedRetriever(Searchable):
    """A collection that `publish` made. It may be used from many threads.

    `model` is the file that `Retriever.save_model` wrote, or the folder of the published index,
    of which only the model, words and pins are used. Any other model is refused, now and at every
    later request. What needs a local index, such as `explain`, is refused by name. The keywords are
    those of `Retriever.open`.
    """

    def __init__(
        self,
        open_collection: Callable[[Model], Published],
        model: str | os.PathLike,
        given: GivenModels,
    ) -> None:
        path, self._manifest = Path(model).expanduser(), Manifest()
        self._folder = path.absolute() if path.is_dir() else None
        earlier: list[Model] = []  # which were published, and which a refit has replaced since
        if self._folder:
            with closing(open_store(self._folder)) as store, store.reading() as commit:
                loaded, self._manifest = commit.snapshot.model, commit.manifest
                self._words, pins = commit.snapshot.lexicons(), stored_pins(commit.tables)
                earlier = [read_kept_model(path, kept) for kept in self._manifest.published]
        elif path.exists():
            loaded, self._words, pins = read_model(path), read_lexicons(path), read_pins(path)
        else:
            raise StorageError(
                f"there is no index or saved model at {path}; a search needs the model that was "
                "published, so name either with --index"
            )
        self._pins = PinLookup.of(pins, loaded.analyzer) if pins else None
        for candidate in (*earlier, loaded):
            self._collection = open_collection(candidate.with_given(given))
            try:
                self._collection.check_model()
                break
            except OtherModelError:
                self._collection.close()
                if candidate is loaded:
                    raise

    @property
    def model(self) -> Model:
        return self._collection.model

    def searching(self, *, needs_tables: bool = True) -> AbstractContextManager[Searcher]:
        backend = RemoteBackend(self._collection, self._words)
        return nullcontext(Searcher(backend, pins=self._pins, engine=self._collection.engine))

    def add(self, source: "Source", *, vectors: Any = None) -> "Counts":
        """Send the engine what `Retriever.add` would take. A known id replaces its document."""
        from retriever.engines.remote.updates import add

        return add(self._collection, source, self._manifest, self._folder, checked_vectors(vectors))

    def remove(
        self, ids: str | Iterable[str] | None = None, *, where: Where | None = None
    ) -> "Counts":
        """Remove documents from the engine; if any id is unknown, remove none."""
        from retriever.engines.remote.updates import remove

        if ids is None or where is not None:
            engine = self._collection.engine
            raise UsageError(f"remove by a filter needs a local index; {engine} cannot do it")
        listed = [ids] if isinstance(ids, str | int) else ids
        return remove(self._collection, list(map(str, listed)))

    def info(self) -> dict[str, Any]:
        collection = self._collection
        documents, passages = collection.sizes()
        return {
            "url": collection.address,
            "collection": collection.name,
            "documents": documents,
            "passages": passages,
            "method": collection.model.settings.method,
            "split": collection.model.settings.split,
        }

    def close(self) -> None:
        """Let go of the connections. Using it again opens them again."""
        self._collection.close()
