"""A search as a catalogue shows it. One set of matches gives the total, the facets, the sort and
the head of the list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from indexer.fields.metadata import field_name
from indexer.store.pins import Pin
from retriever.hits import Hits
from retriever.local.backend import LocalBackend
from retriever.local.matches import Matches, rows_holding_most
from retriever.query.filters import AND, Where, allowed_rows, conditions
from retriever.query.plan import Plan
from retriever.query.preparation import PreparedQuery
from retriever.query.request import Request
from retriever.ranking.first_stage import FirstStage
from retriever.ranking.last_stage import Ranking
from retriever.ranking.pipeline import rank

_GROWTH = 4


class Listing:
    def __init__(
        self,
        backend: LocalBackend,
        query: PreparedQuery,
        plan: Plan,
        pins: Sequence[Pin],
        request: Request,
    ) -> None:
        self._plan, self._pins, self._request = plan, pins, request
        snapshot, commit = backend.snapshot, backend.commit
        assert commit
        if request.browse:
            is_match, allowed = backend.browsable()
        else:
            is_match, allowed = _matching(backend, query, plan, pins, request), backend.allowed
        self._unrefined = Matches(snapshot, is_match, allowed).distinct(request.distinct)
        self._refinements = [
            (field_name(str(name)), passing)
            for name, test in _parts(request.refine)
            if (passing := allowed_rows(commit, {name: test}, None)) is not None
        ]
        self._matches = self._unrefined.within([passing for _, passing in self._refinements])
        for _, passing in self._refinements:
            allowed = passing if allowed is None else allowed & passing
        self._backend = replace(backend, allowed=allowed)

    def why_refined_away(self) -> str | None:
        if not self._unrefined.total() or self._matches.total():
            return None
        both = {AND: [own for own in (self._backend.where, self._request.refine) if own]}
        return replace(self._backend, where=both).why_none_pass() or "No match passes the filter."

    def sorted(self, count: int) -> Ranking:
        rows, scores, _ = self._matches.first(count, self._request.sort, self._scores())
        return Ranking(rows, scores, confidences=np.ones(len(rows)))

    def ranked(self, count: int) -> tuple[Ranking, FirstStage]:
        """With counts, the matches come first, and the related hits follow."""
        matches, backend = self._matches, self._backend
        if not (self._request.counts and matches.total()):
            return self._ranked(backend, count)
        ranking, stage = self._ranked(replace(backend, allowed=matches.mask), count)
        if len(ranking.rows) < min(count, matches.total()):  # A cosine may have dropped some.
            rest = matches.first(count, (), self._scores()).rows
            rest = rest[~np.isin(matches.owners(rest), matches.owners(ranking.rows))]
            ranking = ranking.followed_by(ranking.like_it(rest)).falling()
        if len(ranking.rows) < count:
            every, _ = self._ranked(backend, count + len(ranking.rows))
            is_related = self.are_related(every.rows)
            ranking = ranking.followed_by(every.take(is_related.nonzero()[0])).falling()
        return ranking.take(slice(count)), stage

    def are_related(self, rows: np.ndarray) -> np.ndarray:
        matches = self._matches
        if self._request.distinct is None:
            return ~matches.mask.take(rows)
        return ~np.isin(matches.owners(rows), matches.owners(matches.mask.nonzero()[0]))

    def count(self, hits: Hits) -> None:
        """A facet is counted without its own refinement, so that its other values stay on offer."""
        request, hits.total = self._request, self._matches.total()
        for field in request.facets:
            others = [rows for name, rows in self._refinements if name != field_name(field)]
            is_refined = len(others) < len(self._refinements)
            matches = self._unrefined.within(others) if is_refined else self._matches
            hits.facets[field] = matches.counts(field, request.facet_limit, request.facet_query)
            if span := matches.span(field):
                hits.ranges = {**hits.ranges, field: span}

    def _scores(self) -> np.ndarray:
        snapshot = self._backend.snapshot
        if self._request.browse:
            return snapshot.boost_totals
        rows, own = self._backend.term_scores(self._plan).matches()
        scores = np.zeros(snapshot.rows, np.float32)
        scores[rows] = own
        return scores

    def _ranked(self, backend: LocalBackend, count: int) -> tuple[Ranking, FirstStage]:
        depth = count
        while True:
            ranking, stage = rank(backend, self._plan, self._request._replace(k=depth), self._pins)
            if self._request.distinct is None:
                return ranking, stage
            firsts = np.sort(np.unique(self._matches.owners(ranking.rows), return_index=True)[1])
            if len(firsts) >= count or len(ranking.rows) < depth:
                return ranking.take(firsts[:count]), stage
            depth *= _GROWTH


def _parts(refine: Where | None) -> Iterator[tuple[str, Any]]:
    """Each test that must hold, also within an "$and"."""
    conditions(refine)  # It refuses a filter that is malformed.
    for name, test in (refine or {}).items():
        if name == AND:
            yield from (part for each in test for part in _parts(each))
        else:
            yield name, test


def _matching(
    backend: LocalBackend, query: PreparedQuery, plan: Plan, pins: Sequence[Pin], request: Request
) -> np.ndarray:
    """What is pinned or was marked relevant counts as a match, and what is hidden does not."""
    snapshot, model, allowed = backend.snapshot, backend.model, backend.allowed
    words, least = query.required_words(model, request.match)
    is_match = rows_holding_most(snapshot, words, query.words.prefix, allowed, least)
    may_widen = not request.match and (least > 1 or query.has_required_clause)
    if not words or (may_widen and not is_match.any()):
        prefix, guesses = query.words.prefix, query.words.doubtful
        terms = plan.terms[: plan.matching] or plan.query.terms
        any_word = [[(term,) for term in terms if term not in guesses]]
        is_match = rows_holding_most(snapshot, any_word, prefix, allowed, 1)
    is_match &= not query.is_guess
    stored = model.supervised.verdicts
    verdicts = stored.about(model.analyzer, plan.query.text) if stored else []
    added = [pin.id for pin in pins] + [verdict.id for verdict in verdicts if verdict.grade > 0]
    is_match[backend.rows_of(added)] = True
    is_match[backend.rows_of([pin.id for pin in pins if pin.hidden])] = False
    return is_match
