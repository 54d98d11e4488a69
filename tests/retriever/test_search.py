"""The two stages against brute force, and the scores against dense algebra."""

import math
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from indexer.model.presets import PRESETS
from retriever import InputError, Retriever, UsageError
from retriever.local.backend import LocalBackend
from retriever.ranking import first_stage


def build(documents, method, **options):
    labels = "label" if PRESETS[method].supervision == "required" else None
    return Retriever.build(documents, method=method, **{"labels": labels} | options)


def labelled(texts):
    return [{"id": str(n), "text": text, "label": n % 2} for n, text in enumerate(texts)]


def ids(hits):
    return [hit.id for hit in hits]


@pytest.fixture(scope="module")
def corpus(topics):
    return topics(topics=10, each=40)


@pytest.mark.parametrize("method", PRESETS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), k=st.integers(1, 30))
def test_two_stages_equal_brute_force(method, seed, k):
    rng = random.Random(seed)

    def text(most):
        return " ".join(f"w{int(rng.paretovariate(0.5)) % 40}" for _ in range(rng.randrange(most)))

    documents = labelled(["w1 w2", "w3"] * 2 + [text(9) for _ in range(rng.randrange(150))])
    index = build(documents, method, rank=rng.choice([2, 8, None]))
    index.add([{"id": f"new{n}", "text": text(9), "label": 0} for n in range(rng.randrange(9))])
    index.remove(rng.sample(index.ids(), 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(first_stage, "LEAST_DEPTH", 5)  # so that the lists must widen
        for _ in range(8):
            query, where = text(5), rng.choice([None, {"label": 1}])
            assert index.search(query, k, where=where) == index.search(
                query, k, where=where, exact=True
            )


def test_two_stages_equal_brute_force_when_taught_by_everything(corpus):
    index = build(
        corpus.documents, "auto", labels="label", queries=corpus.queries, qrels=corpus.qrels
    )
    assert all(outcome["used"] for outcome in index.info()["learning"].values())
    queries = corpus.queries | {d["id"]: d["text"][:40] for d in corpus.documents[::9]}
    queries |= {f"{id}+": f"{text} s0w1" for id, text in corpus.queries.items()}
    quick, exact = index.run(queries, 15), index.run(queries, 15, exact=True)
    assert [list(hits.items()) for hits in quick.values()] == [
        list(h.items()) for h in exact.values()
    ]


@pytest.mark.parametrize("method", ["auto", "lsa", "hdilr", "hdlr"])
def test_a_compressed_index_finds_nearly_the_same_hits(method, corpus, tmp_path):
    index = build(corpus.documents, method, compress=True, path=tmp_path / "index")
    plain = build(corpus.documents, method)
    queries = {d["id"]: d["text"][:30] for d in corpus.documents[::5]}
    found, true = index.run(queries, 10), plain.run(queries, 10, exact=True)
    assert np.mean([len(found[q].keys() & true[q].keys()) / 10 for q in queries]) > 0.97
    sizes = [path.stat().st_size for path in (tmp_path / "index").glob("*.faiss")]
    assert sum(sizes) < 3 * len(corpus.documents) * (1 + sum(index.info()["factors"].values()))


@pytest.mark.parametrize("method", ["tfidf", "hdilr", "hdlr"])
def test_scores_are_those_of_the_dense_formula(method, topics):
    documents = topics(topics=4).documents
    index, query = build(documents, method), "d1w3 d2w4 s0w5 s0w5"
    with index.store.reading() as commit:
        model = commit.snapshot.model
    weighting = TfidfVectorizer(sublinear_tf=True, vocabulary=list(model.vocabulary))
    X = weighting.fit_transform(d["text"] for d in documents).toarray()
    q = weighting.transform([query]).toarray()[0]
    expected = X @ q
    if method != "tfidf":
        U, root = model.spaces[0].basis, model.spaces[0].root
        M, identity = root @ root.T, np.eye(len(root))
        assert not np.allclose(M, identity, atol=0.01)
        A = U @ M @ U.T if method == "hdlr" else np.eye(len(q)) + U @ (M - identity) @ U.T
        expected = (q @ A @ q - np.einsum("ij,jk,ik->i", X - q, A, X - q)) / 2
    scores = index.run({"q": query}, 100)["q"]
    np.testing.assert_allclose([scores.get(d["id"], 0) for d in documents], expected, atol=1e-5)


def test_bm25_is_the_textbook_formula(topics):
    documents = [*topics(topics=4).documents, {"id": "short", "text": "s0w5"}]
    counts = [Counter(d["text"].split()) for d in documents]
    average, query = np.mean([c.total() for c in counts]), ["d1w3", "s0w5", "s0w5"]

    def score(count):
        damping = 1.5 * (0.25 + 0.75 * count.total() / average)
        held = [sum(term in other for other in counts) for term in query]
        idf = [math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for n in held]
        return sum(w * count[t] / (count[t] + damping) for w, t in zip(idf, query, strict=True))

    scores = build(documents, "bm25").run({"q": " ".join(query)}, 100)["q"]
    np.testing.assert_allclose(
        [scores.get(d["id"], 0) for d in documents], list(map(score, counts)), rtol=1e-5
    )


@pytest.mark.parametrize("method", PRESETS)
class TestEveryMethod:
    TEXTS = ("red apple pie", "green apple tart", "", "the of and", "blue whale song")

    def test_gives_each_document_once_and_never_an_empty_one(self, method):
        hits = build(labelled(self.TEXTS), method).search("apple whale", 10)
        assert sorted(ids(hits)) == ["0", "1", "4"]
        assert all(math.isfinite(hit.score) for hit in hits)

    @pytest.mark.parametrize("query", ["", "  ", "the zeppelin", "zeppelin", "?!", "\ud800"])
    def test_gives_nothing_for_a_query_with_no_known_word(self, method, query):
        assert build(labelled(self.TEXTS), method).search(query) == []

    def test_finds_stop_words_alone_only_where_terms_are_scored_by_bm25(self, method):
        hits = build(labelled(self.TEXTS), method).search("the of")
        assert ids(hits) == (["3"] if method in ("auto", "bm25") else [])

    def test_explains_a_score_in_parts_that_add_up(self, method, corpus):
        hits = build(corpus.documents, method).search("d1w3 d1w4 s0w7", explain=True)
        for hit in hits:
            assert sum(p.score for p in hit.explanation.values()) == pytest.approx(
                hit.score, abs=1e-5
            )
            terms = hit.explanation["terms"]
            assert sum(terms.stems.values()) == pytest.approx(terms.score, abs=1e-5)
        assert any(part.stems for part in hits[0].explanation.values())

    def test_gives_the_same_index_from_the_same_input(self, method, corpus):
        first, second = (build(corpus.documents, method).search("d1w3 s0w7") for _ in range(2))
        assert first == second != []


@pytest.mark.parametrize("method", ["auto", "lsa", "tfidf", "bm25"])
def test_a_corpus_of_one_document_works(method):
    assert ids(Retriever.build(["one lonely text"], method=method).search("lonely")) == ["0"]


def test_an_unrelated_document_is_no_hit():
    assert ids(Retriever.build(["red apple", "blue whale", "green grass"]).search("apple")) == ["0"]


@pytest.mark.parametrize("query", ["E-1042", "v2.3", "C++", "3", "東京", "CAFE", "cafe\u0301"])
def test_the_document_that_holds_a_code_ranks_first(query):
    holders = {
        "E-1042": "error E-1042 stops the pump",
        "v2.3": "release v2.3 is out, with many long awaited changes",
        "C++": "written in C++ for speed",
        "3": "chapter 3",
        "東京": "私は東京に住んでいます",
        "CAFE": "le café",
    }
    others = ["error E-1043 after 1042 hours", "release v3.2 v2.4", "written in C", "京都の東"]
    hits = Retriever.build([*others, *holders.values()]).search(query)
    assert hits[0].text == holders.get(query, "le café")


def test_equal_scores_have_one_order_whatever_the_order_of_indexing():
    documents = [{"id": f"d{n}", "text": "same words"} for n in range(300)]
    forward, backward = (
        build(some, "bm25").search("words", 5) for some in (documents, documents[::-1])
    )
    assert ids(forward) == ids(backward)


def test_a_document_that_holds_every_word_beats_one_that_repeats_some(corpus):
    filler = corpus.documents[0]["text"]
    texts = [f"pump pump valve valve {filler}", f"pump valve gasket {filler}"]
    texts += [document["text"] for document in corpus.documents]
    assert Retriever.build(texts).search("pump valve gasket")[0].id == "1"


def test_similar_leaves_the_document_out_and_finds_its_topic(corpus):
    hits = build(corpus.documents, "auto", labels="label").similar("3-0", 5)
    assert "3-0" not in ids(hits)
    assert {hit.metadata["label"] for hit in hits} == {"topic 3"}


def test_many_queries_give_the_same_hits_on_threads_and_in_a_batch(corpus, tmp_path, monkeypatch):
    index = build(corpus.documents, "auto", path=tmp_path / "index")
    texts = [document["text"][:30] for document in corpus.documents[:120]]
    expected = [index.search(text) for text in texts]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(index.search, texts)) == expected
    assert index.search_many(texts * 3) == expected * 3
    monkeypatch.setattr(LocalBackend, "is_mostly_python", False)
    monkeypatch.setattr(LocalBackend, "threads", 3)
    assert index.search_many(texts * 3) == expected * 3


@pytest.mark.parametrize("method", PRESETS)
def test_a_word_whose_last_document_is_gone_finds_nothing(method, corpus):
    documents = [*corpus.documents, {"id": "z", "text": "zeppelin d1w3", "label": "topic 1"}]
    index = build(documents, method)
    assert index.search("zeppelin")
    index.add([{"id": "z", "text": "airship d1w3"}])
    assert index.search("zeppelin") == index.search("zeppelin", exact=True) == []


@pytest.mark.parametrize("k", [0, -1, 1.5, "3", True, 100_001])
def test_k_out_of_range_is_refused(k):
    with pytest.raises(UsageError, match="k must be a whole number"):
        Retriever.build(["text"]).search("text", k)


def test_a_query_past_the_limit_is_refused():
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        Retriever.build(["text"]).search("a" * 1_000_001)


@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.search_many({"q1": "text"}),
        lambda index: index.search_many("text"),
        lambda index: index.run(["text"]),
        lambda index: index.rerank("text", {"id": "a", "text": "text"}),
        lambda index: index.learn(labels=["a", "b"]),
        lambda index: index.learn(compress="no"),
        lambda index: index.learn(split=100),
        lambda index: index.learn(rnak=5),
        lambda _: Retriever(".hdilr"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(call):
    with pytest.raises(UsageError):
        call(Retriever.build(["text"]))
