import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from indexer.model import neighbours


def rows(size=60, terms=80):
    matrix = sparse.random_array((size, terms), density=0.1, rng=0, dtype=np.float32)
    return sparse.csr_array(normalize(matrix))


def largest(dense, most):
    least = np.sort(dense, axis=1)[:, [-most]]
    return np.where(dense >= least, dense, 0)


def test_a_small_collection_gets_its_true_neighbours():
    tfidf = rows()
    cosines = (tfidf @ tfidf.T).toarray()
    np.fill_diagonal(cosines, 0)
    found = neighbours.nearest_neighbours(tfidf).toarray()
    np.testing.assert_allclose(found, largest(cosines, 5), atol=1e-6)


def test_with_less_work_only_the_heaviest_entries_are_followed(monkeypatch):
    monkeypatch.setattr(neighbours, "_WORK", 0)
    monkeypatch.setattr(neighbours, "_LEAST_WORK", 16)  # 2 terms a row, and 8 rows a term
    tfidf = rows(200, 40)
    cosines = largest(tfidf.toarray(), 2) @ largest(tfidf.toarray().T, 8)
    np.fill_diagonal(cosines, 0)
    found = neighbours.nearest_neighbours(tfidf).toarray()
    np.testing.assert_allclose(found, largest(cosines, 5), atol=1e-6)
