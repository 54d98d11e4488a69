"""Evaluating run files, with no index."""

import subprocess
import sys
from pathlib import Path

import pytest

from corpora.errors import InputError, UsageError
from retriever.evaluation import evaluate

QRELS = {"1": {"a": 2, "b": 1, "c": 0}, "2": {"c": 1}, "3": {"a": 1}}
OLD = {"1": {"c": 3, "a": 2}, "2": {"c": 1}, "3": {"b": 2, "a": 1}}
NEW = {"1": {"a": 3, "b": 2}, "2": {"a": 3, "b": 2, "c": 1}, "3": {"b": 2, "a": 1}}


def write_run(path, run):
    path.parent.mkdir(exist_ok=True)
    lines = (f"{q} Q0 {d} 1 {s} tag\n" for q, results in run.items() for d, s in results.items())
    path.write_text("".join(lines))
    return path


def test_the_first_run_is_the_baseline_and_changes_are_sorted():
    result = evaluate(qrels=QRELS, runs={"old": OLD, "new": NEW}, measures=["RR"])
    assert (result.baseline, result.warnings) == ("old", ())
    difference = result.differences["new"]["RR"]
    assert difference.value == pytest.approx((1 / 2 - 2 / 3) / 3)
    assert (difference.better, difference.worse, difference.significant) == (1, 1, False)
    assert result.changes("new") == [("1", "", 0.5, 1), ("2", "", 1, 1 / 3)]


def test_more_comparisons_raise_the_p_value():
    runs = {"old": {q: {"x": 2, "y": 1} for q in "123"}, "new": NEW}
    alone = evaluate(qrels=QRELS, runs=runs, measures=["RR"])
    among = evaluate(qrels=QRELS, runs=runs | {"copy": NEW}, measures=["RR"])
    assert among.differences["new"]["RR"].p == 2 * alone.differences["new"]["RR"].p


def test_a_judged_query_missing_from_the_run_scores_zero_and_is_reported(caplog):
    result = evaluate(qrels=QRELS, runs={"part": {"2": {"c": 1}}})
    assert result.means["part"]["RR"] == pytest.approx(1 / 3)
    assert result.warnings == ("part lacks judged queries, which score 0: 2 of 3 (1, 3)",)
    assert result.warnings[0] in caplog.text


def test_ties_go_to_the_higher_id_whatever_the_files_order(tmp_path):
    run = write_run(tmp_path / "tied.run", {"q": {"10": 1, "2": 1, "9": 1}})
    assert evaluate(qrels={"q": {"10": 1}}, runs=[run]).means["tied"]["RR"] == 1 / 3


def test_ids_with_spaces_tie_as_they_are_written_in_the_file(tmp_path):
    run = write_run(tmp_path / "tied.run", {"q": {"a%20b": 1, "a#": 1}})
    assert evaluate(qrels={"q": {"a b": 1}}, runs=[run]).means["tied"]["RR"] == 1


def test_qrels_as_trec_beir_or_csv_give_the_same_figures(tmp_path):
    rows = [(q, d, g) for q, grades in QRELS.items() for d, g in grades.items()]
    forms = {
        "qrels.txt": "".join(f"{q} 0 {d} {g}\n" for q, d, g in rows),
        "test.tsv": "query-id\tcorpus-id\tscore\n"
        + "".join(f"{q}\t{d}\t{g}\n" for q, d, g in rows),
        "sheet.csv": "query_id,doc_id,grade\n" + "".join(f"{q},{d},{g}\n" for q, d, g in rows),
    }
    expected = evaluate(qrels=QRELS, runs={"new": NEW}).means
    for name, text in forms.items():
        (tmp_path / name).write_text(text)
        assert evaluate(qrels=tmp_path / name, runs={"new": NEW}).means == expected


@pytest.mark.parametrize("line", ["2 Q0 c 1", "2 Q0 c 1 high t", "2 Q0 c 1 nan t", "1 Q0 a 2 1 t"])
def test_a_malformed_run_line_is_named(tmp_path, line):
    (tmp_path / "bad.run").write_text(f"1 Q0 a 1 2.0 t\n{line}\n")
    with pytest.raises(InputError, match=r"bad\.run, line 2"):
        evaluate(qrels=QRELS, runs=[tmp_path / "bad.run"])


