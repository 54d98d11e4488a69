"""The one gate that all teaching passes: does it help on examples that it has not seen?"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from indexer.model.settings import Settings

Outcome = dict[str, Any]  # what `learn` and `info` report for one kind of supervision

LEAST_EXAMPLES = 5
_ERRORS_OVER_CHANCE = 2.5
_GAIN_OVER_HARM = 10
USUAL_GAMMA = 0.1
_WIDEST = 1000.0  # beyond this factor either way, the solvers lose their precision
_TRIED = (1.0, 0.1, 10.0)  # under `--gamma cv`; a tie goes to the first


class Finding(StrEnum):
    HELPS = "helps"
    TOO_FEW = "too few"
    LIKE_CHANCE = "like chance"
    NO_GAIN = "no gain"
    HARMS_COLD = "harms cold queries"


class ColdFigures(NamedTuple):
    """For the held-out queries whose answers were never judged in training."""

    bm25: np.ndarray
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class HeldOut:
    """The arrays have a figure for each held-out example."""

    measure: str
    before: np.ndarray
    after: np.ndarray
    # How much better a ranking suits the example than it would suit a random one.
    over_chance: np.ndarray | None = None
    cold: ColdFigures | None = None


def validate(held_out: HeldOut, *, errors: float, least: float = -np.inf) -> Finding:
    """The mean gain must be over `least`, and over `errors` standard errors."""
    if len(held_out.before) < LEAST_EXAMPLES:
        return Finding.TOO_FEW
    if held_out.over_chance is not None and not _beats_chance(held_out.over_chance):
        return Finding.LIKE_CHANCE
    gains = held_out.after - held_out.before
    if gains.mean() <= max(least, errors * _standard_error(gains)):
        return Finding.NO_GAIN
    if (cold := held_out.cold) and len(cold.after) >= LEAST_EXAMPLES:
        losses = cold.before - cold.after
        if cold.after.mean() < cold.bm25.mean() and losses.mean() > _standard_error(losses):
            return Finding.HARMS_COLD
    return Finding.HELPS


def outweighs_its_harm(held_out: HeldOut) -> bool:
    """Where cold queries find next to nothing anyway, their loss must not cost a large gain."""
    assert held_out.cold
    loss = (held_out.cold.before - held_out.cold.after).mean()
    return bool((held_out.after - held_out.before).mean() > _GAIN_OVER_HARM * loss)


def outcome(held_out: HeldOut, finding: Finding, summary: str) -> Outcome:
    found: Outcome = {"used": finding is Finding.HELPS, "finding": str(finding), "summary": summary}
    if finding is Finding.TOO_FEW or not len(held_out.before):
        return found
    found |= {"measure": held_out.measure, "held_out": len(held_out.before)}
    found |= {"before": float(held_out.before.mean()), "after": float(held_out.after.mean())}
    if (cold := held_out.cold) and len(cold.after) >= LEAST_EXAMPLES:
        means = {name: float(figures.mean()) for name, figures in cold._asdict().items()}
        found["cold"] = {"held_out": len(cold.after)} | means
    return found


def _beats_chance(margins: np.ndarray) -> bool:
    # A few examples give a poor estimate of their own error, so they must clear more of them.
    errors = _ERRORS_OVER_CHANCE * (1 + 2 / (len(margins) - 1))
    return bool(margins.mean() > errors * _standard_error(margins) + 1e-9)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def choose_strength(settings: Settings, held_out_loss: Callable[[float], float]) -> float:
    """How much more than usual the examples count against what is assumed without them."""
    if settings.gamma == "cv":
        return min(_TRIED, key=held_out_loss)
    return min(max(float(settings.gamma or USUAL_GAMMA) / USUAL_GAMMA, 1 / _WIDEST), _WIDEST)
