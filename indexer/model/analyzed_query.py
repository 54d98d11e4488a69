"""A query's text as a model sees it."""

from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import Token


class Alternative(NamedTuple):
    """Another reading of some of a query's words: a synonym, a completion or a compound."""

    typed: tuple[str, ...]  # the terms that it stands for
    text: str
    terms: tuple[str, ...]  # those of `text`
    strength: float  # from 0 to 1: how far finding it counts as finding what was typed
    boost: float  # the factor on its terms' own weights that makes it count so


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
    discounts: tuple[tuple[str, float], ...] = ()  # terms that count for less, as corrections do
    alternatives: tuple[Alternative, ...] = ()
