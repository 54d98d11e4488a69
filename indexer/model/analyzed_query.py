"""A query's text as a model sees it."""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.indexer.arrays.pointers import f32s, f64, i32s, i64, i64s, new_f32s, new_i64s
from cython.cimports.indexer.arrays.strings import Vocabulary
from cython.cimports.libc.math import log, sqrt

from indexer.analysis.tokens import STOP_MARK, Token

_STOP_MARK = cython.declare(cython.Py_UCS4, STOP_MARK)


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
    prefix: Any = None  # the `Completions` of its last word, if that may be unfinished


def analyze_tokens(model: Any, tokens: list, encoding: np.ndarray, text: Any) -> AnalyzedQuery:
    """Stop words are among its terms only if it has no other words."""
    counted: dict = {}
    stop_words: dict = {}
    term: str
    for token in tokens:
        for term in (token[1], *token[2]) if token[2] else (token[1],):
            tally: dict = stop_words if term[0] == _STOP_MARK else counted
            tally[term] = tally.get(term, 0) + 1
    if not counted and model.config.stop_words:
        counted = stop_words

    size: i64 = len(counted)
    counts, columns, weights = new_f32s(size), new_i64s(size), new_f32s(size)
    own_counts, own_columns, own_weights = f32s(counts), i64s(columns), f32s(weights)
    vocabulary: Vocabulary = model.vocabulary
    uses_vectors: cython.bint = model.config.uses_vectors
    terms = list(counted)
    for place in range(size):
        own_counts[place] = counted[terms[place]]
        own_columns[place] = vocabulary.find(terms[place]) if uses_vectors else -1
    idf = idf_of(model, columns)
    own_idf = f32s(idf)
    squares: f64 = 0
    for place in range(size):
        own_weights[place] = own_idf[place] * (1 + log(own_counts[place]))
        squares += own_weights[place] * own_weights[place]
    for place in range(size if squares else 0):
        own_weights[place] /= sqrt(squares)
    return AnalyzedQuery(text, tokens, terms, counts, columns, idf, weights, encoding)


def idf_of(model: Any, columns: np.ndarray) -> np.ndarray:
    """By the model's frozen statistics, times each term's burstiness."""
    frequencies, burstiness, wanted = i32s(model.frequencies), f32s(model.burstiness), i64s(columns)
    unseen: i64 = min(len(model.frequencies), len(model.burstiness)) - 1
    passages: f64 = model.size
    is_bm25: cython.bint = model.config.term_weighting == "bm25"
    idf = new_f32s(len(columns))
    own = f32s(idf)
    for place in range(len(columns) if unseen >= 0 else 0):
        column = wanted[place] if 0 <= wanted[place] < unseen else unseen
        if is_bm25:  # = ln(1 + (N − df + ½)/(df + ½))
            own[place] = log((passages + 1) / (frequencies[column] + 0.5)) * burstiness[column]
        else:
            own[place] = log((passages + 1) / (frequencies[column] + 1.0)) + 1
    return idf
