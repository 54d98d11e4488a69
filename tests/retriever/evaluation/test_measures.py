import sys

import ir_measures
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.errors import MissingExtraError, UsageError
from retriever.evaluation.measures import ELEVEN_POINTS, Measures

OWN = ["nDCG", "nDCG@3", "nDCG@10", "AP", "AP@5", "P@1", "P@10", "R@4", "RR", "Rprec", "Success@2"]

documents = st.sampled_from([*map(str, range(5, 25)), "a", "B", "é", "東", "😀"])
query_ids = st.sampled_from("pqrs")
grades = st.dictionaries(documents, st.integers(-1, 4), min_size=1)
# Few values, so that many tie; some tie only as 32-bit floats.
scores = st.sampled_from([-2.5, 0.0, 1.0, 1 + 1e-10, 1.001, 7.0, 1e300, 2e300])


@settings(max_examples=300)
@given(
    st.dictionaries(query_ids, grades.filter(lambda g: max(g.values()) >= 0), min_size=1),
    st.dictionaries(query_ids, st.dictionaries(documents, scores, min_size=1)),
)
def test_own_measures_equal_trec_evals_with_ties_gaps_and_grades(qrels, run):
    ours = Measures(OWN).score(run, qrels)
    names = [*OWN, *ELEVEN_POINTS]
    theirs = list(ir_measures.iter_calc(map(ir_measures.parse_measure, names), qrels, run))
    assert len(theirs) == len(names) * len(qrels)
    for query, measure, value in theirs:
        assert ours[str(measure)][list(qrels).index(query)] == pytest.approx(value, abs=1e-9)


def test_own_measures_need_no_extra_and_others_name_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ir_measures", None)
    assert Measures(OWN).score({"q": {"a": 2, "b": 1}}, {"q": {"b": 1}})["RR"] == [0.5]
    with pytest.raises(MissingExtraError, match=r"'Bpref' is not a built-in.*\[evaluate\]"):
        Measures(["Bpref"])


def test_other_measures_are_handed_to_ir_measures():
    qrels = {"q": {"a": 2, "b": 1}, "absent": {"a": 1}, "empty": {"a": 1}}
    run = {"q": {"a": np.float32(3), "b": 2, "x": 1, "y": 0}, "empty": {}}
    scores = Measures(["P(rel=2)@2", "Judged@4", "RR@1"]).score(run, qrels)
    assert scores["P(rel=2)@2"].tolist() == scores["Judged@4"].tolist() == [0.5, 0, 0]
    assert scores["RR@1"].tolist() == [1, 0, 0]


def test_aliases_take_the_usual_name_once():
    assert Measures(["MAP", "AP", "NDCG@10"]).names == ("AP", "nDCG@10")


@pytest.mark.parametrize(
    "name", ["", "best", "P", "P@0", "P@-1", "P@1.5", "AP(x=1)", "nDCG@10,AP", "RR@0", "kNN@0"]
)
def test_a_wrong_measure_is_named(name):
    with pytest.raises(UsageError, match="is not a measure"):
        Measures([name])
