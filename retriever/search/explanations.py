"""Split each hit's score into its parts, and each part among the stems that carry it."""

from collections.abc import Iterable, Sequence

import numpy as np

from indexer.model.model import Question
from retriever.hits import Hit, Part
from retriever.search.scoring import Scoring

_MOST_STEMS = 8


def explain(scoring: Scoring, rows: np.ndarray, hits: Sequence[Hit]) -> list[dict[str, Part]]:
    """For each row, parts that add up to its score."""
    question, model = scoring.question, scoring.model
    passages = [model.question(f"{hit.title} {hit.text}", question.encoding * 0) for hit in hits]
    held = {term for passage in passages for term in passage.terms}
    by_term = np.zeros((len(question.terms), len(rows)))
    for number, term in enumerate(question.terms):
        if term in held:
            by_term[number] = scoring.term_scores(slice(number, number + 1))[rows] * scoring.scale
    judged, slots = np.zeros(scoring.snapshot.rows, np.float32), {}
    if model.judged:
        judged_rows, values = scoring.judged
        judged[judged_rows] = values
        slots = {hit.id: model.judged.documents.find(hit.id) for hit in hits}
    factors = scoring.factor_scores(rows)
    explanations = []
    for place, (row, hit, passage) in enumerate(zip(rows, hits, passages, strict=True)):
        shares = np.zeros(len(question.terms))
        if model.judged and judged[row]:
            shares = judged[row] * model.judged.shares(question, slots[hit.id])
        explanations.append(
            {
                "terms": _part(by_term[:, place].sum(), question.terms, by_term[:, place]),
                "judged": _part(judged[row], question.terms, shares),
                "factors": _part(factors[place], passage.terms, _factor_shares(scoring, passage)),
            }
        )
    return explanations


def _factor_shares(scoring: Scoring, passage: Question) -> np.ndarray:
    """How far each of the passage's own stems moves its factor toward the query's.

    These show why a passage with none of the query's words was found. They do not add up to the
    part, which also draws on the passage's neighbours, its length and any encoder.
    """
    shares, start, model = np.zeros(len(passage.terms)), 0, scoring.model
    for space in model.spaces:
        held = (passage.columns >= 0) & (passage.columns < len(space.basis))
        each = passage.weights[held, None] * space.basis[passage.columns[held]]
        if model.settings.method != "hdilr":
            each = space.mapped(each)
        if not model.by_distance:
            each /= np.linalg.norm(each.sum(axis=0)) or 1.0
        shares[held] += each @ scoring.vector[start : start + space.rank]
        start += space.rank
    return np.maximum(shares, 0)


def _part(score: float, stems: Iterable[str], shares: np.ndarray) -> Part:
    leading = sorted(zip(stems, shares.tolist(), strict=True), key=lambda pair: -abs(pair[1]))
    return Part(float(score), {stem: share for stem, share in leading[:_MOST_STEMS] if share})
