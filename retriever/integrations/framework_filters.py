"""A framework's tree of filters as `where`. What `where` cannot say is refused, never dropped."""

from collections.abc import Iterable, Mapping
from typing import Any

from corpora.errors import UsageError
from retriever.query.filters import NOT_EQUAL, OPERATORS

Filter = dict[str, Any]


def with_standing_filter(standing: Filter | None, given: Filter | None) -> Filter | None:
    """A call's filter replaces the retriever's own only on the fields that it names."""
    if given is None or not standing:
        return standing if given is None else given
    if not isinstance(given, Mapping):
        raise UsageError(f'a filter is a dict, such as {{"year": 2020}}, not {given!r}')
    return {**standing, **given}


def comparison(field: str, operator: str, value: Any) -> Filter:
    if operator in OPERATORS:
        return {field: {operator: value}}
    if operator == "==" and not isinstance(value, list):
        return {field: [value]}
    if operator == "in" and isinstance(value, list):
        return {field: value}
    if operator == NOT_EQUAL and not isinstance(value, list):
        return {field: {NOT_EQUAL: [value]}}
    if operator in ("not in", "nin") and isinstance(value, list):
        return {field: {NOT_EQUAL: value}}
    raise UsageError(
        f"hdilr cannot filter by {field} {operator} {value!r}; "
        "use ==, !=, <, <=, > or >= with one value, or `in` or `not in` with a list"
    )


def combination(operator: str, filters: Iterable[Filter]) -> Filter:
    if operator.upper() == "AND":
        return _all_of(filters)
    if operator.upper() == "OR":
        return _any_of(list(filters))
    raise UsageError(f"hdilr cannot combine filters by {operator.upper()}; use AND or OR")


def _all_of(filters: Iterable[Filter]) -> Filter:
    where: Filter = {}
    for field, test in (entry for each in filters for entry in each.items()):
        if field not in where:
            where[field] = test
        elif _is_range(where[field]) and _is_range(test) and where[field].keys().isdisjoint(test):
            where[field] = where[field] | test
        else:
            raise UsageError(f"hdilr can join two filters on {field!r} only as a range's two ends")
    return where


def _any_of(filters: list[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    fields = {field for each in filters for field in each}
    tests = [test for each in filters for test in each.values()]
    if len(fields) != 1 or not all(filters) or any(map(_is_range, tests)):
        raise UsageError("hdilr can join by OR only the values of one field")
    return {fields.pop(): [value for values in tests for value in values]}


def _is_range(test: Any) -> bool:
    return isinstance(test, dict)
