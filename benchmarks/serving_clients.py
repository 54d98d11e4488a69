"""Clients that search a server as fast as it answers, and take little of the machine to do it."""

import json
import re
import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: (\d+)")
_PATIENCE = 600  # seconds


@dataclass
class Answers:
    latencies: list[float] = field(default_factory=list)  # in seconds
    errors: list[str] = field(default_factory=list)
    hits: int = 0
    seconds: float = 0.0


def searches(port: int, queries: Iterator[str], clients: int, seconds: float) -> Answers:
    """Each client keeps its connection, and sends its next query as soon as it has an answer."""
    answers, start = Answers(), time.perf_counter()
    with selectors.DefaultSelector() as selector, ExitStack() as opened:
        asked_at, received = {}, {}

        def ask(client: socket.socket) -> None:
            asked_at[client], received[client] = time.perf_counter(), b""
            client.sendall(_request(next(queries)))

        for _ in range(clients):
            client = opened.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(client, selectors.EVENT_READ)
            ask(client)
        while selector.get_map():
            if not (ready := selector.select(_PATIENCE)):
                raise TimeoutError("the server no longer answers")
            for client in [key.fileobj for key, _ in ready]:
                if not (more := client.recv(1 << 16)):
                    raise ConnectionError("the server closed a connection")
                received[client] += more
                head, is_whole, body = received[client].partition(b"\r\n\r\n")
                if not is_whole or len(body) < int(_LENGTH.search(head)[1]):
                    continue
                now = time.perf_counter()
                answers.latencies.append(now - asked_at[client])
                answers.hits += body.count(b'"snippet":')
                if not head.startswith(b"HTTP/1.1 200"):
                    answers.errors.append(f"/search: {head[9:12].decode()} {body.decode()}")
                if now - start < seconds:
                    ask(client)
                else:
                    selector.unregister(client)
    answers.seconds = time.perf_counter() - start
    return answers


def _request(query: str) -> bytes:
    body = json.dumps({"query": query}).encode()
    return (
        b"POST /search HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: */*\r\n"
        b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    )
