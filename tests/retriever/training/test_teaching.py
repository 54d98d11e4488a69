import logging
import random

import numpy as np
import pytest

from corpora.records import Impression
from indexer.model.supervision import Supervision
from retriever import InputError, Retriever, UsageError
from retriever.training import cross_fitting
from retriever.training.click_model import beyond_position
from retriever.training.examples import examples_of


@pytest.fixture(scope="module")
def corpus(topics):
    return topics()


def split(corpus):
    train = {q: grades for q, grades in corpus.qrels.items() if not q.endswith("-0")}
    return train, {q: text for q, text in corpus.queries.items() if q not in train}


def precision(index, corpus, asked):
    run = index.run(asked, 5)
    return np.mean([len(run[q].keys() & corpus.qrels[q].keys()) / 5 for q in asked])


def strays(index, documents):
    """The share of each document's five nearest that are of another topic."""
    hits = {d["id"]: index.similar(d["id"], 5) for d in documents}
    return np.mean([h.id.split("-")[0] != id.split("-")[0] for id in hits for h in hits[id]])


def clicks_of(corpus, train):
    """Each query shows two wrong documents above two right ones, which are clicked."""
    rng, ids = random.Random(0), [document["id"] for document in corpus.documents]
    log = []
    for query, grades in train.items():
        right = rng.sample(sorted(grades), 2)
        wrong = rng.sample([id for id in ids if id not in grades], 2)
        log.append((corpus.queries[query], wrong + right, right))
    return log


def test_judgments_teach_words_that_no_document_holds(corpus):
    train, asked = split(corpus)
    index = Retriever.build(corpus.documents)
    assert precision(index, corpus, asked) < 0.3
    outcome = index.learn(queries=corpus.queries, qrels=train)["queries"]
    assert outcome["used"]
    assert outcome["after"] > outcome["before"] + 0.3
    assert precision(index, corpus, asked) > 0.8
    best = index.search(asked["q1-0"], explain=True)[0]
    judged = best.explanation["judged"]
    assert sum(part.score for part in best.explanation.values()) == pytest.approx(best.score)
    assert sum(judged.stems.values()) == pytest.approx(judged.score)
    assert max(judged.stems, key=judged.stems.get).startswith("q1w")


def test_a_large_collection_is_cross_fitted_on_its_likely_passages(corpus, monkeypatch):
    monkeypatch.setattr(cross_fitting, "_SEARCHED", 60)
    train, asked = split(corpus)
    index = Retriever.build(corpus.documents, queries=corpus.queries, qrels=train)
    assert precision(index, corpus, asked) > 0.8


def test_clicks_teach_too(corpus):
    train, asked = split(corpus)
    index = Retriever.build(corpus.documents, clicks=clicks_of(corpus, train))
    assert precision(index, corpus, asked) > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_clicks_that_follow_position_alone_teach_nothing(corpus, seed):
    rng, index = random.Random(seed), Retriever.build(corpus.documents)
    log = [
        (
            corpus.queries[query],
            list(hits),
            [id for n, id in enumerate(hits, 2) if rng.random() < 1 / n],
        )
        for query, hits in index.run(corpus.queries, 10).items()
        for _ in range(10)
    ]
    assert not index.learn(clicks=log)["queries"]["used"]


def test_a_document_that_was_not_shown_or_not_reached_is_no_negative():
    log = [Impression("Pump", ("a", "b", "c"), ("b",))]
    (example,) = examples_of(Supervision(clicks=log))
    assert example.preferences == (("b", "a"),)
    assert (example.relevant, example.rejected, set(example.shown)) == ({"b": 1}, set(), set("abc"))


def test_a_stray_click_among_many_looks_does_not_count():
    log = [Impression("pump", ("a", "b"), ("b",))] * 9 + [Impression("pump", ("a", "b"), ("a",))]
    assert examples_of(Supervision(clicks=log))[0].relevant == {"b": 1}


@pytest.mark.parametrize("seed", range(3))
def test_random_judgments_leave_the_ranking_of_other_queries_untaught(corpus, seed):
    rng, ids = random.Random(seed), [document["id"] for document in corpus.documents]
    train, asked = split(corpus)
    junk = {query: dict.fromkeys(rng.sample(ids, 8), 1) for query in train}
    index = Retriever.build(corpus.documents, queries=corpus.queries, qrels=junk)
    assert "Other searches are unchanged" in index.info()["learning"]["queries"]["summary"]
    untaught = Retriever.build(corpus.documents).run(asked)
    assert [list(hits) for hits in index.run(asked).values()] == list(map(list, untaught.values()))


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_leave_the_ranking_untaught(corpus, seed):
    labels = [document["label"] for document in corpus.documents]
    random.Random(seed).shuffle(labels)
    shuffled = [d | {"label": label} for d, label in zip(corpus.documents, labels, strict=True)]
    index = Retriever.build(shuffled, labels="label")
    assert not index.info()["learning"]["labels"]["used"]
    assert index.run(corpus.queries) == Retriever.build(shuffled).run(corpus.queries)


