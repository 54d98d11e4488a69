"""The first stage's kernels, each against the slow and obvious way to get its result."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.arrays.ordering import best_places, few_marked
from retriever import Retriever
from retriever.query.request import Request
from retriever.ranking.backend import Cut, Formula

SIZE, WORDS = 11_000, 300  # enough passages for several windows of rows


@given(
    seed=st.integers(0, 10_000),
    size=st.sampled_from([0, 1, 20, 300, 3000]),
    count=st.sampled_from([0, 1, 10, 100, 5000]),
    distinct=st.sampled_from([1, 3, 10_000]),
    by_document=st.booleans(),
)
def test_the_best_places_are_those_of_a_full_sort(seed, size, count, distinct, by_document):
    rng = np.random.default_rng(seed)
    scores = rng.choice(np.append(rng.normal(size=distinct), [0.0, -0.0]), size).astype("f4")
    documents = rng.integers(0, rng.choice([2, size + 1]), size).astype(np.uint64)
    keys = documents * 2_654_435_761 % rng.choice(np.array([3, 2**32], "u8")) << 32 | documents
    order = sorted(range(size), key=lambda place: (-scores[place], keys[place] >> 32, place))
    if by_document:
        firsts = {keys[place]: place for place in reversed(order)}
        order = [place for place in order if firsts[keys[place]] == place]
    assert best_places(scores, keys, count, by_document).tolist() == order[:count]


@pytest.mark.parametrize("size", [0, 5, 32, 33, 1000])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_a_mask_is_listed_only_if_it_marks_few(size, share):
    marks = np.random.default_rng(size).random(size) < share
    expected = np.flatnonzero(marks).tolist()
    assert few_marked(marks, len(expected)).tolist() == expected
    assert not expected or few_marked(marks, len(expected) - 1) is None


@pytest.fixture(scope="module")
def counts():
    """Of each word in each passage. The first words are in nearly all of them."""
    rng = np.random.default_rng(0)
    is_held = rng.random((SIZE, WORDS)) < 0.9 / np.arange(1, WORDS + 1)
    return is_held * rng.integers(1, 4, (SIZE, WORDS))


def index_of(counts, **options):
    """With two segments, and every 50th document removed."""
    words = np.arange(WORDS).astype(str)
    records = [
        {"id": str(n), "text": " ".join(words.repeat(own)), "n": n % 3, "m": n % 97}
        for n, own in enumerate(counts)
    ]
    index = Retriever.build(records[:10_500], **options)
    index.add(records[10_500:])
    index.remove(map(str, range(0, SIZE, 50)))
    return index


def test_skipping_postings_changes_no_term_score(counts):
    index, is_live = index_of(counts, method="bm25"), np.arange(SIZE) % 50 > 0
    lengths = counts.sum(axis=1, keepdims=True)
    idf = np.log((is_live.sum() + 1) / ((counts[is_live] > 0).sum(axis=0) + 0.5))
    gains = idf * counts / (counts + 1.5 * (0.25 + 0.75 * lengths / lengths[is_live].mean()))
    for words in ([0], [1, 0], [0, 299], [9, 1, 40], [8, 290, 0, 5], range(0, 300, 7)):
        for k, where in ((10, None), (300, None), (10, {"n": 1}), (200, {"m": 1})):
            every = {"n": 3, "m": 97}[next(iter(where))] if where else 1
            passes = is_live & (np.arange(SIZE) % every == 1 % every)
            scores = gains[:, words].sum(axis=1) * passes
            hits = index.search(" ".join(map(str, words)), k, where=where, count=True, match="any")
            hits_alone = index.search(" ".join(map(str, words)), k, where=where)
            assert [hit.id for hit in hits_alone] == [hit.id for hit in hits]
            assert hits.total == np.count_nonzero(scores)
            assert [hit.score for hit in hits] == pytest.approx(
                np.sort(scores[scores > 0])[::-1][:k], 1e-5
            )
            assert [hit.score for hit in hits] == pytest.approx(
                [scores[int(hit.id)] for hit in hits], 1e-5
            )


@pytest.mark.parametrize("compress", [False, True], ids=["float32", "int8"])
def test_merging_keeps_what_scoring_every_passage_keeps(counts, compress):
    index, rng = index_of(counts, rank=37, compress=compress), np.random.default_rng(1)
    with index.searching() as searcher:
        backend = searcher.backend
        backend.exact, factors = True, backend.snapshot.factors(np.arange(SIZE))
        for text in ("0", "8 290 0 5", "40 41 42 1", "nothing"):
            plan = searcher.plan(searcher.prepare(text, Request(k=1, typos=False)))
            vector, scorer = rng.normal(size=37).astype("f4") / 4, backend.scorer(plan)
            terms, (rows, own) = np.zeros(SIZE), backend.term_scores(plan).matches()
            terms[rows] = own
            totals = np.where(backend.allowed, terms / 8 + factors @ vector, -np.inf)
            by_terms, cut = scorer.best_by_terms(5), Cut(60, False, -math.inf)
            best, _ = scorer.best(Formula(1 / 8, vector), by_terms, 5, cut)
            assert best.scores() == pytest.approx(np.sort(totals)[::-1][:60], abs=2e-4)
            assert best.scores() == pytest.approx(totals[best.rows], abs=2e-4)
            assert best.terms == pytest.approx(terms[best.rows] / 8)
