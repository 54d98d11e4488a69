"""What a click log says about relevance, once the effect of position is taken out.

A result at rank r is looked at with chance 1/r. It is then clicked at one rate if it is relevant
and at a lower one if it is not. Expectation maximisation finds the two rates from the log, and
with them the chance that each result is relevant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corpora.records import Impression
from indexer.model.supervision import query_key

_ROUNDS = 30
# Where each query was searched only once, a log cannot tell the two rates apart. These starting
# values then stand, as each counts for as much as `_PRIOR_SHARE` of the log.
_RELEVANT_RATE, _OTHER_RATE, _RELEVANT_SHARE = 0.7, 0.05, 0.2
_PRIOR_SHARE = 0.1
_MOST_SLIPS = 0.1  # the lower rate as a share of the higher, or no single click would count
_LIKELY = 0.4  # the chance from which a result is taken as relevant
_PRIOR_LOOKS = 3.0  # so that a lone click far down does not outweigh many on another result


class ClickedResults(NamedTuple):
    """Every result that was shown for a query. The arrays follow `results`."""

    results: list[tuple[str, str]]  # the query's key and the document's id
    gains: np.ndarray  # about 1 for a relevant result, and 0 for one that probably is not
    ranks: np.ndarray  # where it was usually shown, from 0


class _Showings(NamedTuple):
    """The arrays have an item for each time that a result was shown."""

    results: list[tuple[str, str]]
    numbers: np.ndarray  # the place in `results`
    ranks: np.ndarray
    clicked: np.ndarray


def infer_relevance(impressions: Sequence[Impression]) -> ClickedResults:
    results, numbers, ranks, clicked = _showings(impressions)
    if not results:
        return ClickedResults([], np.zeros(0), np.zeros(0, np.int64))
    clicks, looks = np.bincount(numbers, clicked), np.bincount(numbers, 1 / (ranks + 1))
    high, low, share = _RELEVANT_RATE, _OTHER_RATE, _RELEVANT_SHARE
    for _ in range(_ROUNDS):
        # A result's clicks are taken as Poisson, with a mean of its looks times its rate.
        odds = np.log(share / (1 - share)) + clicks * np.log(high / low) - looks * (high - low)
        chances = (1 + np.tanh(odds / 2)) / 2
        high = _drawn_toward(_RELEVANT_RATE, chances @ clicks, chances @ looks)
        low = _drawn_toward(_OTHER_RATE, (1 - chances) @ clicks, (1 - chances) @ looks)
        low = min(low, _MOST_SLIPS * high)
        share = _drawn_toward(_RELEVANT_SHARE, chances.sum(), len(chances))
    rates = (clicks + _PRIOR_LOOKS * high) / (looks + _PRIOR_LOOKS)
    gains = np.where((chances > _LIKELY) & (clicks > 0), chances * np.minimum(rates / high, 1), 0)
    usual_ranks = np.bincount(numbers, ranks) / np.bincount(numbers)
    return ClickedResults(results, gains, usual_ranks.round().astype(np.int64))


def beyond_position(impressions: Sequence[Impression]) -> bool:
    """Whether the log shows something that the results' ranks alone cannot explain.

    Either the same results are clicked again for their queries, or a lower rank beats the first.
    """
    results, numbers, ranks, clicked = _showings(impressions)
    if not results:
        return False
    showings = np.bincount(ranks)
    rates = np.bincount(ranks, clicked) / showings
    # The error is that of a fair coin, which is the largest that a rate can have.
    if (rates - rates[0] > 3 * np.sqrt((1 / showings + 1 / showings[0]) / 4)).any():
        return True
    # Under position alone, the surprise of one showing says nothing about that of another.
    surprise = clicked - rates[ranks]
    agreement = np.bincount(numbers, surprise) ** 2 - np.bincount(numbers, surprise**2)
    return bool(agreement.sum() > 3 * np.sqrt((agreement**2).sum()))


def _drawn_toward(prior: float, events: float, trials: float) -> float:
    weight = _PRIOR_SHARE * trials + 1
    return float((events + weight * prior) / (trials + weight))


def _showings(impressions: Sequence[Impression]) -> _Showings:
    numbering: dict[tuple[str, str], int] = {}
    numbers: list[int] = []
    ranks: list[int] = []
    clicked: list[bool] = []
    for impression in impressions:
        key = query_key(impression.query)
        numbers += [numbering.setdefault((key, id), len(numbering)) for id in impression.shown]
        ranks += range(len(impression.shown))
        clicked += [id in impression.clicked for id in impression.shown]
    return _Showings(list(numbering), *np.array([numbers, ranks, clicked], np.int64))
