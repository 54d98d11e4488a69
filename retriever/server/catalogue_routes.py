"""The routes that complete a query, and those that pin and hide documents."""

from typing import Annotated

from fastapi import APIRouter, Query

from retriever import Retriever
from retriever.server import reading, schemas
from retriever.server.problems import BODY_STATUSES, described
from retriever.server.writing import Writer


def suggesting(index: Retriever) -> APIRouter:
    router = APIRouter(prefix="/suggest", tags=["search"], responses=described())

    @router.get("")
    def suggest(asked: Annotated[schemas.Typed, Query()]) -> schemas.Suggestions:
        """Ways to complete a query that is being typed: words, and then titles."""
        return suggest_within(schemas.FilteredTyped(query=asked.query, k=asked.k))

    @router.post("", responses=described(*BODY_STATUSES))
    def suggest_within(asked: schemas.FilteredTyped) -> schemas.Suggestions:
        """The same, from only the documents that pass a filter."""
        found = index.suggest(asked.query, asked.k, where=asked.where)
        return schemas.Suggestions(suggestions=list(map(str, found)), ids=[s.id for s in found])

    return router


def pinning(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(prefix="/pins", tags=["pins"], responses=described())

    @router.get("", response_model_exclude_none=True)
    def pins(query: str | None = None) -> schemas.Pins:
        """The pinned and the hidden documents: all, or those that apply to one query."""
        found = index.pins(query)
        with index.store.reading() as (tables, _, _):
            numbers = tables.numbers_by_id(pin.id for pin in found)
            titles = {d.id: d.title for d in tables.documents_by_number(numbers.values()).values()}
        listed = [schemas.StoredPin(**pin._asdict(), title=titles.get(pin.id)) for pin in found]
        return schemas.Pins(pins=listed)

    @router.post("", status_code=204, responses=described(404, 409, *BODY_STATUSES))
    async def pin(sent: schemas.Pin) -> None:
        """Put a document first for a query, or hide it. The next search obeys."""
        store = index.hide if sent.hidden else index.pin
        await writer.write(lambda: store(sent.query, reading.fetch(index, sent.id).id))

    @router.delete("", status_code=204, responses=described(409))
    async def unpin(query: str, id: str) -> None:
        """Give a pinned or hidden document its usual place again."""
        await writer.write(lambda: index.unpin(query, id))

    return router
