"""A query as the word signals see it: its words in order, and what counts as finding each."""

from functools import lru_cache
from itertools import compress, count, product
from operator import mul
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import Token, is_stop
from indexer.model.analyzed_query import Alternative
from indexer.model.weighting import Bm25
from retriever.query.plan import Plan, Statistics
from retriever.search.signals.matching_kernels import GRAM_BYTES, grams_of

MOST_TOKENS = 128  # a longer query is a document, and the word signals read only its start
_LONG_WORD = 5  # in letters; it has two grams that do not touch either end


class QueryWords(NamedTuple):
    """A *word* is a distinct term of the query. Words are numbered in the order of first use.

    A *reading* is a term that stands for a word: its own stem, a joined form, or a synonym.
    """

    sequence: np.ndarray  # the word at each position
    length: float  # in words, without the stop words; an ideograph is half a word
    weights: np.ndarray
    is_content: np.ndarray  # not a stop word, unless the query has nothing else
    is_number: np.ndarray
    readings: list[str]
    reading_words: np.ndarray
    reading_strengths: np.ndarray  # from 0 to 1
    wholes: list[str]  # the plan's other terms, such as joined forms, each sought like one gram
    grams: np.ndarray  # the keys of the character grams of the words that are not stop words
    gram_weights: np.ndarray  # of `wholes`, and then of `grams`


class _Word(NamedTuple):
    """All that the signals need of a word by itself."""

    is_content: bool
    is_number: bool
    length: float
    grams: bytes
    gram_count: int
    gram_share: float  # of the word's weight


def query_words(plan: Plan, statistics: Statistics) -> QueryWords:
    """A word weighs what the plan gives it. A stop word that the plan leaves out weighs its idf.

    Every query comes here, so its loops are left to `map` and `zip`.
    """
    tokens = plan.query.tokens[:MOST_TOKENS]
    forms, terms, extras, _ = zip(*tokens, strict=True)
    form_of = dict(zip(terms, forms, strict=True))
    words = dict(zip(form_of, count()))
    sequence = list(map(words.__getitem__, terms))
    weight_of = dict(zip(plan.terms, plan.weights.tolist(), strict=True))
    for term in words.keys() - weight_of:
        weight_of[term] = Bm25.idf_of_one(statistics.frequency(term), statistics.size)
    weights = list(map(weight_of.__getitem__, words))
    facts = zip(*map(_word, form_of, form_of.values()), strict=True)
    is_content, is_number, lengths, grams, gram_counts, gram_shares = facts

    readings = dict.fromkeys(words.items(), 1.0)
    if any(extras) or plan.query.alternatives:
        readings = _readings(tokens, words, plan.query.alternatives)
    reading_terms, reading_words = zip(*readings, strict=True)
    wholes = [term for term in plan.terms[:MOST_TOKENS] if term not in words]
    wholes = wholes and _wholes(wholes, list(compress(words, is_content)))
    gram_weights = [weight_of[term] * _spelling_weight(term) for term in wholes]
    gram_weights += map(mul, weights, gram_shares)
    return QueryWords(
        np.array(sequence, np.int32),
        sum(lengths),
        np.array(weights, np.float32),
        np.array(is_content if any(is_content) else [True] * len(words), np.bool_),
        np.array(is_number, np.bool_),
        list(reading_terms),
        np.array(reading_words, np.int32),
        np.array(list(readings.values()), np.float32),
        wholes,
        np.frombuffer(b"".join(grams), "<i8"),
        np.array(gram_weights, np.float32).repeat((1,) * len(wholes) + gram_counts),
    )


@lru_cache(10_000)
def _word(term: str, form: str) -> _Word:
    if is_stop(term):
        return _Word(False, form.isdigit(), 0.0, b"", 0, 0.0)
    grams, share = grams_of(form), 1 / _spelling_weight(form)
    length, gram_count = min(len(form), 2) / 2, len(grams) // GRAM_BYTES
    return _Word(True, form.isdigit(), length, grams, gram_count, share)


def _readings(
    tokens: list[Token], words: dict[str, int], alternatives: tuple[Alternative, ...]
) -> dict[tuple[str, int], float]:
    """The strength of each term for each word that it stands for."""
    readings = dict.fromkeys(words.items(), 1.0)
    for position, token in enumerate(tokens):
        for extra, width in zip(token.extras, token.widths, strict=True) if token.extras else ():
            for covered in tokens[position : position + width]:
                readings[extra, words[covered.term]] = 1.0
    for other in alternatives:
        for reading in product(other.terms, [words[term] for term in other.typed if term in words]):
            readings.setdefault(reading, other.strength / len(other.terms))
    return readings


def _wholes(terms: list[str], words: list[str]) -> list[str]:
    """The terms that the words' grams do not already find, as they do a compound or a bigram."""
    long_words = [word for word in words if len(word) >= _LONG_WORD]
    return [
        term
        for term in terms
        if len(term) > 2 and not is_stop(term) and not any(map(term.__contains__, long_words))
    ]


def _spelling_weight(word: str) -> float:
    """What all of a word's grams weigh together: the root of their number."""
    return max(len(word) - 1, 1) ** 0.5
