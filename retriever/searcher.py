"""`Searcher`: from a text to its hits, for one backend and one commit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from corpora.errors import UsageError
from corpora.notes import log, progress
from indexer.encoders.arrays import check_count
from indexer.model.model import Model
from indexer.model.settings import whole_number
from indexer.store.pins import Pin, PinLookup
from retriever.hits import Hit, Hits, make_hit
from retriever.local.backend import LocalBackend
from retriever.local.listing import Listing
from retriever.no_hits import why_no_hits, why_none_is_sure
from retriever.query.completions import Completer
from retriever.query.filters import Where
from retriever.query.plan import Plan, plan_query
from retriever.query.preparation import PreparedQuery, prepare
from retriever.query.request import Request, checked_text
from retriever.ranking.backend import Backend
from retriever.ranking.explanations import explain
from retriever.ranking.last_stage import Ranking
from retriever.ranking.pipeline import rank

T = TypeVar("T")
Answer = tuple[PreparedQuery, Ranking]

_LONGEST_MARKED = 10_000  # characters of a query whose words a snippet marks
_LARGEST_K_OF_AN_ENGINE = 10_000  # Every shard sorts and sends twice this many.
_MOST_IN_A_TASK = 25  # queries of a batch that a thread takes at a time


@dataclass(slots=True)
class Searcher:
    backend: Backend
    pins: PinLookup | None = None
    engine: str | None = None  # its name, unless the index is local
    is_filtered: bool = False

    @property
    def model(self) -> Model:
        return self.backend.model

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> "Searcher":
        if where in (None, {}) and excluded_id is None:
            return self
        return Searcher(self.backend.filtered(where, excluded_id), self.pins, self.engine, True)

    def prepare(self, text: str, request: Request) -> PreparedQuery:
        if not request.prefix:
            return prepare(checked_text(text), self.backend.model, self.backend.words(), request)
        backend = self._local("--prefix")
        words, completer = backend.words(), Completer(backend.snapshot, backend.allowed)
        query = prepare(checked_text(text), backend.model, words, request, completer)
        if query.condition and backend.has_title_with(text):  # It was pasted, and is no syntax.
            return prepare(text, backend.model, words, request._replace(syntax=False), completer)
        return query

    def plan(self, query: PreparedQuery, encoding: np.ndarray | None = None) -> Plan:
        model, statistics = self.backend.model, query.words.prefix or self.backend.statistics
        plan = plan_query(model, query.analyzed(model, encoding), statistics)
        return plan._replace(wording=query.encoder_text) if model.reranks else plan

    def encodings(self, texts: Sequence[str], request: Request) -> np.ndarray:
        """A row for each query: the vectors that the caller gave, or else the encoder's."""
        if request.vectors is None:
            return self.backend.model.encode(texts, query=True)
        check_count(request.vectors, len(texts), "queries")
        return self.backend.model.checked_vectors(request.vectors)

    def search(self, text: str, request: Request) -> Hits:
        """One page of hits, with the counts that were asked for."""
        self._check(request)
        query = self.prepare(text, request)
        backend, pins = self._narrowed(query, request), _pins_on(query, self.pins)
        whole = request._replace(k=request.offset + request.k) if request.offset else request
        is_ranked = not (request.sort or request.browse)
        if is_ranked:
            given = None if request.vectors is None else self.encodings([text], request)[0]
            plan = self.plan(query, given)
        else:  # Only words make a match, so no encoder is needed.
            plan = self.plan(query, np.zeros(backend.model.encoding_width, np.float32))
        listing = None
        if request.lists:
            assert isinstance(backend, LocalBackend)
            listing = Listing(backend, query, plan, pins, request)
        if listing and not is_ranked:
            ranking = listing.sorted(whole.k)
        else:
            ranking, stage = (
                listing.ranked(whole.k) if listing else rank(backend, plan, whole, pins)
            )
            if query.words.doubtful or query.is_guess:
                ranking = self._no_surer(backend, query, plan, request, ranking)

        sure = ranking.confident(request.min_confidence)
        page = sure.take(slice(request.offset, None)) if request.offset else sure
        found = self.hits(page, query)
        if found and request.explain:
            assert isinstance(backend, LocalBackend)
            found = explain(stage, page, found, backend.term_scores(plan).by_term(page.rows))
        for place in listing.are_related(page.rows).nonzero()[0].tolist() if listing else ():
            found[place] = replace(found[place], related=True)
        hits = described(found, query, pins)
        if listing and request.counts:
            listing.count(hits)
        if not hits and len(sure.rows):
            hits.note = f"The offset is past the last hit; there are {len(sure.rows):,}."
        elif not hits and len(ranking.rows):
            hits.note = why_none_is_sure(ranking, request)
        elif not hits and listing and (cause := listing.why_refined_away()):
            hits.note = cause
        elif not hits:
            hits.note = self._note_filter() or self._why_none(backend, query, plan, request)
        return hits

    def search_many(self, texts: Sequence[str], request: Request) -> list[Hits]:
        found = []
        for query, ranking in self.rank_many(texts, request):
            sure = self.hits(ranking.confident(request.min_confidence), query)
            found.append(described(sure, query, _pins_on(query, self.pins)))
            if len(ranking.rows) and not sure:
                found[-1].note = why_none_is_sure(ranking, request)
        return found

    def run(self, texts: Sequence[str], request: Request) -> list[dict[str, float]]:
        """For each text, the scores of its hits by id. It reads no document."""
        found = []
        for _, ranking in self.rank_many(texts, request):
            rows, scores = ranking.confident(request.min_confidence)[:2]
            found.append(dict(zip(self.backend.gather(rows).ids(), scores.tolist(), strict=True)))
        return found

    def rank_many(self, texts: Sequence[str], request: Request) -> Iterable[Answer]:
        self._check(request)
        for text in texts:
            checked_text(text)
        # An encoder takes all the texts at once. Without one, preparing is shared out as well.
        has_encoder = self.backend.model.settings.encoder is not None
        prepared = [self.prepare(text, request) for text in texts] if has_encoder else []
        encodings: Sequence | np.ndarray = [None] * len(texts)
        if has_encoder or request.vectors is not None:
            encodings = self.encodings([q.encoder_text for q in prepared] or texts, request)
        pins = self.pins and self.pins.in_memory()

        if len(texts) == 1:
            query = prepared[0] if prepared else self.prepare(texts[0], request)
            only = self._answer(query, self.plan(query, encodings[0]), request, pins)
            if not len(only[1].rows):
                self._note_filter()
            return [only]

        def answers(numbers: range) -> list[Answer]:
            """Each step is taken for all of them in turn, which keeps its code in the caches."""
            queries = [
                prepared[n] if prepared else self.prepare(texts[n], request) for n in numbers
            ]
            plans = list(map(self.plan, queries, encodings[numbers.start : numbers.stop]))
            return [self._answer(*each, request, pins) for each in zip(queries, plans, strict=True)]

        return self._answers(answers, range(len(texts)))

    def _answer(
        self, query: PreparedQuery, plan: Plan, request: Request, pins: PinLookup | None
    ) -> Answer:
        backend = self._narrowed(query, request)
        ranking = rank(backend, plan, request, _pins_on(query, pins))[0]
        if query.words.doubtful or query.is_guess:
            ranking = self._no_surer(backend, query, plan, request, ranking)
        return query, ranking

    def _answers(self, work: Callable[[range], list[Answer]], numbers: range) -> Iterator[Answer]:
        threads, has_hits = min(self.backend.threads, len(numbers)), False
        if isinstance(self.backend, LocalBackend) and self.backend.is_mostly_python:
            threads = 1
        for done, (query, ranking) in enumerate(_side_by_side(work, numbers, threads), 1):
            has_hits |= len(ranking.rows) > 0
            if not done % 500:
                progress.info("Searching: %s of %s", f"{done:,}", f"{len(numbers):,}")
            yield query, ranking
        if not has_hits:
            self._note_filter()

    def hits(self, ranking: Ranking, query: PreparedQuery | None = None) -> list[Hit]:
        model, evidence = self.backend.model, self.backend.gather(ranking.rows)
        size, is_split = len(ranking.rows), model.settings.split is not None
        spans = evidence.spans().tolist() if model.layout.divides_documents else [None] * size
        sure = [0.0] * size if ranking.confidences is None else ranking.confidences.tolist()
        matching = (model.analyzer, query.encoder_text) if query else None
        found = zip(evidence.documents(), ranking.scores.tolist(), sure, spans, strict=True)
        return [
            make_hit(document, score, confidence, span, is_split=is_split, matching=matching)
            for document, score, confidence, span in found
            if document
        ]

    def _check(self, request: Request) -> None:
        """An engine holds no positions and no columns, and cannot score every passage."""
        if self.engine is None:
            return
        local_only = {
            "--exact": request.exact,
            "--explain": request.explain,
            "--sort": request.sort,
            "--facets": request.facets,
            "--count": request.total,
            "a search with no text": request.browse,
            "--prefix": request.prefix,
            "--match": request.match,
            "--distinct": request.distinct,
            "--refine": request.refine,
        }
        for feature, is_asked_for in local_only.items():
            if is_asked_for:
                self._local(feature)
        most = _LARGEST_K_OF_AN_ENGINE
        whole_number(f"k for {self.engine}", request.k, 1, most)
        whole_number(f"offset for {self.engine}", request.offset, 0, most - request.k)

    def _local(self, feature: str) -> LocalBackend:
        if not isinstance(self.backend, LocalBackend):
            raise UsageError(f"{feature} needs a local index; {self.engine} cannot do it")
        return self.backend

    def _narrowed(self, query: PreparedQuery, request: Request) -> Backend:
        """Like a filter, the query's condition binds every kind of candidate."""
        if query.condition is None and not (request.exact or request.prefix):
            return self.backend
        backend = self._local("--syntax" if query.condition else "--exact")
        if request.exact or query.words.prefix:
            statistics = query.words.prefix or backend.statistics
            backend = replace(backend, exact=request.exact, statistics=statistics)
        return backend.meeting(query.condition) if query.condition else backend

    def _no_surer(
        self, backend: Backend, query: PreparedQuery, plan: Plan, request: Request, ranking: Ranking
    ) -> Ranking:
        """With no hit surer than the best is without the doubtful corrections."""
        if ranking.confidences is None:
            return ranking
        if query.is_guess:
            return ranking._replace(confidences=np.floor(ranking.confidences))
        words = query.words
        others = tuple(each for each in words.alternatives if each.terms[0] not in words.doubtful)
        plan = self.plan(
            query._replace(words=words._replace(alternatives=others)), plan.query.encoding
        )
        best = rank(backend, plan, request._replace(k=1))[0].confidences
        assert best is not None
        most = np.where(ranking.confidences == 1, 1, best.max(initial=0))  # A pin stays certain.
        return ranking._replace(confidences=np.minimum(ranking.confidences, most))

    def _note_filter(self) -> str | None:
        if cause := self.backend.why_none_pass():
            log.warning(cause)
        return cause

    def _why_none(
        self, searched: Backend, query: PreparedQuery, plan: Plan, request: Request
    ) -> str:
        if request.browse:
            return "No document passes the filter."
        hides = any(pin.hidden for pin in _pins_on(query, self.pins))
        if hides and len(rank(searched, plan, request)[0].rows):
            return "The documents that match are hidden for this query."
        filtered = self._narrowed(query._replace(condition=None), request)
        return why_no_hits(self.model, query, plan, request, filtered, searched, self.is_filtered)


