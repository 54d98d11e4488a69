"""Other processes that search for a busy server, since one interpreter uses only one core.

A worker only reads the index. The guards, the log and every write stay with the server, which also
repeats any search that a worker fails at, and so words and logs every error itself.
"""

import asyncio
import json
import multiprocessing
import os
import pickle
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from corpora.notes import log
from retriever import Retriever
from retriever.server import reading, schemas
from retriever.server.search_threads import SearchThreads

_LONGEST_SILENCE = 600  # seconds, after which a worker ends and its memory is given back


class _Channel:
    """One end of a private socket. What is sent in one turn of the event loop travels together."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[tuple[int, Any]] = []

    def send(self, number: int, content: Any) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append((number, content))

    def _flush(self) -> None:
        batch, self._unsent = pickle.dumps(self._unsent), []
        if not self._writer.is_closing():
            self._writer.write(len(batch).to_bytes(8) + batch)

    async def batches(self) -> AsyncIterator[list[tuple[int, Any]]]:
        try:
            with suppress(EOFError, OSError):
                while True:
                    async with asyncio.timeout(_LONGEST_SILENCE):
                        size = int.from_bytes(await self._reader.readexactly(8))
                    yield pickle.loads(await self._reader.readexactly(size))
        finally:
            self._writer.close()


class SearchWorkers:
    def __init__(self, index: Retriever, most: int, threads: int) -> None:
        self._index, self._most, self._threads = index, most, threads
        self._running: set[asyncio.Task] = set()
        self._numbers = count()
        self.ready: dict[_Channel, dict[int, asyncio.Future]] = {}  # with their open searches

    def start(self) -> None:
        """Start those that are missing. Each takes searches once it has loaded the index."""
        while len(self._running) < self._most:
            task = asyncio.create_task(self._follow_one())
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    def search(self, body: bytes) -> asyncio.Future[reading.Encoded | None]:
        """Ask the least busy worker. The answer is None if it fails or ends."""
        channel = min(self.ready, key=lambda channel: len(self.ready[channel]))
        number, future = next(self._numbers), asyncio.get_running_loop().create_future()
        self.ready[channel][number] = future
        channel.send(number, body)
        return future

    async def _follow_one(self) -> None:
        ours, theirs = socket.socketpair()
        channel = _Channel(*await asyncio.open_connection(sock=ours))
        context = multiprocessing.get_context("spawn")  # a fork would copy the server's held locks
        arguments = self._index, theirs, self._threads
        process = context.Process(target=_work, args=arguments, daemon=True)
        with theirs, suppress(OSError):
            process.start()
        async for batch in channel.batches():
            waiting = self.ready.setdefault(channel, {})
            for number, answer in batch:
                if (future := waiting.pop(number, None)) and not future.cancelled():
                    future.set_result(answer)
        if channel not in self.ready:
            self._most -= 1
            log.warning("A worker could not start, so the server goes on with one fewer.")
        for future in self.ready.pop(channel, {}).values():
            if not future.cancelled():
                future.set_result(None)
        if process.pid:
            process.kill()
            await asyncio.to_thread(process.join)


def _work(index: Retriever, connection: socket.socket, threads: int) -> None:
    """It ends when the server's end of the socket closes, as it does however the server stops."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
    log.disabled = True
    try:
        reading.warm(index)
        asyncio.run(_answer_all(index, connection, SearchThreads(threads)))
    finally:
        os._exit(0)


async def _answer_all(index: Retriever, connection: socket.socket, threads: SearchThreads) -> None:
    channel = _Channel(*await asyncio.open_connection(sock=connection))

    def search(body: bytes) -> reading.Encoded:
        return reading.encoded_search(index, schemas.Search.model_validate(json.loads(body)))

    def send(number: int, done: asyncio.Future) -> None:
        channel.send(number, None if done.exception() else done.result())

    channel.send(-1, None)  # It is ready.
    async for batch in channel.batches():
        for number, body in batch:
            threads.run(partial(search, body)).add_done_callback(partial(send, number))
