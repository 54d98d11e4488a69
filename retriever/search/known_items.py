"""Keep the classes from burying a document of which someone remembers a few words.

A few words often point to the wrong class. So where only a handful of passages hold every word of
a short query, each of them counts as being of the likeliest class. If the words are too many to
meet by chance, it also gets a lead over that class.
"""

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from retriever.backends.interface import Backend, Candidates, Formula, Scored, passage_keys

HANDFUL = 10
_LONGEST_QUERY = 12  # words; a longer one finds its class reliably
_TELLING_QUERY = 4  # words
_MOST_LEAD = 0.25  # a share of the classes' weight
_LEAST_WEIGHT = 0.02  # a share of the classes' weight that can bury nothing


def seeks_known_items(model: Model, query: AnalyzedQuery) -> bool:
    classifier, words = model.supervised.classifier, len(query.tokens)
    if classifier is None or words > _LONGEST_QUERY:
        return False
    return (
        words >= _TELLING_QUERY
        or classifier.query_weight(words) > _LEAST_WEIGHT * classifier.weight
    )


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
    words, own = len(query.tokens), products[:, model.class_columns].sum(axis=1)
    # Long documents hold a few given words by chance, so there the lead is small.
    share = min(words / classifier.document_length, _MOST_LEAD) * (words >= _TELLING_QUERY)
    lead = share * classifier.weight
    factors = products.sum(axis=1) + np.maximum(classifier.query_weight(words) - own, 0) + lead
    return Candidates(rows, scores * formula.term_scale, factors)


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
