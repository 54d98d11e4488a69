"""The server's writes, which take turns. One that waits holds no thread, so searches go on."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from corpora.errors import BusyError, HdilrError
from corpora.records import Document
from indexer.store.files import Entry
from indexer.store.manifest import Manifest
from indexer.write.intake import Changes
from retriever import Retriever
from retriever.query.filters import Where
from retriever.server import learner, problems, schemas
from retriever.server.comparing import Baseline, Comparison
from retriever.server.log_buffer import LogBuffer
from retriever.server.reading import fetch

T = TypeVar("T")

PATIENCE = 30.0  # seconds to wait for a writer outside this server
_PAUSE = 0.05


class Writer:
    def __init__(self, index: Retriever, log: LogBuffer | None = None) -> None:
        self._index, self._log = index, log
        self._model_changes = 0  # under way, or waiting for their turn
        self._compared: tuple[Entry | None, Comparison | None] = None, None
        self.failure: str | None = None  # of the last of those, for a client that did not wait
        # These mirror the index's own locks. Learning holds only the first, and feedback only
        # the last, so no write waits for training, and feedback waits for no other process.
        self._model = asyncio.Lock()
        self._documents = asyncio.Lock()
        self._tables = asyncio.Lock()

    @property
    def learning(self) -> bool:
        return self._model_changes > 0

    async def add(
        self, documents: list[Document], vectors: list[list[float]] | None = None
    ) -> Changes:
        async with self._documents:
            return await self.write(lambda: self._index.add(documents, vectors=vectors))

    async def remove(self, ids: list[str], where: Where | None = None) -> Changes:
        def remove() -> Changes:
            if where is not None:
                return self._index.remove(where=where)
            return self._index.remove([fetch(self._index, id).id for id in ids])

        async with self._documents:
            return await self.write(remove)

    async def judge(self, verdict: schemas.Verdict) -> None:
        def store() -> None:
            id = fetch(self._index, verdict.id).id
            self._index.add_feedback(
                verdict.query, id, verdict.relevant, grade=verdict.grade, start=verdict.start
            )

        await self.write(store)

    async def withdraw(self, query: str, id: str, start: int | None) -> None:
        await self.write(lambda: self._index.remove_feedback(query, id, start=start))

    async def learn(self, more_synonyms: Sequence[str] = ()) -> dict[str, Any]:
        async with self._changing_the_model() as folder:
            if self._log:
                await asyncio.to_thread(self._log.flush)
            baseline = Baseline(self._index)
            await asyncio.to_thread(baseline.record)
            outcomes = await _patiently(lambda: learner.learn(folder, more_synonyms))
            await asyncio.to_thread(self._compare_with, baseline)
            return outcomes

    async def undo_learning(self) -> None:
        async with self._changing_the_model() as folder:
            await _patiently(lambda: learner.undo(folder))

    def comparison_for(self, manifest: Manifest) -> Comparison | None:
        model_file, comparison = self._compared
        return comparison if model_file == manifest.model_file else None

    def _compare_with(self, baseline: Baseline) -> None:
        with self._index.store.reading() as commit:
            model_file = commit.manifest.model_file
        self._compared = model_file, baseline.compare()

    @asynccontextmanager
    async def _changing_the_model(self) -> AsyncIterator[Path]:
        folder = self._index.store.origin
        assert folder
        self._model_changes += 1
        try:
            async with self._model:
                self.failure = None
                yield folder
        except HdilrError as error:
            self.failure = problems.explained(error).detail
            raise
        finally:
            self._model_changes -= 1

    async def write(self, work: Callable[[], T]) -> T:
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
