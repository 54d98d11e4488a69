"""Many queries at once, on all cores."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

_LEAST_TO_SHARE = 500  # queries; below this, starting workers costs more than it saves
_CHUNK = 50

_work: Callable[[int], object]  # a forked worker inherits it, with the open index that it holds


def each(work: Callable[[int], T], count: int) -> Iterator[T]:
    """`work` for each number below `count`, in order.

    Much of a query is Python, so threads would take turns; forked workers do not. Forking is
    safe only on Linux with no other thread running, and elsewhere one core does it all.
    """
    if count < _LEAST_TO_SHARE or sys.platform != "linux" or threading.active_count() > 1:
        return map(work, range(count))
    if (cores := len(os.sched_getaffinity(0))) == 1:
        return map(work, range(count))
    return _shared_out(work, count, min(cores - 1, 1 + count // _CHUNK))


def _shared_out(work: Callable[[int], T], count: int, workers: int) -> Iterator[T]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    if multiprocessing.current_process().daemon:  # it may have no children
        yield from map(work, range(count))
        return
    yield work(0)  # here, so that the workers inherit the loaded kernels
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, initializer=_start, initargs=(work,))
    try:
        # The workers take chunks from the end, and this process from the start, until they meet.
        chunks = [range(first, min(first + _CHUNK, count)) for first in range(1, count, _CHUNK)]
        offered = [pool.submit(_chunk, chunk) for chunk in reversed(chunks)]
        for chunk, future in zip(chunks, reversed(offered), strict=True):
            yield from map(work, chunk) if future.cancel() else future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[int], object]) -> None:
    global _work
    _work = work
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)  # OpenMP's threads do not survive a fork
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _chunk(numbers: range) -> list:
    return [_work(number) for number in numbers]
