"""Results go to standard output; notes and progress go to standard error."""

import json
import logging
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from corpora.notes import log, progress

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_CLEAR_LINE = "\r\x1b[K"
_QUIET_SECONDS = 5  # between lines of progress, where they cannot replace one another


def plain(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda c: " " if c[0].isspace() else ascii(c[0])[1:-1], text)


def styled(text: str, code: str) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if in_colour() else text


def in_colour() -> bool:
    return _is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def note(text: str) -> None:
    print((_CLEAR_LINE if _is_terminal(sys.stderr) else "") + plain(text), file=sys.stderr)


def _is_terminal(stream: Any) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.shown_at = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.name != progress.name:
            note(text)
        elif _is_terminal(sys.stderr):
            width = shutil.get_terminal_size().columns - 2
            # The cursor is left at the start, so that results write over the line.
            print(f"{_CLEAR_LINE}{plain(text)[:width]}…", end="\r", file=sys.stderr, flush=True)
        elif time.monotonic() - self.shown_at > _QUIET_SECONDS:
            self.shown_at = time.monotonic()
            note(f"{text}…")


def end_progress() -> None:
    if _is_terminal(sys.stderr):
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


@contextmanager
def showing_notes() -> Iterator[None]:
    handler, level = _Notes(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        end_progress()
        log.removeHandler(handler)
        log.setLevel(level)
