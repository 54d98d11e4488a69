"""Split each hit's score into its signals, and a signal among the stems that carry it."""

from collections.abc import Iterable, Sequence

import numpy as np

from indexer.model.analyzed_query import AnalyzedQuery
from retriever.hits import Hit, Part
from retriever.search.first_stage import FirstStage
from retriever.search.last_stage import DESCRIPTIONS, Ranking
from retriever.search.signals.boosted_fields import boosted_fields

_MOST_STEMS = 8
_ALWAYS_SHOWN = ("terms", "judged", "factors")


def explain(stage: FirstStage, ranking: Ranking, hits: Sequence[Hit]) -> list[dict[str, Part]]:
    """For each hit, parts that add up to its score."""
    model, query = stage.model, stage.plan.query
    by_term = stage.scorer.scores_by_term(ranking.rows)
    descriptions = {**DESCRIPTIONS, **boosted_fields(model.config.boosts).descriptions}
    explanations = []
    for place, hit in enumerate(hits):
        scores = dict(zip(ranking.parts.names, ranking.parts.values[place].tolist(), strict=True))
        passage = model.analyze(f"{hit.title} {hit.best_text}", query.encoding * 0)
        term_shares = by_term[place] * scores["terms"] / (by_term[place].sum() or 1.0)
        stems = {
            "terms": _leading(stage.plan.terms, term_shares),
            "factors": _leading(passage.terms, _factor_shares(stage, passage)),
        }
        if (similar := model.supervised.similar_queries) and scores["judged"]:
            stems["judged"] = _leading(
                query.terms, scores["judged"] * similar.shares(query, hit.id)
            )
        shown = [name for name, score in scores.items() if score or name in _ALWAYS_SHOWN]
        explanations.append(
            {name: Part(scores[name], stems.get(name, {}), descriptions[name]) for name in shown}
        )
    return explanations


def _factor_shares(stage: FirstStage, passage: AnalyzedQuery) -> np.ndarray:
    """How far each of the passage's own stems moves its factor toward the query's.

    These show why a passage with none of the query's words was found. They do not add up to the
    part, which also draws on the passage's neighbours, its length and any encoder.
    """
    shares, start, config = np.zeros(len(passage.terms)), 0, stage.model.config
    if (vector := stage.formula.vector) is None:
        return shares
    for space in stage.model.spaces:
        held = (passage.columns >= 0) & (passage.columns < len(space.basis))
        each = passage.weights[held, None] * space.rows(passage.columns[held])
        if config.factors != "identity-plus-low-rank":
            each = space.mapped(each)
        if not config.by_distance:
            each /= np.linalg.norm(each.sum(axis=0)) or 1.0
        shares[held] += each @ vector[start : start + space.rank]
        start += space.rank
    return np.maximum(shares, 0)


def _leading(stems: Iterable[str], shares: np.ndarray) -> dict[str, float]:
    ordered = sorted(zip(stems, shares.tolist(), strict=True), key=lambda pair: -abs(pair[1]))
    return {stem: share for stem, share in ordered[:_MOST_STEMS] if share}
