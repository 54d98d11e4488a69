"""A framework's tree of filters as `where`. What `where` cannot say is refused, never dropped."""

from collections.abc import Iterable, Mapping
from reprlib import repr as brief
from typing import Any

from corpora.errors import UsageError
from retriever.query.filters import AND, NOT, NOT_EQUAL, OPERATORS, OR

Filter = dict[str, Any]


def with_standing_filter(standing: Filter | None, given: Filter | None) -> Filter | None:
    """A call's filter replaces the retriever's own only on the fields that it names."""
    if given is None or not standing:
        return standing if given is None else given
    if not isinstance(given, Mapping):
        raise UsageError(f'a filter is a dict, such as {{"year": 2020}}, not {brief(given)}')
    groups = [{name: standing[name]} for name in (AND, OR, NOT) if name in standing]
    fields = {name: test for name, test in standing.items() if name not in (AND, OR, NOT)}
    return {AND: [*groups, fields | dict(given)]} if groups else fields | dict(given)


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
        f"hdilr cannot filter by {field} {operator} {brief(value)}; "
        "use ==, !=, <, <=, > or >= with one value, or `in` or `not in` with a list"
    )


def combination(operator: str, filters: Iterable[Filter]) -> Filter:
    if operator.upper() == "AND":
        return _all_of(filters)
    if operator.upper() == "OR":
        return _any_of(list(filters))
    if operator.upper() == "NOT":
        return {NOT: _all_of(filters)}
    raise UsageError(f"hdilr cannot combine filters by {operator.upper()}; use AND, OR or NOT")


def _all_of(filters: Iterable[Filter]) -> Filter:
    """Fields stay at the top where they can, so that a call's filter can replace them."""
    where: Filter = {}
    more: list[Filter] = []
    for field, test in (entry for each in filters for entry in each.items()):
        if field == AND:
            more += test
        elif field not in where:
            where[field] = test
        elif (
            field != NOT
            and _is_range(where[field])
            and _is_range(test)
            and where[field].keys().isdisjoint(test)
        ):
            where[field] = where[field] | test
        else:
            more.append({field: test})
    return where | {AND: more} if more else where


def _any_of(filters: list[Filter]) -> Filter:
    fields = {field for each in filters for field in each}
    tests = [test for each in filters for test in each.values()]
    if len(fields) != 1 or fields & {AND, OR} or not all(filters) or any(map(_is_range, tests)):
        return filters[0] if len(filters) == 1 else {OR: filters}
    return {fields.pop(): [value for values in tests for value in values]}


def _is_range(test: Any) -> bool:
    return isinstance(test, dict)
