"""`SolrRetriever`: `Retriever`'s way of searching, for a published collection."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpora.errors import StorageError
from indexer.store.manifest import Manifest
from indexer.store.model_file import read_lexicons, read_model
from indexer.store.store import Store
from retriever.api import Retriever
from retriever.backends.solr.backend import SolrBackend
from retriever.backends.solr.client import Client
from retriever.backends.solr.collection import Collection, checked_name
from retriever.backends.solr.publishing import publish_store
from retriever.backends.solr.schema import Schema
from retriever.query.request import checked_vectors
from retriever.search.searcher import Searcher
from retriever.searchable import Searchable

if TYPE_CHECKING:
    from indexer.writer import Source
    from retriever.backends.solr.updates import Counts

__all__ = ["SolrRetriever", "publish"]


def publish(
    retriever: Retriever, url: str, collection: str, *, shards: int = 1, replicas: int = 1
) -> str:
    """Serve the index in Solr under the alias `collection`; return the new collection's own name.

    `replicas` counts every copy of a shard. Until the last step, and after any failure, the alias
    stays as it was. The collection that it leaves is kept until the next time.
    """
    return publish_store(retriever.store, url, collection, shards, replicas)


class SolrRetriever(Searchable):
    """A collection that `publish` made. It may be used from many threads.

    `model` is the file that `Retriever.save_model` wrote, or the folder of the published index,
    of which only the model and the words are used. Any other model is refused, now and at every
    later request. `exact`, `explain` and `syntax` need a local index. `encoder` is as in
    `Retriever.open`.
    """

    def __init__(
        self, url: str, collection: str, model: str | os.PathLike, *, encoder: Any = None
    ) -> None:
        client, name, path = Client(url), checked_name(collection), Path(model).expanduser()
        self._manifest = Manifest()
        self._folder = path.absolute() if path.is_dir() else None
        if self._folder:
            store = Store(self._folder)
            with store.reading() as commit:
                self._model, self._manifest = commit.snapshot.model, commit.manifest
                self._words = commit.snapshot.lexicons()
            store.close()
        elif path.exists():
            self._model, self._words = read_model(path), read_lexicons(path)
        else:
            raise StorageError(
                f"there is no index or saved model at {path}; Solr needs the model that was "
                "published, so name either with --index"
            )
        self._model = self._model.with_encoder(encoder)
        self._collection = Collection(client, name, Schema(self._model))
        self._collection.check_model()

    def searching(self) -> AbstractContextManager[Searcher]:
        return nullcontext(Searcher(self._model, SolrBackend(self._collection, self._words)))

    def add(self, source: "Source", *, vectors: Any = None) -> "Counts":
        """Stream what `Retriever.add` would take into Solr. A known id replaces its document."""
        from retriever.backends.solr.updates import add

        return add(self._collection, source, self._manifest, self._folder, checked_vectors(vectors))

    def remove(self, ids: str | Iterable[str]) -> "Counts":
        """Remove documents from Solr; if any id is unknown, remove none."""
        from retriever.backends.solr.updates import remove

        return remove(self._collection, [ids] if isinstance(ids, str) else [str(id) for id in ids])

    def info(self) -> dict[str, Any]:
        collection = self._collection
        return {
            "url": collection.client.url,
            "collection": collection.name,
            "documents": collection.count("passages:[* TO *]"),
            "passages": collection.count("*:*"),
            "method": self._model.settings.method,
            "split": self._model.settings.split,
        }

    def close(self) -> None:
        """Let go of the connections. Using it again opens them again."""
        self._collection.client.close()
