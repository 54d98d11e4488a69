"""Numbers and dates as spreadsheets write them, such as `$1,200.00` and `13/04/2024`.

One value often allows two readings, so all the values of a field are read together. A value that
allows only one reading shows which notation the field uses. A value that stays doubtful, or that
is no number or date at all, is left out of the result.
"""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, partial
from typing import Any, TypeVar

from indexer.fields.metadata import Key, as_number, as_time

T = TypeVar("T")

EXACT_BELOW = 2**53  # From here on, neighbouring whole numbers share one float.

_NARROW = str.maketrans("０１２３４５６７８９．，－％", "0123456789.,-%")
_SPACING = "[ '’\u00a0\u202f]"  # These all group digits.
_WITH_POINT = re.compile(
    rf"([-+]?(?:\d+|[1-9]\d{{0,2}}(?:(?:,\d\d)*(?:,\d{{3}})+|(?:{_SPACING}\d{{3}})+)))(?:\.(\d+))?"
)
_WITH_COMMA = re.compile(
    rf"([-+]?(?:\d+|[1-9]\d{{0,2}}(?:(?:\.\d{{3}})+|(?:{_SPACING}\d{{3}})+)))(?:,(\d+))?"
)
# The patterns below are compiled when they are first used, since most searches need none.
_CURRENCY = (
    "(?:[A-Z]{0,2}[$¢-¥₠-⃀฿￥円元]|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK|PLN|CZK|HUF"
    r"|BRL|MXN|ZAR|(?:kr|Rs|Fr)\.?|zł|Kč|Ft)"
)
_AMOUNT = (
    rf"(?P<debt>\()?(?P<sign>[-+−]?)(?P<before>{_CURRENCY})?\s?"
    r"(?P<figure>[-−]?[.,]?\d(?:[\d.,'’\s]*\d)?)(?:[.,][-–]+)?\s?"
    rf"(?:(?P<after>{_CURRENCY})|(?P<unit>%|°?[^\W\d]{{1,3}}))?(?(debt)\))"
)
_CLOCK = r"(?:,?[ T](\d\d?):(\d\d)(?::(\d\d))?(?:\s?([AaPp])[Mm])?)?"
# A year of two digits counts only where the date cannot be a version, such as 1.2.10.
_YEAR_LAST = r"(?=.*\d{4}|\d+/|\d\d[-.]\d\d[-.])" rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){_CLOCK}"
_YEAR_FIRST = rf"(\d{{4}})[-/.年](\d\d?)[-/.月](\d\d?)日?{_CLOCK}"
_WITH_YEAR = r"(?<![\d+-])[12]\d{3}\b|\b\d\d?[- ][^\W\d]{3}[- ]\d\d(?:\d\d)?\b"
# In English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = """jan january januar janvier janv enero gennaio janeiro januari
    feb february februar février févr febrero febbraio fevereiro februari
    mar march märz mär mrz mars marzo março maart
    apr april avril avr abril aprile
    may mai mayo maggio maio mei
    jun june juni juin junio giugno junho
    jul july juli juillet juil julio luglio julho
    aug august août agosto augustus
    sep sept september septembre septiembre settembre setembro
    oct october oktober okt octobre octubre ottobre outubro
    nov november novembre noviembre novembro
    dec december dezember dez décembre déc diciembre dicembre dezembro"""
_MONTH_NAMES = frozenset(_MONTHS.split())


def exact_number(text: str) -> Decimal | None:
    """A number in plain or scientific notation, with all its digits."""
    if (number := as_number(text)) is None:
        return None
    return Decimal(text) if number else Decimal(0)  # Zero may have an exponent of any size.


def read_numbers(texts: Collection[str], *, with_unit: bool = True) -> dict[str, Decimal]:
    """Amounts of money count, and with `with_unit` so do measures, if all have the same unit."""
    plain = {text: number for text in texts if (number := exact_number(text)) is not None}
    narrow = ((text, text if text.isascii() else text.translate(_NARROW)) for text in texts)
    amounts = {text: match for text, form in narrow if (match := re.fullmatch(_AMOUNT, form))}
    units = {match["unit"].lower() for match in amounts.values() if match["unit"]}
    if len(units - {"%"}) > with_unit or len(units) > 1:
        amounts = {text: match for text, match in amounts.items() if not match["unit"]}
    notations = [partial(_number, pattern, amounts) for pattern in (_WITH_POINT, _WITH_COMMA)]
    values = plain | _read(amounts, notations)
    for text, match in amounts.items():
        # Few prices have three decimals, and those, as of fuel, are mostly in dollars or pounds.
        if text not in values and (currency := match["before"] or match["after"]):
            readings = [number for notation in notations if (number := notation(text)) is not None]
            if readings:
                values[text] = readings[0] if currency in "$£" else max(readings, key=abs)
    return values


def read_times(texts: Collection[str]) -> dict[str, float]:
    """In seconds since 1970. A time with no zone is read as UTC."""
    sure = {text: time for text in texts if (time := _sure_time(text)) is not None}
    notations = [partial(_time, day_first=True), partial(_time, day_first=False)]
    return _read([text for text in texts if text not in sure], notations) | sure


def with_points(key: Key) -> Key:
    """The key with any number or time that its text gives by itself, for an engine to compare."""
    if key.number is not None or key.time is not None or not re.search(r"\d", key.text):
        return key
    number = read_numbers([key.text], with_unit=False).get(key.text)
    time = read_times([key.text]).get(key.text)
    return key._replace(number=None if number is None else float(number), time=time)


def _sure_time(text: str) -> float | None:
    """Of an ISO date, or one that names its month and its year."""
    if (time := as_time(text)) is not None or len(text) > 50 or not re.search(_WITH_YEAR, text):
        return time
    if _MONTH_NAMES.isdisjoint(re.findall(r"[^\W\d]+", text.lower())):
        return None
    try:
        moment = _date_parser().parse(text, datetime(2000, 1, 1), tzinfos=_zone)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _zone(_name: str | None, offset: int | None) -> int:
    """A zone's name alone is read as UTC, and never as this machine's zone."""
    return offset or 0


@cache
def _date_parser() -> Any:
    from dateutil import parser

    class Names(parser.parserinfo):
        MONTHS = [tuple(line.split()) for line in _MONTHS.splitlines()]  # noqa: RUF012
        JUMP = [*parser.parserinfo.JUMP, "de", "er"]  # noqa: RUF012

    return parser.parser(Names(dayfirst=True))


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


def _number(
    notation: re.Pattern[str], amounts: dict[str, re.Match[str]], text: str
) -> Decimal | None:
    amount = amounts[text]
    figure = re.sub(r"^(-?)(?=[.,])", r"\g<1>0", amount["figure"].replace("−", "-"))
    if not (match := notation.fullmatch(figure)):
        return None
    whole = re.sub(r"[^-+\d]", "", match[1])
    number = Decimal(f"{whole}.{match[2] or 0}")
    return number.copy_negate() if amount["debt"] or amount["sign"] in ("-", "−") else number


def _time(text: str, *, day_first: bool) -> float | None:
    if match := re.fullmatch(_YEAR_FIRST, text):
        year, month, day = match.group(1, 2, 3)
    elif match := re.fullmatch(_YEAR_LAST, text):
        year, month, day = match.group(3, 2, 1) if day_first else match.group(3, 1, 2)
    else:
        return None
    if len(year) == 2:
        year = ("20" if year < "50" else "19") + year
    hour, minute, second = (int(part or 0) for part in match.group(4, 5, 6))
    if match[7]:
        hour = hour % 12 + (12 if match[7] in "Pp" else 0)
    try:
        moment = datetime(int(year), int(month), int(day), hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp()
