"""Each example's candidates and their signals, under a model that never saw that example.

R and the judged queries fit their own examples almost perfectly. Weights that were fitted on those
would trust them far too much, and a test on them would show a gain that is not there.

A query is *cold* if none of its answers was ever judged. Judged queries often cover a few subjects
many times over, so that hardly any is cold when it is held out, though many later ones will be.
Then one more fold holds out half of the subjects, with all of their queries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corpora.notes import progress
from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.model.similar_queries import SimilarQueries
from retriever.query.request import Request
from retriever.ranking.first_stage import first_stage
from retriever.ranking.head import head_of
from retriever.ranking.reranker_signal import RERANKER, reranker_log_odds, reranker_signal
from retriever.ranking.signals import as_matrix, signals_of, weighted_sum
from retriever.searcher import Searcher
from retriever.training.examples import Example
from retriever.training.in_memory import backend_of, bm25_model, ranked_rows, with_projection
from retriever.training.own_weights import CandidateLists
from retriever.training.projection_trainer import ProjectionTrainer

FOLDS = 4
_TESTED = 1000  # held-out queries, which are plenty for some tens of weights
_LEAST_COLD = 1 / 3  # their share, below which whole subjects are held out too
_SEARCHED = 30_000  # in a larger collection, they are run against only so many passages
_REQUEST = Request(k=60, group=True)  # deep enough to rank all that was on a first page


class Fold(NamedTuple):
    """The numbers of the examples that teach, and of those that are then asked."""

    kept: np.ndarray
    asked: np.ndarray
    is_cold: np.ndarray  # for each of those that are asked
    is_random: bool  # whether they are a fair sample of the examples


class Candidates(NamedTuple):
    """The held-out queries' candidates."""

    ids: list[list[str]]
    lists: CandidateLists

    def ranking(self, place: int, weights: np.ndarray) -> list[str]:
        ids = self.ids[place]
        scores = self.lists.signals[place, : len(ids)] @ weights
        return list(dict.fromkeys(ids[row] for row in np.argsort(-scores, kind="stable")))


