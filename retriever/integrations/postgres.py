"""PostgreSQL: serve a published index from it, or improve the search that a table already has."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from corpora.errors import InputError, UsageError
from corpora.fields import json_value
from corpora.records import Impression
from indexer.encoders.given import GivenModels
from retriever.api import Retriever
from retriever.engines.postgres.connections import Database, quoted
from retriever.engines.postgres.schema_site import SchemaSite, checked_schema
from retriever.engines.postgres.table_collection import TableCollection
from retriever.engines.remote.switching import publish_store
from retriever.integrations.existing import clicks_in, reordered
from retriever.integrations.published_retriever import PublishedRetriever
from retriever.query.request import checked_list
from retriever.saved_model import SavedModel

__all__ = ["PostgresRetriever", "publish", "read_clicks", "read_documents", "rerank"]

R = TypeVar("R", bound=Mapping[str, Any])

_AT_ONCE = 1000  # rows fetched


def publish(retriever: Retriever, dsn: str, collection: str) -> str:
    """Serve the index from the schema `collection`; return the new version's own name.

    Until the last step, and after any failure, the schema serves what it did. The version that it
    replaces is kept until the next time.
    """
    return publish_store(retriever.store, SchemaSite(dsn), collection)


class PostgresRetriever(PublishedRetriever):
    """A collection in PostgreSQL. `dsn` is any connection string that libpq takes."""

    def __init__(
        self,
        dsn: str,
        collection: str,
        model: str | os.PathLike,
        *,
        encoder: Any = None,
        encoder_url: str | None = None,
        reranker: Any = None,
        reranker_url: str | None = None,
    ) -> None:
        opening = partial(TableCollection, Database(dsn), checked_schema(collection))
        given = GivenModels.of(encoder, encoder_url, reranker, reranker_url)
        super().__init__(opening, model, given)


def read_documents(
    dsn: str, table: str, columns: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    """The rows of a table or a view, as records for `Retriever.build`.

    They come a few at a time from one read-only snapshot. `table` is written as in SQL, such as
    `shop.products`.
    """
    chosen = "*" if columns is None else ", ".join(quoted(str(c)) for c in checked_list(columns))
    with closing(Database(dsn)) as database, database.transaction() as connection:
        connection.execute("SET TRANSACTION READ ONLY")
        name = connection.execute("SELECT to_regclass(%s)::text", [table]).fetchone()["to_regclass"]
        if name is None:
            raise InputError(f"there is no table or view {table!r} at {database.address}")
        with connection.cursor("hdilr") as cursor:
            cursor.itersize = _AT_ONCE
            cursor.execute(f"SELECT to_json(own.*) FROM (SELECT {chosen} FROM {name}) AS own")
            yield from (row["to_json"] for row in cursor)


def read_clicks(dsn: str, *tables: str) -> list[Impression]:
    """A click log for `Retriever.build` or `learn`, from tables with the columns of a log file."""
    if not tables:
        raise UsageError("read_clicks needs the name of the table that holds the log")
    return clicks_in({table: read_documents(dsn, table) for table in tables})


def rerank(
    model: SavedModel | Retriever,
    text: str,
    rows: Iterable[R],
    *,
    vector: Any = None,
    vectors: Any = None,
    min_confidence: float | None = None,
) -> list[R]:
    """The rows that your own search found, best first. Each is a dict of its columns.

    Only `min_confidence` drops any. It and the vectors are as in `SavedModel.rerank`.
    """
    options = {"vector": vector, "vectors": vectors, "min_confidence": min_confidence}
    found = checked_list(rows)
    if not all(isinstance(row, Mapping) for row in found):
        raise UsageError("rerank takes rows as dicts; in psycopg, pass row_factory=dict_row")
    records = ({name: _as_read(value) for name, value in row.items()} for row in found)
    return reordered(model, text, found, records, **options)


def _as_read(value: Any) -> Any:
    """Bytes, addresses and ranges become text, as they do in `read_documents`."""
    if isinstance(value, bytes | memoryview):
        return f"\\x{value.hex()}"
    try:
        return json_value(value, "")
    except InputError:
        return str(value)
