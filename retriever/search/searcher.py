"""`Searcher`: the only pipeline, for one model, one backend and one commit.

    analyse → plan → first stage → signals → weighted sum → hits

Searching, reranking, explaining, training and evaluation all go through it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from corpora.notes import log, progress
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.model import Model
from retriever.backends.interface import Backend
from retriever.hits import Hit, make_hit
from retriever.query.filters import Where
from retriever.query.plan import plan_query
from retriever.query.request import Request, checked_text
from retriever.search.explanations import explain
from retriever.search.first_stage import FirstStage, run_first_stage
from retriever.search.last_stage import Ranking, run_last_stage, with_whole_head

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Searcher:
    model: Model
    backend: Backend

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "Searcher":
        if where is None and excluded_id is None:
            return self
        return Searcher(self.model, self.backend.filtered(where, excluded_id))

    def first_stage(self, query: AnalyzedQuery, request: Request) -> FirstStage:
        plan = plan_query(self.model, query, self.backend.statistics)
        return run_first_stage(
            self.model, self.backend, plan, with_whole_head(request, self.model.config)
        )

    def rank(self, query: AnalyzedQuery, request: Request) -> Ranking:
        return run_last_stage(self.first_stage(query, request), request)

    def search(self, text: str, request: Request) -> list[Hit]:
        self.backend.check(request)
        stage = self.first_stage(self.model.analyze(checked_text(text)), request)
        hits = self.hits(ranking := run_last_stage(stage, request))
        if not hits:
            self._note_no_hits()
        elif request.explain:
            explanations = zip(hits, explain(stage, ranking, hits), strict=True)
            return [replace(hit, explanation=parts) for hit, parts in explanations]
        return hits

    def rank_many(
        self, texts: Sequence[str], request: Request, finish: Callable[[Ranking], T]
    ) -> list[T]:
        """`finish` of each text's ranking. It may run in another process, so it reads no text."""
        self.backend.check(request)
        encodings = self.model.encode([checked_text(text) for text in texts], query=True)

        def answer(number: int) -> tuple[bool, T]:
            ranking = self.rank(self.model.analyze(texts[number], encodings[number]), request)
            return len(ranking.rows) > 0, finish(ranking)

        answers = []
        for done, result in enumerate(self.backend.map(answer, len(texts)), 1):
            if not done % 500:
                progress.info("Searching: %s of %s", f"{done:,}", f"{len(texts):,}")
            answers.append(result)
        if not any(found for found, _ in answers):
            self._note_no_hits()
        return [finished for _, finished in answers]

    def scores_by_id(self, ranking: Ranking) -> dict[str, float]:
        return dict(zip(self.backend.ids(ranking.rows), ranking.scores.tolist(), strict=True))

    def hits(self, ranking: Ranking) -> list[Hit]:
        rows, backend = ranking.rows, self.backend
        spans = (
            backend.spans(rows).tolist()
            if self.model.layout.divides_documents
            else [None] * len(rows)
        )
        found = zip(backend.documents(rows), ranking.scores.tolist(), spans, strict=True)
        is_split = self.model.settings.split is not None
        return [make_hit(d, score, span, is_split=is_split) for d, score, span in found if d]

    def _note_no_hits(self) -> None:
        if cause := self.backend.why_no_hits():
            log.warning(cause)
