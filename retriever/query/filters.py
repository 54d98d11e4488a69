"""`where`: conditions on metadata, and the rows that meet them."""

import math
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from indexer.fields.columns import TITLES
from indexer.fields.metadata import as_number, as_text, as_time, field_name, is_day
from indexer.fields.notations import EXACT_BELOW, exact_number, read_numbers, read_times
from indexer.store.sql import Tables
from indexer.store.store import Commit

T = TypeVar("T")
Where = Mapping[str, Any]

OPERATORS = (">=", "<=", ">", "<")
NOT_EQUAL = "!="
_CLAUSE = re.compile(r"([^=<>]+?)(!=|>=|<=|==|=|>|<)(.+)", re.DOTALL)
_WHOLE = re.compile(r"(-?\d+)(\.0+)?")
_COMPARE = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_DAY = 86_400
_REMEMBERED = 32  # conditions and filters, for each snapshot


class Range(NamedTuple):
    scale: str  # "number", or "time" in seconds since 1970
    low: float  # both ends are included
    high: float
    # Its operators and bounds, if floats are too coarse.
    exact: tuple[tuple[str, Decimal], ...] = ()


class Condition(NamedTuple):
    """Met if any value of the field is one of `texts`, or lies in one of `ranges`."""

    name: str
    texts: tuple[str, ...]
    ranges: tuple[Range, ...]
    negated: bool = False  # then it is met if no value does, and so also without the field


def parse_where(clauses: Iterable[str]) -> dict[str, Any]:
    """Read `tag=a`, `tag=a,b`, `tag!=a`, `year>=2020` and `year=2019..2021`."""
    where: dict[str, Any] = {}
    for clause in clauses:
        match = _CLAUSE.fullmatch(clause)
        if not match or match[1] == "!":
            raise UsageError(
                f"cannot read the filter {clause!r}; write FIELD=VALUE, FIELD=A,B, FIELD!=VALUE, "
                "FIELD>=LOW or FIELD=LOW..HIGH"
            )
        name, sign, value = field_name(match[1]), match[2], match[3].strip()
        ends = value.split("..")
        test: Any = [value, *value.split(",")]  # a value may itself hold a comma
        if sign in OPERATORS:
            test = {sign: value}
        elif len(ends) == 2 and any(ends) and all(_point(end) for end in ends if end):
            if sign == NOT_EQUAL:
                raise UsageError(f"{clause!r} negates a range, and != takes only values")
            test = {op: end for op, end in zip((">=", "<="), ends, strict=True) if end}
        elif sign == NOT_EQUAL:
            earlier = where[name].pop(sign, []) if isinstance(where.get(name), dict) else []
            test = {sign: earlier + test}
        if not isinstance(where.setdefault(name, type(test)()), type(test)):
            raise UsageError(f"the filter on {name!r} lists values, so it takes no range and no !=")
        if isinstance(test, dict) and (twice := sorted(test.keys() & where[name].keys())):
            raise UsageError(f"the filter on {name!r} gives {twice[0]} twice; keep one")
        where[name] = where[name] | test if isinstance(test, dict) else where[name] + test
    return where


def conditions(where: Where | None) -> tuple[Condition, ...]:
    """A document must meet them all."""
    if where is None:
        return ()
    if not isinstance(where, Mapping):
        raise UsageError(f'where takes a dict, such as {{"year": 2020}}, not {where!r}')
    named = ((field_name(_storable(str(name))), test) for name, test in where.items())
    return tuple(condition for name, test in named for condition in _on_field(name, test))


def _on_field(name: str, test: Any) -> Iterator[Condition]:
    if not isinstance(test, Mapping):
        yield _one_of(name, test)
        return
    bounds = {sign: value for sign, value in test.items() if sign != NOT_EQUAL}
    if NOT_EQUAL in test:
        yield _one_of(name, test[NOT_EQUAL])._replace(negated=True)
    if bounds or not test:
        yield Condition(name, (), (_range(name, bounds),))


