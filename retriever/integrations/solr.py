"""`SolrRetriever`: `Retriever`'s way of searching, for a published collection."""

import os
from functools import partial
from typing import Any

from indexer.encoders.given import GivenModels
from retriever.api import Retriever
from retriever.engines.remote.switching import checked_name, publish_store
from retriever.engines.solr.client import Client
from retriever.engines.solr.collection import Collection
from retriever.engines.solr.publishing import SolrSite
from retriever.integrations.published_retriever import PublishedRetriever

__all__ = ["SolrRetriever", "publish"]


def publish(
    retriever: Retriever, url: str, collection: str, *, shards: int = 1, replicas: int = 1
) -> str:
    """Serve the index in Solr under the alias `collection`; return the new collection's own name.

    `replicas` counts every copy of a shard. Until the last step, and after any failure, the alias
    stays as it was. The collection that it leaves is kept until the next time.
    """
    return publish_store(retriever.store, SolrSite(url, shards, replicas), collection)


class SolrRetriever(PublishedRetriever):
    """A collection in Solr. `url` is one node, or several parted by commas."""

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
        given = GivenModels.of(encoder, encoder_url, reranker, reranker_url)
        super().__init__(partial(Collection, Client(url), checked_name(collection)), model, given)
