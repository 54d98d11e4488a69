"""`SolrRetriever`: `Retriever`'s way of searching, for a published collection."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from corpora.errors import InputError, StorageError, UsageError
from corpora.notes import log, progress
from corpora.records import Document, Queries
from indexer.settings import whole_number
from indexer.store.manifest import Manifest
from indexer.store.store import Store
from retriever.answering import LONGEST_QUERY, checked_text
from retriever.backends.solr.client import CONNECTIONS, Client
from retriever.backends.solr.collection import Collection, checked_name
from retriever.backends.solr.publishing import publish
from retriever.backends.solr.schema import RECORD, Fields, Schema, digest, document_of, name_of
from retriever.backends.solr.stages import Request, search
from retriever.backends.solr.syntax import meeting
from retriever.hits import Hit, passage_hit
from retriever.query.filters import Where, conditions
from retriever.saved_model import SavedModel
from retriever.search.snippets import Snippet, snippet

if TYPE_CHECKING:
    from indexer.writer import Source
    from retriever.backends.solr.updates import Counts

__all__ = ["SolrRetriever", "publish"]

LARGEST_K = 10_000  # every shard sorts and sends twice this many


class SolrRetriever:
    """A collection that `publish` made. It may be used from many threads.

    `model` is the file that `Retriever.save_model` wrote, or the folder of the published index,
    of which only the model is used. Any other model is refused, now and at every later request.
    """

    def __init__(self, url: str, collection: str, model: str | os.PathLike) -> None:
        client, name, path = Client(url), checked_name(collection), Path(model).expanduser()
        self._manifest = Manifest()
        self._folder = path.absolute() if path.is_dir() else None
        if self._folder:
            store = Store(self._folder)
            with store.reading() as commit:
                self._model, self._manifest = commit.snapshot.model, commit.manifest
            store.close()
        elif path.exists():
            self._model = SavedModel.load(path)._model
        else:
            raise StorageError(
                f"there is no index or saved model at {path}; Solr needs the model that was "
                "published, so name either with --index"
            )
        self._collection = Collection(client, name, Schema(self._model))
        self._collection.check_model()

    def search(
        self,
        text: str,
        k: int = 10,
        *,
        where: Where | None = None,
        exact: bool = False,
        group: bool = False,
        explain: bool = False,
    ) -> list[Hit]:
        """As `Retriever.search`, except that `exact` and `explain` are refused."""
        request = self._request(k, where, group, exact=exact, explain=explain)
        return self._hits(self._rankings([text], request, where)[0])

    def search_many(
        self,
        texts: Iterable[str],
        k: int = 10,
        *,
        where: Where | None = None,
        exact: bool = False,
        group: bool = False,
    ) -> list[list[Hit]]:
        if isinstance(texts, str):
            raise UsageError("search_many takes a list of queries; for one, use search")
        request = self._request(k, where, group, exact=exact)
        return [self._hits(ranking) for ranking in self._rankings(list(texts), request, where)]

    def run(
        self, queries: Queries, k: int = 100, *, where: Where | None = None, exact: bool = False
    ) -> dict[str, dict[str, float]]:
        """{query id: {document id: score}}, best first. It fetches no text."""
        request = self._request(k, where, True, exact=exact)
        rankings = self._rankings(list(queries.values()), request, where)
        return {
            query: {passage["id"]: passage["score"] for passage in ranking}
            for query, ranking in zip(queries, rankings, strict=True)
        }

    def similar(
        self,
        id: str,
        k: int = 10,
        *,
        where: Where | None = None,
        exact: bool = False,
        group: bool = False,
        explain: bool = False,
    ) -> list[Hit]:
        """`search` with a document as the query, leaving that document out."""
        request = self._request(k, where, group, exact=exact, explain=explain)
        if (document := self.get(id)) is None:
            raise InputError(f"the collection has no document {id!r}")
        others = f"*:* -document:{name_of(document.id)}"
        request = request._replace(filters=[*request.filters, others])
        text = f"{document.title} {document.text}"[:LONGEST_QUERY]
        return self._hits(self._rankings([text], request, where)[0])

    def snippet(self, query: str, text: str) -> Snippet:
        return snippet(self._model.analyzer, query[:LONGEST_QUERY], text)

    def get(self, id: str) -> Document | None:
        return next(map(document_of, self._collection.firsts([str(id)], RECORD).values()), None)

    def add(self, source: "Source") -> "Counts":
        """Stream what `Retriever.add` would take into Solr. A known id replaces its document."""
        from retriever.backends.solr.updates import add

        return add(self._collection, source, self._manifest, self._folder)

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, k: int, where: Where | None, group: bool, **local: bool) -> Request:
        for name, asked in local.items():
            if asked:
                raise UsageError(f"--{name} needs a local index; Solr cannot do it")
        filters = [meeting(condition) for condition in conditions(where)]
        return Request(whole_number("k for Solr", k, 1, LARGEST_K), filters, group)

    def _rankings(
        self, texts: Sequence[str], request: Request, where: Where | None
    ) -> list[list[Fields]]:
        encodings = self._model.encode([checked_text(text) for text in texts], query=True)

        def answer(number: int) -> list[Fields]:
            if number and not number % 100:
                progress.info("Searching: %s of %s", f"{number:,}", f"{len(texts):,}")
            question = self._model.question(texts[number], encodings[number])
            return search(self._collection, question, request)

        if len(texts) == 1:
            rankings = [answer(0)]
        else:
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                rankings = list(pool.map(answer, range(len(texts))))
        for condition in () if any(rankings) else conditions(where):
            if not self._collection.count(f"values:{digest(condition.name)}"):
                log.warning(f"No document has the field {condition.name!r}.")
        return rankings

    def _hits(self, ranking: list[Fields]) -> list[Hit]:
        """A document that was removed since it was ranked is left out."""
        firsts = self._collection.firsts((passage["id"] for passage in ranking), RECORD)
        documents = {id: document_of(first) for id, first in firsts.items()}
        return [
            passage_hit(
                documents[p["id"]], p["score"], (p["start"], p["end"]) if "end" in p else None
            )
            for p in ranking
            if p["id"] in documents
        ]
