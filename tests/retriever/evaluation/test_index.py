"""Evaluating an index: baselines, folds, the learning curve and labels."""

import random

import ir_measures
import numpy as np
import pytest

from corpora.errors import InputError, UsageError
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever
from retriever.evaluation import class_queries, evaluate, summary


@pytest.fixture(scope="module")
def index(shop):
    return Retriever.build(shop[0])


@pytest.fixture
def judged(shop):
    return {"queries": shop[1], "qrels": shop[2]}


def test_the_baselines_equal_indexes_built_with_those_methods(shop, index, judged):
    result = evaluate(index, **judged)
    assert (list(result.means), result.baseline) == (["auto", "bm25", "tfidf"], "bm25")
    assert result.warnings == ()
    for method in ("bm25", "tfidf"):
        run = Retriever.build(shop[0], method=method).run(judged["queries"], 100)
        assert result.means[method] == evaluate(qrels=shop[2], runs={"r": run}).means["r"]


def test_a_run_beside_the_index_is_the_baseline_and_keeps_a_name_of_its_own(
    index, judged, tmp_path
):
    (tmp_path / "bm25.run").write_text("q0 Q0 doc%200-1 1 1.0 theirs\n")
    result = evaluate(index, **judged, runs=[tmp_path / "bm25.run"])
    assert (list(result.means), result.baseline) == (
        ["auto", "bm25", "tfidf", "bm25.run"],
        "bm25.run",
    )
    assert result.means["bm25.run"]["RR"] == 1 / 72


def test_scoring_the_queries_that_were_learned_from_is_called_inflated(shop, judged):
    taught = Retriever.build(shop[0], **judged)
    renamed = {
        "queries": {f"x{q}": f" {text.upper()}" for q, text in judged["queries"].items()},
        "qrels": {f"x{q}": grades for q, grades in judged["qrels"].items()},
    }
    (warning,) = evaluate(taught, **renamed).warnings
    assert "inflated: the index learned from 72 of these 72" in warning
    assert evaluate(taught, **judged, folds=2).warnings == ()


def test_a_run_of_taught_queries_is_called_inflated_without_their_text(shop, index, judged):
    half = dict(list(judged["qrels"].items())[:36])
    taught = Retriever.build(shop[0], queries=judged["queries"], qrels=half)
    runs = {"ours": taught.run(judged["queries"]), "other": index.run(judged["queries"])}
    result = evaluate(taught, qrels=judged["qrels"], runs=runs)
    assert list(result.means) == ["ours", "other"]
    (warning,) = result.warnings
    assert "ours are inflated" in warning
    assert "at least 36 of its 72" in warning


def test_the_folds_models_leave_no_notes(index, judged, caplog):
    caplog.clear()
    with caplog.at_level("INFO", "hdilr"):
        evaluate(index, **judged, folds=2)
    assert {record.name for record in caplog.records} == {"hdilr.progress"}


def test_an_id_that_holds_a_percent_code_matches_its_judgment(tmp_path):
    built = Retriever.build([{"id": "a%20b", "text": "wing"}, {"id": "c", "text": "tail"}])
    (tmp_path / "qrels").write_text("q 0 a%20b 1\n")
    result = evaluate(built, queries={"q": "wing"}, qrels=tmp_path / "qrels")
    assert (result.means["auto"]["RR"], result.warnings) == (1, ())


def test_folds_ignore_what_the_index_was_taught_and_leave_it_as_it_was(
    shop, index, judged, tmp_path
):
    def stored():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if not path.name.endswith("-shm")}

    taught = Retriever.build(shop[0], path=tmp_path / "index", **judged)
    before = stored(), taught.run(judged["queries"], 10)
    result = evaluate(taught, **judged, folds=3)
    assert (stored(), taught.run(judged["queries"], 10)) == before
    assert result.means == evaluate(index, **judged, folds=3).means
    assert result.means["auto"]["nDCG@10"] > result.means["auto-untaught"]["nDCG@10"] + 0.3
    assert result.differences["auto"]["nDCG@10"].significant


