"""OpenSearch: serve a published index from it, or improve the search that an index already has."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from corpora.errors import InputError, UsageError
from corpora.fields import with_nested
from corpora.records import Impression
from indexer.encoders.given import GivenModels
from retriever.api import Retriever
from retriever.engines.opensearch.alias_site import AliasSite, checked_alias
from retriever.engines.opensearch.index_collection import IndexCollection
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.opensearch.scrolling import every_hit
from retriever.engines.remote.switching import publish_store
from retriever.integrations.existing import clicks_in, reordered
from retriever.integrations.published_retriever import PublishedRetriever
from retriever.query.request import checked_list
from retriever.saved_model import SavedModel

__all__ = ["OpenSearchRetriever", "publish", "read_clicks", "read_documents", "rerank"]

H = TypeVar("H", bound=Mapping[str, Any])

_UBI_INDEXES = ("ubi_queries", "ubi_events")


def publish(
    retriever: Retriever, url: str, collection: str, *, shards: int = 1, replicas: int = 1
) -> str:
    """Serve the index under the alias `collection`; return the new OpenSearch index's own name.

    `replicas` counts every copy of a shard. Until the last step, and after any failure, the alias
    stays as it was. The index that it leaves is kept until the next time.
    """
    return publish_store(retriever.store, AliasSite(url, shards, replicas), collection)


class OpenSearchRetriever(PublishedRetriever):
    """A collection in OpenSearch. `url` is one node, or several parted by commas."""

    def __init__(
        self,
        url: str,
        collection: str,
        model: str | os.PathLike,
        *,
        encoder: Any = None,
        encoder_url: str | None = None,
        reranker: Any = None,
        reranker_url: str | None = None,
    ) -> None:
        opening = partial(IndexCollection, RestClient(url), checked_alias(collection))
        given = GivenModels.of(encoder, encoder_url, reranker, reranker_url)
        super().__init__(opening, model, given)


def read_documents(
    url: str, index: str, fields: Sequence[str] | None = None, query: Mapping | None = None
) -> Iterator[dict[str, Any]]:
    """The documents of an index, as records for `Retriever.build`, a few at a time.

    `fields` limits what is read of each `_source`, and a document that lacks one gets None for it.
    `query` is a clause, such as `{"term": {"lang": "en"}}`, that limits which documents are read.
    """
    wanted = [] if fields is None else list(map(str, checked_list(fields)))
    source = True if fields is None else wanted
    names = [name for name in wanted if "*" not in name]
    unseen, has_hits = set(names), False
    with closing(RestClient(url)) as client:
        hits = every_hit(client, index, {"_source": source, "query": query or {"match_all": {}}})
        for hit in hits:
            record, has_hits = with_nested(_record(hit), names), True
            unseen.difference_update(record)
            yield {**dict.fromkeys(names), **record}
    if has_hits and unseen:
        raise InputError(f"no document of {index!r} has the field {min(unseen)!r}; leave it out")


def read_clicks(url: str, *indexes: str) -> list[Impression]:
    """A click log for `Retriever.build` or `learn`; by default that of User Behavior Insights."""
    return clicks_in({index: read_documents(url, index) for index in indexes or _UBI_INDEXES})


def rerank(
    model: SavedModel | Retriever,
    text: str,
    hits: Iterable[H],
    *,
    vector: Any = None,
    vectors: Any = None,
    min_confidence: float | None = None,
) -> list[H]:
    """The hits that your own search found, `response["hits"]["hits"]`, best first.

    Only `min_confidence` drops any. It and the vectors are as in `SavedModel.rerank`.
    """
    options = {"vector": vector, "vectors": vectors, "min_confidence": min_confidence}
    found = checked_list(hits)
    return reordered(model, text, found, map(_record, found), **options)


def _record(hit: Any) -> dict[str, Any]:
    if not isinstance(hit, Mapping) or not hit.keys() >= {"_id", "_source"}:
        raise UsageError("each hit needs its _id and its _source, which holds the text")
    return {"_id": hit["_id"], **hit["_source"]}
