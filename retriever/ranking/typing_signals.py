"""What counts while a query is being typed. A few letters say little, so people mostly want what
starts with them, and of that, what is best known."""

import numpy as np

from indexer.analysis.layout import FILE_NAME, HEADING
from indexer.index.prefixes import field_starts, terms_held
from indexer.model.analyzed_query import Alternative
from indexer.model.model import Model
from retriever.query.completions import Completions
from retriever.ranking.backend import Evidence
from retriever.ranking.head import Head

WEIGHTS = {"start": 6.0, "prominence": 3.0}
DESCRIPTIONS = {
    "start": "its title or a field starts with what was typed",
    "prominence": "it has all that was typed so far, and its boost is high",
}

_SHORT_TEXT = 20  # letters, at which prominence counts half
_START_WITH_BOOSTS = 3.0  # A start must then hold its own against prominence.
_LESSER_FIELDS = {HEADING: 0.5, FILE_NAME: 0.5}


def with_completions(head: Head) -> Head:
    """The word signals take each completion that the head holds as a reading of the last word."""
    query = head.plan.query
    prefix: Completions = query.prefix
    terms, typed = list(prefix.terms), (query.tokens[-1].term,)
    for streams, rows, _ in head.evidence.tokens() if prefix.has_many else ():
        terms += terms_held(streams, rows, prefix.forms[-1])
    readings = [Alternative(typed, term, (term,), prefix.strength, 0) for term in terms]
    query = query._replace(alternatives=(*query.alternatives, *readings))
    return head._replace(plan=head.plan._replace(query=query))


def typing_signals(
    model: Model, prefix: Completions, evidence: Evidence, size: int
) -> dict[str, np.ndarray]:
    config, starts, values = model.config, np.zeros(size, np.float32), np.zeros(size, np.uint32)
    weights = [min(w, 1) * _LESSER_FIELDS.get(name, 1) for name, w in config.field_weights.items()]
    for streams, rows, places in evidence.tokens():
        starts[places], values[places] = field_starts(streams, rows, prefix.forms, weights)
    prominence = np.zeros(size, np.float32)
    if config.boosts and len(found := starts.nonzero()[0]):
        # The share of the documents that stand higher falls as fast as a count of sales rises.
        lower = np.add.reduce(list(map(evidence.boost, config.boosts)))[found] / len(config.boosts)
        higher = np.maximum(1 - lower, 0) + 1 / prefix.size
        # An author's second book counts as half as prominent, which leaves room for other authors.
        order = np.lexsort((higher, values[found]))
        alike = values[found[order]]
        higher[order] *= np.arange(1, len(order) + 1) - alike.searchsorted(alike)
        shortness = 1 / (1 + (sum(map(len, prefix.forms)) / _SHORT_TEXT) ** 2)
        prominence[found] = np.log(np.minimum(higher, 1)) * -shortness
    return {
        "start": starts * (_START_WITH_BOOSTS if config.boosts else 1),
        "prominence": prominence,
    }