@pytest.mark.parametrize("line", ["2 0 c", "2 0 c high", "2 0 c 1 1", "2 0 c 0.5"])
def test_a_malformed_qrels_line_is_named(tmp_path, line):
    (tmp_path / "bad.qrels").write_text(f"1 0 a 1\n{line}\n")
    with pytest.raises(InputError, match=r"bad\.qrels, line 2"):
        evaluate(qrels=tmp_path / "bad.qrels", runs={"new": NEW})


def test_runs_whose_files_share_a_name_are_all_kept(tmp_path):
    paths = [write_run(tmp_path / name, OLD) for name in ("a/x.run", "b/x.run", "x.txt", "y.run")]
    assert list(evaluate(qrels=QRELS, runs=paths).means) == [*map(str, paths[:2]), "x.txt", "y"]


def test_runs_of_unlike_depth_are_reported_and_k_evens_them():
    runs = {"shallow": {"q": {"a": 2}}, "deep": {"q": {"a": 2, "b": 1}}}
    call = {"qrels": {"q": {"a": 1, "b": 1}}, "runs": runs, "measures": ["AP"]}
    assert "-k 1 compares them" in evaluate(**call).warnings[0]
    even = evaluate(**call, k=1)
    assert (even.means["deep"], even.warnings) == (even.means["shallow"], ())


def test_counts_are_summed_as_in_ir_measures():
    result = evaluate(qrels=QRELS, runs={"old": OLD, "new": NEW}, measures=["NumRet"])
    assert [means["NumRet"] for means in result.means.values()] == [5, 7]
    assert result.differences["new"]["NumRet"].value == 2


def test_ids_that_are_numbers_match_their_text():
    assert evaluate(qrels={1: {7: 1}}, runs={"r": {"1": {"7": 1.0}}}).means["r"]["AP"] == 1


@pytest.mark.parametrize(
    ("call", "warning"),
    [
        ({"qrels": QRELS | {"3": {"a": 0, "b": -1}}}, "no document is relevant: 1 of 3 (3)"),
        ({"runs": {"r": {q: {"doc-a": 1} for q in "123"}}}, "the judgments' document ids"),
        ({"runs": {"r": {q: {"a": 1} for q in "124"}}}, "number their queries differently"),
        ({"k": 5}, "measures at 100 see only the first 5"),
    ],
)
def test_what_could_mislead_is_reported(call, warning):
    assert warning in evaluate(**{"qrels": QRELS, "runs": {"new": NEW}} | call).warnings[-1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ({"runs": {"r": {"q1": {"a": 1}}}}, InputError, r"no query of r \(such as q1\)"),
        ({"runs": {"r": {"1": {"a": float("nan")}}}}, InputError, "not a number"),
        ({"runs": {"r": {"1": ["a"]}}}, InputError, "must map each document"),
        ({"qrels": {"1": {"a": 0}}}, InputError, "no grade is above 0"),
        ({"qrels": {"1": {"a": "1"}}}, InputError, "not a whole number"),
        ({"qrels": None}, UsageError, "give --qrels"),
        ({"runs": []}, UsageError, "give --qrels"),
        ({"baseline": "bm25"}, UsageError, "none of the systems: new"),
        ({"measures": []}, UsageError, "no measure"),
        ({"measures": ["kNN@10"]}, UsageError, "needs classes"),
        ({"k": 0}, UsageError, "at least 1"),
        ({"folds": 1}, UsageError, "at least 2"),
        ({"folds": 2}, UsageError, "needs the queries' text"),
        ({"folds": 2, "queries": {"1": "a"}}, UsageError, "needs a local index"),
        ({"labels": "topic"}, UsageError, "cannot go with"),
    ],
)
def test_a_call_that_can_give_no_true_figure_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        evaluate(**{"qrels": QRELS, "runs": {"new": NEW}} | call)


def test_importing_the_package_loads_none_of_its_modules():
    script = (
        "import sys, retriever.evaluation; print([m for m in sys.modules if 'evaluation.' in m])"
    )
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root).strip() == b"[]"
