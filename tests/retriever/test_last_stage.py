"""How `auto` puts its two stages together."""

import csv
from collections import Counter
from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest

from indexer.model.presets import PRESETS, SHIPPED_WEIGHTS
from retriever import Retriever
from retriever.query.request import Request
from retriever.ranking.first_stage import first_stage
from retriever.ranking.head import head_of
from retriever.ranking.signals import as_matrix, descriptions, signals_of

QUERY = "d1w3 d1w4 s0w7 s0w7"
DEPTH = PRESETS["auto"].last_stage_depth


@pytest.fixture(scope="module")
def documents(topics):
    return [
        {"id": each["id"], "title": each["text"].split()[0], "text": each["text"]}
        for each in topics(topics=10, each=30).documents
    ]


@pytest.fixture(scope="module")
def index(documents):
    return Retriever.build(documents)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def hashed(texts):
    """An encoder whose vectors depend only on the text."""
    return [np.random.default_rng(crc32(text.encode())).normal(size=16) for text in texts]


def stage_and_ids(index, text, k):
    with index.searching() as searcher:
        plan = searcher.plan(searcher.prepare(text, Request(k=k)))
        stage = first_stage(searcher.backend, plan, Request(k=k))
        return stage, searcher.backend.gather(stage.candidates.rows).ids()


def dense_first_stage(documents, model):
    """Each document's term score and factor score. Only the basis comes from the model."""
    vocabulary = list(model.vocabulary)

    def counted(texts):
        counts = [Counter(text.split()) for text in texts]
        return np.array([[count[term] for term in vocabulary] for count in counts], float)

    titles, bodies = (counted(each[field] for each in documents) for field in ("title", "text"))
    counts, (query,) = 3 * titles + bodies, counted([QUERY])
    lengths, held = counts.sum(axis=1, keepdims=True), (counts > 0).sum(axis=0)
    idf = np.log((len(documents) + 1) / (held + 0.5))
    idf *= np.sqrt(((titles + bodies).sum(axis=0) + 7.5) / (held + 5))
    weights = idf * counts / (counts + 1.2 * (0.4 + 0.6 * lengths / lengths.mean()))
    terms = weights @ query / (weights @ query).max()

    (space,) = model.spaces
    basis, cosines = space.basis * space.scales[:, None], unit(weights) @ unit(weights).T
    np.fill_diagonal(cosines, 0)
    cosines[cosines < np.sort(cosines)[:, [-5]]] = 0
    own = unit(weights @ basis)
    factors = unit(own + 0.7 * cosines @ own)
    best = np.argsort(-terms)[:5]
    feedback = np.average(factors[best], axis=0, weights=terms[best] ** 6)
    asked = unit((np.log(query.clip(1)) + (query > 0)) * idf @ basis)
    return terms, 1.2 * factors @ unit(asked + 3 * feedback)


def test_the_score_is_that_of_the_dense_formulas(index, documents):
    terms, factors = dense_first_stage(documents, index.model)
    order = np.argsort(-(terms + factors))[:80]
    stage, ids = stage_and_ids(index, QUERY, 80)
    assert ids == [documents[row]["id"] for row in order]

    # test_signals.py holds the word signals to their own definitions.
    head, weights = order[:DEPTH], dict(SHIPPED_WEIGHTS["words"])
    scores = weights.pop("terms") * terms[head] + weights.pop("factors") * factors[head]
    scores += as_matrix(signals_of(head_of(stage)), list(weights)) @ list(weights.values())
    tail = (terms + factors)[order[DEPTH:]]
    scores = [*scores, *(tail + min(scores.min() - tail[0], 0))]
    expected = dict(zip(ids, scores, strict=True))
    assert index.run({"q": QUERY}, 80)["q"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("k", [1, 10, DEPTH, DEPTH + 1, 150])
def test_fewer_hits_are_the_start_of_more(index, k):
    assert index.search(QUERY, k) == index.search(QUERY, 200)[:k]


def test_the_tail_stays_below_a_head_whose_scores_are_low(documents, monkeypatch):
    weights = {"terms": -1.0, "judged": 1.0, "factors": 0.1}
    monkeypatch.setitem(PRESETS, "auto", replace(PRESETS["auto"], signal_weights=weights))
    index = Retriever.build(documents)
    hits, (_, ids) = index.search(QUERY, 80, explain=True), stage_and_ids(index, QUERY, 80)
    assert [hit.id for hit in hits[DEPTH:]] == ids[DEPTH:]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert ["tail" in hit.explanation for hit in hits] == [False] * DEPTH + [True] * (80 - DEPTH)
    for hit in hits:
        parts = [part.score for part in hit.explanation.values()]
        assert sum(parts) == pytest.approx(hit.score, abs=1e-5)


def test_a_stored_index_keeps_its_weights_when_the_shipped_ones_change(
    documents, tmp_path, monkeypatch
):
    before = Retriever.build(documents, tmp_path / "index").search(QUERY)
    weights = dict.fromkeys(SHIPPED_WEIGHTS["words"], 1.0)
    monkeypatch.setitem(PRESETS, "auto", replace(PRESETS["auto"], signal_weights=weights))
    assert Retriever.open(tmp_path / "index").search(QUERY) == before
    assert Retriever.build(documents).search(QUERY) != before


def test_reranking_the_head_gives_the_scores_of_a_search(index):
    hits = index.search(QUERY, DEPTH)
    reranked = index.rerank(QUERY, [hit.id for hit in reversed(hits)])
    expected = {hit.id: hit.score for hit in hits}
    assert {hit.id: hit.score for hit in reranked} == pytest.approx(expected, abs=1e-4)


def test_reranking_takes_every_candidate_through_the_last_stage(index, documents, monkeypatch):
    monkeypatch.setitem(PRESETS, "auto", replace(PRESETS["auto"], last_stage_depth=1000))
    expected = Retriever.build(documents).run({"q": QUERY}, 1000)["q"]
    assert len(expected) > DEPTH
    reranked = {hit.id: hit.score for hit in index.rerank(QUERY, list(expected))}
    assert reranked == pytest.approx(expected, abs=1e-4)


def test_an_explanation_names_each_signal_in_words_and_keeps_the_three_first_parts(index):
    explanation = index.search(QUERY, explain=True)[0].explanation
    assert {"terms", "judged", "factors", "spelling", "coverage"} <= explanation.keys()
    assert "exact title" not in explanation
    assert explanation["coverage"].description == "it holds much of the query"


def test_every_shipped_weight_belongs_to_a_signal(index):
    assert SHIPPED_WEIGHTS["words"].keys() <= descriptions(index.model).keys()


def test_hits_for_stop_words_alone_give_no_feedback():
    index = Retriever.build(["the who sing songs", "who sings the songs", "songs to sing"])
    hits = index.search("the who", explain=True)
    assert [hit.text for hit in hits] == ["the who sing songs", "who sings the songs"]
    assert not any(hit.explanation["factors"].score for hit in hits)


def test_a_book_is_first_for_its_own_title(data):
    path = data / "goodbooks" / "books.csv"
    index = Retriever.build(path, text_field="authors", id_field="book_id")
    analyzer = index.model.analyzer
    with path.open(encoding="utf-8", newline="") as file:
        titles = [row["title"] for row in csv.DictReader(file)]
    titles = titles[::20] + [title for title in titles if not analyzer.terms(title)]

    def words(title):
        return [token.form for token in analyzer.tokens(title)]

    firsts = [hits[0].title for hits in index.search_many(titles, 1)]
    assert [t for t, first in zip(titles, firsts, strict=True) if words(t) != words(first)] == []
