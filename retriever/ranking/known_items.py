"""Keep the classes from burying a document of which someone remembers a few words.

A few words often point to the wrong class. So where only a handful of passages hold every word of
a short query, each of them counts as being of the likeliest class. If the words are too many to
meet by chance, it also gets a lead over that class.
"""

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.ordering import best_places
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from retriever.ranking.backend import Backend, Candidates, Cut, Formula, Scored, passage_keys

_HANDFUL = 10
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


def with_known_items(
    backend: Backend,
    query: AnalyzedQuery,
    formula: Formula,
    by_terms: Scored,
    best: Candidates,
    cut: Cut,
) -> Candidates:
    """Where a passage is among the `best` already, it gets its scores as a known item."""
    known = _known_items(backend, query, formula, by_terms)
    replaced = set(passage_keys(backend, known.rows))
    is_other = [key not in replaced for key in passage_keys(backend, best.rows)]
    both = known.followed_by(best.take(np.flatnonzero(is_other)))
    keys = backend.gather(both.rows).keys()
    return both.take(best_places(both.scores(), keys, cut.size, cut.by_document))


def _known_items(
    backend: Backend, query: AnalyzedQuery, formula: Formula, by_terms: Scored
) -> Candidates:
    model, terms = backend.model, list({token.term for token in query.tokens})
    classifier = model.supervised.classifier
    assert classifier and formula.vector is not None
    rows, scores = by_terms.rows[:_HANDFUL], by_terms.scores[:_HANDFUL]
    is_complete = np.zeros(len(rows), bool)
    for streams, own, places in backend.gather(rows).tokens():
        is_complete[places] = _hold_all(streams.read(own), terms)
    if is_complete.sum() == _HANDFUL:  # There may be many more, so the words single out none.
        is_complete[:] = False
    rows, scores = rows[is_complete], scores[is_complete]
    products = backend.gather(rows).factors() * formula.vector
    words, own = len(query.tokens), products[:, model.class_columns].sum(axis=1)
    # Long documents hold a few given words by chance, so there the lead is small.
    share = min(words / classifier.document_length, _MOST_LEAD) * (words >= _TELLING_QUERY)
    lead = share * classifier.weight
    factors = products.sum(axis=1) + np.maximum(classifier.query_weight(words) - own, 0) + lead
    return Candidates(rows, scores * formula.term_scale, factors.astype(np.float32))


def _hold_all(streams: TokenStreams, terms: list[str]) -> np.ndarray:
    owners = np.arange(len(streams)).repeat(np.diff(streams.starts[:: streams.fields]))
    sought = streams.vocabulary.find_all(terms)
    places, numbers = (streams.token_terms[streams.tokens][:, None] == sought).nonzero()
    is_held = np.zeros((len(streams), len(terms)), bool)
    is_held[owners[places], numbers] = True
    return is_held.sum(axis=1) == len(terms)
