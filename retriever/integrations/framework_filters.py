"""A framework's tree of filters as `where`. What `where` cannot say is refused, never dropped."""

from collections.abc import Iterable
from reprlib import repr as brief
from typing import Any

from corpora.errors import UsageError
from retriever.query.filters import AND, NOT, NOT_EQUAL, OPERATORS, OR

Filter = dict[str, Any]


def all_of(*filters: Filter | None) -> Filter | None:
    """A call's filter can only narrow its retriever's own, which may keep tenants apart."""
    given = [each for each in filters if each not in (None, {})]
    return {AND: given} if given[1:] else next(iter(given), None)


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
    match operator.upper():
        case "AND":
            return {AND: list(filters)}
        case "OR":
            return {OR: list(filters)}
        case "NOT":
            return {NOT: {AND: list(filters)}}
    raise UsageError(f"hdilr cannot combine filters by {operator.upper()}; use AND, OR or NOT")
