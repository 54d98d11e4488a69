"""A dict that works out what it lacks, and stays small."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_LONGEST_KEY = 128  # characters


class Memo(dict[Key, Value]):
    """A hit costs one look-up. It forgets everything when it is full.

    It has no lock: at worst, two threads work out the same value. `compute` should not refer to
    the memo's owner, or that and its open files would outlive their last use.
    """

    def __init__(self, compute: Callable[[Key], Value], size: int = 20_000) -> None:
        self._compute, self._size = compute, size

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        if not isinstance(key, str) or len(key) <= _LONGEST_KEY:
            if len(self) >= self._size:
                self.clear()
            self[key] = value
        return value