def _one_of(name: str, test: Any) -> Condition:
    texts: list[str] = []
    ranges: list[Range] = []
    for value in test if isinstance(test, list | tuple | set | frozenset | range) else [test]:
        if isinstance(value, np.generic):
            value = str(value) if isinstance(value, np.datetime64) else value.item()
        if not isinstance(value, str | int | float | date):
            raise UsageError(f"the filter on {name!r} cannot compare {value!r}")
        texts.append(text := _storable(as_text(value)))
        if whole := _WHOLE.fullmatch(text):  # tables often write 2020 as 2020.0
            texts += (whole[1] + zeros for zeros in ("", ".0", ".00"))
        # A day matches every time within it. Other strings match as written: 3.10 is not 3.1.
        elif (point := _point(text)) and (point.scale == "time" or isinstance(value, float)):
            ranges.append(point)
    return Condition(name, tuple(dict.fromkeys(texts)), tuple(ranges))


def _range(name: str, bounds: Mapping[str, Any]) -> Range:
    low, high, scales = -math.inf, math.inf, set()
    for sign, value in bounds.items():
        if sign not in OPERATORS:
            raise UsageError(f"unknown operator {sign!r} for {name!r}; use !=, >=, <=, > or <")
        if not (point := _point(as_text(value))):
            raise UsageError(
                f"a range on {name!r} needs a number or a date such as 2024-01-31, not {value!r}"
            )
        scales.add(point.scale)
        if sign[0] == ">":
            low = max(low, point.low if "=" in sign else math.nextafter(point.high, math.inf))
        else:
            high = min(high, point.high if "=" in sign else math.nextafter(point.low, -math.inf))
    if len(scales) != 1:
        raise UsageError(f"a range on {name!r} needs its ends to be both numbers or both dates")
    if scales == {"number"}:
        exact = tuple((sign, exact_number(as_text(v)) or Decimal(0)) for sign, v in bounds.items())
        if any(bound.copy_abs() >= EXACT_BELOW for _, bound in exact):
            return Range("number", low, high, exact)
    return Range(scales.pop(), low, high)


def _point(text: str) -> Range | None:
    """What a number, a time or a whole day covers."""
    if (number := as_number(text.strip())) is not None:
        return Range("number", number, number)
    if (time := as_time(text.strip())) is not None:
        end = math.nextafter(time + _DAY, -math.inf) if is_day(text.strip()) else time
        return Range("time", time, end)
    return None


def _storable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


class _Outcome(NamedTuple):
    passing: np.ndarray  # True at the rows that pass
    unread: list[tuple[str, np.ndarray]]  # a note, with the rows that a range could not compare


def allowed_rows(
    commit: Commit, where: Where | None, allowed: np.ndarray | None, *, quietly: bool = False
) -> np.ndarray | None:
    """Those of the `allowed` rows that pass the filter. None stands for all rows."""
    outcomes = [_outcome(commit, condition) for condition in conditions(where)]
    for note in () if quietly else _unread_notes(outcomes):
        log.warning(note)
    for outcome in outcomes:
        allowed = outcome.passing if allowed is None else allowed & outcome.passing
    return allowed


def known_under(commit: Commit, where: Where | None) -> dict:
    """A place for what is found out about the documents that pass a filter."""
    return _cached(commit, ("known", conditions(where)), dict)


def why_none_pass(commit: Commit, where: Where | None) -> str | None:
    """A note, if no document passes the filter."""
    allowed = allowed_rows(commit, where, commit.snapshot.live, quietly=True)
    if not where or allowed is None or allowed.any():
        return None
    every, names = conditions(where), commit.tables.field_names()
    note = none_pass(every, lambda name: name in names or _is_on_titles(commit, name))
    return " ".join([note, *_unread_notes([_outcome(commit, each) for each in every])])


