import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse

from corpora.errors import InputError
from indexer.metric.constraints import MAX_SIMILAR_PAIRS, Constraints, from_judgments, from_labels
from indexer.metric.labels import membership_of


def drawn(labels):
    return from_labels(membership_of(labels), np.random.default_rng(0))


def test_each_class_gives_a_hundred_pairs_of_each_kind():
    labels = np.repeat([0, 1, 2], [5, 50, 50_000])
    constraints = drawn(labels)
    first, second = labels[constraints.pairs].T
    np.testing.assert_array_equal(first == second, constraints.similar)
    assert np.bincount(first[constraints.similar]).tolist() == [100] * 3
    assert np.bincount(first[~constraints.similar]).tolist() == [100] * 3


@given(st.lists(st.sets(st.sampled_from("abcd"), max_size=2), min_size=3, max_size=20))
def test_similar_rows_share_a_class_and_dissimilar_rows_share_none(labels):
    labelled = [(a, b) for i, a in enumerate(labels) for b in labels[:i] if a and b]
    assume(any(a & b for a, b in labelled) and not all(a & b for a, b in labelled))
    constraints = drawn(labels)
    assert set(constraints.similar) == {True, False}
    for (first, second), similar in zip(constraints.pairs, constraints.similar, strict=True):
        assert first != second
        assert labels[first] and labels[second]
        assert bool(labels[first] & labels[second]) == similar


def test_a_class_of_one_is_only_ever_dissimilar():
    constraints = drawn(["a", "a", "lone"])
    assert 2 not in constraints.pairs[constraints.similar]
    assert 2 in constraints.pairs[~constraints.similar]


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (["a", "a", None], "one class"),
        ([None, None], "no class"),
        (["a", "b", "c"], "has one member"),
        ([["all", "a"], ["all", "b"], ["all", "a"]], "share a class"),
    ],
)
def test_labels_that_teach_nothing_say_why(labels, reason):
    with pytest.raises(InputError, match=reason):
        drawn(labels)


@pytest.mark.parametrize("classes", [5000, 40_000])
def test_thousands_of_classes_give_a_bounded_number_of_pairs(classes):
    constraints = drawn(np.arange(2 * classes) // 2)
    assert len(constraints) == 2 * MAX_SIMILAR_PAIRS


def test_a_negative_is_a_candidate_that_is_not_relevant_even_if_its_judgment_was_not_drawn():
    queries, relevant = np.repeat([100, 101], 20), np.r_[0:20, 10:30]
    constraints = from_judgments(
        queries, relevant, lambda query: np.arange(32), np.random.default_rng(0), limit=16
    )
    judged = set(zip(queries, relevant, strict=True))
    assert constraints.similar.tolist() == [True] * 16 + [False] * 16
    assert [tuple(pair) in judged for pair in constraints.pairs] == constraints.similar.tolist()


def test_a_query_whose_candidates_are_all_relevant_has_no_negative():
    constraints = from_judgments([5, 5], [0, 1], lambda query: [0, 1], np.random.default_rng(0))
    assert constraints.similar.tolist() == [True, True]


def test_constraints_add_up():
    both = Constraints() + Constraints([[0, 1]], [-1]) + Constraints([[1, 2]], [1], [[0, 1, 2]])
    assert (both.pairs.tolist(), both.similar.tolist()) == ([[0, 1], [1, 2]], [False, True])
    assert (both.triplets.tolist(), len(both), len(Constraints())) == ([[0, 1, 2]], 3, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, -1]], [True]), "row -1"),
        (([[0.5, 1]], [True]), "whole row numbers"),
        (([[0, 1], [2]], [True, True]), "2 row numbers"),
        (([[0, 1]], [True, False]), "one value for each"),
        (([[0, 1]], ["no"]), "True or 1"),
        (([], [], [[0, 1]]), r"triplets.*\(n, 3\)"),
    ],
)
def test_malformed_constraints_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Constraints(*arguments)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, ["a", "b"], "b"],
        [{-1}, float("nan"), (-1, 1), 1],
        [[1, 0], [0, 0], [1, 1], [0, 1]],
        np.array([[1, 0, 0], [0, 0, 0], [1, 0, 1], [0, 0, 1]], dtype=bool),
        sparse.coo_matrix([[1, 0], [0, 0], [1, 1], [0, 1]]),
    ],
)
def test_every_form_of_labels_gives_the_same_membership(labels):
    assert membership_of(labels).toarray().tolist() == [[1, 0], [0, 0], [1, 1], [0, 1]]


def test_a_regression_target_is_not_taken_for_classes():
    with pytest.raises(InputError, match=r"0\.25"):
        membership_of([0.25, 1.5])
