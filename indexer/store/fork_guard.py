"""Make a fork wait until no other thread is in the middle of using an index.

A child has only the thread that forked. Any lock that another thread held at that moment, in
SQLite, NumPy or Python itself, stays held in the child for good.
"""

import sys
import threading
import time


class ForkGate:
    """Any number of threads may be inside at once. A fork shuts the gate and lets them leave."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: dict[int, list[float]] = {}  # for each thread, the patience of each entry
        self._forking: set[int] = set()

    def enter(self, patience: float) -> int:
        """A fork waits at most `patience` seconds for this thread, which may be waiting for it.

        Returns the ticket to give to `leave`.
        """
        thread = threading.get_ident()
        with self._changed:
            while self._forking and thread not in self._inside and thread not in self._forking:
                self._changed.wait()
            self._inside.setdefault(thread, []).append(patience)
        return thread

    def leave(self, ticket: int) -> None:
        with self._changed:
            if entries := self._inside.get(ticket):
                entries.pop()
            if not entries:
                self._inside.pop(ticket, None)
            if self._forking:
                self._changed.notify_all()

    def shut(self) -> None:
        started = time.monotonic()
        with self._changed:
            self._forking.add(threading.get_ident())
            self._changed.notify_all()
            while (left := started + self._patience() - time.monotonic()) > 0:
                self._changed.wait(left)

    def open_in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def open_in_child(self) -> None:
        own = threading.get_ident()
        self._changed, self._forking = threading.Condition(), set()
        self._inside = {own: self._inside[own]} if own in self._inside else {}
        # OpenMP would wait for ever for the threads that it had started in the parent.
        if set_threads := getattr(sys.modules.get("faiss"), "omp_set_num_threads", None):
            set_threads(1)

    def _patience(self) -> float:
        others = (entries for t, entries in self._inside.items() if t not in self._forking)
        return max((entries[0] for entries in others), default=0.0)
