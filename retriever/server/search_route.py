"""POST /search, which is most of what a server is asked, by the shortest way."""

import json
from functools import partial

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corpora.errors import HdilrError
from retriever import Retriever
from retriever.server import problems, reading, schemas
from retriever.server.log_buffer import LogBuffer
from retriever.server.log_routes import record_search
from retriever.server.search_threads import SearchThreads


class Searches:
    def __init__(self, index: Retriever, log: LogBuffer | None, threads: int) -> None:
        self._index, self._log = index, log
        self._threads = SearchThreads(threads)

    async def answer(self, asked: schemas.Search) -> Response:
        return await self._threads.run(partial(self._answer, asked))

    def _answer(self, asked: schemas.Search) -> Response:
        try:
            answer = reading.search_as_json(self._index, asked)
        except HdilrError as error:
            return problems.told(error).response()
        ids = [hit["id"] for hit in answer["hits"]]
        if self._log and (query_id := record_search(self._log, asked, ids)):
            answer["query_id"] = query_id
        return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")


class Shortcut:
    """Answers a valid search before FastAPI's routing and dependencies, which are slow beside it.

    FastAPI still describes the route, and words the errors of a body that is not valid.
    It stands behind the guard, which hands on a body whole, and only as JSON.
    """

    def __init__(self, app: ASGIApp, searches: Searches) -> None:
        self._app, self._searches = app, searches

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("POST", "/search"):
            await self._app(scope, receive, send)
            return
        message = await receive()
        try:
            asked = schemas.Search.model_validate(json.loads(message["body"]))
        except (ValueError, RecursionError):
            unread = [message]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, replay, send)
        else:
            response = await self._searches.answer(asked)
            await response(scope, receive, send)
