"""`where`: conditions on metadata, and the rows that meet them."""

import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log
from indexer.fields.columns import TITLES
from indexer.fields.metadata import as_number, as_text, as_time, field_name, is_day
from indexer.fields.notations import EXACT_BELOW, exact_number, read_numbers, read_times
from indexer.store.sql import Tables
from indexer.store.store import Commit

Where = Mapping[str, Any]

OPERATORS = (">=", "<=", ">", "<")
NOT_EQUAL = "!="
_CLAUSE = re.compile(r"([^=<>]+?)(!=|>=|<=|==|=|>|<)(.+)", re.DOTALL)
_WHOLE = re.compile(r"(-?\d+)(\.0+)?")
_COMPARE = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_DAY = 86_400
_REMEMBERED = 16  # filters, for each snapshot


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


def allowed_rows(
    commit: Commit, where: Where | None, allowed: np.ndarray | None, *, quietly: bool = False
) -> np.ndarray | None:
    """Those of the `allowed` rows that pass the filter. None stands for all rows."""
    for condition in conditions(where):
        mask, notes = _outcome(commit, condition)
        for note in () if quietly else notes:
            log.warning(note)
        allowed = mask if allowed is None else allowed & mask
    return allowed


def why_none_pass(commit: Commit, where: Where | None) -> str | None:
    """What is wrong with the first of the filter's conditions that no document meets, if any."""
    outcomes = (_outcome(commit, condition) for condition in conditions(where))
    notes = (notes for mask, notes in outcomes if notes and not mask.any())
    return " ".join(next(notes, ())) or None


def _outcome(commit: Commit, condition: Condition) -> tuple[np.ndarray, list[str]]:
    """The rows that meet a condition, and notes for the user."""
    cache = commit.snapshot.filter_cache
    # Threads share the cache with no lock: each step is atomic, and a miss only costs time.
    if (known := cache.pop(condition, None)) is None:
        if _is_on_titles(commit, condition.name):
            numbers, notes = _documents_titled(commit, condition)
        else:
            numbers, notes = documents_meeting(commit.tables, condition)
        known = commit.snapshot.mask(numbers) ^ condition.negated, notes
    cache[condition] = known
    for oldest in list(cache.copy())[:-_REMEMBERED]:
        cache.pop(oldest, None)
    return known


def _is_on_titles(commit: Commit, name: str) -> bool:
    """A metadata field of the same name comes first."""
    title_field = commit.snapshot.model.settings.title_field or "title"
    return name in ("title", field_name(title_field)) and name not in commit.tables.field_names()


def _documents_titled(commit: Commit, condition: Condition) -> tuple[list[int], list[str]]:
    if condition.ranges and not condition.texts:
        raise UsageError(f"{condition.name!r} is the title, which takes values and no range")
    numbers = commit.snapshot.columns("a filter on the title").numbers_with(TITLES, condition.texts)
    if numbers or condition.negated or not condition.texts:
        return numbers, []
    return [], [f"No document's title is {condition.texts[0][:80]!r}."]


def documents_meeting(tables: Tables, condition: Condition) -> tuple[list[int], list[str]]:
    """The numbers of the documents that have a condition's values, and notes for the user."""
    name, notes = condition.name, []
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
        if unread := {text: len(some) for text, some in by_text.items() if text not in values}:
            notes.append(_why_unread(name, scale, unread))
    if not numbers and (condition.texts or condition.ranges):
        notes.append(_why_none(tables, condition))
    return numbers, notes


def _within(value: Decimal | float, span: Range) -> bool:
    if span.exact:
        return all(_COMPARE[sign](value, bound) for sign, bound in span.exact)
    return span.low <= float(value) <= span.high


def _why_unread(name: str, scale: str, counts: Mapping[str, int]) -> str:
    examples = ", ".join(repr(text[:80]) for text in list(counts)[:3])
    kind, form = ("numbers", "1200.5") if scale == "number" else ("dates", "2024-01-31")
    return (
        f"The filter leaves out {sum(counts.values()):,} of the values of {name!r}, such as "
        f"{examples}, which cannot be compared as {kind} for certain. Write them like {form}."
    )


def _why_none(tables: Tables, condition: Condition) -> str:
    name, names = condition.name, tables.field_names()
    if name not in names:
        return f"No document has the field {name!r}; they have: {', '.join(names[:20]) or 'none'}."
    wanted = repr(condition.texts[0][:80]) if condition.texts else "in that range"
    values = ", ".join(repr(value[:80]) for value in tables.commonest_values(name, 5))
    return f"No document's {name!r} is {wanted}; the commonest values are {values}."
