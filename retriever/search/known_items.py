"""Keep the classes from burying a document of which someone remembers a few words.

A few words often point to the wrong class. So where only a handful of passages hold every word of
a short query, each of them counts as being of the likeliest class.
"""

import numpy as np

from indexer.analysis.streams import TokenStreams
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from retriever.backends.interface import Backend, Candidates, Formula, Scored, passage_keys

HANDFUL = 10
_LONGEST_QUERY = 12  # words; a longer one finds its class reliably
_LEAST_WEIGHT = 0.02  # a share of the classes' weight that can bury nothing


def may_bury(model: Model, query: AnalyzedQuery) -> bool:
    classifier, words = model.supervised.classifier, len(query.tokens)
    if classifier is None or words > _LONGEST_QUERY:
        return False
    return classifier.query_weight(words) > _LEAST_WEIGHT * classifier.weight


def known_items(
    model: Model, backend: Backend, query: AnalyzedQuery, formula: Formula, best: Scored
) -> Candidates:
    """Those of `best`, a handful of passages by term score, that hold every word of the query."""
    classifier, terms = model.supervised.classifier, list({token.term for token in query.tokens})
    assert classifier and formula.vector is not None
    is_complete = np.zeros(len(best.rows), bool)
    for streams, places in backend.streams(best.rows):
        is_complete[places] = _hold_all(streams, terms)
    if is_complete.sum() == HANDFUL:  # There may be many more, so the words single out none.
        is_complete[:] = False
    rows, scores = best.rows[is_complete], best.scores[is_complete]
    products = backend.factors(rows) * formula.vector
    own, full = (
        products[:, model.class_columns].sum(axis=1),
        classifier.query_weight(len(query.tokens)),
    )
    factors = products.sum(axis=1) + np.maximum(np.float32(full) - own, 0)
    return Candidates(rows, scores * formula.term_scale, np.zeros_like(scores), factors)


def with_known_items(backend: Backend, candidates: Candidates, known: Candidates) -> Candidates:
    """Both together. Where a passage is in both, it has its scores as a known item."""
    replaced = set(passage_keys(backend, known.rows))
    is_other = [key not in replaced for key in passage_keys(backend, candidates.rows)]
    others = candidates.take(np.flatnonzero(is_other))
    return Candidates(*map(np.concatenate, zip(known, others, strict=True)))


def _hold_all(streams: TokenStreams, terms: list[str]) -> np.ndarray:
    owners = np.arange(len(streams)).repeat(np.diff(streams.starts[:: streams.fields]))
    sought = streams.vocabulary.find_all(terms)
    places, numbers = (streams.token_terms[streams.tokens][:, None] == sought).nonzero()
    is_held = np.zeros((len(streams), len(terms)), bool)
    is_held[owners[places], numbers] = True
    return is_held.sum(axis=1) == len(terms)
