"""`Searcher`: the only pipeline, for one model, one backend and one commit.

    parse → rewrite → plan → first stage → signals → weighted sum → rules → hits

Searching, reranking, explaining, training and evaluation all go through it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from corpora.notes import log, progress
from indexer.encoders.arrays import check_count
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from indexer.store.pins import Pin, PinLookup
from retriever.backends.interface import Backend
from retriever.hits import Hit, Hits, make_hit
from retriever.query.filters import Where
from retriever.query.plan import Plan, plan_query
from retriever.query.preparation import PreparedQuery, prepare
from retriever.query.request import Request, checked_text
from retriever.search.boosted_candidates import with_boosted_candidates
from retriever.search.explanations import explain
from retriever.search.first_stage import FirstStage, run_first_stage
from retriever.search.last_stage import Ranking, with_whole_head
from retriever.search.no_hits import why_no_hits, why_none_is_sure
from retriever.search.pages import in_tiers, unscored
from retriever.search.pin_rules import flagged, matches_with_pins, with_pins
from retriever.search.verdict_rules import rank_with_verdicts

T = TypeVar("T")

_LONGEST_MARKED = 10_000  # characters of a query whose words a snippet marks


@dataclass(slots=True)
class Searcher:
    model: Model
    backend: Backend
    unfiltered: Backend | None = None  # the backend as it was before any filter
    pins: PinLookup | None = None

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "Searcher":
        if where in (None, {}) and excluded_id is None:
            return self
        return Searcher(
            self.model, self.backend.filtered(where, excluded_id), self.backend, self.pins
        )

    def first_stage(self, query: AnalyzedQuery, request: Request) -> FirstStage:
        plan = plan_query(self.model, query, self.backend.statistics)
        request = with_whole_head(request, self.model.config)
        stage = run_first_stage(self.model, self.backend, plan, request)
        return with_boosted_candidates(stage, request) if self.model.config.boosts else stage

    def rank(self, query: AnalyzedQuery, request: Request) -> Ranking:
        return rank_with_verdicts(self.first_stage(query, request), request)

    def prepare(self, text: str, request: Request) -> PreparedQuery:
        return prepare(checked_text(text), self.model, self.backend.words(), request)

    def encodings(self, texts: Sequence[str], request: Request) -> np.ndarray:
        """A row for each query: the vectors that the caller gave, or else the encoder's."""
        if request.vectors is None:
            return self.model.encode(texts, query=True)
        check_count(request.vectors, len(texts), "queries")
        return self.model.checked_vectors(request.vectors)

    def analyzed(self, query: PreparedQuery, request: Request) -> AnalyzedQuery:
        return query.analyzed(self.model, self.encodings([query.encoder_text], request)[0])

    def meeting(self, query: PreparedQuery) -> "Searcher":
        """Like a filter, the query's condition binds every kind of candidate."""
        if query.condition is None:
            return self
        return replace(self, backend=self.backend.meeting(query.condition))

    def search(self, text: str, request: Request) -> Hits:
        """One page of hits, with the counts that were asked for."""
        self.backend.check(request)
        query = self.prepare(text, request)
        bound, pins, plan = self.meeting(query), _pins_on(query, self.pins), None
        through_page = request
        if request.offset:
            through_page = request._replace(k=request.offset + request.k)
        if request.browse:
            matches = self.backend.browse()
            ranking = unscored(matches.first(through_page.k, request.sort))
        elif request.sort:
            # Only words make a match, so no encoder is needed.
            words = query.analyzed(self.model, np.zeros(self.model.encoding_width, np.float32))
            plan = plan_query(self.model, words, self.backend.statistics)
            matches = matches_with_pins(bound.backend.scorer(plan), bound.backend, pins)
            ranking = unscored(matches.first(through_page.k, request.sort))
        else:
            stage, ranking = bound._rank_stably(self.analyzed(query, request), pins, through_page)
            plan = stage.plan
            if request.counts:
                matches = matches_with_pins(stage.scorer, bound.backend, pins)

        sure = ranking.confident(request.min_confidence)
        page = sure.take(slice(request.offset, None)) if request.offset else sure
        found = self.hits(page)
        if found and request.explain:
            explanations = zip(found, explain(stage, page, found), strict=True)
            found = [replace(hit, explanation=parts) for hit, parts in explanations]
        hits = described(flagged(found, pins), query)
        if request.counts:
            hits.total = matches.total()
            hits.facets = {f: matches.counts(f, request.facet_limit) for f in request.facets}
        if not hits and len(sure.rows):
            hits.note = f"The offset is past the last hit; there are {len(sure.rows):,}."
        elif not hits and len(ranking.rows):
            hits.note = why_none_is_sure(ranking, request)
        elif not hits:
            hits.note = self._note_no_hits() or self._why_none(bound, query, plan, request)
        return hits

    def _why_none(
        self, bound: "Searcher", query: PreparedQuery, plan: Plan | None, request: Request
    ) -> str:
        """`bound` is this searcher under the query's condition. With no text, there is no plan."""
        if plan is None:
            return "No document passes the filter."
        hides = any(pin.hidden for pin in _pins_on(query, self.pins))
        if hides and len(bound.rank(plan.query, request).rows):
            return "The documents that match are hidden for this query."
        is_filtered = self.unfiltered is not None
        return why_no_hits(
            self.model, query, plan, request, self.backend, bound.backend, is_filtered
        )

    def _rank_stably(
        self, query: AnalyzedQuery, pins: Sequence[Pin], request: Request
    ) -> tuple[FirstStage, Ranking]:
        """A ranking that begins alike for every `k`, and a first stage that can explain it."""
        stages = []

        def rank(asked: Request) -> Ranking:
            stages.append(self.first_stage(query, asked))
            return rank_with_verdicts(stages[-1], asked)

        stable = partial(in_tiers, rank, self.model, self.backend)
        ranking = with_pins(stable, self.backend, pins, request)
        return stages[0], ranking

    def search_many(self, texts: Sequence[str], request: Request) -> list[Hits]:
        answers = self.rank_many(texts, request, lambda query, ranking: (query, ranking))
        found = []
        for query, ranking in answers:
            sure = self.hits(ranking.confident(request.min_confidence))
            found.append(described(flagged(sure, _pins_on(query, self.pins)), query))
            if len(ranking.rows) and not sure:
                found[-1].note = why_none_is_sure(ranking, request)
        return found

    def rank_many(
        self, texts: Sequence[str], request: Request, finish: Callable[[PreparedQuery, Ranking], T]
    ) -> list[T]:
        """`finish` of each text's ranking. It may run in another process, so it reads no text."""
        self.backend.check(request)
        texts = [checked_text(text) for text in texts]
        # An encoder takes all the texts at once. Without one, preparing is shared out as well.
        prepared = (
            [self.prepare(text, request) for text in texts] if self.model.settings.encoder else []
        )
        encodings = self.encodings([query.encoder_text for query in prepared] or texts, request)
        pins = self.pins and self.pins.in_memory()

        def answer(number: int) -> tuple[bool, T]:
            query = prepared[number] if prepared else self.prepare(texts[number], request)
            analyzed = query.analyzed(self.model, encodings[number])
            bound = self.meeting(query)
            rank = partial(bound.rank, analyzed)
            ranking = with_pins(rank, bound.backend, _pins_on(query, pins), request)
            return len(ranking.rows) > 0, finish(query, ranking)

        answers, has_hits = [], False
        for found, finished in self.backend.map(answer, len(texts)):
            answers.append(finished)
            has_hits |= found
            if not len(answers) % 500:
                progress.info("Searching: %s of %s", f"{len(answers):,}", f"{len(texts):,}")
        if not has_hits:
            self._note_no_hits()
        return answers

    def scores_by_id(self, ranking: Ranking) -> dict[str, float]:
        return dict(zip(self.backend.ids(ranking.rows), ranking.scores.tolist(), strict=True))

    def hits(self, ranking: Ranking) -> list[Hit]:
        rows, backend = ranking.rows, self.backend
        spans = (
            backend.spans(rows).tolist()
            if self.model.layout.divides_documents
            else [None] * len(rows)
        )
        sure = np.zeros(len(rows)) if ranking.confidences is None else ranking.confidences
        found = zip(
            backend.documents(rows), ranking.scores.tolist(), sure.tolist(), spans, strict=True
        )
        is_split = self.model.settings.split is not None
        return [
            make_hit(document, score, confidence, span, is_split=is_split)
            for document, score, confidence, span in found
            if document
        ]

    def _note_no_hits(self) -> str | None:
        if cause := self.backend.why_no_hits():
            log.warning(cause)
        return cause


def _pins_on(query: PreparedQuery, lookup: PinLookup | None) -> list[Pin]:
    """Those on the text as it was typed, or else those on its correction."""
    if lookup is None:
        return []
    corrected = query.words.corrected
    return lookup.about(query.typed) or (lookup.about(corrected) if corrected else [])


def described(found: list[Hit], query: PreparedQuery) -> Hits:
    """The hits, with what was searched for to find them."""
    hits, words = Hits(found), query.words
    hits.corrected, hits.marked_text = words.corrected, query.encoder_text[:_LONGEST_MARKED]
    hits.facets = {}
    hits.marked_terms = tuple(term for other in words.alternatives for term in other.terms)
    return hits
