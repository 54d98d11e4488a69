"""Say why a search found nothing, by trying it again with less and less asked of it.

It never looks past the filter, so a note says nothing of the documents outside.
"""

import math

from corpora.streams import quote
from indexer.model.model import Model
from retriever.query.dictionary import Dictionary
from retriever.query.plan import Plan
from retriever.query.preparation import PreparedQuery
from retriever.query.request import Request
from retriever.ranking.backend import Backend
from retriever.ranking.last_stage import Ranking

_MOST_NAMED = 5  # words


def why_no_hits(
    model: Model,
    query: PreparedQuery,
    plan: Plan,
    request: Request,
    filtered: Backend,
    searched: Backend,
    is_filtered: bool,
) -> str:
    """`searched` is `filtered` under the query's own condition."""
    none = "No document that passes the filter" if is_filtered else "No document"
    if not plan.query.tokens:
        if query.condition:
            return "The query only excludes documents. Add a word to search for."
        return "The query has no word to search for."
    if not plan.query.terms:
        return "The query has only stop words, which this index does not search."
    if not filtered.statistics.size:
        return "The index has no documents."
    if not _holds_a_word(model, plan, filtered):
        return _lacking_words(none, model, query, request)
    if not plan.terms and (plan.query.columns < 0).all():
        return "The query's words are new to the model. Run `learn` to take them in."
    if searched is not filtered and not _has_match(plan, searched):
        return f"{none} meets all the conditions of the query. Try it with fewer."
    if not plan.terms:
        return "The query's words are not in this model's basis. If they are new, run `learn`."
    return "No document matches the query."


def why_none_is_sure(ranking: Ranking, request: Request) -> str:
    assert ranking.confidences is not None
    best = math.floor(ranking.confidences[0] * 100) / 100  # never rounded up to the threshold
    return (
        f"The best match has a confidence of {best:.2f}, which is below the minimum of "
        f"{request.min_confidence:g}. The collection may hold no answer to this query."
    )


def _holds_a_word(model: Model, plan: Plan, backend: Backend) -> bool:
    if plan.terms:
        return _has_match(plan, backend)
    return not all(map(Dictionary(model.analyzer, backend.words()).lacks, plan.query.tokens))


def _has_match(plan: Plan, backend: Backend) -> bool:
    return bool(plan.terms) and len(backend.scorer(plan).best_by_terms(1).rows) > 0


def _lacking_words(none: str, model: Model, query: PreparedQuery, request: Request) -> str:
    pieces = [piece.strip(".,;:!?") for piece in dict.fromkeys(query.words.text.split())]
    words = [piece for piece in pieces[: 2 * _MOST_NAMED] if model.analyzer.terms(piece)] or pieces
    named = " or ".join(map(quote, words)) if len(words) <= _MOST_NAMED else "a word of the query"
    if not request.typos:
        return f"{none} holds {named}, and the correction of slips is off."
    return f"{none} holds {named}."
