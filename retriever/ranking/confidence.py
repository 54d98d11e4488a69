"""How sure it is that a hit answers its query: from 0 to 1, and comparable across queries.

A score is relative to the best hit's, so the best hit for any query scores about the same.
Confidence is a logistic function of clues that have a scale of their own.
"""

import math
from collections.abc import Mapping
from itertools import compress, filterfalse
from operator import not_

import numpy as np

from indexer.model.presets import CONFIDENCE_WEIGHTS
from retriever.ranking.head import Head
from retriever.ranking.taught_signals import JUDGED, judgments

Clues = dict[str, np.ndarray | float]  # a number for each candidate, or one for them all

_ENCODERS_DOUBT = 1.0  # the most that an encoder takes from the log-odds of the words alone


def confidences(head: Head) -> np.ndarray:
    """Each candidate's own, whatever the others are."""
    if not len(head.candidates.rows):
        return np.zeros(0)
    half_log_odds = log_odds(clues(head), head.model.config.confidence_weights) / 2
    chances = np.tanh(half_log_odds, out=np.empty(len(head.candidates.rows))) * 0.5 + 0.5
    if not (similar := head.model.supervised.similar_queries):
        return chances
    # An answer to a judged query needs none of its words, and is as sure as the two are alike.
    support = judgments(head, similar)[JUDGED]
    return np.minimum(np.maximum(chances, support), 1)


def log_odds(found: Clues, weights: Mapping[str, float]) -> np.ndarray | float:
    """The encoder's weight was fitted with a good one. A weak one must not overrule the words."""
    # Most of the clues are about the query, and single numbers are the quicker to add.
    in_order = sorted(weights, key=lambda name: isinstance(found[name], np.ndarray))
    total = sum([weights[name] * found[name] for name in in_order])
    if "encoder" not in weights:
        return total
    return np.maximum(total, log_odds(found, CONFIDENCE_WEIGHTS["words"]) - _ENCODERS_DOUBT)


def clues(head: Head) -> Clues:
    """All that this ranking can tell. Its `confidence_weights` say what each counts for."""
    statistics = head.statistics
    highest_idf = math.log(2 * statistics.size + 2)  # that of a word which no passage holds
    found: Clues = {"constant": 1.0, "length": math.log1p(statistics.average_length)}
    return found | _of_query(head, highest_idf) | _of_candidates(head, highest_idf)


def _of_query(head: Head, highest_idf: float) -> Clues:
    """Whether the query is in the collection's own words."""
    query = head.plan.query
    frequencies = list(map(head.statistics.frequency, query.terms))
    unknown = {term for term, discount in query.discounts if discount < 1} & {*query.terms}
    unheld = compress(query.terms, map(not_, frequencies))
    unknown.update(filterfalse(head.model.was_taught, unheld))
    commonness = sum([math.log(2 * frequency + 1) for frequency in frequencies]) / highest_idf
    count = max(len(query.terms), 1)
    return {"unknown words": len(unknown) / count, "common words": commonness / count}


def _of_candidates(head: Head, highest_idf: float) -> Clues:
    """How well each candidate matches, by whatever the ranking measures."""
    config, plan, candidates = head.model.config, head.plan, head.candidates
    if config.term_weighting == "tfidf":
        return {"cosine": candidates.terms}
    if config.term_weighting == "none":
        return {} if config.by_distance else {"cosine": candidates.factors}
    attainable = sum(plan.weights.tolist()[: len(plan.query.terms)]) or 1.0
    scale = head.formula.term_scale  # which the candidates' BM25 was multiplied by
    found: Clues = {
        "share": candidates.terms / (scale * attainable),
        "amount": np.log1p(candidates.terms / (scale * highest_idf)),
    }
    if "encoder" in config.confidence_weights:
        # Some encoders put any two texts close together, so the scale starts at what is usual.
        usual = config.usual_cosine
        found["encoder"] = (_encoder_cosines(head) - usual) / (1 - usual)
    return found


def _encoder_cosines(head: Head) -> np.ndarray:
    start, rows = 0, head.candidates.rows
    for space in head.model.spaces:
        if space.kind == "encoder":
            block = head.evidence.factors()[:, start : start + space.rank]
            return block @ space.directions(head.plan.query.encoding)
        start += space.rank
    return np.zeros(len(rows))
