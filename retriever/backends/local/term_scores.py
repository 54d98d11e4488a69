"""One plan's term scores in a snapshot."""

from itertools import compress

import numpy as np

from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from indexer.model.weighting import sublinear
from retriever.backends.interface import Scored
from retriever.backends.local import selecting_kernels, term_kernels
from retriever.query.plan import Plan

_NO_WEIGHTS = np.zeros(0, np.float32)
_NO_DAMPING = 0.0, 0.0
_ALL_ROWS = np.zeros(0, np.bool_)
# These two only guess which terms can be left out. A wrong guess costs time, and no hit.
_SLIGHT_WEIGHT = 0.5  # that of a term which six passages in ten hold
_USUAL_GAIN = 0.4  # BM25's saturated count, in the best third of the passages with a term


class TermScores:
    """The postings are read once, and only the rows that they name get a score.

    Common terms that cannot lift a row among the best `depth` are left out of that sum, and are
    added where they matter.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        plan: Plan,
        allowed: np.ndarray | None,
        average_length: float,
        compiled: bool,
        depth: int,
    ) -> None:
        self._snapshot, self._plan, self._allowed = snapshot, plan, allowed
        self._average_length, self._compiled = average_length, compiled
        terms, weights, matching = plan.terms, plan.weights, plan.matching
        common, self._common_weights = snapshot.common_terms, _NO_WEIGHTS
        self._gains = common.gains
        is_a_plain_sum = matching == len(terms)
        # A process that runs the plain twins will not ask enough to repay loading a term.
        may_leave_out = compiled and is_a_plain_sum and average_length == snapshot.average_length
        held = set(terms).intersection(common.terms) if may_leave_out else None
        if held and (left_out := self._left_out(held, depth)):
            self._common_weights = np.zeros(len(common.terms), np.float32)
            for term, weight in left_out.items():
                self._common_weights[common.load(term)] = weight
            is_read = [term not in left_out for term in terms]
            terms, weights = list(compress(terms, is_read)), weights.compress(is_read)
        self._rows, self._scores = self._sum(terms, weights, matching)

    def best(self, count: int) -> Scored:
        """The best `count` rows, and all that tie with the last."""
        select, ties = selecting_kernels.best_rows.pick(self._compiled), self._snapshot.ties
        weights = self._common_weights
        rows, scores = select(self._rows, self._scores, self._gains, weights, ties, count)
        # A row that holds only common terms scores less than their weights together.
        if len(weights) and (len(rows) < count or scores[-1] <= sum(weights.tolist())):
            rows, scores = select(*self.matches(), self._gains, _NO_WEIGHTS, ties, count)
        return Scored(rows, scores)

    def after(self, best: Scored, others: np.ndarray) -> Scored:
        """What `best` gave, and then those of some allowed rows that it lacks."""
        join = selecting_kernels.followed_by.pick(self._compiled)
        own = self._rows, self._scores, self._gains, self._common_weights
        return Scored(*join(*best, others, *own))

    def matches(self) -> Scored:
        """Every row that has a score, in ascending order."""
        if not len(self._common_weights):
            return Scored(self._rows, self._scores)
        scores = self.by_row()
        rows = (scores > 0).nonzero()[0]
        return Scored(rows, scores.take(rows))

    def by_row(self) -> np.ndarray:
        scores = np.zeros(self._snapshot.rows, np.float32)
        scores[self._rows] = self._scores
        for term in self._common_weights.nonzero()[0]:
            gains = self._common_weights[term] * self._gains[term]
            scores += gains if self._allowed is None else gains * self._allowed
        return scores

    def by_term(self, rows: np.ndarray) -> np.ndarray:
        """What each of the plan's terms adds to each of these rows: (rows, terms)."""
        plan = self._plan
        shares = np.zeros((len(rows), len(plan.terms)), np.float32)
        for term in self._snapshot.frequencies_of(plan.terms).nonzero()[0]:
            held, scores = self._sum([plan.terms[term]], plan.weights[term : term + 1], 1)
            if len(held):
                places = held.searchsorted(rows).clip(max=len(held) - 1)
                shares[:, term] = scores[places] * (held[places] == rows)
        return shares * (self.by_row()[rows, None] > 0)

    def _left_out(self, common: set[str], depth: int) -> dict[str, float]:
        """The lightest of these terms, as long as another by itself should outweigh them all."""
        weights = dict(zip(self._plan.terms, self._plan.weights.tolist(), strict=True))
        frequency, room, chosen = self._snapshot.frequency, _SLIGHT_WEIGHT, {}
        if self._allowed is None or self._allowed is self._snapshot.findable:
            rivals = [own for term, own in weights.items() if frequency(term) >= 3 * depth]
            room = max(room, _USUAL_GAIN * max(rivals, default=0))
        for weight, term in sorted((weights[term], term) for term in common):
            if (room := room - weight) >= 0:
                chosen[term] = weight
        return chosen

    def _sum(self, terms: list[str], weights: np.ndarray, matching: int) -> tuple[np.ndarray, ...]:
        parts = self._snapshot.parts
        if len(parts) == 1:
            return self._sum_in(*parts[0], terms, weights, matching)
        rows, scores = [np.zeros(0, np.int64)], [_NO_WEIGHTS]
        for segment, span in parts:
            own_rows, own_scores = self._sum_in(segment, span, terms, weights, matching)
            rows.append(own_rows + span.start)
            scores.append(own_scores)
        return np.concatenate(rows), np.concatenate(scores)

    def _sum_in(
        self, segment: Segment, span: slice, terms: list[str], weights: np.ndarray, matching: int
    ) -> tuple[np.ndarray, ...]:
        config = self._snapshot.model.config
        numbers = segment.vocabulary.find_all(terms)
        rows, counts, starts = segment.postings.read(numbers, self._compiled)
        if config.term_weighting == "bm25":
            damping = config.bm25.damping(self._average_length)
        else:
            counts, damping = sublinear(counts) / segment.norms[rows], _NO_DAMPING
        allowed = _ALL_ROWS if self._allowed is None else self._allowed[span]
        add = term_kernels.sum_terms.pick(self._compiled)
        return add(rows, counts, starts, weights, matching, segment.lengths, damping, allowed)
