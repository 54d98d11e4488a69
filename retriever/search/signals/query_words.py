"""A query as the word signals see it: its words in order, and what counts as finding each."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from indexer.analysis.tokens import STOP_MARK, is_stop
from indexer.model.weighting import Bm25
from retriever.query.plan import Plan, Statistics
from retriever.search.signals.matching_kernels import gram_keys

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


def query_words(plan: Plan, statistics: Statistics) -> QueryWords:
    """A word weighs what the plan gives it. A stop word that the plan leaves out weighs its idf."""
    tokens = plan.query.tokens[:MOST_TOKENS]
    forms = {token.term: token.form for token in tokens}
    words = {term: word for word, term in enumerate(forms)}
    sequence = [words[token.term] for token in tokens]
    weights = dict(zip(plan.terms, plan.weights.tolist(), strict=True))
    for term in words:
        if term not in weights:
            weights[term] = Bm25.idf_of_one(statistics.frequency(term), statistics.size)

    readings = dict.fromkeys(words.items(), 1.0)
    for position, (_, _, extras, widths) in enumerate(tokens):
        for extra, width in zip(extras, widths, strict=True) if extras else ():
            readings |= {(extra, word): 1.0 for word in sequence[position : position + width]}
    for other in plan.query.alternatives:
        for reading in product(other.terms, [words[term] for term in other.typed if term in words]):
            readings.setdefault(reading, other.strength / len(other.terms))

    content = {term: form for term, form in forms.items() if term[0] != STOP_MARK}
    grams, sizes = gram_keys(list(content.values()))
    wholes = _wholes([term for term in plan.terms[:MOST_TOKENS] if term not in words], content)
    gram_weights = [weights[term] * _spelling_weight(term) for term in wholes]
    gram_weights += [weights[term] / _spelling_weight(form) for term, form in content.items()]
    return QueryWords(
        sequence=np.array(sequence, np.int32),
        length=sum(min(len(form), 2) for form in content.values()) / 2,
        weights=np.array([weights[term] for term in words], np.float32),
        is_content=np.array([term in content or not content for term in words], np.bool_),
        is_number=np.array([form.isdigit() for form in forms.values()], np.bool_),
        readings=[term for term, _ in readings],
        reading_words=np.array([word for _, word in readings], np.int32),
        reading_strengths=np.array(list(readings.values()), np.float32),
        wholes=wholes,
        grams=grams,
        gram_weights=np.array(gram_weights, np.float32).repeat([1] * len(wholes) + sizes),
    )


def _wholes(terms: list[str], words: Iterable[str]) -> list[str]:
    """The terms that the words' grams do not already find, as they do a compound or a bigram."""
    long_words = [word for word in words if len(word) >= _LONG_WORD]
    return [
        term
        for term in terms
        if len(term) > 2 and not is_stop(term) and not any(word in term for word in long_words)
    ]


def _spelling_weight(word: str) -> float:
    """What all of a word's grams weigh together: the root of their number."""
    return max(len(word) - 1, 1) ** 0.5
