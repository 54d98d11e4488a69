"""How judgments meet queries and runs whose ids are written in another way."""

import pytest

from corpora.supervision.judgments import format_qrels, read_qrels
from retriever import Retriever
from retriever.evaluation import evaluate


@pytest.fixture
def saved(tmp_path):
    def save(qrels):
        (tmp_path / "qrels").write_text(format_qrels(qrels))
        return tmp_path / "qrels"

    return save


def numbered(numbers):
    return {str(number): {f"d{number}": 1} for number in numbers}


@pytest.mark.parametrize(
    ("count", "answered", "expected"),
    [(3, [1, 3, 4], 2 / 3), (50, [1, *range(3, 52)], 49 / 50), (40, range(1, 80, 2), 1 / 2)],
)
def test_a_run_that_lacks_some_queries_scores_as_in_trec_eval(saved, count, answered, expected):
    result = evaluate(qrels=saved(numbered(range(1, count + 1))), runs={"r": numbered(answered)})
    assert result.means["r"]["AP"] == pytest.approx(expected)


def test_queries_are_matched_by_position_only_on_firm_evidence(saved):
    assert list(read_qrels(saved(numbered([1, 2, 3])), dict.fromkeys("134", "text"))) == [*"123"]
    qrels = numbered(range(1, 41))
    run = dict(zip(map(str, range(1, 80, 2)), qrels.values(), strict=True))
    assert evaluate(qrels=saved(qrels), runs={"r": run}).means["r"]["AP"] == 1
    assert read_qrels(saved(qrels), dict.fromkeys(run, "text")) == run


@pytest.mark.parametrize(("topic", "judged"), [("001", "001"), ("001", "1"), ("1", "01")])
def test_a_topics_leading_zeros_do_not_matter(saved, tmp_path, topic, judged):
    topics = tmp_path / "topics"
    topics.write_text(f"<top>\n<num> Number: {topic}\n<title> wing\n</top>\n")
    index, qrels = Retriever.build(["wing", "tail"], method="bm25"), {judged: {"0": 1}}
    for source in (qrels, saved(qrels)):
        result = evaluate(index, queries=topics, qrels=source, runs={"r": {topic: {"0": 1.0}}})
        assert [means["AP"] for means in result.means.values()] == [1, 1, 1]


def test_ids_stay_apart_where_both_spellings_are_in_use():
    result = evaluate(qrels={"1": {"a": 1}, "01": {"b": 1}}, runs={"r": {"01": {"b": 1.0}}})
    assert result.scores["r"]["AP"].tolist() == [0, 1]


def test_a_query_that_is_also_a_document_is_noted_and_can_be_left_out():
    texts = {"claim": "ban zoos now", "reply": "zoos save species", "other": "tax"}
    index = Retriever.build([{"id": id, "text": text} for id, text in texts.items()], method="bm25")
    given = {"queries": {"claim": texts["claim"]}, "qrels": {"claim": {"reply": 1}}}
    given["runs"] = {"r": {"claim": {"claim": 2.0, "reply": 1.0}}}
    result = evaluate(index, **given)
    assert [means["RR"] for means in result.means.values()] == [0.5] * 3
    assert "--ignore-identical-ids: 1 of 1 (claim)" in result.warnings[0]
    result = evaluate(index, **given, measures=["RR"], k=1, ignore_identical_ids=True)
    assert ([means["RR"] for means in result.means.values()], result.warnings) == ([1] * 3, ())


def test_quepids_ratings_score_an_index_with_no_query_file(hdilr, tmp_path, sample):
    (tmp_path / "case.csv").write_text("query,docid,rating\nvat number,billing/vat.md,3\n")
    hdilr("index", sample, "--method", "bm25")
    result = hdilr("evaluate", "--qrels", "case.csv", "-m", "RR", "--csv", "--ignore-identical-ids")
    assert "bm25,RR,1.0" in result.out


def test_a_number_with_a_point_and_a_separate_accent_match_their_plain_forms():
    result = evaluate(qrels={"7.0": {"caf\u00e9.md": 1}}, runs={"r": {"7": {"cafe\u0301.md": 1.0}}})
    assert result.means["r"]["AP"] == 1
