"""`serve` and `mcp`."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from corpora.extras import require
from retriever.commands.options import (
    DEFAULT_INDEX,
    EncoderUrl,
    IndexPath,
    RerankerName,
    RerankerUrl,
    Watch,
    open_index,
)

if TYPE_CHECKING:
    from retriever import Retriever


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    token: Annotated[
        str | None,
        typer.Option(metavar="SECRET", envvar="HDILR_TOKEN", help="It allows everything."),
    ] = None,
    search_token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            envvar="HDILR_SEARCH_TOKEN",
            help="A token that can only search and click, and so may stand in a web page.",
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Let this site's pages search and click. Repeatable."),
    ] = None,
    rate_limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Requests a minute from one address without --token; 0 for any number. "
            "The default is 600 if there is a search token.",
        ),
    ] = None,
    proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Believe this proxy's X-Forwarded-For. Repeatable."),
    ] = None,
    log: Annotated[
        bool, typer.Option("--log", help="Log searches and clicks, for reports and for `learn`.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=64,
            help="Processes to start for searching once the server is busy. The default is one "
            "for each core, up to 4.",
        ),
    ] = None,
    watch: Watch = False,
    encoder_url: EncoderUrl = None,
    reranker: RerankerName = None,
    reranker_url: RerankerUrl = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Serve an HTTP API, and a search page that learns from feedback."""
    require("fastapi", "server")
    require("httptools", "server")
    require("uvicorn", "server")
    from retriever.server import listening
    from retriever.server.access import PUBLIC_RATE_LIMIT, Access, as_origin

    if rate_limit is None:
        rate_limit = PUBLIC_RATE_LIMIT if search_token else 0
    access = Access(
        token=token,
        search_token=search_token,
        origins=frozenset(map(as_origin, allow_origin or ())),
        rate_limit=rate_limit,
        proxies=tuple(proxy or ()),
    )
    opened = open_index(
        index, encoder_url=encoder_url, reranker=reranker, reranker_url=reranker_url
    )
    with _kept_fresh(opened, watch):
        listening.serve(opened, host, port, access, keeps_log=log, workers=workers)


def mcp(
    watch: Watch = False,
    encoder_url: EncoderUrl = None,
    reranker: RerankerName = None,
    reranker_url: RerankerUrl = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Offer search, similar and fetch to an MCP client, over standard input and output."""
    require("mcp", "mcp")
    from retriever.server.mcp import create_server

    # A client waits for the start, and then asks little.
    opened = open_index(
        index, encoder_url=encoder_url, reranker=reranker, reranker_url=reranker_url
    )
    with _kept_fresh(opened, watch):
        create_server(opened).run("stdio")


def _kept_fresh(index: "Retriever", watch: bool) -> AbstractContextManager[None]:
    if not watch:
        return nullcontext()
    from retriever.watching import watching

    return watching(index)
