"""`serve` and `mcp`."""

from typing import Annotated

import typer

from corpora.extras import require
from retriever.commands.options import DEFAULT_INDEX, IndexPath, open_index


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    token: Annotated[
        str | None,
        typer.Option(metavar="SECRET", envvar="HDILR_TOKEN", help="Require it of every client."),
    ] = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Serve an HTTP API, and a search page that learns from feedback."""
    require("fastapi", "server")
    require("uvicorn", "server")
    from retriever.server import listening

    listening.serve(open_index(index), host, port, token)


def mcp(index: IndexPath = DEFAULT_INDEX) -> None:
    """Offer search, similar and fetch to an MCP client, over standard input and output."""
    require("mcp", "mcp")
    from retriever.server.mcp import create_server

    # A client waits for the start, and then asks little.
    create_server(open_index(index, few_queries=True)).run("stdio")
