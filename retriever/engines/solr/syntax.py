"""Queries and filters in Solr's syntax."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from retriever.engines.remote.entries import digest, name_of
from retriever.engines.remote.published import Selection
from retriever.engines.solr.schema import range_field
from retriever.query.filters import Condition, Range

# Solr allows 1,024 clauses in a query, nested ones too. Filters take a few.
MOST_CLAUSES = 1000


def weighted(field: str, terms: Sequence[str], weights: Iterable[float], boost: str) -> list[str]:
    """Queries that between them sum over the terms, each within the limit on clauses.

    A `boost` of "^" multiplies a term's own score by its weight, and "^=" replaces it.
    """
    clauses = [f"{_quoted(t)}{boost}{number(w)}" for t, w in zip(terms, weights, strict=True)]
    return [
        f"{field}:({' '.join(clauses[start : start + MOST_CLAUSES])})"
        for start in range(0, len(clauses), MOST_CLAUSES)
    ]


def all_of(field: str, terms: Sequence[str], weights: Iterable[float]) -> str:
    """The same sum, for only the passages that hold every term."""
    clauses = (f"+{_quoted(t)}^{number(w)}" for t, w in zip(terms, weights, strict=True))
    return f"{field}:({' '.join(clauses)})"


def any_of(field: str, digests: Iterable[str]) -> str:
    """One clause, however many values."""
    return f"{{!terms f={field}}}{','.join(digests)}"


def filters(selection: Selection) -> list[str]:
    found = [_meeting(condition) for condition in selection.conditions]
    if selection.excluded_id is not None:
        found.append(f"*:* -document:{name_of(selection.excluded_id)}")
    return found


def _meeting(condition: Condition) -> str:
    clauses = [_within(condition.name, r) for r in condition.ranges if r.low <= r.high]
    if condition.texts:
        digests = ",".join(digest(condition.name, text) for text in condition.texts)
        clauses.append(f"{{!terms f=values v={digests}}}")
    if condition.negated:
        return f"(*:* -({' '.join(clauses)}))" if clauses else "*:*"
    return f"({' '.join(clauses) or '-*:*'})"


def number(value: float) -> str:
    return np.format_float_positional(np.float32(value), trim="-")


def _within(name: str, span: Range) -> str:
    low, high = ("*" if math.isinf(end) else f'"{end + 0.0!r}"' for end in (span.low, span.high))
    return f"{range_field(span.scale, name)}:[{low} TO {high}]"


def _quoted(term: str) -> str:
    return '"' + term.replace("\\", "\\\\").replace('"', '\\"') + '"'
