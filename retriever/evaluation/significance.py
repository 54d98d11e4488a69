"""Whether a difference between two systems is more than the luck of the queries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.05
NOISE = 1e-12  # the same ranks summed in another order differ by less


class Difference(NamedTuple):
    """A system's mean less another's, with its 95% interval and two-sided p-value.

    One query gives no interval and no test, so those are None. The counts are of queries.
    """

    value: float
    low: float | None
    high: float | None
    p: float | None
    better: int
    worse: int

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < LEVEL


def paired(scores: np.ndarray, baseline: np.ndarray) -> Difference:
    """Student's paired t-test over the queries, and the interval that goes with it."""
    gaps = scores - baseline
    gaps[np.abs(gaps) < NOISE] = 0
    count, mean = len(gaps), float(gaps.mean())
    better, worse = int((gaps > 0).sum()), int((gaps < 0).sum())
    if count < 2:
        return Difference(mean, None, None, None, better, worse)
    error = float(gaps.std(ddof=1)) / count**0.5
    if error > NOISE:
        p = 2 * float(special.stdtr(count - 1, -abs(mean) / error))
    else:  # t is infinite when all queries move alike, even if they are two: use the sign test
        p = 2.0 ** (1 - count) if mean else 1.0
    margin = error * float(special.stdtrit(count - 1, 1 - LEVEL / 2))
    return Difference(mean, mean - margin, mean + margin, p, better, worse)


def holm(differences: Sequence[Difference]) -> list[Difference]:
    """Raise the p-values so that the chance of any false finding among them stays at the level."""
    corrected = list(differences)
    tested = sorted((d.p, place) for place, d in enumerate(differences) if d.p is not None)
    highest = 0.0
    for rank, (p, place) in enumerate(tested):
        highest = max(highest, min(1.0, p * (len(tested) - rank)))
        corrected[place] = differences[place]._replace(p=highest)
    return corrected
