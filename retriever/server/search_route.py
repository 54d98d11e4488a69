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
from retriever.server.search_workers import SearchWorkers

_BUSY = 4  # searches at once, at which workers are started


class Searches:
    """A lone search runs in this process. Those that overlap go to workers, if there are any."""

    def __init__(self, index: Retriever, log: LogBuffer | None, threads: int, workers: int) -> None:
        self._index, self._log = index, log
        self._threads = SearchThreads(threads)
        self._workers = SearchWorkers(index, workers, threads)
        self._open = 0

    async def answer(self, asked: schemas.Search, body: bytes = b"") -> Response:
        """`body` is what `asked` was read from, which is cheaper to hand to a worker."""
        self._open += 1
        try:
            if self._open >= _BUSY:
                self._workers.start()
            is_shared = body and self._open > 1 and self._workers.ready
            found = await self._workers.search(body) if is_shared else None
            search = partial(reading.encoded_search, self._index, asked)
            content, ids = found or await self._threads.run(search)
        except HdilrError as error:
            return problems.told(error).response()
        finally:
            self._open -= 1
        if self._log and (query_id := record_search(self._log, asked, ids)):
            content = b'%b,"query_id":%b}' % (content[:-1], to_json(query_id))
        return Response(content, media_type="application/json")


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
            response = await self._searches.answer(asked, message["body"])
            await response(scope, receive, send)
