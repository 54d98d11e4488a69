"""A query's text as a model sees it."""

from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import Token


class AnalyzedQuery(NamedTuple):
    """The arrays, but for `encoding`, follow `terms`."""

    text: str
    tokens: list[Token]  # in order, stop words too
    terms: list[str]  # distinct
    counts: np.ndarray
    columns: np.ndarray  # in the model's vocabulary; -1 for a term that it never saw
    idf: np.ndarray
    weights: np.ndarray  # the unit Tf-Idf vector
    encoding: np.ndarray  # the encoder's vector; empty without an encoder
