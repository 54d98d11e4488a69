"""Metadata values in the forms that filters and labels compare."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from corpora.frameworks import NODE_FIELD
from corpora.limits import VALUE_LENGTH

# The values of this field name a document's fields that are not missing, yet have no value that a
# filter could compare: nested objects, and very long texts.
UNLISTED = ""

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))\s*,?""")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Key(NamedTuple):
    """One value of one field: `text` for equality, `number` and `time` for ranges."""

    name: str
    text: str
    number: float | None
    time: float | None


def flattened(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value as text, with its field's name.

    A list gives each of its items, and a nested object gives names such as `author.name`.
    """
    for name, value in metadata.items():
        if type(value) is str:  # as nearly all are, so they take the short way
            yield prefix + field_name(name), as_text(value)
        elif name != NODE_FIELD:  # which is for LlamaIndex alone
            yield from _flattened(prefix + field_name(name), value)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flattened(name, item)
    elif isinstance(value, dict):
        yield from flattened(value, name + ".")
    elif value is not None:
        yield name, as_text(value)


def keys(metadata: Mapping[str, Any]) -> Iterator[Key]:
    unlisted = set()
    for name, text in flattened(metadata):
        if 0 < len(text) <= VALUE_LENGTH:
            yield Key(name, text, as_number(text), as_time(text))
        elif text:
            unlisted.add(name)
        while text and (name := name.rpartition(".")[0]):
            unlisted.add(name)
    for name in unlisted:
        yield Key(UNLISTED, name, None, None)


def field_name(name: str) -> str:
    return _composed(name.strip().casefold())


def as_text(value: Any) -> str:
    """2020, 2020.0 and "2020" are one value, and so are True and "TRUE"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value.isoformat() if isinstance(value, date) else _composed(str(value).strip())
    return text.lower() if len(text) <= 5 and text.lower() in ("true", "false") else text


def as_list(cell: str) -> list[str]:
    """A cell's values. A comma parts them only if nothing else does, as in "Doe, J.; Roe, R."."""
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):  # as JSON or Python writes a list
        found = _ITEM.findall(cell[1:-1])
        values = [single or double or bare for single, double, bare in found]
    else:
        values = cell.split(next((sign for sign in "\n|;" if sign in cell), ","))
    return [value for value in map(str.strip, values) if value]


def _composed(text: str) -> str:
    """Some systems write the é of a folder's name as two characters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def as_number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def as_time(text: str) -> float | None:
    """Seconds since 1970 for an ISO date or time; one with no zone is read as UTC."""
    if not _DAY.match(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def is_day(text: str) -> bool:
    return bool(_DAY.fullmatch(text))
