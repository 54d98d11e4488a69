"""The search log over HTTP: taking events, and reporting, exporting and erasing what it holds."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Literal
from uuid import uuid4

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from corpora.errors import UsageError
from indexer.store import search_log
from indexer.store.search_log import LoggedEvent, LoggedSearch
from retriever import Retriever
from retriever.server import schemas
from retriever.server.log_buffer import LogBuffer
from retriever.server.problems import BODY_STATUSES, described
from retriever.server.writing import Writer


class EventObject(BaseModel):
    object_id: schemas.Id


class EventAttributes(BaseModel):
    object: EventObject


class Event(BaseModel):
    """An event of User Behavior Insights. Its other fields are accepted, and not stored."""

    query_id: schemas.QueryId
    action_name: Literal["click", "click_through", "add_to_cart", "purchase"]
    event_attributes: EventAttributes


class QueryCounts(BaseModel):
    query: str = Field(description="In lower case, with single spaces.")
    searches: int
    without_hits: int
    without_click: int = Field(description="Of the searches that had hits.")


class Report(BaseModel):
    searches: int
    with_click: int
    commonest: list[QueryCounts]
    no_hits: list[QueryCounts]
    no_click: list[QueryCounts]


def record_search(buffer: LogBuffer, asked: schemas.Search, hit_ids: list[str]) -> str | None:
    """Returns the id that events on these hits must name, unless the search is not logged."""
    if not (asked.log and asked.query.strip()):
        return None
    query_id = asked.query_id or str(uuid4())
    text, shown = asked.query[: search_log.LONGEST_TEXT], hit_ids[: search_log.MOST_HITS]
    buffer.append(LoggedSearch(query_id, _now(), text, shown, asked.offset, bool(asked.sort)))
    return query_id


def logging(index: Retriever, writer: Writer, buffer: LogBuffer | None) -> APIRouter:
    router = APIRouter(tags=["log"], responses=described())

    @router.post(
        "/events", status_code=202, response_class=Response, responses=described(*BODY_STATUSES)
    )
    async def event(sent: Event) -> None:
        """Log a click. One that names no hit of a logged search is dropped."""
        if buffer is None:
            raise UsageError("this server keeps no log; start it with --log")
        object_id = sent.event_attributes.object.object_id
        buffer.append(LoggedEvent(sent.query_id, _now(), sent.action_name, object_id))

    @router.get("/log/report", response_model=Report)
    async def report(limit: Annotated[int, Query(ge=1, le=1000)] = 20) -> dict:
        """The commonest searches, those with no hits, and those with no click."""

        def read() -> dict:
            if buffer:
                buffer.flush()
            with index.store.reading() as commit:
                return search_log.report(commit.tables, limit).to_json()

        return await asyncio.to_thread(read)

    @router.get("/log", response_class=PlainTextResponse)
    async def export() -> str:
        """The whole log as JSONL, in the format of User Behavior Insights."""

        def read() -> str:
            if buffer:
                buffer.flush()
            with index.store.reading() as commit:
                return "".join(search_log.ubi_lines(commit.tables))

        return await asyncio.to_thread(read)

    @router.delete("/log", status_code=204, responses=described(409))
    async def erase() -> None:
        """Erase the log. What was learned from it stays until the next `learn`."""
        if buffer:
            await asyncio.to_thread(buffer.discard)
        await writer.write(lambda: search_log.erase(index.store))

    return router


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
