"""Compile a kernel with numba on its first call, and keep the machine code on disk."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from corpora.notes import log

Function = TypeVar("Function", bound=Callable[..., Any])

# The helpers that numba has not been told of yet, and whether each may make arrays.
_helpers: list[tuple[Callable[..., Any], bool]] = []
_preparing = threading.Lock()


def compiled(
    *, fastmath: bool = False, brief: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `numba.njit`, but numba is not imported until the kernel runs.

    A kernel releases the GIL, unless it is too `brief` to repay the wait to get that back. It can
    call a `subroutine`, but no other kernel.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.cache
        def dispatcher() -> Callable[..., Any]:
            import numba

            _prepare_numba()
            options = {"nogil": not brief, "fastmath": fastmath}
            jit: Any = functools.partial(numba.njit, error_model="numpy", **options)
            try:
                # Beside the source or, where that is read-only, in the user's cache folder.
                return jit(cache=True)(function)
            except RuntimeError:
                _warn_of_no_cache()
                return jit()(function)

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return dispatcher()(*arguments)

        return call

    return decorate


def is_loaded() -> bool:
    """Whether this process has paid for loading numba already."""
    return "numba" in sys.modules


def subroutine(function: Function) -> Function:
    """A helper that kernels may call.

    Keep it in their file, since numba compiles a kernel again only when that file changes.
    """
    _helpers.append((function, True))
    return function


def inlined(function: Function) -> Function:
    """A `subroutine` for inner loops. It counts no references, so cannot make or return arrays."""
    _helpers.append((function, False))
    return function


def prefetch(array: Any, index: Any) -> None:
    """In a kernel, start to load the array's nth item, counted flat. No index is out of bounds."""


def trailing_zeros(bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return (int(bits) & -int(bits)).bit_length() - 1


class Twins(NamedTuple):
    """A kernel, compiled and in plain NumPy. The tests hold the two to the same results.

    Loading compiled code takes longer than a thousand queries, so a process that will answer only
    a few uses the plain twins.
    """

    compiled: Callable[..., Any]
    plain: Callable[..., Any]

    def pick(self, compiled: bool) -> Callable[..., Any]:
        return self.compiled if compiled else self.plain


def _prepare_numba() -> None:
    from numba.extending import register_jitable

    with _preparing:
        _add_intrinsics()
        _announce_compilation()
        while _helpers:
            helper, allocates = _helpers.pop()
            options = {"forceinline": not allocates, "_nrt": allocates}
            register_jitable(error_model="numpy", **options)(helper)


@functools.cache
def _add_intrinsics() -> None:
    from indexer import intrinsics

    intrinsics.implement(prefetch, trailing_zeros)


@functools.cache
def _warn_of_no_cache() -> None:
    log.warning("No folder can hold compiled code; set NUMBA_CACHE_DIR to keep it.")


@functools.cache
def _announce_compilation() -> None:
    from numba.core import event

    class Listener(event.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            ours = started.data["dispatcher"].py_func.__module__.startswith(
                ("indexer.", "retriever.")
            )
            if ours and not self.said:
                self.said = True
                log.info("Compiling for this machine; this happens once.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Listener())
