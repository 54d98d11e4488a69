"""Read every hit of a search, from one snapshot of somebody's index."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from corpora.errors import InputError, StorageError
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.remote.http_client import ADMINISTERING, SCROLLING, HttpError

_AT_ONCE = 500
_KEPT = "10m"  # how long the reader may take over one page


def every_hit(client: RestClient, index: str, search: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """It scrolls, since OpenSearch and Elasticsearch spell a point in time differently."""
    if not index:
        raise InputError("name the index to read")
    path = f"{quote(index, safe=',*')}/_search?scroll={_KEPT}&allow_partial_search_results=false"
    try:
        page = client.request("POST", path, search | {"size": _AT_ONCE, "sort": "_doc"})
    except HttpError as error:
        if error.status == 404:
            raise InputError(f"there is no index {index!r} at {client.url}") from None
        raise
    left = page["hits"]["total"]["value"]
    try:
        while hits := page["hits"]["hits"]:
            yield from hits
            left -= len(hits)
            asked = {"scroll": _KEPT, "scroll_id": page["_scroll_id"]}
            page = client.request("POST", "_search/scroll", asked, SCROLLING)
    finally:
        with suppress(HttpError, KeyError):  # Otherwise it ends by itself.
            asked = {"scroll_id": page["_scroll_id"]}
            client.request("DELETE", "_search/scroll", asked, ADMINISTERING)
    if left:
        raise StorageError(f"OpenSearch left out {left:,} documents of {index!r}; read it again")
