"""Compile a kernel with numba on its first call, and keep the machine code on disk."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from corpora.notes import log


def compiled(*, fastmath: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `numba.njit`, but numba is not imported until the kernel runs.

    A kernel releases the GIL, and cannot call another kernel.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.cache
        def dispatcher() -> Callable[..., Any]:
            import numba

            _announce_compilation()
            jit = functools.partial(numba.njit, nogil=True, fastmath=fastmath, error_model="numpy")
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


class Twins(NamedTuple):
    """A kernel, compiled and in plain NumPy. The tests hold the two to the same results.

    Loading compiled code takes longer than a thousand queries, so a process that will answer only
    a few uses the plain twins.
    """

    compiled: Callable[..., Any]
    plain: Callable[..., Any]

    def pick(self, compiled: bool) -> Callable[..., Any]:
        return self.compiled if compiled else self.plain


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
