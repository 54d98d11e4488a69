"""Searches and clicks on their way to the log. A request only appends to a list in memory."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from corpora.errors import BusyError, HdilrError
from corpora.notes import log
from indexer.store import search_log
from indexer.store.search_log import LoggedEvent, LoggedSearch
from indexer.store.store import Store

_INTERVAL = 1.0  # seconds between writes
_MOST_WAITING = 20_000  # While the index cannot be written, older entries than these are dropped.


class LogBuffer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[LoggedSearch | LoggedEvent] = deque(maxlen=_MOST_WAITING)
        self._unwritten: list[LoggedSearch | LoggedEvent] = []  # taken from those, for one write
        self._writing = threading.Lock()
        self._is_failing = False

    def append(self, entry: LoggedSearch | LoggedEvent) -> None:
        self._waiting.append(entry)

    def flush(self) -> None:
        """Write what is waiting. If that fails, it stays for the next time."""
        with self._writing:
            self._unwritten += [self._waiting.popleft() for _ in range(len(self._waiting))]
            del self._unwritten[:-_MOST_WAITING]
            if not self._unwritten:
                return
            try:
                with suppress(BusyError), self._store.changing() as tables:
                    search_log.append(tables, self._unwritten)
                    tables.commit()
                    self._unwritten, self._is_failing = [], False
            except (HdilrError, OSError) as error:
                if not self._is_failing:
                    log.warning(f"The search log cannot be written just now: {error}")
                self._is_failing = True

    def discard(self) -> None:
        with self._writing:
            self._waiting.clear()
            self._unwritten = []

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Write at intervals, in a thread, and once more when the block ends."""
        stop = threading.Event()

        def run() -> None:
            while not stop.wait(_INTERVAL):
                self.flush()
            self.flush()

        thread = threading.Thread(target=run, name="search log", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
