"""What the gate lets through, how held-out queries are measured, and what the user is told."""

import random

import numpy as np
import pytest

from benchmarks.quality import asked, ndcg
from benchmarks.quality_sets import half_cold
from corpora.records import Impression
from retriever import Retriever
from retriever.training.click_model import infer_relevance
from retriever.training.examples import Example, yardsticks
from retriever.training.validation import ColdFigures, Finding, HeldOut, validate

NOISE = np.tile([0.02, -0.02], 20)
BEFORE = np.full(40, 0.7)


def finding(gain, **evidence):
    return validate(HeldOut("nDCG@10", BEFORE, BEFORE + gain + NOISE, **evidence), errors=2)


def test_a_gain_must_be_clear_and_beat_chance():
    assert finding(0.05, over_chance=0.3 + NOISE) is Finding.HELPS
    assert finding(0.002) is Finding.NO_GAIN
    assert finding(0.05, over_chance=NOISE) is Finding.LIKE_CHANCE
    assert validate(HeldOut("nDCG@10", np.zeros(4), np.ones(4)), errors=2) is Finding.TOO_FEW


@pytest.mark.parametrize(("cold", "expected"), [(0.62, Finding.HARMS_COLD), (0.67, Finding.HELPS)])
def test_a_gain_on_average_may_not_put_cold_queries_below_bm25(cold, expected):
    assert finding(0.1, cold=ColdFigures(BEFORE - 0.05, BEFORE, cold + NOISE)) is expected


def test_past_a_judged_first_page_a_hit_is_unknown_and_past_a_list_of_answers_it_is_wrong():
    page, answers = Example("a", {"b": 1}, frozenset("a")), Example("b", {"b": 1})
    of_page, of_answers = yardsticks([page, answers], [list("abcd")] * 2)
    assert of_page.ndcg(list("cdba")) == 1
    assert of_answers.ndcg(list("cdba")) == pytest.approx(0.5)


def test_clicks_are_corrected_for_position():
    """The first result gets more stray clicks than the last gets deliberate ones."""
    rng, shown = random.Random(0), tuple("abcdefghij")
    rates = dict.fromkeys(shown, 0.02) | {"a": 0.15, "c": 0.9, "j": 0.9}
    log = [
        Impression(
            "q", shown, tuple(d for r, d in enumerate(shown, 1) if rng.random() < rates[d] / r)
        )
        for _ in range(500)
    ]
    results, gains, ranks = infer_relevance(log)
    assert [id for (_, id), gain in zip(results, gains, strict=True) if gain] == ["c", "j"]
    assert ranks.tolist() == list(range(10))


@pytest.fixture(scope="module")
def catalogue():
    """For each word, five texts of growing length that hold it."""
    rng, records = random.Random(0), []
    for word in range(60):
        for n in range(5):
            filler = [f"s0w{rng.randrange(200)}" for _ in range(8 + 10 * n)]
            records.append({"id": f"{word}-{n}", "text": " ".join([f"d{word}w0"] * 2 + filler)})
    return records


def judge_first_pages(index, grade):
    queries = {str(word): f"d{word}w0" for word in range(40)}
    qrels = {q: {id: grade(q, id) for id in hits} for q, hits in index.run(queries, 5).items()}
    return index.learn(queries=queries, qrels=qrels)["queries"]


def test_first_pages_teach_a_preference_that_carries_over_to_other_documents(catalogue):
    index = Retriever.build(catalogue)
    unseen = {str(word): f"d{word}w0" for word in range(40, 60)}

    def longest_first():
        return np.mean([next(iter(hits)) == f"{q}-4" for q, hits in index.run(unseen).items()])

    assert longest_first() < 0.2
    outcome = judge_first_pages(index, lambda query, id: int(id == f"{query}-4"))
    assert longest_first() > 0.7
    assert outcome["weights"]["length"] > 0
    assert "Other searches now rank by what 40 searches taught" in outcome["summary"]
    assert "more" not in outcome["summary"]


@pytest.mark.parametrize("seed", range(3))
def test_random_marks_on_first_pages_change_no_other_search(catalogue, seed):
    index, rng = Retriever.build(catalogue), random.Random(seed)
    before = index.search("d50w0 s0w3")
    assert not judge_first_pages(index, lambda *_: rng.randrange(2))["used"]
    assert index.search("d50w0 s0w3") == before


def test_a_few_marks_are_explained_without_jargon(catalogue):
    index = Retriever.build(catalogue)
    for word in range(3):
        index.add_feedback(f"d{word}w0", f"{word}-4", True)
    assert index.learn()["queries"]["summary"] == (
        "Your marks now apply to these 3 searches, also when slightly reworded. Other searches "
        "are unchanged. Mark a good result for about 20 more searches, and they can improve too."
    )


def test_subjects_are_held_out_whole_where_no_query_would_be_cold(topics):
    corpus = topics()
    index = Retriever.build(corpus.documents, queries=corpus.queries, qrels=corpus.qrels)
    outcome = index.info()["learning"]["queries"]
    assert outcome["after"] > 0.7
    assert outcome["cold"]["held_out"] >= outcome["held_out"] // 3
    assert outcome["cold"]["after"] < 0.3


def test_the_same_input_and_seed_give_the_same_model(topics, tmp_path):
    corpus = topics()
    options = {"queries": corpus.queries, "qrels": corpus.qrels, "labels": "label"}
    for name in "ab":
        Retriever.build(corpus.documents, **options).save_model(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_gamma_says_how_far_judgments_move_the_weights(catalogue):
    def length_weight(gamma):
        index = Retriever.build(catalogue, gamma=gamma)
        outcome = judge_first_pages(index, lambda query, id: int(id == f"{query}-4"))
        return outcome["weights"]["length"]

    # These judgments have no noise, so cross-validation trusts them as far as it can.
    assert length_weight(None) < length_weight(1) == length_weight("cv")


def test_judged_queries_that_match_nothing_teach_nothing():
    queries = {str(n): f"zebra{'x' * n} ?!" if n % 2 else "?" * (n + 1) for n in range(12)}
    qrels = {query: {"0": 1} for query in queries}
    index = Retriever.build(["red apple", "green pear"], queries=queries, qrels=qrels)
    assert index.search("pear")[0].id == "1"


def test_teaching_half_of_the_subjects_leaves_the_others_above_bm25(data):
    task = half_cold(data / "20newsgroups", 10, 7)
    ((train, test),), cold = task.splits, task.cold
    bm25 = Retriever.build(task.documents, method="bm25")
    taught = Retriever.build(task.documents, queries=task.queries, qrels=train)
    before, after = (asked(index, task, test) for index in (bm25, taught))
    assert ndcg(after, test) > ndcg(before, test) + 0.1
    assert ndcg(after, cold) > ndcg(before, cold)