def none_pass(every: Sequence[Condition], has_field: Callable[[str], bool]) -> str:
    """Any condition may be the one that keeps a caller from the other documents.

    So the note quotes no document, and does not say which of several conditions failed.
    """
    if len(every) > 1:
        return "No document passes the filter. Check its fields, and the case of its values."
    name, texts, _, negated = every[0]
    if not has_field(name):
        return f"No document has the field {name!r}."
    if negated or not texts:
        return "No document passes the filter."
    return f"No document's {name!r} is {texts[0][:80]!r}. A facet on it lists its values."


def _unread_notes(outcomes: Sequence[_Outcome]) -> Iterator[str]:
    """Those about documents that meet all the other conditions."""
    for outcome in outcomes:
        for note, rows in outcome.unread:
            others = (other.passing for other in outcomes if other is not outcome)
            if reduce(operator.and_, others, rows).any():
                yield note


def _outcome(commit: Commit, condition: Condition) -> _Outcome:
    def find() -> _Outcome:
        mask, unread = commit.snapshot.mask, dict[str, list[int]]()
        if _is_on_titles(commit, condition.name):
            numbers = _documents_titled(commit, condition)
        else:
            numbers, unread = _documents_meeting(commit.tables, condition)
        notes = [(_why_unread(condition.name, scale), mask(n)) for scale, n in unread.items()]
        return _Outcome(mask(numbers) ^ condition.negated, notes)

    return _cached(commit, condition, find)


def _cached(commit: Commit, key: Hashable, find: Callable[[], T]) -> T:
    cache = commit.snapshot.filter_cache
    # Threads share the cache with no lock: each step is atomic, and a miss only costs time.
    if (known := cache.pop(key, None)) is None:
        known = find()
    cache[key] = known
    for oldest in list(cache.copy())[:-_REMEMBERED]:
        cache.pop(oldest, None)
    return known


def _is_on_titles(commit: Commit, name: str) -> bool:
    """A metadata field of the same name comes first."""
    title_field = commit.snapshot.model.settings.title_field or "title"
    return name in ("title", field_name(title_field)) and name not in commit.tables.field_names()


def _documents_titled(commit: Commit, condition: Condition) -> list[int]:
    if condition.ranges and not condition.texts:
        raise UsageError(f"{condition.name!r} is the title, which takes values and no range")
    return commit.snapshot.columns.numbers_with(TITLES, condition.texts)


def _documents_meeting(
    tables: Tables, condition: Condition
) -> tuple[list[int], dict[str, list[int]]]:
    """The documents that have a condition's values, and by scale, those that cannot be compared."""
    name, unread = condition.name, {}
    numbers = tables.documents_with_values(name, condition.texts)
    for scale in dict.fromkeys(span.scale for span in condition.ranges):
        spans = [span for span in condition.ranges if span.scale == scale]
        if tables.all_on_scale(name, scale) and not any(span.exact for span in spans):
            for span in spans:
                numbers += tables.documents_in_range(name, scale, span.low, span.high)
            continue
        by_text = tables.documents_by_value(name)
        values = read_numbers(by_text) if scale == "number" else read_times(by_text)
        for text, value in values.items():
            if any(_within(value, span) for span in spans):
                numbers += by_text[text]
        if left := [n for text, some in by_text.items() if text not in values for n in some]:
            unread[scale] = left
    return numbers, unread


def _within(value: Decimal | float, span: Range) -> bool:
    if span.exact:
        return all(_COMPARE[sign](value, bound) for sign, bound in span.exact)
    return span.low <= float(value) <= span.high


def _why_unread(name: str, scale: str) -> str:
    kind, form = ("numbers", "1200.5") if scale == "number" else ("dates", "2024-01-31")
    return (
        f"The filter leaves out the values of {name!r} that cannot be compared as {kind} for "
        f"certain. Write them like {form}."
    )
