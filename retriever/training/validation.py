"""Whether learning helped on held-out examples, and how to say so."""

from typing import Any

import numpy as np

Outcome = dict[str, Any]  # what `info` reports for one kind of supervision

LEAST_EXAMPLES = 5


def standard_error(gains: np.ndarray) -> float:
    return float(gains.std(ddof=1) / np.sqrt(len(gains)))


def verdict(
    source: str, measure: str, before: np.ndarray, after: np.ndarray, *, errors: float, least: float
) -> Outcome:
    """Learning is kept if its mean gain is over `least`, and over so many standard errors."""
    if len(before) < LEAST_EXAMPLES:
        return too_few(source)
    gains = after - before
    used = bool(gains.mean() > max(least, errors * standard_error(gains)))
    figures = f"held-out {measure} {before.mean():.3f} → {after.mean():.3f}"
    return {
        "used": used,
        "measure": measure,
        "held_out": len(before),
        "before": float(before.mean()),
        "after": float(after.mean()),
        "summary": f"Learned from {source}: {figures}."
        if used
        else f"Kept the ranking untaught by {source}, which gave no clear gain: {figures}.",
    }


def too_few(source: str) -> Outcome:
    summary = f"Kept the ranking untaught by {source}: too few to tell whether they help."
    return {"used": False, "summary": summary}


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
