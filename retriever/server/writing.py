"""The server's writes, which take turns. One that waits holds no thread, so searches go on."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from corpora.errors import BusyError
from corpora.records import Document
from indexer.intake import Changes
from retriever import Retriever
from retriever.server import learner
from retriever.server.reading import fetch

T = TypeVar("T")

PATIENCE = 30.0  # seconds to wait for a writer outside this server
_PAUSE = 0.25


class Writer:
    def __init__(self, index: Retriever) -> None:
        self._index = index
        self.learning = False
        # These mirror the index's own two locks. Learning holds only the first, and feedback
        # only the second, so neither waits for the other.
        self._documents = asyncio.Lock()
        self._tables = asyncio.Lock()

    async def add(self, documents: list[Document], vectors: list[list[float]] | None) -> Changes:
        async with self._documents:
            return await self._write(lambda: self._index.add(documents, vectors=vectors))

    async def remove(self, ids: list[str]) -> Changes:
        def remove() -> Changes:
            return self._index.remove([fetch(self._index, id).id for id in ids])

        async with self._documents:
            return await self._write(remove)

    async def judge(self, query: str, id: str, relevant: bool) -> None:
        index = self._index
        await self._write(lambda: index.add_feedback(query, fetch(index, id).id, relevant))

    async def withdraw(self, query: str, id: str) -> None:
        await self._write(lambda: self._index.remove_feedback(query, id))

    async def learn(self) -> dict[str, Any]:
        folder = self._index.store.folder
        assert folder
        async with self._documents:
            self.learning = True
            try:
                return await _patiently(lambda: learner.learn(folder))
            finally:
                self.learning = False

    async def _write(self, work: Callable[[], T]) -> T:
        async def attempt() -> T:
            async with self._tables:
                return await asyncio.to_thread(work)

        return await _patiently(attempt)


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    deadline = None
    while True:
        try:
            return await attempt()
        except BusyError:
            deadline = deadline or time.monotonic() + PATIENCE
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(_PAUSE)
