"""What a caller asks of a search besides its text, and the checks on both."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpora.errors import InputError, UsageError
from indexer.encoders.arrays import read_vector, read_vectors
from indexer.settings import whole_number

LONGEST_QUERY = 1_000_000  # characters
LARGEST_K = 100_000


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    k: int
    exact: bool = False  # score every passage, and not only candidates
    group: bool = False  # keep only the best passage of each document
    explain: bool = False
    typos: bool = True  # correct or complete the words that the collection lacks
    syntax: bool = False  # read the text in the query language
    vectors: np.ndarray | None = None  # a row for each query, in place of the encoder's
    keep_all: bool = False  # as in reranking, where even a passage that matches nothing is a hit


def checked_k(k: Any) -> int:
    return whole_number("k", k, 1, LARGEST_K)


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
