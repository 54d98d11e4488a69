"""`where`: conditions on metadata, and the rows that meet them."""

import json
import math
import operator
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import partial, reduce
from itertools import chain
from pathlib import Path, PurePosixPath
from reprlib import repr as brief
from typing import Any, NamedTuple, TypeVar

import numpy as np

from corpora.errors import UsageError
from corpora.limits import VALUE_LENGTH
from corpora.notes import log
from indexer.fields.columns import TITLES
from indexer.fields.metadata import UNLISTED, as_number, as_text, as_time, field_name, is_day
from indexer.fields.notations import EXACT_BELOW, exact_number, read_numbers, read_times
from indexer.store.sql import Tables
from indexer.store.store import Commit

T = TypeVar("T")
Where = Mapping[str, Any]

OPERATORS = (">=", "<=", ">", "<")
NOT_EQUAL, GLOB = "!=", "glob"
AND, OR, NOT = "$and", "$or", "$not"
FILE_FIELDS = ("path", "extension")
ID = "$id"  # a local document's own id, by which the frameworks' stores select
MOST_NESTING = 20  # levels of those three
_CLAUSE = re.compile(r"([^=<>]+?)(!=|~=|>=|<=|==|=|>|<)(.+)", re.DOTALL)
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
    """Met if a value of the field is one of `texts`, lies in one of `ranges` or fits a glob."""

    name: str
    texts: tuple[str, ...] = ()
    ranges: tuple[Range, ...] = ()
    globs: tuple[str, ...] = ()
    any_value: bool = False  # then every value meets it


class Group(NamedTuple):
    """`$and` is met if all its parts are, `$or` if any is, and `$not` if none is."""

    operator: str
    parts: tuple["Condition | Group", ...]


Clause = Condition | Group


def leaves(clauses: Iterable[Clause]) -> Iterator[Condition]:
    for clause in clauses:
        yield from leaves(clause.parts) if isinstance(clause, Group) else [clause]


def parse_where(clauses: Iterable[str]) -> dict[str, Any]:
    """Read `tag=a,b`, `tag!=a`, `year>=2020`, `year=2019..2021`, `path~=src/**`, and JSON."""
    where: dict[str, Any] = {}
    for clause in clauses:
        if clause.lstrip().startswith("{"):
            where.setdefault(AND, []).append(where_from_json(clause))
            continue
        match = _CLAUSE.fullmatch(clause)
        if not match or match[1] == "!":
            raise UsageError(
                f"cannot read the filter {clause!r}; write FIELD=VALUE, FIELD=A,B, FIELD!=VALUE, "
                "FIELD>=LOW, FIELD=LOW..HIGH, FIELD~=GLOB or a filter in JSON"
            )
        name, sign, value = field_name(match[1]), match[2], match[3].strip()
        if sign == "~=":
            where.setdefault(AND, []).append({name: {GLOB: value}})
            continue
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


def where_from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the filter {brief(text)} as JSON: {error}") from None


def conditions(where: Where | None) -> tuple[Clause, ...]:
    """A document must meet them all."""
    return () if where is None else tuple(_clauses(where, 0))


def check_nesting(depth: int) -> None:
    if depth > MOST_NESTING:
        raise UsageError(f"the filter is nested more than {MOST_NESTING} levels deep; flatten it")


def _clauses(where: Any, depth: int) -> Iterator[Clause]:
    check_nesting(depth)
    if not isinstance(where, Mapping):
        raise UsageError(f'where takes a dict, such as {{"year": 2020}}, not {brief(where)}')
    for name, test in where.items():
        if name not in (AND, OR, NOT):
            if not (field := field_name(_storable(str(name)))):
                raise UsageError("a filter needs the name of its field")
            yield from _on_field(field, test)
            continue
        if name != NOT and not isinstance(test, list | tuple):
            raise UsageError(f"{name} takes a list of filters, not {brief(test)}")
        parts = [tuple(_clauses(each, depth + 1)) for each in ([test] if name == NOT else test)]
        if name == AND:
            yield from chain.from_iterable(parts)
        else:
            yield Group(name, tuple(p[0] if len(p) == 1 else Group(AND, p) for p in parts))


def _on_field(name: str, test: Any) -> Iterator[Clause]:
    if not isinstance(test, Mapping):
        yield _one_of(name, test)
        return
    bounds = {sign: value for sign, value in test.items() if sign not in (NOT_EQUAL, GLOB)}
    if NOT_EQUAL in test:
        yield Group(NOT, (_one_of(name, test[NOT_EQUAL]),))
    if GLOB in test:
        globs = _listed(test[GLOB])
        if not all(isinstance(glob, str) and 0 < len(glob) <= VALUE_LENGTH for glob in globs):
            raise UsageError(f"a glob on {name!r} is a text such as 'src/**', not {brief(globs)}")
        yield Condition(name, globs=tuple(map(as_text, globs)))
    if bounds or not test:
        yield Condition(name, ranges=(_range(name, bounds),))


