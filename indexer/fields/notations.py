"""Numbers and dates as spreadsheets write them, such as `1,200.00` and `13/04/2024`.

One value often allows two readings, so all the values of a field are read together. A value that
allows only one reading shows which notation the field uses. A value that stays doubtful, or that
is no number or date at all, is left out of the result.
"""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import TypeVar

from indexer.fields.metadata import as_number, as_time

T = TypeVar("T")

EXACT_BELOW = 2**53  # From here on, neighbouring whole numbers share one float.

_SPACING = "[ '’\u00a0\u202f]"  # These all group digits.
_WITH_POINT = re.compile(
    rf"([-+]?(?:\d+|[1-9]\d{{0,2}}(?:(?:,\d\d)*(?:,\d{{3}})+|(?:{_SPACING}\d{{3}})+)))(?:\.(\d+))?"
)
_WITH_COMMA = re.compile(
    rf"([-+]?(?:\d+|[1-9]\d{{0,2}}(?:(?:\.\d{{3}})+|(?:{_SPACING}\d{{3}})+)))(?:,(\d+))?"
)
_CLOCK = r"(?:[ T](\d\d?):(\d\d)(?::(\d\d))?(?: ?([AP])M)?)?"
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_CLOCK}", re.IGNORECASE)
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_CLOCK}", re.IGNORECASE)


def exact_number(text: str) -> Decimal | None:
    """A number in plain or scientific notation, with all its digits."""
    if (number := as_number(text)) is None:
        return None
    return Decimal(text) if number else Decimal(0)  # Zero may have an exponent of any size.


def read_numbers(texts: Collection[str]) -> dict[str, Decimal]:
    plain = {text: number for text in texts if (number := exact_number(text)) is not None}
    notations = [partial(_number, _WITH_POINT), partial(_number, _WITH_COMMA)]
    return plain | _read(texts, notations)


def read_times(texts: Collection[str]) -> dict[str, float]:
    """In seconds since 1970. A time with no zone is read as UTC."""
    iso = {text: time for text in texts if (time := as_time(text)) is not None}
    notations = [partial(_time, day_first=True), partial(_time, day_first=False)]
    return _read([text for text in texts if text not in iso], notations) | iso


def _read(texts: Collection[str], notations: Sequence[Callable[[str], T | None]]) -> dict[str, T]:
    readings = {}
    for text in texts:
        each = enumerate(notation(text) for notation in notations)
        readings[text] = {place: value for place, value in each if value is not None}
    in_use = {place for found in readings.values() if len(found) == 1 for place in found}
    values = {}
    for text, found in readings.items():
        possible = {value for place, value in found.items() if place in in_use or not in_use}
        if len(possible) == 1:
            values[text] = possible.pop()
    return values


def _number(notation: re.Pattern[str], text: str) -> Decimal | None:
    if not (match := notation.fullmatch(text)):
        return None
    whole = re.sub(r"[^-+\d]", "", match[1])
    return Decimal(f"{whole}.{match[2] or 0}")


def _time(text: str, *, day_first: bool) -> float | None:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = match.group(1, 2, 3)
    elif match := _YEAR_LAST.fullmatch(text):
        year, month, day = match.group(3, 2, 1) if day_first else match.group(3, 1, 2)
    else:
        return None
    hour, minute, second = (int(part or 0) for part in match.group(4, 5, 6))
    if match[7]:
        hour = hour % 12 + (12 if match[7] in "Pp" else 0)
    try:
        moment = datetime(int(year), int(month), int(day), hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp()