@pytest.mark.parametrize("method", ["auto", "hdilr", "hdlr"])
def test_labels_bring_a_class_together(method, topics):
    documents = topics(topics=6, each=30).documents
    taught = Retriever.build(documents, method=method, labels="label")
    assert strays(taught, documents) < strays(Retriever.build(documents), documents) / 4


@pytest.mark.parametrize(
    ("method", "untaught"), [("auto", "auto"), ("hdilr", "tfidf"), ("hdlr", "lsa")]
)
def test_pairs_bring_a_class_together(method, untaught, topics):
    documents, rng = topics(topics=4, each=40).documents, random.Random(0)
    drawn = [rng.sample(documents, 2) for _ in range(1500)]
    pairs = [(a["id"], b["id"], a["label"] == b["label"]) for a, b in drawn]
    before = strays(Retriever.build(documents, method=untaught), documents)
    assert strays(Retriever.build(documents, method=method, pairs=pairs), documents) < 0.7 * before


@pytest.mark.parametrize("method", ["hdilr", "hdlr"])
@pytest.mark.parametrize("kind", ["judgments", "clicks"])
def test_the_papers_metrics_learn_from_queries(method, kind, corpus):
    """These queries use the documents' words, since a metric can weigh only those."""
    queries = {d["id"]: " ".join(d["text"].split()[2:6]) for d in corpus.documents}
    qrels = {id: corpus.qrels[f"q{id.split('-')[0]}-0"] for id in queries}
    lesson = type(corpus)(documents=corpus.documents, queries=queries, qrels=qrels)
    given = (
        {"queries": queries, "qrels": qrels}
        if kind == "judgments"
        else {"clicks": clicks_of(lesson, qrels)}
    )
    taught, barely = (
        Retriever.build(corpus.documents, method=method, gamma=g, **given) for g in (1, 1e-9)
    )
    assert precision(taught, lesson, queries) > precision(barely, lesson, queries)


def test_one_verdict_decides_its_own_query(corpus):
    index = Retriever.build(corpus.documents)
    first, *_, last = (hit.id for hit in index.search("s0w3 s0w4"))
    index.add_feedback("S0W3  s0w4", last, True)
    index.add_feedback("s0w3 s0w4", first, False)
    assert not index.learn()["queries"]["used"]
    after = [hit.id for hit in index.search("s0w3 s0w4")]
    assert after[0] == last
    assert first not in after


def test_learning_adds_to_what_is_stored_until_told_to_forget(corpus):
    train, asked = split(corpus)
    index = Retriever.build(corpus.documents, queries=corpus.queries, qrels=train)
    index.learn(pairs=[("0-0", "0-1", True)])
    assert index.info()["supervision"] == {"judgments": 8 * len(train), "pairs": 1}
    assert precision(index, corpus, asked) > 0.8
    assert index.learn(forget=True) == index.info()["supervision"] == {}
    assert precision(index, corpus, asked) < 0.3


def test_grades_of_zero_and_below_are_not_relevant():
    (example,) = examples_of(Supervision({"pump": {"a": 2, "b": 0, "c": -1}, "valve": {"a": 0}}))
    assert (example.relevant, example.rejected) == ({"a": 2}, {"b", "c"})


