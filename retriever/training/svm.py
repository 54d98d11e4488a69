"""Linear support vector machines, one for each class against the rest.

The method is the dual coordinate descent of Hsieh et al. (ICML 2008) for the squared hinge loss.
All the classes are solved in one pass over the rows, and a row may belong to several of them.
"""

import numpy as np
from scipy import sparse

from indexer.compiling import compiled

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
    signs = 2 * (membership != 0).astype(np.int8).toarray() - np.int8(1)
    duals = np.zeros(signs.shape, np.float32)
    weights = np.zeros((features.shape[1], signs.shape[1]), np.float32)
    starts, columns = features.indptr.astype(np.int64), features.indices.astype(np.int32)
    values, ridge = features.data.astype(np.float32), np.float32(0.5 / cost)
    for _ in range(passes):
        _descend(starts, columns, values, signs, ridge, rng.permutation(len(signs)), duals, weights)
    return weights


@compiled(fastmath=True)
def _descend(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    signs: np.ndarray,
    ridge: np.float32,
    order: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Give each row's dual variables their best values in turn, and keep the weights in step."""
    classes = weights.shape[1]
    margins, changes = np.zeros(classes, np.float32), np.zeros(classes, np.float32)
    for row in order:
        margins[:] = 0
        curvature = ridge
        for entry in range(starts[row], starts[row + 1]):
            value, line = values[entry], weights[columns[entry]]
            curvature += value * value
            for label in range(classes):
                margins[label] += value * line[label]
        for label in range(classes):
            sign, old = signs[row, label], duals[row, label]
            new = max(old - (sign * margins[label] - 1 + ridge * old) / curvature, 0)
            duals[row, label], changes[label] = new, sign * (new - old)
        for entry in range(starts[row], starts[row + 1]):
            value, line = values[entry], weights[columns[entry]]
            for label in range(classes):
                line[label] += value * changes[label]