def test_no_query_is_answered_by_a_model_that_saw_its_text(index, judged, monkeypatch):
    queries = judged["queries"] | {f"copy-{q}": t.upper() for q, t in judged["queries"].items()}
    qrels = judged["qrels"] | {f"copy-{q}": grades for q, grades in judged["qrels"].items()}
    run, answered = Retriever.run, []

    def watched(self, asked, *arguments, **options):
        if seen := {text.casefold() for text in self.model.taught}:
            assert not seen & {text.casefold() for text in asked.values()}
            answered.extend(asked)
        return run(self, asked, *arguments, **options)

    monkeypatch.setattr(Retriever, "run", watched)
    evaluate(index, queries=queries, qrels=qrels, folds=3)
    assert sorted(answered) == sorted(queries)


def test_the_learning_curve_runs_from_untaught_to_the_folds_figure(index, judged):
    result = evaluate(index, **judged, folds=2, learning_curve=True)
    curve = result.learning_curve
    assert [step.judged for step in curve] == [0, 4, 9, 18, 36]
    assert (curve[0].means, curve[-1].means) == (
        result.means["auto-untaught"],
        result.means["auto"],
    )
    assert curve[1].means["nDCG@10"] < curve[-1].means["nDCG@10"]
    assert "likely to pay" in summary.learning_curve(result).note


@pytest.mark.parametrize(("method", "untaught"), [("hdilr", "tfidf"), ("hdlr", "lsa")])
def test_the_papers_methods_start_their_curve_from_their_baseline(shop, judged, method, untaught):
    built = Retriever.build(shop[0], method=method, labels="topic")
    result = evaluate(built, **judged, folds=2, learning_curve=True)
    assert set(result.means) == {method, untaught, "bm25", "tfidf"}
    assert result.learning_curve[0].means == result.means[untaught]


def test_judgments_for_other_documents_or_queries_are_counted_or_refused(index, judged):
    qrels = judged["qrels"] | {"q0": {"gone": 1}, "unasked": {"doc 0-0": 1}}
    warnings = evaluate(index, queries=judged["queries"], qrels=qrels).warnings
    assert [w.rpartition(": ")[2] for w in warnings] == ["1 of 73 (unasked)", "1 of 61 (gone)"]
    with pytest.raises(InputError, match="no relevant document"):
        evaluate(index, queries=judged["queries"], qrels={"q0": {"gone": 1}})


def test_folds_need_enough_queries_and_a_method_that_learns(shop, index, judged):
    with pytest.raises(UsageError, match="there are 72"):
        evaluate(index, **judged, folds=73)
    with pytest.raises(UsageError, match="bm25 learns nothing"):
        evaluate(Retriever.build(shop[0], method="bm25"), **judged, folds=2)


def test_an_engine_that_only_searches_is_scored_alone(index, judged):
    class Published:
        run, info = staticmethod(index.run), staticmethod(index.info)

    assert evaluate(Published(), **judged).means == {
        "auto": evaluate(index, **judged).means["auto"]
    }
    with pytest.raises(UsageError, match="needs a local index"):
        evaluate(Published(), labels="topic")


def test_labels_score_each_document_against_the_other_fold(shop, index):
    result = evaluate(index, labels="topic", measures=["kNN@1", "Rprec"])
    assert list(result.means) == ["auto", "auto-untaught", "bm25", "tfidf"]
    assert result.differences["auto"]["Rprec"].value > 0
    by_id, right = {d["id"]: d for d in shop[0]}, []
    for fold in class_queries.split({d["id"]: (d["topic"],) for d in shop[0]}, "topic", 2):
        half = Retriever.build([by_id[d] for d in fold.kept], method="bm25")
        for query in map(by_id.get, fold.asked):
            hits = half.search(query["text"], k=60)
            nearest = max(hits, key=lambda hit: (np.float32(hit.score), hit.id))
            right.append(by_id[nearest.id]["topic"] == query["topic"])
    assert result.scores["bm25"]["kNN@1"].tolist() == right


def test_random_labels_score_as_chance_does(shop):
    rng = random.Random(0)
    built = Retriever.build([d | {"topic": rng.choice("abcd")} for d in shop[0]], labels="topic")
    assert evaluate(built, labels="topic").means["auto"]["kNN@10"] < 0.4


