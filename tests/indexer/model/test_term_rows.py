"""Rows in eight bits, against plain matrix products."""

import numpy as np
from scipy import sparse

from indexer.model.term_rows import quantized, rows_at, weighted_sum, weighted_sums
from retriever import Retriever


def test_each_row_is_rounded_by_its_own_size_and_all_products_use_the_same_values():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(50, 16)) * np.logspace(-6, 0, 50)[:, None]).astype(np.float32)
    matrix[7] = 0
    codes, scales = quantized(matrix)
    rounded = rows_at(codes, scales, np.arange(50))
    assert (np.abs(rounded - matrix).max(axis=1) <= np.abs(matrix).max(axis=1) / 253).all()
    weights = sparse.csr_array(rng.random((6, 50), np.float32) * (rng.random((6, 50)) < 0.1))
    expected = weights.toarray() @ rounded
    np.testing.assert_allclose(weighted_sums(codes, scales, weights), expected, atol=1e-6)
    for row in range(6):
        own = weights[[row]]
        found = weighted_sum(codes, scales, own.indices.astype(np.int64), own.data)
        np.testing.assert_allclose(found, expected[row], atol=1e-6)


def test_a_stored_index_ranks_as_in_memory_and_holds_its_first_vocabulary_once(tmp_path):
    texts = [f"word{n % 17} word{n % 5} word{n % 11}" for n in range(80)]
    in_memory, stored = Retriever.build(texts), Retriever.build(texts, tmp_path)
    for index in (in_memory, stored):
        index.add(["word3 zeppelin"])
    assert stored.search("word3 zeppelin") == in_memory.search("word3 zeppelin")
    with stored.store.reading() as (_, _, snapshot):
        assert snapshot.model.spaces[0].basis.dtype == np.int8
        shared = [segment.vocabulary is snapshot.model.vocabulary for segment in snapshot.segments]
    assert shared == [True, False]
