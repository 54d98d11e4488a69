"""The backend for one snapshot on this machine. Its rows are the snapshot's."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np

from corpora.records import Document
from indexer.arrays.ordering import best_places, few_marked
from indexer.fields.columns import TITLES
from indexer.index.snapshot import Snapshot
from indexer.index.stored_streams import StoredStreams
from indexer.model.boosts import Boost
from indexer.model.model import Model
from indexer.store.store import Commit
from retriever.local.conditions import rows_meeting
from retriever.local.merging import best_of_both
from retriever.local.term_scores import TermScores
from retriever.local.words import FilteredWords, LocalWords
from retriever.query.completions import Completions
from retriever.query.dictionary import WordSource
from retriever.query.filters import Where, allowed_rows, known_under, why_none_pass
from retriever.query.plan import Plan, Statistics
from retriever.query.tree import Query, Terms
from retriever.ranking.backend import Candidates, Cut, Formula, Scored, share_of_lists
from retriever.ranking.typing_signals import WEIGHTS, leading_signals

# Where the nearest vectors may be missed, this many times more candidates come from the postings,
# which are the cheap ones.
_WIDER_WITHOUT_BOUND = 4
# There, a passage whose terms cannot reach this share of the best is found by its factor or not at
# all. That spares reading the postings of a word that nearly every passage holds.
_LEAST_SHARE = 0.2
_FEW_ALLOWED = 8_192  # rows, which are as quick to score one by one as to search under a filter
_BOOST_SHARE = 0.5  # of its term score, that the highest boost adds when candidates are picked
_MOST_READ = 300  # of the best matches by terms, and by boosts, to see how their fields start
_LONGEST_TITLE = 64  # words
_MOST_THREADS = 4  # More would only wait for the GIL.
_ROWS_FOR_THREADS = 2_500  # with factors
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(slots=True)
class LocalBackend:
    """Beyond a `Backend`'s work, it meets conditions, lists matches and scores every passage."""

    snapshot: Snapshot
    statistics: Statistics  # the snapshot's own, unless it holds only a part of the collection
    allowed: np.ndarray | None  # True at the rows that may be hits; None if all may
    commit: Commit | None = None  # for filters and for the documents' texts
    unstored: Mapping[int, Document] | None = None  # other documents, by number
    exact: bool = False  # whether every passage is a candidate, and not only the nearest
    where: Where | None = None  # the filter that gave `allowed`
    known: dict = field(default_factory=dict)  # what was found out about the words of `allowed`
    model: Model = field(init=False)
    approximate: bool = field(init=False)
    divides_documents: bool = field(init=False)

    def __post_init__(self) -> None:
        self.model, self.divides_documents = self.snapshot.model, self.snapshot.divides_documents
        self.approximate = self.snapshot.approximate and not self.exact

    @property
    def may_hold_code(self) -> bool:
        return self.snapshot.may_hold_code

    @property
    def threads(self) -> int:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        return min(len(usable) or os.cpu_count() or 1, _MOST_THREADS)

    @property
    def is_mostly_python(self) -> bool:
        """Whether its kernels are so soon done that a second thread would slow a batch down."""
        least = _ROWS_FOR_THREADS * (1 if self.model.spaces else 200)
        return self.snapshot.rows < least and not self.model.reranks

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "LocalBackend":
        assert self.commit
        allowed = allowed_rows(self.commit, where, self.snapshot.findable)
        known = known_under(self.commit, where)
        if excluded_id is not None:
            others = ~self.snapshot.mask(self.commit.tables.numbers_by_id([excluded_id]).values())
            allowed, known = others if allowed is None else allowed & others, {}
        return replace(self, allowed=allowed, where=where, known=known)

    def why_none_pass(self) -> str | None:
        return why_none_pass(self.commit, self.where) if self.commit else None

    def words(self) -> WordSource:
        if not self.where or self.allowed is None:
            return LocalWords(self.snapshot, self.statistics)
        return FilteredWords(self.snapshot, self.allowed, self.known)

    def scorer(self, plan: Plan) -> "LocalScorer":
        snapshot, few = self.snapshot, None
        if self.allowed is not None and self.allowed is not snapshot.findable:
            few = few_marked(self.allowed, min(_FEW_ALLOWED, snapshot.rows // 2))
        return LocalScorer(self, self.term_scores(plan), plan.query.prefix, few)

    def gather(self, rows: np.ndarray) -> "LocalEvidence":
        return LocalEvidence(self, rows)

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """The hashes that settle ties find them, also where no store holds the documents."""
        if not ids:
            return _NO_ROWS
        hashes = np.array([crc32(id.encode()) for id in ids], np.uint32)
        rows, wanted = np.flatnonzero(np.isin(self.snapshot.ties, hashes)), set(ids)
        if self.allowed is not None:
            rows = rows[self.allowed[rows]]
        return rows[[id in wanted for id in self.snapshot.ids(rows)]]

    def get(self, id: str) -> Document | None:
        assert self.commit
        tables = self.commit.tables
        found = tables.documents_by_number(tables.numbers_by_id([id]).values())
        return next(iter(found.values()), None)

    def term_scores(self, plan: Plan) -> TermScores:
        return TermScores(self.snapshot, plan, self.allowed, self.statistics.average_length)

    def meeting(self, condition: Query) -> "LocalBackend":
        """The same backend, with only the passages that meet a query's condition."""
        return replace(self, allowed=rows_meeting(self.snapshot, condition, self.allowed))

    def has_title_with(self, text: str) -> bool:
        """Whether an allowed document's title has this very text, with its signs."""
        steps = tuple(((token.term, 1),) for token in self.model.analyzer.tokens(text))
        if not 0 < len(steps) <= _LONGEST_TITLE:
            return False
        rows = rows_meeting(self.snapshot, Terms(steps), self.allowed).nonzero()[0]
        titles = self.snapshot.columns.first_texts(TITLES, rows[:_MOST_READ])
        return any(text.strip().casefold() in title.casefold() for title in titles)

    def browsable(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Every row that passes the filter, even one with no word: as a mask, and as `allowed`."""
        snapshot, allowed = self.snapshot, self.allowed
        if self.commit and snapshot.findable is not snapshot.live:
            allowed = allowed_rows(self.commit, self.where, snapshot.live, quietly=True)
        return np.ones(snapshot.rows, bool) if allowed is None else allowed, allowed


@dataclass(slots=True)
class LocalScorer:
    backend: LocalBackend
    term_scores: TermScores
    prefix: Completions | None
    few: np.ndarray | None  # the allowed rows, if they are few
    least_share: float = _LEAST_SHARE

    def best_by_terms(self, depth: int) -> Scored:
        if not self.backend.approximate:
            return Scored(*self.term_scores.best(depth, 0, self.few))
        share, self.least_share = self.least_share, 0.0  # If it is asked again, it gives them all.
        return Scored(*self.term_scores.best(depth * _WIDER_WITHOUT_BOUND, share, self.few))

    def best(
        self, formula: Formula, by_terms: Scored, depth: int, cut: Cut
    ) -> tuple[Candidates, float]:
        snapshot, allowed = self.backend.snapshot, self.backend.allowed
        if self.few is not None:
            others, bound = self.few, -math.inf
        elif self.backend.exact or formula.vector is None:
            others = np.arange(snapshot.rows) if allowed is None else allowed.nonzero()[0]
            bound = -math.inf
        else:
            others, bound = self._nearest(formula.vector, depth)
        found = best_of_both(self.term_scores, snapshot, formula, by_terms, others, cut)
        return Candidates(*found), bound

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        snapshot, (rows, term_scores) = self.backend.snapshot, self.term_scores.matches()
        share = np.float32(_BOOST_SHARE / snapshot.model.config.boost_weight)
        scores = term_scores * (1 + share * snapshot.boost_totals.take(rows))
        if self.prefix and len(rows):
            scores = self._as_typed(self.prefix, rows, scores)
        places = best_places(scores, snapshot.keys.take(rows), count)
        places = places[scores[places] > 0]
        chosen, every = Scored(rows[places], term_scores[places]), Cut(count, False, -math.inf)
        found = best_of_both(self.term_scores, snapshot, formula, chosen, _NO_ROWS, every)
        return Candidates(*found)

    def _as_typed(self, prefix: Completions, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The scores, scaled to 1, with what the last stage will add for a query that is typed."""
        backend, places = self.backend, np.arange(len(rows))
        if len(rows) > 2 * _MOST_READ:  # So many match alike that the boosts must choose too.
            boosts = backend.snapshot.boost_totals.take(rows)
            best = [np.argpartition(by, -_MOST_READ)[-_MOST_READ:] for by in (scores, boosts)]
            places = np.union1d(*best)
        signals = leading_signals(backend.model, prefix, backend.gather(rows[places]), len(places))
        scores = scores / scores.max()
        scores[places] += sum(WEIGHTS[name] * values for name, values in signals.items())
        return scores

    def _nearest(self, vector: np.ndarray, depth: int) -> tuple[np.ndarray, float]:
        """Each segment's best rows by factors, and the most that any other row can score."""
        found, bound, share = [], -math.inf, share_of_lists(self.backend.model)
        allowed = self.backend.allowed
        for segment, span in self.backend.snapshot.parts:
            assert segment.factors
            own = None if allowed is None else allowed[span]
            rows, last = segment.factors.nearest(vector, depth, own, share)
            found.append(rows[rows >= 0] + span.start if span.start else rows)
            bound = max(bound, last)
        return found[0] if len(found) == 1 else np.concatenate([_NO_ROWS, *found]), bound


@dataclass(slots=True)
class LocalEvidence:
    backend: LocalBackend
    rows: np.ndarray

    def keys(self) -> np.ndarray:
        return self.backend.snapshot.keys[self.rows]

    def ids(self) -> list[str]:
        return self.backend.snapshot.ids(self.rows)

    def spans(self) -> np.ndarray:
        return self.backend.snapshot.spans.take(self.rows, 0)

    def tokens(self) -> list[tuple[StoredStreams, np.ndarray, np.ndarray]]:
        every = np.arange(len(self.rows))
        return [
            (segment.streams, own, every[places])
            for segment, own, places in self.backend.snapshot.by_segment(self.rows)
        ]

    def factors(self) -> np.ndarray:
        return self.backend.snapshot.factors(self.rows)

    def norms(self) -> np.ndarray:
        return self.backend.snapshot.norms[self.rows]

    def boost(self, boost: Boost) -> np.ndarray:
        signals = np.empty(len(self.rows), np.float32)
        for segment, own, places in self.backend.snapshot.by_segment(self.rows):
            signals[places] = segment.boost(boost).take(own)
        return signals

    def documents(self) -> Sequence[Document | None]:
        commit, numbers = self.backend.commit, self.backend.snapshot.numbers[self.rows].tolist()
        found = commit.tables.documents_of_hits(numbers) if commit else {}
        found.update(self.backend.unstored or {})
        return [found[number] for number in numbers]
