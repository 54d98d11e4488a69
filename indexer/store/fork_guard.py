"""Make a fork wait until no other thread is in the middle of using an index.

A child has only the thread that forked. Any lock that another thread held at that moment, in
SQLite, NumPy or Python itself, stays held in the child for good.
"""

import sys
import threading
import time

Ticket = tuple[int, float]  # a thread, and how many seconds a fork waits for it


class ForkGate:
    """Any number of threads may be inside at once. A fork shuts the gate and lets them leave.

    While nobody forks, no lock is taken. A thread announces itself before it looks for a fork, and
    a fork does the reverse, so at least one of the two sees the other.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[Ticket] = []
        self._forking: set[int] = set()

    def enter(self, patience: float) -> Ticket:
        """A fork waits at most `patience` seconds for this thread, which may be waiting for it."""
        ticket = threading.get_ident(), patience
        self._inside.append(ticket)
        if self._forking:
            self._wait_outside(ticket)
        return ticket

    def leave(self, ticket: Ticket) -> None:
        try:
            self._inside.remove(ticket)
        except ValueError:  # It was given to a thread of the parent process.
            return
        if self._forking:
            with self._changed:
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
        self._inside = [ticket for ticket in self._inside if ticket[0] == own]
        # OpenMP would wait for ever for the threads that it had started in the parent.
        if set_threads := getattr(sys.modules.get("faiss"), "omp_set_num_threads", None):
            set_threads(1)

    def _wait_outside(self, ticket: Ticket) -> None:
        """A thread that was inside already, or is itself forking, goes on."""
        thread = ticket[0]
        with self._changed:
            self.leave(ticket)
            while self._forking and thread not in self._forking and thread not in self._threads():
                self._changed.wait()
            self._inside.append(ticket)

    def _threads(self) -> dict[int, float]:
        """Those that are inside, each with the patience of its outermost entry."""
        return dict(self._inside[::-1])

    def _patience(self) -> float:
        others = (wait for thread, wait in self._threads().items() if thread not in self._forking)
        return max(others, default=0.0)
