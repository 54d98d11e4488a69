"""Store and withdraw single verdicts. They need no writer's lock, so they work during `learn`."""

from corpora.errors import InputError
from indexer.model.supervision import Mark, query_key
from indexer.store.store import Store


def put_feedback(store: Store, mark: Mark) -> None:
    """A verdict on a whole document replaces those on its passages."""
    query, id, grade, start = mark._replace(query=query_key(mark.query))
    if not query:
        raise InputError("feedback needs the query that it is about")
    with store.changing() as tables:
        store.manifest(tables)  # This refuses a missing index, or a newer format.
        if not (known := tables.numbers_by_id([id])):
            raise InputError(f"the index has no document {id!r}")
        key: list = [query, *known]
        if start is None:
            tables.delete_supervision_under("feedback", key)
        else:
            (document,) = tables.documents_by_number(known.values()).values()
            if start > len(document.text):
                raise InputError(
                    f"no passage of {id!r} starts at {start:,}: it has only "
                    f"{len(document.text):,} characters"
                )
            key.append(start)
        tables.put_supervision("feedback", [(key, grade)])
        tables.commit()


def delete_feedback(store: Store, query: str, id: str, start: int | None) -> None:
    """Without `start`, the verdicts on the document's passages go too."""
    with store.changing() as tables:
        if start is None:
            tables.delete_supervision_under("feedback", [query_key(query), id])
        else:
            tables.delete_supervision("feedback", [query_key(query), id, start])
        tables.commit()
