"""Queries and lists of ids, as the cells of logs and judgments hold them."""

import ast
import json
import re
from typing import Any

from corpora.columns import as_id
from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.streams import quote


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
