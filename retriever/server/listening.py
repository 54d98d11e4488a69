"""Take an address, and serve an index there until told to stop."""

import socket

import uvicorn

from corpora.errors import HdilrError
from corpora.notes import log, progress
from retriever import Retriever
from retriever.server.access import Access
from retriever.server.application import create_app
from retriever.server.parsing import FastProtocol
from retriever.server.reading import warm

_GRACE = 5  # seconds for open requests, once told to stop


def serve(
    index: Retriever, host: str, port: int, access: Access, *, keeps_log: bool, workers: int | None
) -> None:
    access.check(host)
    with _listener(host, port) as listener:
        progress.disabled = True  # or every write would leave a line in the log
        # A note on a filter goes to the client that sent it, and would quote that client here.
        log.addFilter(lambda record: record.module != "filters")
        warm(index)
        config = uvicorn.Config(
            create_app(index, access, log=keeps_log, workers=_worker_count(index, workers)),
            http=FastProtocol,
            ws="none",
            log_level="warning",
            proxy_headers=bool(access.proxies),
            forwarded_allow_ips=list(access.proxies),
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE,
        )
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if ":" in address else address
        log.info(f"Serving {index.info()['documents']:,} documents at http://{shown}:{port}")
        uvicorn.Server(config).run([listener])


def _worker_count(index: Retriever, chosen: int | None) -> int:
    if index.store.folder is None:  # It was migrated in memory, where no other process sees it.
        return 0
    if chosen is not None:
        return chosen
    with index.searching(needs_tables=False) as searcher:
        model, cores = searcher.model, searcher.backend.threads
    # A neural model uses every core already, and each worker would hold a copy of it.
    return 0 if cores == 1 or model.settings.encoder is not None or model.reranks else cores


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        made = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
        reason = str(getattr(error, "strerror", error)).split(" (while")[0]
        raise HdilrError(
            f"cannot listen on {host}:{port}: {reason}; choose another --host or --port"
        ) from error
    # Unless the socket names its protocol, asyncio leaves on Nagle's delay of 40 ms an answer.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, made.detach())
