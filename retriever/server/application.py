"""The FastAPI app: the routes, the page, and errors as JSON, behind the guard."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from anyio import to_thread
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp

from corpora.errors import HdilrError
from retriever import Retriever, __version__
from retriever.server import catalogue_routes, log_routes, problems, routes, tuning_routes
from retriever.server.access import Access
from retriever.server.guard import Guard
from retriever.server.log_buffer import LogBuffer
from retriever.server.search_route import Searches, Shortcut
from retriever.server.writing import Writer

# More would only fight for the interpreter lock, with each other and with a write.
_READING_THREADS = 4

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def create_app(
    index: Retriever, access: Access | None = None, *, log: bool = False, workers: int = 0
) -> ASGIApp:
    access = access or Access()
    buffer = LogBuffer(index.store) if log else None

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = _READING_THREADS
        with buffer.flushing() if buffer else nullcontext():
            yield

    def refuse(_: Request, error: Any) -> Response:
        ours = isinstance(error, HdilrError)
        told = problems.told(error) if ours else problems.invalid(error.errors())
        return told.response()

    app = FastAPI(
        title="hdilr",
        summary="Search that learns what relevant means in your collection.",
        version=__version__,
        docs_url=None,  # both of FastAPI's viewers load their code from another host
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.add_exception_handler(HdilrError, refuse)
    app.add_exception_handler(RequestValidationError, refuse)
    writer, searches = Writer(index, buffer), Searches(index, buffer, _READING_THREADS, workers)
    app.add_middleware(Shortcut, searches)
    # This only describes the token; the guard checks it.
    described = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    for router in (
        routes.searching(index, searches),
        catalogue_routes.suggesting(index),
        catalogue_routes.pinning(index, writer),
        routes.documents(index, writer),
        routes.learning(index, writer),
        tuning_routes.tuning(index, writer),
        log_routes.logging(index, writer, buffer),
        routes.status(index, writer, buffer),
    ):
        app.include_router(router, dependencies=described)
    page = _page_files()
    for path, file in page.items():
        app.add_route(path, _constant(file), include_in_schema=False)
    return Guard(app, access, public={*page, "/openapi.json"})


def _page_files() -> dict[str, Path]:
    files = (Path(__file__).parent / "page").iterdir()
    return {f"/{f.name.removeprefix('index.html')}": f for f in files if f.suffix in _MEDIA_TYPES}


def _constant(file: Path) -> Callable[[Request], Any]:
    """The file is read at the start, so that no request leads to the file system."""
    content, kind = file.read_bytes(), _MEDIA_TYPES[file.suffix]

    async def answer(_: Request) -> Response:
        return Response(content, media_type=kind)

    return answer