class TestAwkwardSupervision:
    TEXTS = ("red apple", "green apple", "blue whale", "grey whale", "old oak", "old oak")

    def build(self, labels=(), **options):
        records = [{"id": n, "text": text} for n, text in enumerate(self.TEXTS)]
        for record, label in zip(records, labels, strict=False):
            record["label"] = label
        return Retriever.build(records, labels="label" if labels else None, **options)

    @pytest.mark.parametrize("method", ["auto", "hdilr", "hdlr"])
    def test_a_lone_member_several_labels_and_none_all_work(self, method):
        index = self.build(["a", ["a", "b"], "b", "b", "c"], method=method)
        assert index.search("red apple")[0].id == "0"

    @pytest.mark.parametrize("method", ["auto", "hdilr"])
    def test_one_class_says_why_it_cannot_learn(self, method):
        with pytest.raises(InputError, match="one class"):
            self.build(["a"] * 6, method=method)

    def test_labels_that_differ_in_case_or_spaces_are_one_class(self, caplog):
        index = self.build(["Billing", "billing ", "b", "b"], method="hdilr")
        assert index.info()["factors"] == {"class-means": 2}
        assert "'Billing' and 'billing' count as one class" in caplog.text

    @pytest.mark.parametrize("method", ["auto", "hdilr", "hdlr"])
    def test_identical_documents_are_skipped_and_contradictions_finish(self, method, caplog):
        pairs = [(4, 5, False), (0, 1, True), (0, 1, False), (2, 3, True)]
        assert self.build(pairs=pairs, method=method).search("whale")
        assert "Skipped 1 " in caplog.text

    @pytest.mark.parametrize("method", ["auto", "lsa"])
    def test_a_rank_past_the_data_is_lowered_with_a_note(self, method, caplog):
        assert self.build(rank=300, method=method).info()["factors"] == {"lsa": 5}
        assert "lowered from 300 to 5" in caplog.text

    def test_missing_documents_and_queries_are_counted(self, caplog):
        caplog.set_level(logging.INFO)
        self.build(queries={"q": "apple"}, qrels={"q": {"0": 1, "99": 1}, "gone": {"1": 1}})
        assert "1 of 2 judgments name a document that is not in the index" in caplog.text
        assert "1 of 2 judged queries are not among the queries" in caplog.text

    @pytest.mark.parametrize("qrels", [{"q": {"99": 1}}, {"other": {"0": 1}}])
    def test_judgments_that_match_nothing_are_an_error(self, qrels):
        with pytest.raises(InputError, match=r"'99'|'other'"):
            self.build(queries={"q": "apple"}, qrels=qrels)

    def test_the_papers_metrics_say_what_to_supply(self):
        with pytest.raises(UsageError, match="--labels FIELD"):
            self.build(method="hdlr")
        with pytest.raises(UsageError, match="--labels FIELD"):
            self.build().learn(method="hdilr")

    @pytest.mark.parametrize("method", ["auto", "hdilr"])
    def test_gamma_is_cross_validated_on_request(self, method, monkeypatch):
        from indexer.model import refining

        choose, learn, chosen, used = refining.choose_gamma, refining.learn_metric, [], []

        def choosing(*arguments, **options):
            chosen.append(1.5 * choose(*arguments, **options))  # which no default equals
            return chosen[-1]

        def learning(*arguments, gamma, **options):
            used.append(gamma)
            return learn(*arguments, gamma=gamma, **options)

        monkeypatch.setattr(refining, "choose_gamma", choosing)
        monkeypatch.setattr(refining, "learn_metric", learning)
        pairs = [(0, 1, True), (2, 3, True), (0, 2, False), (1, 3, False)]
        self.build(pairs=pairs, method=method, gamma="cv")
        assert used == chosen != []


class TestLearningAgain:
    def test_feedback_overrules_a_judgment_every_time_until_withdrawn(self, sample):
        index, query, id = Retriever.build(sample), "call me\ud83d", "billing/vat.md"
        index.add_feedback(query, id, True)
        for given in ({"queries": {"q": query}, "qrels": {"q": {id: 0}}}, {}):
            index.learn(**given)
            assert index.search(query)[0].id == id
        index.remove_feedback(query, id)
        index.learn()
        assert id not in [hit.id for hit in index.search(query)]

    def test_a_verdict_holds_for_a_query_of_stop_words(self, sample):
        index = Retriever.build(
            sample, queries={"q": "who am I"}, qrels={"q": {"billing/vat.md": 1}}
        )
        assert index.search("who am I")[0].id == "billing/vat.md"

    @pytest.mark.parametrize("grade", [0.9, float("inf"), "high"])
    def test_a_grade_must_be_a_whole_number(self, grade):
        with pytest.raises(InputError, match="grade"):
            Retriever.build(["text"], queries={"q": "text"}, qrels={"q": {"0": grade}})

    def test_labels_outlast_another_method_but_its_rank_does_not(self, sample):
        index = Retriever.build(sample, method="hdilr", labels="folder", rank=8)
        index.learn(method="lsa")
        assert index.info()["factors"] == {"lsa": 32}
        index.learn(method="hdilr")
        assert index.info()["factors"] == {"class-means": 4}

    def test_labels_that_no_longer_serve_do_not_block_learning(self, sample, caplog):
        index = Retriever.build(sample, labels="folder")
        index.remove([id for id in index.ids() if not id.startswith("billing/")])
        assert index.learn() == {}
        assert "left out" in caplog.text
        with pytest.raises(InputError, match="one class"):
            index.learn(labels="folder")

    def test_under_hdlr_a_document_of_unknown_words_is_no_hit(self, sample):
        index = Retriever.build(sample, method="hdlr", labels="folder")
        index.add([{"id": "new", "text": "zebra giraffe"}])
        assert "new" not in [hit.id for hit in index.search("refund", 100)]


def test_clicks_follow_the_documents_only_if_searches_agree():
    rng, shown = random.Random(0), tuple("abcde")
    steady = [Impression(f"q{q}", shown, (shown[q % 5],)) for q in range(30) for _ in range(4)]
    assert beyond_position(steady)
    assert not beyond_position([i._replace(clicked=(rng.choice(shown),)) for i in steady])
    assert not beyond_position(steady[::4])


def test_a_words_only_hit_is_still_listed_after_it_is_marked_down():
    index = Retriever.build(["red apple", "blue whale", "green grass"])
    index.add_feedback("apple", "0", False)
    index.learn()
    assert [hit.id for hit in index.search("apple")] == ["0"]


@pytest.mark.parametrize(
    "given", [{"queries": {"q": "parcel"}, "qrels": {"q": {"a": 1}}}, {"pairs": [("a", "b", True)]}]
)
def test_an_empty_index_refuses_supervision_with_a_clear_error(given):
    with pytest.raises(InputError, match="such as 'a', and it is empty"):
        Retriever.build([], **given)
