"""Linear support vector machines, one for each class against the rest.

The method is the dual coordinate descent of Hsieh et al. (ICML 2008) for the squared hinge loss.
All the classes are solved in one pass over the rows, and a row may belong to several of them.
"""

import numpy as np
from scipy import sparse

from indexer.metric.sweeps import descend

PASSES = 12


def train_svms(
    features: sparse.csr_array,
    membership: sparse.csr_array,
    cost: float,
    rng: np.random.Generator,
    passes: int = PASSES,
) -> np.ndarray:
    """Weights of shape (features, classes), whose product with a row gives its margins.

    For each class, they minimise ½‖w‖² + cost · Σ max(0, 1 − y w·x)².
    """
    signs = 2 * (membership != 0).astype(np.int8).toarray(order="C") - np.int8(1)
    duals = np.zeros(signs.shape, np.float32)
    weights = np.zeros((features.shape[1], signs.shape[1]), np.float32)
    starts, columns = features.indptr.astype(np.int64), features.indices.astype(np.int32)
    matrix = starts, columns, features.data.astype(np.float32)
    for _ in range(passes):
        descend(matrix, signs, 0.5 / cost, rng.permutation(len(signs)), duals, weights)
    return weights
