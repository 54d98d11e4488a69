"""Signals: named numbers about each candidate, which the last stage weighs and adds."""

from collections.abc import Mapping, Sequence

import cython
import numpy as np
from cython.cimports.indexer.arrays.pointers import f32, f32s, i64, new_f32s, u64s
from cython.cimports.libc.string import memset

from corpora.errors import StorageError
from indexer.model.model import Model
from retriever.ranking import taught_signals, word_signals
from retriever.ranking.head import Head

Signals = dict[str, np.ndarray]  # One that is left out is 0 for every candidate.

_DESCRIPTIONS = {
    "terms": "it holds words of the query",
    "factors": "it is about the same subject",
    "subject": "its subject is the same, which says more where passages are long",
    "encoder": "the encoder finds it close in meaning",
    "reranker": "the reranker finds that it answers the query",
    "other sections": "other sections of it match too",
    **word_signals.DESCRIPTIONS,
    **taught_signals.DESCRIPTIONS,
}

_FULL_PASSAGE = 40  # at this mean length, the subject counts half as much as it can
_ENOUGH_SECTIONS = 0.5  # a smaller sum is not scaled up to 1, even if it is the largest


def signals_of(head: Head) -> Signals:
    model, candidates = head.model, head.candidates
    signals = {"terms": candidates.terms, "factors": candidates.factors}
    if not len(candidates.rows):
        return signals
    if len(model.ranks) > 1 and head.formula.vector is not None:
        signals.update(_factors_apart(head))
    signals.update(word_signals.word_signals(head, signals["factors"]))
    if model.layout.sections:
        signals["other sections"] = _other_sections(head)
    signals.update(taught_signals.taught_signals(head))
    for boost in model.config.boosts:
        signals[boost.signal] = head.evidence.boost(boost)
    return signals


def descriptions(model: Model) -> dict[str, str]:
    """What each signal says, in plain words."""
    return _DESCRIPTIONS | {boost.signal: boost.description for boost in model.config.boosts}


def as_matrix(signals: Signals, names: Sequence[str]) -> np.ndarray:
    """A row for each candidate, and a column for each name."""
    zeros = np.zeros_like(signals["terms"])
    return np.column_stack([signals.get(name, zeros) for name in names])


def weighted_sum(signals: Signals, weights: Mapping[str, float]) -> np.ndarray:
    size: i64 = len(signals["terms"])
    scores = new_f32s(size)
    totals = f32s(scores)
    weight: f32
    for name, weight in weights.items():
        if (signal := signals.get(name)) is not None:
            values = f32s(signal)
            for place in range(min(size, len(signal))):
                totals[place] += weight * values[place]
        elif size and name not in _DESCRIPTIONS:
            raise StorageError(
                f"this index or model ranks by the signal {name!r}, which this version of hdilr "
                "does not have; upgrade hdilr, or run `learn` or `index` again with this version"
            )
    return scores


def _factors_apart(head: Head) -> Signals:
    """The encoder, and whatever was taught, are weighed apart from the other factors."""
    model, vector = head.model, head.formula.vector
    assert vector is not None
    products = head.evidence.factors() * vector
    signals, start = {"factors": new_f32s(len(products))}, 0
    for space in model.spaces:
        name = "encoder" if space.kind == "encoder" else "factors"
        signals[name] = signals.get(name, 0) + products[:, start : start + space.rank].sum(axis=1)
        if space.centre is not None:
            centre = space.directions(space.centre) * np.linalg.norm(space.centre)
            signals[name] -= vector[start : start + space.rank] @ centre
        start += space.rank
    # Only the stored weights of format 2 use this: a sentence's factor says less than a page's.
    fullness = model.average_length / (model.average_length + _FULL_PASSAGE)
    return signals | {"subject": signals["factors"] * np.float32(fullness)}


@cython.cfunc
def _other_sections(head: Head) -> np.ndarray:
    """The sum over the document's sections among the best by terms, without its best one.

    Their scores are cubed, so that a few good sections count for more than many poor ones.
    """
    own_keys, leading_keys = head.evidence.keys(), head.leaders.keys()
    wanted, leaders, scores = u64s(own_keys), u64s(leading_keys), f32s(head.leading_scores)
    size: i64 = len(own_keys)
    scale: f32 = head.formula.term_scale
    signal = new_f32s(size)
    sums = f32s(signal)
    seen = cython.declare(cython.char[2048])  # by a key's hash; most documents lead only once
    memset(seen, 0, 2048)
    for leader in range(min(len(leading_keys), len(head.leading_scores))):
        earlier: i64 = 0 if seen[leaders[leader] >> 53] else leader
        seen[leaders[leader] >> 53] = True
        while leaders[earlier] != leaders[leader]:
            earlier += 1
        share = scores[leader] * scale
        for place in range(size if earlier < leader else 0):
            sums[place] += share * share * share * (wanted[place] == leaders[leader])
    most: f32 = _ENOUGH_SECTIONS
    for place in range(size):
        most = max(most, sums[place])
    for place in range(size):
        sums[place] /= most
    return signal
