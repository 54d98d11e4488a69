"""Store and withdraw single verdicts. They need no writer's lock, so they work during `learn`."""

from corpora.errors import InputError
from indexer.store.store import Store
from indexer.store.stored_supervision import store_judgments
from indexer.supervision import query_key


def put_feedback(store: Store, query: str, id: str, grade: int) -> None:
    if not query_key(query):
        raise InputError("feedback needs the query that it is about")
    with store.changing() as tables:
        store.manifest(tables)  # This refuses an index that is missing or of a newer format.
        if not (known := tables.numbers_by_id([id])):
            raise InputError(f"the index has no document {id!r}")
        store_judgments(tables, "feedback", {query_key(query): dict.fromkeys(known, grade)})
        tables.commit()


def delete_feedback(store: Store, query: str, id: str) -> None:
    with store.changing() as tables:
        tables.delete_supervision("feedback", [query_key(query), id])
        tables.commit()
