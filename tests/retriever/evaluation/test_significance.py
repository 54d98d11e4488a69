import numpy as np
import pytest
from scipy import stats

from retriever.evaluation.results import Difference, holm, paired


@pytest.mark.parametrize("count", [2, 10, 500])
def test_the_test_and_interval_equal_scipys(count):
    ours, theirs = np.random.default_rng(count).random((2, count))
    expected = stats.ttest_rel(ours, theirs)
    found = paired(ours, theirs)
    assert found.p == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert (found.better, found.worse) == ((ours > theirs).sum(), (ours < theirs).sum())


def test_rounding_noise_is_no_difference():
    assert paired(np.full(50, 0.1 + 0.2), np.full(50, 0.3)) == (0, 0, 0, 1, 0, 0)


def test_few_queries_prove_nothing():
    assert paired(np.ones(1), np.zeros(1)) == (1, None, None, None, 1, 0)
    assert paired(np.ones(3), np.zeros(3)).p == stats.binomtest(3, 3).pvalue


def test_holm_steps_down_and_never_reorders():
    raw = [Difference(0, 0, 0, p, 0, 0) for p in (0.01, 0.04, None, 0.03, 0.005, 0.9)]
    assert [d.p for d in holm(raw)] == pytest.approx([0.04, 0.09, None, 0.09, 0.025, 0.9])


def test_ten_comparisons_of_equal_systems_give_a_finding_one_time_in_twenty():
    tables = np.random.default_rng(0).beta(0.5, 0.8, size=(600, 10, 2, 50))
    raw = [[paired(*pair) for pair in table] for table in tables]
    assert np.mean([any(d.significant for d in table) for table in raw]) > 0.3
    assert 0.02 < np.mean([any(d.significant for d in holm(table)) for table in raw]) < 0.075
