"""Compressed postings and varints, against the dense matrix that they stand for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from indexer.index import varints
from indexer.index.postings import CompressedPostings


@given(st.lists(st.lists(st.integers(0, 2**31 - 1) | st.integers(0, 300), max_size=6), max_size=5))
def test_varints_give_back_their_numbers(rows):
    values = np.array([value for row in rows for value in row], np.int32)
    data, starts = varints.encode(values, np.cumsum([0, *map(len, rows)]))
    assert len(data) == sum(max(1, -(-int(value).bit_length() // 7)) for value in values)
    found, edges = varints.decode(data, starts[:-1][::-1].copy(), starts[1:][::-1].copy())
    assert [row.tolist() for row in np.split(found, edges[1:])[:-1]] == rows[::-1]


@pytest.mark.parametrize("compiled", [True, False])
@given(seed=st.integers(0, 10_000), passages=st.integers(1, 700))
def test_postings_are_the_columns_of_the_counts(compiled, seed, passages):
    rng = np.random.default_rng(seed)
    density = np.array([1, 0.02, 0.6, 0, 0.3, 0.01, 0])
    dense = (rng.random((passages, 7)) < density) * rng.integers(1, 900, (passages, 7)) / 2
    postings = CompressedPostings.build(sparse.csr_array(dense, dtype=np.float32))

    terms = rng.permutation(np.arange(-1, 7))
    lists = postings.read(terms, compiled)
    for place, term in enumerate(terms):
        column = dense[:, term] * (term >= 0)
        span = slice(*lists.starts[place : place + 2])
        assert lists.rows[span].tolist() == column.nonzero()[0].tolist()
        assert lists.counts[span].tolist() == column[column > 0].tolist()
        assert postings.frequencies(terms)[place] == np.count_nonzero(column)
