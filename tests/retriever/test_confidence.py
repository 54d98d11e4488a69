import json
import math
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from corpora.supervision.queries import read_queries
from indexer.model.presets import CONFIDENCE_WEIGHTS, PRESETS
from retriever import Retriever, SavedModel, UsageError
from tests.releases import unpacked

ON_TOPIC = ["how do I reset my password?", "refund to my card", "my parcel is late"]
OFF_TOPIC = [
    "how do I change a flat tyre on a tractor",
    "what time does the moon rise in Lisbon",
    "who holds the world record in the marathon",
]


@pytest.fixture(scope="module")
def index(sample):
    return Retriever.build(sample)


def best(index, text, **options):
    hits = index.search(text, **options)
    return hits[0].confidence if hits else 0.0


def assert_tells_topics_apart(index):
    assert any(index.search(text) for text in OFF_TOPIC)
    assert max(best(index, text) for text in OFF_TOPIC) < 0.3
    assert min(best(index, text) for text in ON_TOPIC) > 0.3


@pytest.mark.parametrize("method", PRESETS)
def test_every_method_is_surer_of_its_own_subject(sample, method):
    labels = "folder" if PRESETS[method].supervision == "required" else None
    assert_tells_topics_apart(Retriever.build(sample, method=method, labels=labels))


@pytest.mark.parametrize("case", ["labelled", "taught", "bm25", "hdilr"])
def test_an_index_of_the_first_release_gives_it_without_learning_again(case, tmp_path):
    with Retriever.open(unpacked(1, case, tmp_path) / "index") as old:
        assert_tells_topics_apart(old)


def test_it_is_the_logistic_function_of_the_evidence():
    index = Retriever.build(["red fox", "red hen", "blue whale", "green frog"], method="bm25")
    highest, red, fox = (math.log(5 / (holders + 0.5)) for holders in (0, 2, 1))
    bm25 = (red + fox) / (1 + 1.5)
    evidence = {
        "constant": 1,
        "length": math.log(3),
        "unknown words": 1 / 3,
        "common words": 1 - (red + fox + highest) / 3 / highest,
        "share": math.log(0.02 + bm25 / (red + fox + highest)),
        "amount": math.log(1 + bm25 / highest),
    }
    log_odds = sum(CONFIDENCE_WEIGHTS["bm25"][name] * value for name, value in evidence.items())
    assert best(index, "red fox zeppelin") == pytest.approx(1 / (1 + math.exp(-log_odds)), rel=1e-4)


def test_the_default_method_reads_which_words_a_hit_holds_and_where():
    index = Retriever.build(["red fox", "red hen", "blue whale", "green frog"])
    highest, red, fox = (math.log(5 / (holders + 0.5)) for holders in (0, 2, 1))
    evidence = {
        "constant": 1,
        "length": math.log(3),
        "unknown words": 0,
        "share": math.log(0.02 + 1 / (1 + 1.2)),
        "held": math.log(1 + (red + fox) / highest),
        "places": math.log(1 + 0.7 + 1),  # It starts with the query, and has it as a phrase.
    }
    log_odds = sum(CONFIDENCE_WEIGHTS["words"][name] * value for name, value in evidence.items())
    assert best(index, "red fox") == pytest.approx(1 / (1 + math.exp(-log_odds)), rel=1e-4)


def test_it_falls_when_the_answer_is_removed(sample):
    index = Retriever.build(sample)
    for text in ON_TOPIC:
        (answer,) = index.search(text, 1)
        index.remove([answer.id])
        assert best(index, text) < answer.confidence


def test_a_reranker_raises_or_lowers_it_but_only_so_far(sample):
    def by(score):
        index = Retriever.build(sample, reranker=lambda _, texts: [score] * len(texts))
        return best(index, ON_TOPIC[0])

    assert 0 < by(-1000) == by(-12) < by(-3) < by(8) < by(1000) < 1


def test_a_correction_and_an_unknown_word_each_lower_it(index):
    sure = best(index, "reset my password")
    assert 0.5 < best(index, "reset my pasword") < sure
    assert best(index, "reset my password zeppelin") < sure


def test_it_never_rises_and_a_threshold_cuts_the_same_hits_from_every_page(topics):
    index, text = Retriever.build(topics(each=20).documents), "s0w1 s0w2 d3w4"
    hits = index.search(text, 200)
    confidences = [hit.confidence for hit in hits]
    assert len(hits) > index.model.config.last_stage_depth
    assert confidences == sorted(confidences, reverse=True)
    assert 0 <= confidences[-1] < confidences[0] <= 1

    least = confidences[12]
    kept = [hit for hit in hits if hit.confidence >= least]
    pages = [index.search(text, 7, offset=n, min_confidence=least) for n in range(0, 210, 7)]
    assert [hit for page in pages for hit in page] == kept != hits
    assert f"there are {len(kept)}." in pages[-1].note
    assert index.search_many([text], 200, min_confidence=least) == [kept]
    assert list(index.run({"q": text}, 200, min_confidence=least)["q"]) == [hit.id for hit in kept]


