"""What an evaluation found, and whether a difference is more than the luck of the queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from retriever.evaluation.measures import ELEVEN_POINTS, Scores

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


class Change(NamedTuple):
    """One query's first measure, under the baseline and under another system."""

    query: str
    text: str
    before: float
    after: float


class Step(NamedTuple):
    """A point of the learning curve: `judged` is the mean number of queries that a fold learned
    from, and the gains are in the first measure. The first step has none."""

    judged: int
    means: dict[str, float]
    over_first: Difference | None
    over_previous: Difference | None


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Several systems' scores on the same queries.

    `queries` maps each id to its text, or to "" where that is unknown. `scores[system][measure]`
    is an array with a value for each query, in that order. `warnings` says what could make the
    figures mislead, and `protocol` how they were made.
    """

    queries: Mapping[str, str]
    scores: Mapping[str, Scores]
    measures: tuple[str, ...]
    baseline: str
    protocol: str
    warnings: tuple[str, ...] = ()
    _steps: Mapping[int, Scores] = field(default_factory=dict)
    summed_measures: frozenset[str] = frozenset()
    # If documents were asked for by name, the query and the id of each that is not in the top 10.
    unfound: tuple[tuple[str, str], ...] = ()

    def __repr__(self) -> str:
        lead = self.measures[0]
        means = ", ".join(f"{name} {values[lead]:.4f}" for name, values in self.means.items())
        return f"<{type(self).__name__} of {len(self.queries):,} queries; {lead}: {means}>"

    @cached_property
    def means(self) -> dict[str, dict[str, float]]:
        """System -> measure -> value, with the 11 points as IPrec@0.0 to IPrec@1.0."""
        return {system: self._aggregate(scores) for system, scores in self.scores.items()}

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """System -> measure -> its difference from the baseline, Holm-corrected all together."""
        systems = [system for system in self.scores if system != self.baseline]
        baseline = self.scores[self.baseline]
        tests = [self._compare(self.scores[s], baseline, m) for s in systems for m in self.measures]
        corrected = iter(holm(tests))
        return {s: {m: next(corrected) for m in self.measures} for s in systems}

    @cached_property
    def learning_curve(self) -> tuple[Step, ...]:
        """Held-out quality against the number of judged queries; empty unless asked for."""
        lead, scores = self.measures[0], list(self._steps.values())
        return tuple(
            Step(
                judged,
                self._aggregate(scores[place]),
                self._compare(scores[place], scores[0], lead) if place else None,
                self._compare(scores[place], scores[place - 1], lead) if place else None,
            )
            for place, judged in enumerate(self._steps)
        )

    def changes(self, system: str) -> list[Change]:
        """The queries whose first measure differs from the baseline's, the largest gain first."""
        before, after = (self.scores[s][self.measures[0]].tolist() for s in (self.baseline, system))
        changes = map(Change, self.queries, self.queries.values(), before, after)
        moved = (change for change in changes if abs(change.after - change.before) >= NOISE)
        return sorted(moved, key=lambda change: change.before - change.after)

    def _aggregate(self, scores: Scores) -> dict[str, float]:
        return {
            name: float((np.sum if name in self.summed_measures else np.mean)(scores[name]))
            for name in (*self.measures, *ELEVEN_POINTS)
        }

    def _compare(self, scores: Scores, baseline: Scores, measure: str) -> Difference:
        scale = len(self.queries) if measure in self.summed_measures else 1
        return paired(scale * scores[measure], scale * baseline[measure])
