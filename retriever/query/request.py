"""What a caller asks of a search besides its text, and the checks on both."""

from collections.abc import Iterable, Mapping
from numbers import Real
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from corpora.errors import InputError, UsageError
from indexer.encoders.arrays import read_vector, read_vectors
from indexer.model.settings import whole_number

LONGEST_QUERY = 1_000_000  # characters
LARGEST_K = 100_000
LARGEST_OFFSET = 10_000_000
MOST_FIELDS = 50  # to sort by, and to count
_LONGEST_FACET_QUERY = 200


class SortKey(NamedTuple):
    field: str
    descending: bool


class Request(NamedTuple):
    k: int
    exact: bool = False  # score every passage, and not only candidates
    group: bool = False  # keep only the best passage of each document
    explain: bool = False
    typos: bool = True  # correct or complete the words that the collection lacks
    syntax: bool = False  # read the text in the query language
    vectors: np.ndarray | None = None  # a row for each query, in place of the encoder's
    keep_all: bool = False  # as in reranking, where even a passage that matches nothing is a hit
    paged: bool = False  # whether the hits must begin alike for every `k`
    reranks: bool = True  # whether any reranker is asked, as it is not when a document is the query
    offset: int = 0  # how many hits come before these `k`
    sort: tuple[SortKey, ...] = ()
    total: bool = False  # count the documents that match
    facets: tuple[str, ...] = ()
    facet_limit: int | None = None  # the most values of each
    browse: bool = False  # there is no text, so every document that passes the filter matches
    min_confidence: float | None = None  # with None, no confidence is worked out
    prefix: bool = False  # the last word may be unfinished
    match: str | None = None  # "all" or "any" of the words; with None, that depends on the query
    distinct: str | None = None  # the field of whose values each has one hit
    refine: Mapping[str, Any] | None = None  # a filter of which a facet ignores its own part
    facet_query: str = ""  # what the values of the facets must hold

    @property
    def counts(self) -> bool:
        """Facets come with the total, which then costs nothing."""
        return self.total or bool(self.facets)

    @property
    def lists(self) -> bool:
        """Whether it needs the set of all the matches."""
        counts = self.total or self.facets
        return bool(
            counts or self.sort or self.browse or self.match or self.distinct or self.refine
        )

    def check(self) -> None:
        if self.match not in (None, "all", "any"):
            raise UsageError(f"match takes 'all' or 'any', not {brief(self.match)}")
        if not (
            self.distinct is None or (isinstance(self.distinct, str) and self.distinct.strip())
        ):
            raise UsageError(f"distinct takes a field's name, not {brief(self.distinct)}")
        if not (self.refine is None or isinstance(self.refine, Mapping)):
            raise UsageError(f"refine takes a filter, as where does, not {brief(self.refine)}")
        if not isinstance(self.facet_query, str) or len(self.facet_query) > _LONGEST_FACET_QUERY:
            raise UsageError(f"facet_query takes a text of up to {_LONGEST_FACET_QUERY} characters")
        if self.facet_query and not self.facets:
            raise UsageError("facet_query searches the values of facets; name a field in facets")
        if self.explain and (self.sort or self.browse):
            raise UsageError("explain is for hits that are ranked by a text, and not sorted")
        if self.min_confidence and self.sort and not self.browse:
            raise UsageError("min_confidence is for hits in order of relevance; leave out the sort")


def checked_k(k: Any) -> int:
    return whole_number("k", k, 1, LARGEST_K)


def checked_offset(offset: Any) -> int:
    return whole_number("offset", offset, 0, LARGEST_OFFSET)


def checked_facet_limit(limit: Any) -> int | None:
    return None if limit is None else whole_number("facet_limit", limit, 1, LARGEST_OFFSET)


def checked_confidence(least: Any) -> float:
    if least is None:
        return 0.0
    if isinstance(least, bool) or not isinstance(least, Real) or not 0 <= float(least) <= 1:
        raise UsageError(f"min_confidence must be a number from 0 to 1, not {least!r}")
    return float(least)


def checked_fields(option: str, given: Any) -> tuple[str, ...]:
    """One field's name, or a list of them."""
    if given is None:
        return ()
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    names = tuple(given) if is_list else (given,)
    if not all(isinstance(name, str) and name.removeprefix("-").strip() for name in names):
        raise UsageError(f"{option} takes a field's name or a list of names, not {brief(given)}")
    if len(names) > MOST_FIELDS:
        raise UsageError(f"{option} names {len(names):,} fields; the limit is {MOST_FIELDS}")
    return names


def checked_sort(given: Any) -> tuple[SortKey, ...]:
    names = checked_fields("sort", given)
    return tuple([SortKey(name.removeprefix("-"), name.startswith("-")) for name in names])


def checked_text(text: Any) -> str:
    if not isinstance(text, str):
        raise UsageError(f"a query is a string, not {type(text).__name__}")
    if len(text) > LONGEST_QUERY:
        raise InputError(f"the query has {len(text):,} characters; the limit is {LONGEST_QUERY:,}")
    return text


def checked_vector(vector: Any) -> np.ndarray | None:
    return None if vector is None else read_vector(vector)


def checked_vectors(vectors: Any) -> np.ndarray | None:
    return None if vectors is None else read_vectors(vectors)


def checked_list(values: Any) -> list:
    """A string or a dict would be read as its letters or its keys."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UsageError(f"expected a list, not {type(values).__name__}")
    return list(values)