def test_unlabelled_documents_lone_classes_and_several_labels_are_handled(shop):
    odd = [
        {"id": "none", "text": "s0w1x"},
        {"id": "lone", "text": "s0w2x", "topic": "lone"},
        {"id": "empty", "text": "", "topic": "t0"},
        {"id": "both", "text": "topic0w1x topic1w1x", "topic": ["t0", "t1"]},
    ]
    result = evaluate(Retriever.build([*shop[0], *odd]), labels="topic", measures=["RR"])
    scores = dict(zip(result.queries, result.scores["bm25"]["RR"], strict=True))
    assert [scores.get(d["id"]) for d in odd] == [None, 0, 0, 1]
    assert result.warnings == ("documents with no topic were left out: 1",)


def test_one_class_is_refused(shop):
    with pytest.raises(InputError, match="needs two classes"):
        evaluate(Retriever.build([d | {"topic": "all"} for d in shop[0]]), labels="topic")


def test_a_tied_vote_goes_to_the_nearest_neighbour():
    classes = {"a": ("x",), "b": ("y",), "c": ("y",), "d": ("x",)}
    assert [class_queries.vote(order, classes) for order in ("abcd", "badc", "abc", "")] == [
        *"xyy",
        None,
    ]


def test_a_large_collection_is_sampled_evenly_and_never_finds_itself():
    folds = class_queries.split({str(n): (str(n % 3),) for n in range(9000)}, "topic", 2)
    assert sum(len(fold.asked) for fold in folds) == class_queries.MOST_QUERIES
    for fold in folds:
        assert len(fold.asked) > 900
        assert not set(fold.asked) & set(fold.kept)
        assert np.bincount([int(d) % 3 for d in fold.kept]).tolist() == [1500] * 3


@pytest.mark.parametrize(
    "name", ["cacm", "cisi", "cranfield", "medline", "nfcorpus", "npl", "scifact"]
)
def test_figures_equal_ir_measures_on_public_collections(data, name):
    folder = data / name
    built = Retriever.build(folder, method="bm25")
    queries, qrels = read_queries(folder / "queries.jsonl"), read_qrels(folder / "qrels/test.tsv")
    ours = evaluate(built, queries=queries, qrels=qrels).means["bm25"]
    run = {q: found for q, found in built.run({q: queries[q] for q in qrels}, 100).items() if found}
    theirs = ir_measures.calc_aggregate([ir_measures.parse_measure(m) for m in ours], qrels, run)
    assert ours == pytest.approx({str(m): value for m, value in theirs.items()}, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("cranfield", ("cran.all.1400", "cran.qry", "cranqrel")),
        ("cisi", ("CISI.ALL", "CISI.QRY", "CISI.REL")),
        ("medline", ("MED.ALL", "MED.QRY", "MED.REL")),
    ],
)
def test_classic_collections_score_as_their_converted_forms_do(data, name, files):
    def score(corpus, queries, qrels):
        built = Retriever.build(corpus, method="bm25")
        return evaluate(built, queries=queries, qrels=qrels).means["bm25"]["nDCG@10"]

    converted = score(data / name, data / name / "queries.jsonl", data / name / "qrels/test.tsv")
    original = score(*(data / f"{name}-original" / file for file in files))
    assert original == pytest.approx(converted, abs=0.01)


def test_a_run_with_cranfields_own_query_ids_meets_its_judgments_by_position(data):
    folder = data / "cranfield-original"
    built = Retriever.build(folder / "cran.all.1400", method="bm25")
    run = built.run(read_queries(folder / "cran.qry"))
    direct = evaluate(built, queries=folder / "cran.qry", qrels=folder / "cranqrel")
    assert evaluate(qrels=folder / "cranqrel", runs={"r": run}).means["r"] == direct.means["bm25"]


@pytest.mark.parametrize(
    ("ratio", "used", "words"),
    [(10, True, "Only a part"), (100, False, "would harm searches on new subjects")],
)
def test_teaching_that_harms_new_subjects_is_used_in_part_only_for_a_far_larger_gain(
    shop, monkeypatch, ratio, used, words
):
    """Here every query shares a word, so each is drawn to the answers of all the others."""
    monkeypatch.setattr("retriever.training.validation._GAIN_OVER_HARM", ratio)
    documents, queries, qrels = shop
    alike = {id: text.replace("w0 ", "x ", 1) for id, text in queries.items()}
    outcome = Retriever.build(documents, queries=alike, qrels=qrels).info()["learning"]["queries"]
    assert outcome["cold"]["after"] < outcome["cold"]["bm25"]
    assert (outcome["used"], words in outcome["summary"]) == (used, True)
