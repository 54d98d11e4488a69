"""Split each hit's score into its signals, and a signal among the stems that carry it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from indexer.model.analyzed_query import AnalyzedQuery
from retriever.hits import Hit, Part
from retriever.ranking.first_stage import FirstStage
from retriever.ranking.last_stage import ADJUSTMENTS, Ranking
from retriever.ranking.signals import descriptions
from retriever.ranking.typing_signals import DESCRIPTIONS

_MOST_STEMS = 8
_ALWAYS_SHOWN = ("terms", "judged", "factors")


def explain(
    stage: FirstStage, ranking: Ranking, hits: Sequence[Hit], by_term: np.ndarray
) -> list[Hit]:
    """Each hit with parts that add up to its score. `by_term` splits its term score."""
    model, query = stage.backend.model, stage.plan.query
    meanings, explained = descriptions(model) | DESCRIPTIONS | ADJUSTMENTS, []
    assert ranking.parts is not None
    for hit, parts, shares in zip(hits, ranking.parts, by_term, strict=True):
        scores = dict.fromkeys(_ALWAYS_SHOWN, 0.0) | parts
        passage = model.analyze(f"{hit.title} {hit.best_text}", query.encoding * 0)
        stems = {
            "terms": _leading(stage.plan.terms, shares * scores["terms"] / (shares.sum() or 1.0)),
            "factors": _leading(passage.terms, _factor_shares(stage, passage)),
        }
        if (similar := model.supervised.similar_queries) and scores["judged"]:
            shares = scores["judged"] * similar.shares(query, hit.id)
            stems["judged"] = _leading(query.terms, shares)
        shown = [name for name, score in scores.items() if score or name in _ALWAYS_SHOWN]
        own = {name: Part(scores[name], stems.get(name, {}), meanings[name]) for name in shown}
        explained.append(replace(hit, explanation=own))
    return explained


def _factor_shares(stage: FirstStage, passage: AnalyzedQuery) -> np.ndarray:
    """How far each of the passage's own stems moves its factor toward the query's.

    These show why a passage with none of the query's words was found. They do not add up to the
    part, which also draws on the passage's neighbours, its length and any encoder.
    """
    shares, start, config = np.zeros(len(passage.terms)), 0, stage.backend.model.config
    if (vector := stage.formula.vector) is None:
        return shares
    for space in stage.backend.model.spaces:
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
