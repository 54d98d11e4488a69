"""Queries and filters in Solr's syntax."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from retriever.engines.remote.entries import digest, name_of
from retriever.engines.remote.published import Selection
from retriever.engines.solr.schema import range_field
from retriever.query.filters import AND, OR, Clause, Group, Range

# Solr allows 1,024 clauses in a query, nested ones too. Filters take a few.
MOST_CLAUSES = 1000
_NOTHING = "+*:* -*:*"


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


def _meeting(clause: Clause) -> str:
    if isinstance(clause, Group):
        parts = list(map(_meeting, clause.parts))
        if clause.operator == OR:
            return f"({' '.join(parts) or _NOTHING})"
        sign = "+" if clause.operator == AND else "-"
        return f"(+*:* {' '.join(sign + part for part in parts)})"
    either = [_within(clause.name, r) for r in clause.ranges if r.low <= r.high]
    digests = [digest(clause.name, text) for text in clause.texts]
    if digests := digests + [digest(clause.name)] * clause.any_value:
        either.append(f"{{!terms f=values v={','.join(digests)}}}")
    return f"({' '.join(either) or _NOTHING})"


def number(value: float) -> str:
    return np.format_float_positional(np.float32(value), trim="-")


def _within(name: str, span: Range) -> str:
    low, high = ("*" if math.isinf(end) else f'"{end + 0.0!r}"' for end in (span.low, span.high))
    return f"{range_field(span.scale, name)}:[{low} TO {high}]"


def _quoted(term: str) -> str:
    return '"' + term.replace("\\", "\\\\").replace('"', '\\"') + '"'
