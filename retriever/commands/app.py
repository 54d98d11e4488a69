"""The entry point, and the one place where an error becomes a line and an exit code.

Everything else is imported inside `main`, so that Ctrl-C is handled from the very start.
"""

import _thread
import atexit
import gc
import io
import sys

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(arguments: list[str] | None = None) -> None:
    """Exit 0 on success, 1 for bad data, 2 for a wrong call, and 130 after Ctrl-C."""
    if arguments is None:  # The process is this command's own.
        _collect_garbage_seldom()
    report = sys.unraisablehook

    def keep_interrupt(lost: "sys.UnraisableHookArgs") -> None:
        # Python prints and drops a Ctrl-C that lands in a finaliser, and imports run many.
        if lost.exc_type is KeyboardInterrupt:
            _thread.start_new_thread(_thread.interrupt_main, ())
        else:
            report(lost)

    sys.unraisablehook = keep_interrupt
    try:
        _run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if not _is_interrupt(error):
            raise
        sys.exit(_INTERRUPTED)
    finally:
        sys.unraisablehook = report


def _collect_garbage_seldom() -> None:
    """Imports and builds make many objects and few cycles. Looking for cycles, as they go and at
    the exit, would be a sixth of a single query's time."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _run(arguments: list[str] | None) -> None:
    from corpora.errors import HdilrError, UsageError
    from retriever.commands.output import note, showing_notes
    from retriever.commands.registry import app

    sys.stdout, sys.stderr = (s or io.StringIO() for s in (sys.stdout, sys.stderr))  # if closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A run or JSON file is UTF-8 everywhere; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        with showing_notes():
            app(arguments)
    except HdilrError as error:
        if _is_interrupt(error):
            raise
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        note("error: out of memory; try a lower --rank or fewer documents. Nothing was changed.")
        sys.exit(1)
    except OSError as error:  # such as a full disk under standard output
        note(f"error: {error}")
        sys.exit(1)


def _is_interrupt(error: BaseException | None) -> bool:
    """An import that Ctrl-C cuts short may report it as the cause of another error."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None
