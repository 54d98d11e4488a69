"""Finding a field by its usual names, and reading ids, queries and numbers from values."""

import ast
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.streams import quote

# The usual names of one field, in ranks: a name of an earlier rank wins over any of a later one.
Names = Sequence[Sequence[str]]

_SEPARATORS = re.compile(r"[\s_.\-#:\ufeff]+")


def plain(name: object) -> str:
    """The spelling in which names are compared: `Doc ID`, `doc_id` and `docId` are one."""
    return _SEPARATORS.sub("", str(name)).casefold()


def spellings(*fields: Names) -> frozenset[str]:
    return frozenset(plain(name) for names in fields for rank in names for name in rank)


def listing(keys: Iterable[object]) -> str:
    shown = [quote(key) for key in keys]
    return ", ".join(shown[:20]) + (", ..." if len(shown) > 20 else "") or "none"


def find(keys: Iterable[str], names: Names, what: str, place: str, remedy: str) -> str | None:
    """The one key that has one of the usual `names`, or None. Several are an error."""
    for rank in names:
        wanted = {plain(name) for name in rank}
        found = [key for key in keys if plain(key) in wanted]
        if len(found) > 1 and len(rank) == 1 and rank[0] in found:
            return rank[0]
        if len(found) > 1:
            raise InputError(f"{place}: any of {listing(found)} could be the {what}; {remedy}")
        if found:
            return found[0]
    return None


class Columns:
    """Picks the same fields out of each record of a file of queries or supervision."""

    def __init__(self, fields: Mapping[str, Names], optional: Sequence[str] = ()) -> None:
        self._fields = fields
        self._optional = optional
        self._keys: dict[tuple[str, ...], list[str | None]] = {}

    def pick(self, record: Any, place: str) -> list[Any]:
        """The value of each field in order, with None for an absent optional one."""
        return [None if key is None else record[key] for key in self.keys(record, place)]

    def keys(self, record: Any, place: str) -> list[str | None]:
        if not isinstance(record, dict):
            wanted = ", ".join(names[0][0] for names in self._fields.values())
            raise InputError(f"{place}: expected an object with {wanted}, not {quote(record)}")
        keys = tuple(record)
        if keys not in self._keys:
            self._keys[keys] = self._resolve(keys, place)
        return self._keys[keys]

    def _resolve(self, keys: tuple[str, ...], place: str) -> list[str | None]:
        found: list[str | None] = []
        for what, names in self._fields.items():
            remedy = f"name it {names[0][0]!r}"
            key = find([key for key in keys if key not in found], names, what, place, remedy)
            if key is None and what not in self._optional:
                raise InputError(f"{place}: no {what} among the fields {listing(keys)}; {remedy}")
            found.append(key)
        return found


def as_id(value: object, place: str, what: str = "id") -> str:
    """`"007"` stays `007`; the numbers 7 and 7.0 are `7`."""
    if isinstance(value, str):
        if stripped := value.strip():
            return encodable(stripped)
    elif isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    elif isinstance(value, float) and abs(value) < 2**53:  # beyond it, digits were lost
        return str(int(value)) if value.is_integer() else str(value)
    elif isinstance(value, dict) and list(value) == ["$oid"]:  # MongoDB's exports
        return as_id(value["$oid"], place, what)
    elif value is not None:
        raise InputError(f"{place}: the {what} must be text or a whole number, not {quote(value)}")
    raise InputError(f"{place}: the {what} is empty")


def as_number(value: object) -> float | None:
    """A finite number, also from text with a decimal comma or a typographic minus; else None."""
    if isinstance(value, str):
        value = value.strip().replace("−", "-")
        if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", value):
            return None
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", value):  # one, or one thousand?
            return None
        value = value.replace(",", ".")
    elif not isinstance(value, int | float):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if abs(number) < float("inf") else None


def as_query(value: object, place: str) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"{place}: the query must be text, not {quote(value)}")
    return "" if value is None else encodable(" ".join(str(value).split()))


def as_ids(value: object, place: str, *, gaps: bool = False) -> tuple[str, ...]:
    """With `gaps`, an item that has no id is passed over."""
    if isinstance(value, str) and re.fullmatch(r"(?s)\s*\[.*\]\s*", value):
        value = _list_in_cell(value.strip(), place)
    elif isinstance(value, str):
        separator = next((mark for mark in "|;,\n" if mark in value), None)
        value = [part for part in value.split(separator) if part.strip()]
    items = value if isinstance(value, list) else [] if value is None else [value]
    items = [item for item in items if not gaps or item not in (None, "", "null")]
    return tuple(dict.fromkeys(as_id(item, place, "document id") for item in items))


def _list_in_cell(cell: str, place: str) -> Any:
    """A list as JSON writes it, or as pandas does, with single quotes."""
    try:
        return (
            json.loads(cell) if "'" not in cell or len(cell) > 100_000 else ast.literal_eval(cell)
        )
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{place}: {quote(cell)} is not a list of ids") from None
