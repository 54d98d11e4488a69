"""Run searches off the event loop, with as few hand-overs between threads as can be."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_TICK = 0.008  # seconds


class SearchThreads:
    """One thread takes the waiting searches in turn, since several would fight for the GIL.

    While more are waiting, the loop collects the answers once a tick, and is not woken for each.
    If a tick passes with no answer, a search is slow, and another thread takes over the queue.
    All but `_drain` runs in the event loop.
    """

    def __init__(self, most_threads: int) -> None:
        self._threads, self._spare = ThreadPoolExecutor(most_threads, "search"), most_threads
        self._waiting: deque[tuple[asyncio.Future, Callable[[], Any]]] = deque()
        self._finished: deque[tuple[asyncio.Future, Callable[[Any], None], Any]] = deque()
        self._turn: object | None = None  # stands for the thread that has the queue
        self._timer: asyncio.TimerHandle | None = None

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((future, work))
        if self._turn is None:
            self._hand_over()
        return future

    def _hand_over(self) -> None:
        loop = asyncio.get_running_loop()
        if self._spare:
            self._turn, self._spare = object(), self._spare - 1
            leave = partial(loop.call_soon_threadsafe, self._leave, self._turn)
            self._threads.submit(self._drain, self._turn, leave)
        self._timer = self._timer or loop.call_later(_TICK, self._tick)

    def _drain(self, turn: object, leave: Callable[[], Any]) -> None:
        while self._turn is turn:
            try:
                future, work = self._waiting.popleft()
            except IndexError:
                break
            try:
                self._finished.append((future, future.set_result, future.cancelled() or work()))
            except BaseException as error:
                self._finished.append((future, future.set_exception, error))
        leave()

    def _leave(self, turn: object) -> None:
        self._spare += 1
        self._deliver()
        if self._turn is turn:
            self._turn = None
            if self._waiting:
                self._hand_over()
            elif self._timer:
                self._timer.cancel()
                self._timer = None

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)
        if self._waiting and not self._finished:
            self._hand_over()
        self._deliver()

    def _deliver(self) -> None:
        while self._finished:
            future, settle, outcome = self._finished.popleft()
            if not future.cancelled():
                settle(outcome)