def described(found: list[Hit], query: PreparedQuery, pins: Sequence[Pin] = ()) -> Hits:
    """The hits, with what was searched for to find them."""
    if pins:
        pinned = {pin.id for pin in pins}
        found = [replace(hit, pinned=True) if hit.id in pinned else hit for hit in found]
    hits, words = Hits(found), query.words
    hits.corrected, hits.marked_text = words.corrected, query.encoder_text[:_LONGEST_MARKED]
    hits.facets, hits.suggested = {}, words.suggested
    if words.prefix:
        hits.completed, hits.marked_start = query.completed, words.prefix.forms[-1]
    hits.marked_terms = tuple([term for other in words.alternatives for term in other.terms])
    return hits


def _pins_on(query: PreparedQuery, lookup: PinLookup | None) -> list[Pin]:
    """One on the text as it was typed overrules one on its correction."""
    if lookup is None:
        return []
    pins: dict[str, Pin] = {}
    for name in query.names:
        pins |= {pin.id: pin for pin in lookup.about(name) if pin.id not in pins}
    return list(pins.values())


def _side_by_side(work: Callable[[range], list[T]], numbers: range, threads: int) -> Iterator[T]:
    """In order. The kernels and an engine's requests release the GIL."""
    size = min(len(numbers) // (4 * threads or 1) + 1, _MOST_IN_A_TASK)
    tasks = (numbers[first : first + size] for first in numbers[::size])
    pool = ThreadPoolExecutor(threads or 1)
    try:
        for done in pool.map(work, tasks) if threads > 1 else map(work, tasks):
            yield from done
    finally:
        pool.shutdown(cancel_futures=True)
