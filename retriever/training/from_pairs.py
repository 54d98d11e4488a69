"""Teach `auto` by must-link and cannot-link pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corpora.notes import counted, log
from corpora.records import Pair
from indexer.analysis.passages import Passages
from indexer.metric.constraints import Constraints
from indexer.model.fitting import sampled, vectors_at
from indexer.model.model import Model
from indexer.model.refining import gathered, refined
from indexer.model.spaces import Vectors
from retriever.training.summaries import summarize_pairs
from retriever.training.validation import USUAL_GAMMA, Finding, HeldOut, Outcome, outcome, validate

_FOLDS = 4
_TESTED = 500  # pairs a fold
_OTHERS = 300  # passages that a pair's second is compared with


def pair_constraints(
    passages: Passages, pairs: Sequence[Pair], rng: np.random.Generator
) -> Constraints:
    """A split document takes part through one of its passages, drawn afresh for each pair."""
    rows = [[rng.choice(passages.rows_by_id[id]) for id in pair[:2]] for pair in pairs]
    return Constraints(np.array(rows, np.int64), np.array([p.similar for p in pairs], bool))


def teach_by_pairs(
    model: Model, passages: Passages, pairs: Sequence[Pair], rng: np.random.Generator
) -> tuple[Model, Outcome]:
    vectors, constraints = gathered(model, passages, pair_constraints(passages, pairs, rng), rng)
    first, second = (vectors.tfidf[side] for side in constraints.pairs.T)
    if identical := np.count_nonzero((abs(first - second).sum(axis=1) == 0) & ~constraints.similar):
        log.warning(
            f"Skipped {counted(int(identical), 'cannot-link pair')} of identical documents."
        )
    others = vectors_at(model, passages, sampled(np.flatnonzero(passages.has_terms), _OTHERS, rng))

    def fitted(some: np.ndarray) -> Model:
        part = Constraints(constraints.pairs[some], constraints.similar[some])
        gamma = model.settings.gamma or USUAL_GAMMA
        return replace(
            model, spaces=tuple(refined(s, vectors, part, gamma, rng) for s in model.spaces)
        )

    folds = rng.permutation(len(constraints.pairs)) % _FOLDS
    before, after = [], []
    for fold in np.unique(folds):
        held = np.flatnonzero(folds == fold)[:_TESTED]
        tested = Constraints(constraints.pairs[held], constraints.similar[held])
        before.append(_agreement(model, vectors, tested, others))
        after.append(_agreement(fitted(folds != fold), vectors, tested, others))
    held_out = HeldOut("agreement", np.concatenate(before), np.concatenate(after))
    finding = validate(held_out, errors=2, least=0.002)
    report = outcome(held_out, finding, summarize_pairs(finding, len(pairs)))
    return fitted(folds >= 0) if finding is Finding.HELPS else model, report


def _agreement(model: Model, vectors: Vectors, tested: Constraints, others: Vectors) -> np.ndarray:
    """For each pair, the share of other passages that its second is on the right side of."""
    own, rest = (
        np.zeros((len(tested.pairs), 1)),
        np.zeros((len(tested.pairs), len(others.encodings))),
    )
    for space in model.spaces:
        first, second, strangers = (
            space.directions(space.coordinates(some))
            for some in (vectors.take(tested.pairs[:, 0]), vectors.take(tested.pairs[:, 1]), others)
        )
        own[:, 0] += space.weight * space.stretch * np.einsum("ij,ij->i", first, second)
        rest += space.weight * space.stretch * first @ strangers.T
    nearer = (own > rest).mean(axis=1)
    return np.where(tested.similar, nearer, 1 - nearer)
