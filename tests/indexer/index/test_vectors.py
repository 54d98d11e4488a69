import numpy as np
import pytest

from indexer.index.vectors import Factors
from indexer.model.weighting import unit

ROWS = 20_000


@pytest.fixture(scope="module", params=[64, 63], ids=["even width", "odd width"])
def factors(request):
    rows = unit(np.random.default_rng(0).normal(size=(ROWS, request.param)).astype(np.float32))
    return Factors.build([rows], rows.shape, compress=True, unit=True)


@pytest.mark.parametrize(("passing", "least_share"), [(1, 1.0), (0.5, 1.0), (0.02, 0.0)])
def test_compressed_factors_find_what_brute_force_does(factors, passing, least_share):
    rng = np.random.default_rng(1)
    allowed = rng.random(ROWS) < passing
    missed = 0
    for vector in rng.normal(size=(20, factors.values.shape[1])).astype(np.float32):
        found, _ = factors.nearest(vector, 100, None if passing == 1 else allowed, least_share)
        found = found[found >= 0]
        scores = np.where(allowed, factors.rows(np.arange(ROWS)) @ vector, -np.inf)
        assert allowed[found].all()
        missed += len(set(np.argsort(-scores)[:5]) - set(found))
    assert missed <= 2
