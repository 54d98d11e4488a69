"""The library prints nothing: it logs notes, and the progress of long work."""

import logging
from collections.abc import Sequence

log = logging.getLogger("hdilr")
log.addHandler(logging.NullHandler())

# What is being done just now. Each message replaces the last one.
progress = logging.getLogger("hdilr.progress")


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
