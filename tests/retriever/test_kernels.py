import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retriever import Retriever
from retriever.backends.local import factor_kernels, selecting_kernels, term_kernels

SEEDS = st.integers(0, 10_000)
NO_GAINS, NO_WEIGHTS = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)


def assert_twins_agree(twins, *arguments):
    for compiled, plain in zip(twins.compiled(*arguments), twins.plain(*arguments), strict=True):
        np.testing.assert_array_equal(compiled, plain)


def scored_rows(rng, size, lowest):
    """Some of 3,000 rows, with scores that often tie, and hashes that sometimes do."""
    rows = np.sort(rng.choice(3000, size, replace=False))
    scores = rng.integers(lowest, 2 + rng.choice([0, 9, 900, 90_000]), size) / 8
    return rows, scores.astype(np.float32), rng.integers(0, 2**32, 500, np.uint32).repeat(6)


def common_terms(rng):
    if rng.random() < 0.3:
        return NO_GAINS, NO_WEIGHTS
    return rng.integers(0, 8, (3, 3000)).astype("f4") / 8, np.array([0.5, 0, 4], np.float32)


@given(SEEDS, st.integers(0, 3000), st.integers(1, 400), st.booleans())
def test_the_best_places_match_their_twin_with_ties_and_negatives(seed, size, count, by_document):
    rng = np.random.default_rng(seed)
    documents = np.arange(3000 * by_document) // rng.choice([1, 6, 300])
    arguments = *scored_rows(rng, size, -20), documents, count
    compiled, plain = (twin(*arguments).tolist() for twin in selecting_kernels.best_places)
    assert compiled == plain


@given(SEEDS, st.integers(0, 3000), st.integers(1, 400))
def test_the_best_rows_and_those_after_them_match_their_twins(seed, size, count):
    rng = np.random.default_rng(seed)
    (rows, scores, ties), common = scored_rows(rng, size, 1), common_terms(rng)
    assert_twins_agree(selecting_kernels.best_rows, rows, scores, *common, ties, count)
    best = selecting_kernels.best_rows.plain(rows, scores, *common, ties, count)
    others = rng.choice(3000, 50, replace=False)
    assert_twins_agree(selecting_kernels.followed_by, *best, others, rows, scores, *common)


@given(SEEDS, st.integers(1, 4), st.booleans(), st.booleans())
def test_summing_terms_matches_its_twin(seed, matching, saturates, is_filtered):
    rng = np.random.default_rng(seed)
    rows = [np.sort(rng.choice(9000, rng.integers(1500), replace=False)) for _ in range(4)]
    starts = np.cumsum([0, *map(len, rows)])
    lists = np.concatenate(rows).astype("i4"), rng.integers(1, 9, starts[-1]).astype("f4"), starts
    damping, allowed = (
        tuple((rng.random(2) * saturates).tolist()),
        rng.random(9000 * is_filtered) < 0.5,
    )
    arguments = *lists, rng.random(4, "f4"), matching, rng.random(9000, "f4") * 99, damping, allowed
    assert_twins_agree(term_kernels.sum_terms, *arguments)
    held = {row for row in np.concatenate(rows[:matching]) if not is_filtered or allowed[row]}
    assert set(term_kernels.sum_terms.compiled(*arguments)[0]) == held


def test_adding_common_terms_late_changes_no_ranking():
    rng = np.random.default_rng(0)
    words = [str(number) for number in range(300)]
    chances = 0.9 / np.arange(1, 301)
    records = [
        {"id": str(n), "text": " ".join(np.compress(rng.random(300) < chances, words)), "n": n % 3}
        for n in range(11_000)
    ]
    index = Retriever.build(records[:10_500], method="bm25")
    index.add(records[10_500:])
    index.remove(map(str, range(0, 11_000, 50)))
    with index.searching() as searcher:
        assert searcher.backend.snapshot.common_terms.terms[:2] == ["0", "1"]
    plain = Retriever(index.store, compiled=False)
    for text in ("0", "1 0", "0 299", "9 1 40", "8 290 0 5"):
        for options in ({}, {"k": 300}, {"where": {"n": 1}, "count": True}, {"exact": True}):
            found, expected = (each.search(text, **options) for each in (index, plain))
            assert [h.score for h in found] == pytest.approx([h.score for h in expected])
            assert found.total == expected.total
            assert found[0].id == expected[0].id


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_dots_match_their_twin(dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(-127, 127, (40, 37)).astype(dtype)
    arguments = values, rng.random(40, "f4"), rng.permutation(40)[:9], rng.random(37, "f4")
    np.testing.assert_allclose(*(dots(*arguments) for dots in factor_kernels.dots), atol=1e-3)


def test_compiling_happens_once_and_says_so_where_the_package_cannot_be_written(tmp_path):
    for package in ("corpora", "indexer", "retriever"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).parents[2] / package, tmp_path / package, ignore=ignored)
    # Unlike permissions, this also stops root.
    (tmp_path / "retriever/backends/local/__pycache__").touch()
    script = (
        "import logging, numpy; from retriever.backends.local import factor_kernels;"
        "logging.basicConfig(level=logging.INFO); ones = numpy.ones(2, 'f4');"
        "print(factor_kernels.dots.compiled(ones[None], ones, numpy.array([0]), ones))"
    )
    env = {"HOME": str(tmp_path / "home")}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "[2.]\n"
    assert "this happens once" in first.stderr
    assert second.stderr == ""
