"""Learning, in a process of its own.

There it shares no interpreter lock with searches, gives all its memory back, and cannot take the
server with it if it runs out.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

import retriever
from corpora.errors import HdilrError

T = TypeVar("T")


async def learn(folder: Path, more_synonyms: Sequence[str] = ()) -> dict[str, Any]:
    """`Retriever.learn`, with its result and its errors."""
    return await _in_own_process(partial(_learn, more_synonyms), folder)


async def undo(folder: Path) -> None:
    await _in_own_process(_undo, folder)


async def _in_own_process(work: Callable[[Path], T], folder: Path) -> T:
    context = multiprocessing.get_context("spawn")  # a fork would copy the server's held locks
    lifeline, held = context.Pipe(duplex=False)
    # The pipe closes before the executor waits, so a cancelled request does not wait for learning.
    with ProcessPoolExecutor(1, context, _follow_the_server, (lifeline,)) as pool, lifeline, held:
        try:
            return await asyncio.wrap_future(pool.submit(work, folder))
        except BrokenProcessPool:
            raise HdilrError("learning ended early; it may have run out of memory") from None


def _learn(more_synonyms: Sequence[str], folder: Path) -> dict[str, Any]:
    with retriever.Retriever.open(folder) as index:
        rules = list(dict.fromkeys([*index.model.settings.synonyms, *more_synonyms]))
        return index.learn(synonyms=rules if more_synonyms else None)


def _undo(folder: Path) -> None:
    with retriever.Retriever.open(folder) as index:
        index.undo_learning()


def _follow_the_server(lifeline: Connection) -> None:
    """End when the server closes its end of the pipe, as it does however it stops.

    A write that stops midway changes nothing.
    """

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
    threading.Thread(target=watch, daemon=True).start()
