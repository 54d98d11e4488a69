"""How sure it is that a hit answers its query: from 0 to 1, and comparable across queries.

A score is relative to the best hit's, so the best hit for any query scores about the same.
Confidence is a logistic function of clues that have a scale of their own.
"""

from collections.abc import Mapping
from typing import Any

import cython
import numpy as np
from cython.cimports.indexer.arrays.pointers import f32, f32s, f64, f64s, i64, new_f32s
from cython.cimports.libc.math import expf, log, logf

from indexer.model.presets import CONFIDENCE_WEIGHTS
from retriever.ranking.head import Head
from retriever.ranking.signals import Signals, signals_of, weighted_sum
from retriever.ranking.taught_signals import JUDGED, judgments
from retriever.ranking.word_signals import HELD

Clues = dict[str, Any]  # a number for each candidate, or one for them all

_ENCODERS_DOUBT = 1.0  # the most that an encoder takes from the log-odds of the words alone
_SUREST_RERANKER = 12.0  # in log-odds; a function's scores may have any scale
_LEAST_SHARE = 0.02  # which keeps the logarithm finite for a hit that holds no word
# The signals of where a hit has the query's words. None depends on the other candidates.
_PLACES = {"title": 0.3, "early": 0.7} | dict.fromkeys(
    ("exact title", "exact heading", "file name", "phrase"), 1.0
)


def confidences(
    head: Head, signals: Signals | None = None, reranked: np.ndarray | None = None
) -> np.ndarray:
    """Each candidate's own, whatever the others are. `reranked` has a reranker's log-odds."""
    size: i64 = len(head.candidates.rows)
    chances = np.zeros(size)
    if not size:
        return chances
    total = log_odds(clues(head, signals), head.model.config.confidence_weights, size)
    if reranked is not None:
        total = log_odds(reranker_clues(total, reranked), CONFIDENCE_WEIGHTS["reranker"], size)
    own, totals = f64s(chances), f32s(total)
    for place in range(size):
        own[place] = 1 / (1 + expf(-totals[place]))
    if not (similar := head.model.supervised.similar_queries):
        return chances
    # An answer to a judged query needs none of its words, and is as sure as the two are alike.
    support = judgments(head, similar)[JUDGED]
    return np.minimum(np.maximum(chances, support), 1)


def log_odds(found: Clues, weights: Mapping[str, float], size: i64) -> np.ndarray:
    """The encoder's weight was fitted with a good one. A weak one must not overrule the words."""
    total = new_f32s(size)
    totals = f32s(total)
    shared: f32 = 0
    weight: f32
    for name, weight in weights.items():
        if isinstance(clue := found[name], float):
            shared += weight * cython.cast(f32, clue)
        else:
            values = f32s(clue)
            for place in range(min(size, len(clue))):
                totals[place] += weight * values[place]
    for place in range(size):
        totals[place] += shared
    if "encoder" not in weights:
        return total
    return np.maximum(total, log_odds(found, CONFIDENCE_WEIGHTS["words"], size) - _ENCODERS_DOUBT)


def reranker_clues(without: np.ndarray, reranked: np.ndarray) -> Clues:
    """A reranker's opinion is weighed against the log-odds from all else."""
    opinions = reranked.clip(-_SUREST_RERANKER, _SUREST_RERANKER).astype(np.float32)
    return {"constant": 1.0, "all else": without, "reranker": opinions}


def clues(head: Head, signals: Signals | None = None) -> Clues:
    """All that this ranking can tell. Its `confidence_weights` say what each counts for."""
    config, statistics, candidates = head.model.config, head.statistics, head.candidates
    highest_idf = log(2 * statistics.size + 2)  # that of a word which no passage holds
    found: Clues = {"constant": 1.0, "length": log(1 + statistics.average_length)}
    found["unknown words"], found["common words"] = _of_query(head, highest_idf)
    if config.term_weighting != "bm25":
        found["cosine"] = (
            candidates.terms if config.term_weighting == "tfidf" else candidates.factors
        )
        return found
    # The candidates' BM25 was multiplied by this scale.
    scale: f64 = head.formula.term_scale
    attainable: f64 = sum(head.plan.weights.tolist()[: len(head.plan.query.terms)]) or 1.0
    found["share"] = _logarithms(candidates.terms, 1 / (scale * attainable), _LEAST_SHARE)
    if not config.last_stage_depth:
        found["amount"] = _logarithms(candidates.terms, 1 / (scale * highest_idf), 1)
        return found
    signals = signals or signals_of(head)
    found["held"] = _logarithms(weighted_sum(signals, {HELD: 1.0}), 1 / highest_idf, 1)
    found["places"] = _logarithms(weighted_sum(signals, _PLACES), 1, 1)
    if "encoder" in config.confidence_weights:
        # Some encoders put any two texts close together, so the scale starts at what is usual.
        usual = config.usual_cosine
        found["encoder"] = ((_encoder_cosines(head) - usual) / (1 - usual)).astype(np.float32)
    return found


@cython.cfunc
def _logarithms(values: np.ndarray, scale: f32, start: f32) -> np.ndarray:
    result = new_f32s(len(values))
    own, given = f32s(result), f32s(values)
    for place in range(len(values)):
        own[place] = logf(start + scale * given[place])
    return result


@cython.cfunc
def _of_query(head: Head, highest_idf: f64) -> tuple:
    """The share of its words that are unknown or were corrected, and how common they are."""
    query, frequency = head.plan.query, head.statistics.frequency
    corrected = [term for term, discount in query.discounts if discount < 1]
    unknown: f64 = 0
    commonness: f64 = 0
    for term in query.terms:
        holders: f64 = frequency(term)
        unknown += bool(term in corrected or not (holders or head.model.was_taught(term)))
        commonness += log(2 * holders + 1) / highest_idf
    count: i64 = max(len(query.terms), 1)
    return unknown / count, commonness / count


def _encoder_cosines(head: Head) -> np.ndarray:
    start, rows = 0, head.candidates.rows
    for space in head.model.spaces:
        if space.kind == "encoder":
            block = head.evidence.factors()[:, start : start + space.rank]
            return block @ space.directions(head.plan.query.encoding)
        start += space.rank
    return np.zeros(len(rows))
