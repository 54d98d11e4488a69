"""What counts while a query is being typed. A few letters say little, so people mostly want what
starts with them, and of that, what is best known. Boosts tell that if there are any, and otherwise
the collection's own words must."""

from collections.abc import Mapping

import numpy as np

from indexer.analysis.layout import FILE_NAME, HEADING, TITLE
from indexer.analysis.tokens import is_stop
from indexer.index.prefixes import completions_held, field_starts
from indexer.model.analyzed_query import Alternative
from indexer.model.boosts import Boost
from indexer.model.model import Model
from retriever.query.completions import Completions
from retriever.ranking.backend import Evidence
from retriever.ranking.head import Head
from retriever.ranking.signals import Signals, signals_of, weighted_sum

WEIGHTS = {"start": 1.5, "prominence": 10.0, "completion": 1.0, "variety": 3.0}
DESCRIPTIONS = {
    "start": "its title or a field starts with what was typed",
    "prominence": "it has all that was typed so far, and its boost is high",
    "completion": "it is much about a common word that finishes the last one",
    "variety": "better hits finish the last word in the same way",
}

_SHORT_TEXT = 20  # letters, at which prominence counts half
_START_WITH_BOOSTS = 60.0  # A start must then hold its own against prominence.
_FIELDS, _OTHER_FIELD = {TITLE: 1.0, HEADING: 0.5, FILE_NAME: 0.5}, 0.85  # what a start counts for
_COUNT, _COMMONNESS = 3.0, 1.5  # of a completion: in one passage, and in the collection


def typed_signals(head: Head) -> tuple[Signals, Mapping[str, float]]:
    """All the signals for a query whose last word may be unfinished, and their weights."""
    query, size = head.plan.query, len(head.candidates.rows)
    prefix: Completions = query.prefix
    terms, finished, counts = prefix.terms[:], np.full(size, "", object), np.zeros(size, np.float32)
    for streams, rows, places in head.evidence.tokens():
        held, finished[places], counts[places] = completions_held(streams, rows, prefix.forms[-1])
        terms += held
    # The word signals take each completion as a reading of the last word. They share the strength.
    typed = (query.tokens[-1].term,)
    readings = Alternative(typed, prefix.term, tuple(terms), prefix.strength * len(terms), 0)
    query = query._replace(alternatives=(*query.alternatives, readings))
    signals = signals_of(head._replace(plan=head.plan._replace(query=query)))
    signals |= dict.fromkeys(WEIGHTS, np.zeros(size, np.float32))
    signals |= leading_signals(head.model, prefix, head.evidence, size)
    weights = {**head.model.config.signal_weights, **WEIGHTS}
    if _boosts(head.model):
        return signals, weights

    # Other words soon tell which completion is meant.
    doubt = 1 / (1 + sum([not is_stop(token.term) for token in query.tokens[:-1]])) ** 2
    if "spelling" in signals:  # A few letters have few grams.
        signals["spelling"] *= 1 - doubt / 2
    if prefix.strength == 1:  # The word is not whole, so no title is exactly what was typed.
        signals.pop("exact title", None)
    words = {term: number for number, term in enumerate(set(finished))}
    kinds = np.fromiter(map(words.__getitem__, finished), np.int64, size)
    frequencies = np.fromiter(map(prefix.snapshot.frequency, words), np.float32)[kinds]
    signals["completion"] = (
        _COUNT * np.log1p(counts) + _COMMONNESS * np.log1p(frequencies)
    ) * doubt
    places = _places_among_alike(kinds, -weighted_sum(signals, weights))
    signals["variety"] = np.log(places, dtype=np.float32) * -doubt
    return signals, weights


def leading_signals(model: Model, prefix: Completions, evidence: Evidence, size: int) -> Signals:
    """Those that also choose the candidates."""
    config, starts, values = model.config, np.zeros(size, np.float32), np.zeros(size, np.uint32)
    weights = [min(w, 1) * _FIELDS.get(n, _OTHER_FIELD) for n, w in config.field_weights.items()]
    for streams, rows, places in evidence.tokens():
        starts[places], values[places] = field_starts(streams, rows, prefix.forms, weights)
    if not (boosts := _boosts(model)):
        return {"start": starts}
    # The share of the documents that stand higher falls as fast as a count of sales rises.
    found, prominence = starts.nonzero()[0], np.zeros(size, np.float32)
    lower = np.add.reduce(list(map(evidence.boost, boosts)))[found] / len(boosts)
    higher = np.maximum(1 - lower, 0) + 1 / prefix.size
    # An author's second book counts as half as prominent, which leaves room for other authors.
    higher *= _places_among_alike(values[found], higher)
    shortness = 1 / (1 + (sum(map(len, prefix.forms)) / _SHORT_TEXT) ** 2)
    prominence[found] = np.log(np.minimum(higher, 1)) * -shortness
    return {"start": starts * _START_WITH_BOOSTS, "prominence": prominence}


def _boosts(model: Model) -> list[Boost]:
    """Those that teaching has not found to mislead."""
    config = model.config
    return [boost for boost in config.boosts if config.signal_weights.get(boost.signal, 0) > 0]


def _places_among_alike(kinds: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each one's place by its key, from 1, among those of its kind."""
    order, places = np.lexsort((keys, kinds)), np.empty(len(keys), np.float32)
    places[order] = np.arange(1, len(order) + 1) - kinds[order].searchsorted(kinds[order])
    return places
