import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from indexer.index.postings import CompressedPostings
from retriever.backends.local import kernels

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(0, 3000), st.integers(1, 40))
def test_the_top_k_matches_its_twin_with_ties_and_negatives(seed, size, depth):
    scores = np.random.default_rng(seed).integers(-20, 1 + seed % 300, size).astype(np.float32)
    np.testing.assert_array_equal(
        kernels.top_k.compiled(scores, depth), kernels.top_k.plain(scores, depth)
    )


@given(SEEDS, st.integers(1, 4))
def test_bm25_matches_its_twin(seed, matching):
    rng = np.random.default_rng(seed)
    rows = [np.sort(rng.choice(2000, rng.integers(1500), replace=False)) for _ in range(4)]
    starts = np.cumsum([0, *map(len, rows)])
    lists = np.concatenate(rows).astype("i4"), rng.integers(1, 9, starts[-1]).astype("f4"), starts
    rest = rng.random(2000, "f4") * 99, rng.random(4, "f4"), tuple(rng.random(2, "f4")), matching
    compiled, plain = np.zeros((2, 2000), np.float32)
    kernels.add_bm25.compiled(compiled, lists, *rest)
    kernels.add_bm25.plain(plain, lists, *rest)
    np.testing.assert_array_equal(compiled, plain)
    assert set(compiled.nonzero()[0]) == set(np.concatenate(rows[:matching]))


@given(SEEDS, st.integers(1, 4))
def test_bm25_from_compressed_postings_matches_reading_them_first(seed, matching):
    rng = np.random.default_rng(seed)
    counts = (rng.random((900, 4)) < [0.9, 0.1, 0.003, 0.5]) * rng.integers(1, 9, (900, 4))
    lengths, terms = rng.random(900, "f4") * 99, rng.permutation(np.arange(-1, 4))
    postings = CompressedPostings.build(sparse.csr_array(counts, dtype="f4"))
    rest = rng.random(5, "f4"), tuple(rng.random(2, "f4")), matching
    compiled, plain = np.zeros((2, 900), np.float32)
    stored = postings.gaps, postings.gap_starts, postings.codes, postings.starts
    kernels.add_compressed_bm25(compiled, *stored, postings.count_values, lengths, terms, *rest)
    kernels.add_bm25.plain(plain, postings.read(terms, False), lengths, *rest)
    np.testing.assert_array_equal(compiled, plain)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_dots_match_their_twin(dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(-127, 127, (40, 37)).astype(dtype)
    arguments = values, rng.random(40, "f4"), rng.permutation(40)[:9], rng.random(37, "f4")
    np.testing.assert_allclose(
        kernels.dots.compiled(*arguments), kernels.dots.plain(*arguments), atol=1e-3
    )


@given(st.lists(st.sets(st.integers(0, 60), max_size=60), min_size=1, max_size=4))
def test_the_rows_holding_all_terms_are_the_intersection(lists):
    edges = np.cumsum([0, *map(len, lists)])
    rows = np.array([row for some in lists for row in sorted(some)], np.uint32)
    for holding_all in kernels.holding_all:
        assert list(holding_all(rows, edges)) == sorted(set.intersection(*lists))


def test_compiling_happens_once_and_says_so_where_the_package_cannot_be_written(tmp_path):
    for package in ("corpora", "indexer", "retriever"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).parents[2] / package, tmp_path / package, ignore=ignored)
    # Unlike permissions, this also stops root.
    (tmp_path / "retriever/backends/local/__pycache__").touch()
    script = (
        "import logging, numpy; from retriever.backends.local import kernels;"
        "logging.basicConfig(level=logging.INFO); ones = numpy.ones(2, 'f4');"
        "print(kernels.dots.compiled(ones[None], ones, numpy.array([0]), ones))"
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