def test_the_note_says_why_every_hit_was_dropped(index):
    alone = index.search(OFF_TOPIC[0], min_confidence=0.5)
    (among_many,) = index.search_many(OFF_TOPIC[:1], min_confidence=0.5)
    assert alone == among_many == []
    assert "below the minimum of 0.5" in alone.note and alone.note == among_many.note
    assert "No document holds" in index.search("zeppelin", min_confidence=0.5).note


def test_a_filter_does_not_make_the_best_of_the_rest_look_sure(index):
    assert best(index, "reset my password", where={"folder": "billing"}) < 0.3


def test_pins_and_verdicts_are_certain(sample):
    index, text = Retriever.build(sample), OFF_TOPIC[0]
    index.pin(text, "billing/vat.md")
    assert [(h.id, h.confidence) for h in index.search(text, min_confidence=1)] == [
        ("billing/vat.md", 1)
    ]
    text, wrong = "refund to my card", index.search("refund to my card")[0].id
    index.add_feedback(text, "hardware/wifi.md", True)
    index.add_feedback(text, wrong, False)
    index.learn()
    confidences = {hit.id: hit.confidence for hit in index.search(text, 100)}
    assert (confidences["hardware/wifi.md"], confidences[wrong]) == (1, 0)
    assert any(0 < confidence < 1 for confidence in confidences.values())


def test_an_answer_to_a_like_query_is_sure_without_its_words(topics):
    made = topics()
    taught = Retriever.build(made.documents, queries=made.queries, qrels=made.qrels)
    text = " ".join(word for word in made.queries["q3-0"].split() if word.startswith("q"))
    assert best(taught, text, typos=False) > 0.5


def test_browsing_is_certain_and_a_sort_takes_no_threshold(index):
    listed = index.search("", where={"folder": "billing"}, sort="folder", min_confidence=0.9)
    assert {hit.confidence for hit in listed} == {1}
    with pytest.raises(UsageError, match="leave out the sort"):
        index.search("card", sort="folder", min_confidence=0.5)


def test_reranking_judges_a_candidate_by_itself(index, tmp_path):
    index.save_model(tmp_path / "model")
    good, poor = {"text": "To reset your password, open the settings."}, "The moon is in the sky."
    for ranker in (index, SavedModel.load(tmp_path / "model")):
        first, second = ranker.rerank("reset my password", [poor, good])
        assert first.confidence > 0.5 > second.confidence
        assert ranker.rerank("reset my password", [good])[0].confidence == pytest.approx(
            first.confidence
        )
        assert ranker.rerank("reset my password", [poor, good], min_confidence=0.5) == [first]
        assert ranker.rerank("reset my password", [poor], min_confidence=0.5) == []


@pytest.mark.parametrize("shared", [0, 2])
def test_an_encoders_cosine_counts_above_what_is_usual(shared):
    """With a `shared` direction of 2, any two of the vectors have a cosine of 0.8."""
    axes = np.hstack([np.eye(9), np.full((9, 1), shared)])
    texts = [f"report about w{n}" for n in range(8)]
    index = Retriever.build(texts, vectors=axes[:8])
    assert best(index, "w3 zeppelin airship", vector=axes[8]) < 0.3
    assert best(index, "w3 zeppelin airship", vector=axes[3]) > 0.8


def test_an_encoder_that_knows_nothing_does_not_overrule_the_words(index, sample):
    def noise(texts):
        return [np.random.default_rng(list(text.encode())).normal(size=256) for text in texts]

    blind = Retriever.build(sample, encoder=noise)
    assert_tells_topics_apart(blind)
    for text in ON_TOPIC:
        chance = best(index, text)
        assert best(blind, text) >= chance / (chance + (1 - chance) * math.e) - 1e-6


@pytest.mark.parametrize("least", [-0.1, 30, math.nan, "0.5", True])
def test_a_threshold_outside_0_to_1_is_refused(index, least):
    with pytest.raises(UsageError, match="from 0 to 1"):
        index.search("card", min_confidence=least)
    with pytest.raises(UsageError, match="from 0 to 1"):
        index.rerank("card", [], min_confidence=least)


def test_the_commands_take_a_threshold(hdilr, sample):
    hdilr("index", sample)
    least = "--min-confidence", 0.5
    hits = json.loads(hdilr("query", ON_TOPIC[0], "--json", *least).out)
    assert hits and all(hit["confidence"] >= 0.5 for hit in hits)
    assert "below the minimum of 0.5" in hdilr("query", OFF_TOPIC[0], *least).err

    Path("queries.tsv").write_text(f"on\t{ON_TOPIC[0]}\noff\t{OFF_TOPIC[0]}\n")
    Path("whole.run").write_text(hdilr("batch", "queries.tsv").out + "on Q0 gone 99 -9 other\n")
    for command in (["batch"], ["rerank", "whole.run", "--queries"]):
        lines = hdilr(*command, "queries.tsv", *least).out.splitlines()
        assert [line.split()[:3:2] for line in lines] == [["on", hit["id"]] for hit in hits]


def test_a_public_collection_tells_its_queries_from_anothers(data):
    index = Retriever.build(data / "medline" / "corpus.jsonl.gz")
    own, other = (read_queries(data / name / "queries.jsonl") for name in ("medline", "cacm"))
    confidences = [best(index, text) for text in (*own.values(), *other.values())]
    assert roc_auc_score([1] * len(own) + [0] * len(other), confidences) > 0.9