@dataclass(eq=False)
class CrossFit:
    model: Model
    passages: Passages
    examples: Sequence[Example]
    rng: np.random.Generator

    @cached_property
    def folds(self) -> list[Fold]:
        """Among many examples, one random fold is enough."""
        order = self.rng.permutation(len(self.examples))
        size = min(-(-len(order) // FOLDS), _TESTED)
        starts = range(0, len(order), size)[: max(_TESTED // size, 1)]
        held_out = (order[start : start + size] for start in starts)
        folds = [self._fold(np.setdiff1d(order, asked), asked, True) for asked in held_out]
        is_cold = np.concatenate([fold.is_cold for fold in folds])
        lacking = int((_LEAST_COLD * len(is_cold) - is_cold.sum()) / (1 - _LEAST_COLD))
        if lacking > 0 and (cold := self._cold_fold(order, lacking)):
            folds.append(cold)
        return folds

    @cached_property
    def tested(self) -> np.ndarray:
        return np.concatenate([fold.asked for fold in self.folds])

    @property
    def is_cold(self) -> np.ndarray:
        return np.concatenate([fold.is_cold for fold in self.folds])

    @property
    def is_random(self) -> np.ndarray:
        return np.concatenate([np.full(len(fold.asked), fold.is_random) for fold in self.folds])

    def taught_by(self, numbers: np.ndarray) -> Model:
        """With R and the judged queries from these examples alone. Its weights are unchanged."""
        signs = [
            dict.fromkeys(example.relevant, 1.0) | dict.fromkeys(sorted(example.rejected), -1.0)
            for example in (self.examples[number] for number in numbers)
        ]
        parts = replace(
            self.model.supervised,
            projection=self._trainer.train(numbers, self.rng),
            similar_queries=SimilarQueries.build([self._queries[n] for n in numbers], signs),
        )
        return replace(self.model, supervised=parts)

    def untaught_candidates(self, names: list[str]) -> Candidates:
        found = {n: self._found(self._snapshot, n, names) for n in np.unique(self.tested)}
        return self._candidates([found[number] for number in self.tested])

    def taught_candidates(self, names: list[str]) -> Candidates:
        found, tfidf = [], self._trainer.tfidf[self._searched]
        for done, fold in enumerate(self.folds, 1):
            progress.info("Testing on held-out queries: part %s of %s", done, len(self.folds))
            snapshot = with_projection(self._snapshot, self.taught_by(fold.kept), tfidf)
            found += [self._found(snapshot, number, names) for number in fold.asked]
        return self._candidates(found)

    def bm25_rankings(self, places: np.ndarray) -> list[list[str]]:
        baseline = bm25_model(self.model, self.passages)
        snapshot = Snapshot.build(self.passages.take(self._searched), baseline)
        queries = (baseline.analyze(self.examples[n].text) for n in self.tested[places])
        return [snapshot.ids(ranked_rows(snapshot, query, _REQUEST)) for query in queries]

    def _fold(self, kept: np.ndarray, asked: np.ndarray, is_random: bool) -> Fold:
        answered = {id for number in kept for id in self.examples[number].relevant}
        is_cold = [answered.isdisjoint(self.examples[number].relevant) for number in asked]
        return Fold(kept, asked, np.array(is_cold, bool), is_random)

    def _cold_fold(self, order: np.ndarray, most: int) -> Fold | None:
        """A query's first answer stands for its subject."""
        subjects = [next(iter(self.examples[number].relevant)) for number in order]
        hidden = set(list(dict.fromkeys(subjects))[1::2])
        is_hidden = np.array([subject in hidden for subject in subjects])
        fold = self._fold(order[~is_hidden], order[is_hidden], False)
        asked = fold.asked[fold.is_cold][:most]
        return Fold(fold.kept, asked, np.ones(len(asked), bool), False) if len(asked) else None

    @cached_property
    def _queries(self) -> list[AnalyzedQuery]:
        """As they were typed, so that R also learns the slips that people make."""
        no_encoding = np.zeros(0, np.float32)
        return [self.model.analyze(example.text, no_encoding) for example in self.examples]

    @cached_property
    def _encodings(self) -> dict[int, np.ndarray]:
        texts = [self.examples[number].text for number in self.tested]
        return dict(zip(self.tested.tolist(), self.model.encode(texts, query=True), strict=True))

    @cached_property
    def _trainer(self) -> ProjectionTrainer:
        return ProjectionTrainer.build(self.model, self.passages, self._queries, self.examples)

    @cached_property
    def _searched(self) -> np.ndarray:
        """The tested queries' judged passages and best matches, and then others at random."""
        wanted = np.zeros(len(self.passages), bool)
        for number in self.tested:
            example = self.examples[number]
            wanted[self._trainer.matches[number]] = True
            for id in (*example.relevant, *example.rejected, *(example.shown or ())):
                wanted[self.passages.rows_by_id[id]] = True
        others = self.rng.permutation(np.flatnonzero(~wanted))
        wanted[others[: max(_SEARCHED - wanted.sum(), 0)]] = True
        return np.flatnonzero(wanted)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot.build(self.passages.take(self._searched), self.model, compress=False)

    def _found(
        self, snapshot: Snapshot, number: int, names: list[str]
    ) -> tuple[list[str], np.ndarray]:
        searcher = Searcher(backend := backend_of(snapshot))
        prepared = searcher.prepare(self.examples[number].text, _REQUEST)
        plan = searcher.plan(prepared, self._encodings[number])
        head = head_of(first_stage(searcher.backend, plan, _REQUEST))
        signals = signals_of(head)
        if RERANKER in names:
            assert self.passages.fetch
            backend.unstored = self.passages.fetch(snapshot.numbers[head.candidates.rows].tolist())
            scores = weighted_sum(signals, self.model.config.signal_weights)
            signals[RERANKER] = reranker_signal(reranker_log_odds(head, scores))
        return head.evidence.ids(), as_matrix(signals, names)

    def _candidates(self, found: Sequence[tuple[list[str], np.ndarray]]) -> Candidates:
        shape = len(found), max(len(ids) for ids, _ in found)
        signals = np.zeros((*shape, found[0][1].shape[1]), np.float32)
        gains, present = np.zeros(shape, np.float32), np.zeros(shape, bool)
        for place, (ids, values) in enumerate(found):
            relevant = self.examples[self.tested[place]].relevant
            signals[place, : len(ids)], present[place, : len(ids)] = values, True
            gains[place, : len(ids)] = [relevant.get(id, 0.0) for id in ids]
        return Candidates([ids for ids, _ in found], CandidateLists(signals, gains, present))
