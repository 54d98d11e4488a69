"""A cache of what was computed from each chunk of text."""

from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")

_LONGEST_KEPT = 64  # bytes; longer chunks, such as Chinese sentences, do not come again
_ENTRY_BYTES = 250  # at least what a key and its place in the table take


class ChunkCache(dict[bytes, tuple[Item, ...]]):
    """Computes a chunk's items on first use, and forgets everything when it outgrows its budget.

    A hit costs one look-up in a dict. There is no lock, which a fork could leave held: at worst,
    two threads compute the same value, or one entry goes uncounted.
    """

    def __init__(
        self, compute: Callable[[bytes], tuple[Item, ...]], item_bytes: int, budget_bytes: int
    ) -> None:
        self._compute = compute
        self._item_bytes = item_bytes
        self._budget_bytes = budget_bytes
        self._used_bytes = 0

    def __missing__(self, chunk: bytes) -> tuple[Item, ...]:
        items = self._compute(chunk)
        if len(chunk) <= _LONGEST_KEPT:
            if self._used_bytes > self._budget_bytes:
                self._used_bytes = 0
                self.clear()
            self._used_bytes += _ENTRY_BYTES + self._item_bytes * len(items)
            self[chunk] = items
        return items
