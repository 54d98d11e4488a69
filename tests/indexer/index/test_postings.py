"""Postings and stored streams, against the plain arrays that they stand for."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from indexer.index.postings import Postings
from indexer.index.stored_streams import StoredStreams
from retriever import Retriever

TOKENS = 1 << 22  # The highest takes four bytes.


@pytest.fixture(scope="module")
def table():
    with Retriever.build(["word"]).searching() as searcher:
        table = searcher.backend.snapshot.segments[0].streams.table
    return replace(table, token_terms=np.zeros(TOKENS, np.int32), fields=1)


@given(st.lists(st.lists(st.integers(0, TOKENS - 1) | st.integers(0, 300), max_size=6), max_size=5))
def test_stored_streams_give_back_their_tokens(table, rows):
    values = np.array([value for row in rows for value in row], np.int32)
    stored = StoredStreams.build(table.with_stream(values, np.cumsum([0, *map(len, rows)])))
    sizes = [max(1, -(-int(value).bit_length() // 7)) for value in values]
    assert len(stored.arrays["data"]) == sum(sizes)
    read = stored.read(np.arange(len(rows))[::-1].copy())
    assert [row.tolist() for row in np.split(read.tokens, read.starts[1:])[:-1]] == rows[::-1]


@given(seed=st.integers(0, 10_000), passages=st.integers(1, 700))
def test_postings_are_the_columns_of_the_counts(seed, passages):
    rng = np.random.default_rng(seed)
    density = np.array([1, 0.02, 0.6, 0, 0.3, 0.01, 0])
    dense = (rng.random((passages, 7)) < density) * rng.integers(1, 900, (passages, 7)) / 2
    postings = Postings.build(sparse.csr_array(dense, dtype=np.float32))
    for term in range(-1, 7):
        column, (rows, counts) = dense[:, term] * (term >= 0), postings.read([term], passages)
        assert rows.tolist() == column.nonzero()[0].tolist()
        assert counts.tolist() == column[column > 0].tolist()
        assert postings.frequency(term) == np.count_nonzero(column)


def test_only_large_counts_are_rounded_where_there_are_more_than_codes():
    dense = np.arange(1, 5001, dtype=np.float32)[:, None]
    _, counts = Postings.build(sparse.csr_array(dense)).read([0], len(dense))
    assert counts[:500].tolist() == dense[:500, 0].tolist()
    np.testing.assert_allclose(counts, dense[:, 0], rtol=0.02)
