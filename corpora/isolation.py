"""A child process for the readers of complex formats, with limits on its memory and time.

Native parsers cannot be interrupted, and they abort when memory runs out. In a child process,
that costs one file and not the build. One child serves many files, as starting it takes longer
than reading most of them.
"""

import faulthandler
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from corpora import limits
from corpora.errors import HdilrError
from corpora.notes import log
from corpora.streams import BLOCK_SIZE, Stream, UnreadableError

Result = TypeVar("Result")

_RESTART_AFTER = 16 * limits.MIB  # A new child gives back the memory that a large file took.


class _Request(NamedTuple):
    reader: Callable[[Stream, str], Any]
    data: bytes
    file_id: str
    name: str
    encoding: str | None
    seconds: float
    memory: int


class _Reply(NamedTuple):
    result: Any
    error: Exception | None
    notes: list[str]


def read_isolated(reader: Callable[[Stream, str], Result], stream: Stream, file_id: str) -> Result:
    """`reader(stream, file_id)`, run in the child. `reader` must be a function of a module."""
    data = stream.data()
    seconds, memory = limits.reading_seconds(len(data)), limits.reading_memory(len(data))
    request = _Request(reader, data, file_id, stream.name, stream.given_encoding, seconds, memory)
    reply = _child_of(os.getpid()).ask(request)
    for note in reply.notes:
        log.warning("%s", note)
    if reply.error is not None:
        raise reply.error
    return reply.result


class _Child:
    """Starts the process when it is first needed, and again after a file has ended it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stop: Callable[[], object] = lambda: None

    def ask(self, request: _Request) -> _Reply:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop()
                self._process = self._start()
            process: Any = self._process
            reusable = False
            try:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
                reusable = len(request.data) < _RESTART_AFTER
            except (EOFError, OSError, pickle.UnpicklingError):
                late = process.wait() == (1 if sys.platform == "win32" else -signal.SIGPROF)
                reply = _Reply(None, _too_slow(request) if late else _too_large(request), [])
            finally:
                if not reusable:
                    self._stop()
            return reply

    def _start(self) -> subprocess.Popen[bytes]:
        path = [str(Path(__file__).parent.parent), *map(str, sys.path)]
        code = "import sys; sys.path[:] = sys.argv[1:]; import corpora.isolation as i; i.serve()"
        pipe = subprocess.PIPE
        try:
            process: Any = subprocess.Popen(
                [sys.executable, "-c", code, *path],
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.DEVNULL,
            )
            self._stop = weakref.finalize(self, _end, process, os.getpid())
            pickle.load(process.stdout)  # The child says that it is ready.
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self._stop()
            raise HdilrError(f"cannot start {sys.executable} to read files: {error}") from error
        except BaseException:
            self._stop()
            raise
        return process


@cache
def _child_of(_process_id: int) -> _Child:
    """A forked process gets a child of its own, and leaves its parent's alone."""
    return _Child()


def _end(process: Any, owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.wait()
        process.stdout.close()
        with suppress(OSError):  # Part of a request may still be waiting to be written.
            process.stdin.close()


def _too_slow(request: _Request) -> limits.LimitError:
    return limits.LimitError(
        f"{request.name}: takes longer to read than the limit of {request.seconds:.0f} seconds; "
        "split it, or save it as text"
    )


def _too_large(request: _Request) -> limits.LimitError:
    return limits.LimitError(
        f"{request.name}: is damaged, or needs more memory to read than is free or than the limit "
        f"of {request.memory // limits.MIB:,} MiB; split it, or save it as text"
    )


def serve() -> None:
    """The child's loop. It ends when the parent closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C does.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get into the replies.
    notes = BufferingHandler(sys.maxsize)
    log.addHandler(notes)
    log.setLevel(logging.WARNING)
    reply = _Reply(None, None, [])
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        del reply
        _set_limits(0, None)
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        _set_limits(request.seconds, request.memory)
        reply = _Reply(*_outcome(request), [note.getMessage() for note in notes.buffer])
        notes.flush()
        del request


def _outcome(request: _Request) -> tuple[Any, Exception | None]:
    data, name = request.data, request.name
    blocks = (data[start : start + BLOCK_SIZE] for start in range(0, len(data), BLOCK_SIZE))
    stream = Stream(Path(name), blocks, request.encoding)
    stream.name = name
    try:
        return request.reader(stream, request.file_id), None
    except HdilrError as error:
        return None, error
    except MemoryError:
        return None, _too_large(request)
    except RecursionError:
        return None, limits.LimitError(f"{name}: its parts are nested deeper than the limit")
    except Exception as error:  # Each library has its own errors for a damaged file.
        detail = " ".join(f"{type(error).__name__}: {error}".split())[:120]
        return None, UnreadableError(name, f"no readable text, as the file is damaged ({detail})")


def _set_limits(seconds: float, memory: int | None) -> None:
    """The system ends this process after `seconds` of processor time. 0 and None mean no limit."""
    if sys.platform == "win32":
        faulthandler.cancel_dump_traceback_later()
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True)
        return
    import resource

    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    # This fails where a lower cap is already in force, and on systems that have no such limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (hard if memory is None else memory, hard))
