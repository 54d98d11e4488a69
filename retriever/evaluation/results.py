"""What an evaluation found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from retriever.evaluation.measures import ELEVEN_POINTS, Scores
from retriever.evaluation.significance import NOISE, Difference, holm, paired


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
