"""The two stages as requests to Solr. The weights and the query's factor are the local index's.

Stage 1 asks for the best passages by terms. Stage 2 joins them with the nearest by factors and
with those that judged queries favour, and has Solr work out the whole score of each.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from indexer.model.model import Question
from retriever.backends.solr.collection import Collection
from retriever.backends.solr.schema import STEPS, Fields, factor_of, name_of
from retriever.backends.solr.syntax import all_of, any_of, number, weighted
from retriever.search.scoring import (
    FEEDBACK_HITS,
    RIVAL_DEPTH,
    complete_bonus,
    query_factor,
    rival_cosine,
    term_weights,
)
from retriever.search.searcher import LEAST_DEPTH, NOISE

# Under the paper's distances, HNSW misses about 1 in 150 of the top ten unless it looks wider.
_WIDER_BY_DISTANCE = 4
_ORDER = "score desc,key asc"


class Request(NamedTuple):
    k: int
    filters: Sequence[str]
    group: bool = False  # only the best passage of each document


def search(collection: Collection, question: Question, request: Request) -> list[Fields]:
    """The best passages, each with its id, score and, in a split index, start and end."""
    model = collection.schema.model
    if not (question.terms or model.judged):  # a verdict may be on a query of stop words
        return []
    depth = max(2 * request.k, LEAST_DEPTH) if model.spaces or model.judged else request.k
    while True:
        found, more = _Stages(collection, question, request.filters, depth).run()
        if request.group:
            best = {passage["id"]: passage for passage in reversed(found)}
            found = [passage for passage in found if best[passage["id"]] is passage]
        if len(found) >= request.k or not more:
            return found[: request.k]
        depth *= 4


class _Sum:
    """A function query, and the parameters that it names.

    Each part has a limit on clauses to itself, so a query of any length fits.
    """

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._named: dict[str, str] = {}

    def add(self, weight: float, queries: Sequence[str]) -> None:
        for query in queries:
            self._named[name := f"part{len(self._named)}"] = query
            self._parts.append(f"product({number(weight)},query(${name},0))")

    def parameters(self, *others: str) -> dict[str, Any]:
        return self._named | {"q": f"{{!func}}sum({','.join([*self._parts, *others])})"}


class _Stages:
    def __init__(
        self, collection: Collection, question: Question, filters: Sequence[str], depth: int
    ) -> None:
        self._collection, self._schema = collection, collection.schema
        self._model = collection.schema.model
        self._question, self._filters, self._depth = question, list(filters), depth
        self._fields = "key,id,score" + (",start,end" if self._model.settings.split else "")

    def run(self) -> tuple[list[Fields], bool]:
        """The hits in order, and whether a greater depth may find more."""
        model, question = self._model, self._question
        weights = term_weights(model, question, model)
        terms = weighted(self._schema.terms, question.terms[: len(weights)], weights, "^")
        if bonus := complete_bonus(model, question):
            terms[0] += f" {all_of(self._schema.terms, question.terms, bonus * weights)}"
        leaders = self._by_terms(terms)
        more = len(leaders) == self._depth
        added = self._judged(leaders)
        if not model.spaces and not added:
            return leaders, more

        scale = 1 / leaders[0]["score"] if leaders and model.settings.method == "auto" else 1.0
        first = _Sum()
        first.add(scale / STEPS, terms)
        for sign in (1, -1):  # a boost cannot be negative
            some = {name_of(id): sign * value for id, value in added.items() if sign * value > 0}
            first.add(sign, weighted("document", list(some), some.values(), "^="))
        for leader in leaders:
            leader["score"] = leader["score"] * scale + added.get(leader["id"], 0.0)
        leaders = sorted((p for p in leaders if p["score"] > 0), key=lambda p: -p["score"])
        favoured = {id for id, value in added.items() if value > 0}

        factor = self._factor(first, leaders, favoured)
        if not (leaders or favoured or factor is not None):
            return [], more
        totals = self._totals(first, factor, leaders, favoured, abs(min([0.0, *added.values()])))
        if not model.by_distance:  # under a cosine, a passage that matches nothing is no hit
            matching = {leader["key"] for leader in leaders}
            totals = [
                p
                for p in totals
                if p["score"] > NOISE or p["key"] in matching or p["id"] in favoured
            ]
        return totals, more or len(totals) == self._depth

    def _by_terms(self, terms: list[str]) -> list[Fields]:
        if not terms:
            return []
        # Without an exact count to give, Lucene skips the passages that cannot reach the top.
        asked: dict[str, Any] = {"q": terms[0], "minExactCount": self._depth}
        if len(terms) > 1:
            whole = _Sum()
            whole.add(1, terms)
            asked = whole.parameters()
        found = self._select(asked, [], self._depth, f"{self._fields},norm")
        return [p | {"score": p["score"] / STEPS} for p in found if p["score"] > 0]

    def _judged(self, leaders: list[Fields]) -> dict[str, float]:
        """What judged queries add to documents' scores, by id."""
        if not (judged := self._model.judged):
            return {}
        slots = judged.documents.find_all([p["id"] for p in leaders[:RIVAL_DEPTH]])
        rivals = [p for p, s in zip(leaders, slots, strict=False) if s < 0 or not judged.answers[s]]
        scores, norms = (np.array([p[name] for p in rivals]) for name in ("score", "norm"))
        values = judged.scores(
            self._question, rival_cosine(self._model, self._question, scores, norms)
        )
        return {judged.documents[int(slot)]: float(values[slot]) for slot in values.nonzero()[0]}

    def _factor(self, first: _Sum, leaders: list[Fields], favoured: set[str]) -> np.ndarray | None:
        """The query's factor, or None if it says nothing."""
        model, best = self._model, []
        if not model.spaces or not (self._question.terms or favoured):
            return None
        if model.settings.method == "auto" and (leaders or favoured):
            asked, among = _candidates(leaders[:FEEDBACK_HITS], favoured)
            best = self._select(first.parameters() | asked, among, FEEDBACK_HITS, "score,feedback")
        scores = np.array([passage["score"] for passage in best], np.float32)
        factors = np.array([factor_of(passage) for passage in best], np.float32)
        factor = query_factor(model, self._question, scores, factors.reshape(-1, model.width))
        if model.by_distance:
            columns = self._question.columns
            known = np.any((columns >= 0) & (columns < len(model.spaces[0].basis)))
            return factor if known or leaders else None
        return factor if factor.any() else None

    def _totals(
        self,
        first: _Sum,
        factor: np.ndarray | None,
        leaders: list[Fields],
        favoured: set[str],
        offset: float,
    ) -> list[Fields]:
        """Solr turns a negative score into 0, so its sums are too high by an offset."""
        parts, nearest, field = [number(offset)], None, self._schema.factors
        if factor is not None:
            vector, size = self._schema.query_vector(factor)
            parts.append(f"product({number(2 * size)},vectorSimilarity({field},$vector))")
            offset += size
            count = self._depth * (_WIDER_BY_DISTANCE if self._model.by_distance else 1)
            kept = "$where" if self._filters else "''"
            nearest = f"{{!knn f={field} topK={count} preFilter={kept} v=$vector}}"
        asked, among = _candidates(leaders, favoured, nearest)
        if factor is not None:
            asked |= {"vector": json.dumps(vector, separators=(",", ":")), "where": self._filters}
        found = self._select(first.parameters(*parts) | asked, among, self._depth, self._fields)
        return [passage | {"score": passage["score"] - offset} for passage in found]

    def _select(
        self, asked: dict[str, Any], among: list[str], rows: int, fields: str
    ) -> list[Fields]:
        asked |= {"fq": [*self._filters, *among], "rows": rows, "fl": fields, "sort": _ORDER}
        return self._collection.select(asked | {"distrib.singlePass": "true"})["docs"]


def _candidates(
    leaders: list[Fields], favoured: set[str], nearest: str | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The parameters and the filter that keep a request to these passages."""
    named = {
        "leaders": leaders and any_of("key", (leader["key"] for leader in leaders)),
        "favoured": favoured and any_of("document", map(name_of, favoured)),
        "nearest": nearest,
    }
    named = {name: query for name, query in named.items() if query}
    either = " ".join(f"should=${name}" for name in named)
    return named, [f"{{!bool cache=false {either} must_not=empty:true}}"]