def _listed(test: Any) -> list[Any]:
    return list(test) if isinstance(test, list | tuple | set | frozenset | range) else [test]


def _comparable(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = str(value) if isinstance(value, np.datetime64) else value.item()
    if not isinstance(value, str | int | float | date | Decimal):
        raise UsageError(f"the filter on {name!r} cannot compare {brief(value)}")
    return value


def _one_of(name: str, test: Any) -> Clause:
    if name == ID:
        return Condition(ID, tuple(_storable(str(id)).strip() for id in _listed(test)))
    texts: list[str] = []
    ranges: list[Range] = []
    values = _listed(test)
    for value in (_comparable(name, value) for value in values if value is not None):
        texts.append(text := _storable(as_text(value)))
        if whole := _WHOLE.fullmatch(text):  # tables often write 2020 as 2020.0
            texts += (whole[1] + zeros for zeros in ("", ".0", ".00"))
        # A day matches every time within it. Other strings match as written: 3.10 is not 3.1.
        elif (point := _point(text)) and (point.scale == "time" or isinstance(value, float)):
            ranges.append(point)
    listed = Condition(name, tuple(dict.fromkeys(texts)), tuple(ranges))
    if all(value is not None for value in values):
        return listed
    missing = Group(NOT, (Condition(name, any_value=True), Condition(UNLISTED, (name,))))
    return Group(OR, (listed, missing)) if texts else missing


def _range(name: str, bounds: Mapping[str, Any]) -> Range:
    low, high, scales = -math.inf, math.inf, set()
    for sign, value in bounds.items():
        if sign not in OPERATORS:
            raise UsageError(
                f"unknown operator {sign!r} for {name!r}; use !=, >=, <=, >, < or glob"
            )
        if not (point := _point(as_text(_comparable(name, value)))):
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
    every = conditions(where)
    outcomes = [_outcome(commit, clause) for clause in every]
    for note in () if quietly else _unread_notes(outcomes):
        log.warning(note)
    if not quietly and len(every) == 1:  # A misspelt field would let every document pass.
        for name in _negated_fields(every):
            if not _has_field(commit, name):
                log.warning(f"No document has the field {name!r}.")
    for outcome in outcomes:
        allowed = outcome.passing if allowed is None else allowed & outcome.passing
    return allowed


def known_under(commit: Commit, where: Where | None) -> dict:
    """A place for what is found out about the documents that pass a filter."""
    return _cached(commit, ("known", conditions(where)), dict)


def why_none_pass(commit: Commit, where: Where | None) -> str | None:
    """A note, if no document passes the filter."""
    allowed = allowed_rows(commit, where, commit.snapshot.live, quietly=True)
    if not (every := conditions(where)) or allowed is None or allowed.any():
        return None
    note = none_pass(every, partial(_has_field, commit))
    return " ".join([note, *_unread_notes([_outcome(commit, each) for each in every])])


def ids_to_remove(commit: Commit, where: Where) -> list[str]:
    """A slip in a filter that lets every document pass must not empty the index."""
    if not any(leaves(every := conditions(where))):
        raise UsageError("remove needs a filter with a condition; nothing was removed")
    allowed = allowed_rows(commit, where, commit.snapshot.live)
    assert allowed is not None
    ids = list(dict.fromkeys(commit.snapshot.ids(allowed.nonzero()[0])))
    for name in _negated_fields(every) if ids else ():
        if not _has_field(commit, name):
            raise UsageError(f"no document has the field {name!r}; nothing was removed")
    return ids


def _negated_fields(clauses: Iterable[Clause]) -> Iterator[str]:
    for clause in clauses:
        if isinstance(clause, Group) and clause.operator == NOT:
            yield from (leaf.name for leaf in leaves([clause]) if leaf.name != UNLISTED)
        elif isinstance(clause, Group):
            yield from _negated_fields(clause.parts)


def _has_field(commit: Commit, name: str) -> bool:
    tables = commit.tables
    is_listed = name in (ID, *tables.field_names()) or _is_on_titles(commit, name)
    if name in FILE_FIELDS and (_paths(commit) or tables.loose_file_ids()):
        return True
    return is_listed or bool(tables.documents_with_values(UNLISTED, [name]))


def none_pass(every: Sequence[Clause], has_field: Callable[[str], bool]) -> str:
    """Any condition may be the one that keeps a caller from the other documents.

    So the note quotes no document, and does not say which of several conditions failed.
    """
    if len(every) > 1 or isinstance(only := every[0], Group):
        return "No document passes the filter. Check its fields, and the case of its values."
    if not has_field(only.name):
        return f"No document has the field {only.name!r}."
    if not only.texts or only.name in FILE_FIELDS:
        return "No document passes the filter."
    return f"No document's {only.name!r} is {only.texts[0][:80]!r}. A facet on it lists its values."


def _unread_notes(outcomes: Sequence[_Outcome]) -> Iterator[str]:
    """Those about documents that meet all the other conditions."""
    for outcome in outcomes:
        for note, rows in outcome.unread:
            others = (other.passing for other in outcomes if other is not outcome)
            if reduce(operator.and_, others, rows).any():
                yield note


def _outcome(commit: Commit, clause: Clause) -> _Outcome:
    return _cached(commit, clause, lambda: _evaluated(commit, clause))


def _evaluated(commit: Commit, clause: Clause) -> _Outcome:
    if isinstance(clause, Group):
        is_all = clause.operator == AND
        passing = np.full(commit.snapshot.rows, is_all)
        for part in clause.parts:
            outcome = _evaluated(commit, part)
            passing = passing & outcome.passing if is_all else passing | outcome.passing
        return _Outcome(passing ^ (clause.operator == NOT), [])
    if clause.name == ID:
        return _Outcome(
            commit.snapshot.mask(commit.tables.numbers_by_id(clause.texts).values()), []
        )
    mask, (numbers, left) = commit.snapshot.mask, _documents_meeting(commit.tables, clause)
    if _is_on_titles(commit, clause.name) or clause.name in FILE_FIELDS:
        # A document's own metadata field of the same name comes first.
        own = set(chain.from_iterable(commit.tables.documents_by_value(clause.name).values()))
        if clause.ranges and not clause.texts and not own:
            kind = "a file's" if clause.name in FILE_FIELDS else "the title"
            raise UsageError(f"{clause.name!r} is {kind}, which takes values and no range")
        numbers += (number for number in _documents_named(commit, clause) if number not in own)
    return _Outcome(
        mask(numbers), [(_why_unread(clause.name, s), mask(n)) for s, n in left.items()]
    )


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
    return name in ("title", field_name(commit.snapshot.model.settings.title_field or "title"))


def _documents_named(commit: Commit, condition: Condition) -> list[int]:
    """Those whose title, path or extension meets the condition. These are not metadata."""
    is_met, tables = partial(_is_met_by, condition), commit.tables
    if _is_on_titles(commit, condition.name):
        return commit.snapshot.columns.numbers_with(TITLES, is_met)

    def is_chosen(path: str) -> bool:
        text = path if condition.name == "path" else PurePosixPath(path).suffix[1:].lower()
        return bool(text) and is_met(as_text(text))

    files = {number for number, path in _paths(commit).items() if is_chosen(path)}
    loose = tables.numbers_of_loose_files(set(filter(is_chosen, tables.loose_file_ids())))
    return [*tables.numbers_from(files).values(), *loose]


def _paths(commit: Commit) -> dict[int, str]:
    """By its number, each followed file's path from its source."""
    from corpora.folders import SourceFile
    from indexer.write.sources import placed

    def find() -> dict[int, str]:
        known = commit.tables.files()
        files = (SourceFile(Path(os.fsdecode(path)), "") for path in known)
        pairs = zip(known.values(), placed(files, commit.manifest), strict=True)
        return {number: listed.file.id for (number, _), listed in pairs}

    return _cached(commit, "paths", find)


def _is_met_by(condition: Condition, text: str) -> bool:
    if condition.any_value or text in condition.texts:
        return True
    return any(_fits(text, glob) for glob in condition.globs)


def _fits(text: str, glob: str) -> bool:
    """It goes name by name, since one regular expression could take exponential time."""
    names, reached = text.split("/"), {0}
    if "/" not in glob:
        return fnmatchcase(names[-1], glob)
    for part in (glob + "**" * glob.endswith("/")).removeprefix("./").split("/"):
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        if not reached:
            return False
    return len(names) in reached


def _documents_meeting(
    tables: Tables, condition: Condition
) -> tuple[list[int], dict[str, list[int]]]:
    """The documents that have a condition's values, and by scale, those that cannot be compared."""
    name, unread = condition.name, {}
    numbers = tables.documents_with_values(name, condition.texts)
    if condition.globs or condition.any_value:
        for text, some in tables.documents_by_value(name).items():
            numbers += some if _is_met_by(condition, text) else ()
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
