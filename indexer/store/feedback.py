"""Store and withdraw single verdicts. They need no writer's lock, so they work during `learn`."""

from corpora.errors import InputError
from indexer.store.store import Store
from indexer.supervision import query_key, store_judgments


def put_feedback(store: Store, query: str, id: str, grade: int) -> None:
    if not query_key(query):
        raise InputError("feedback needs the query that it is about")
    with store.reading() as commit:
        if not (known := commit.tables.numbers_by_id([id])):
            raise InputError(f"the index has no document {id!r}")
    with store.changing() as tables:
        store_judgments(tables, "feedback", {query_key(query): dict.fromkeys(known, grade)})
        tables.execute("COMMIT")


def delete_feedback(store: Store, query: str, id: str) -> None:
    with store.changing() as tables:
        tables.delete_supervision("feedback", [query_key(query), id])
        tables.execute("COMMIT")
