"""The d×k bases, with orthonormal columns, within which a metric is learned.

Each has fewer columns than asked for where the data spans fewer directions; the caller, who
knows whether the rank was the user's choice, says so. Float32 data gives a float32 basis.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from corpora.errors import InputError, UsageError
from indexer.arrays.large_matrices import sparse_product

MAX_DEFAULT_RANK = 256
_OVERSAMPLING = 16
_ITERATIONS = 4


def lsa_basis(X: Any, rank: int, rng: np.random.Generator) -> np.ndarray:
    """The leading right singular vectors of X (rows × d), strongest first; no columns if X is 0.

    Exact where X is no more than about twice `rank` on its shorter side. Otherwise they come
    from a few rounds of randomised subspace iteration.
    """
    _check_rank(rank)
    features = X.shape[1]
    X, used = _compact(X)
    if not len(used):
        return np.zeros((features, 0), dtype=X.dtype)
    wide = X.shape[0] < X.shape[1]
    tall = _transposed(X) if wide else X  # all work is done on the shorter side
    width = rank + _OVERSAMPLING
    if tall.shape[1] <= 2 * width:
        precise = tall.astype(np.float64, copy=False)
        values, vectors = _leading(_dense(precise.T @ precise), rank, X.dtype)
        basis = _orthonormal(precise @ (vectors / np.sqrt(values))) if wide else vectors
    else:
        subspace = _dominant_subspace(tall, width, rng)
        image = _times(tall, subspace)
        values, vectors = _leading(image.T @ image, rank, X.dtype)
        source, mix = (image, vectors / np.sqrt(values)) if wide else (subspace, vectors)
        basis = _orthonormal(source @ mix.astype(X.dtype))
    if len(used) == features:
        return np.ascontiguousarray(basis, dtype=X.dtype)
    whole = np.zeros((features, basis.shape[1]), dtype=X.dtype)
    whole[used] = basis
    return whole


def class_means_basis(X: Any, membership: Any, rank: int, rng: np.random.Generator) -> np.ndarray:
    """An orthonormal basis of class means; `membership` is a sparse rows × classes matrix.

    With c classes, `rank` = c takes each class's mean, a lower rank takes the means of a random
    subset of the classes, and a higher one takes about rank/c cluster means within each class.
    """
    _check_rank(rank)
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    by_class = sparse.csc_array(membership != 0)
    groups = [rows for rows in np.split(by_class.indices, by_class.indptr[1:-1]) if len(rows)]
    if not groups:
        raise InputError("The class-means basis needs labels, and no row has one.")
    if rank < len(groups):
        groups = [groups[i] for i in np.sort(rng.choice(len(groups), rank, replace=False))]
    elif rank > len(groups):
        shares = _share_out(rank, np.array([len(rows) for rows in groups]))
        groups = [
            rows[cluster]
            for rows, share in zip(groups, shares, strict=True)
            for cluster in _clusters(X[rows], share, rng)
        ]
    sizes = np.array([len(rows) for rows in groups])
    weights = np.repeat(1 / sizes, sizes).astype(_precision(X))
    averaging = sparse.csr_array(
        (weights, np.concatenate(groups), np.append(0, sizes.cumsum())),
        shape=(len(groups), X.shape[0]),
    )
    return lsa_basis((_transposed(X) @ averaging.T).T, len(groups), rng)


def _check_rank(rank: int) -> None:
    if rank < 1:
        raise UsageError(f"rank must be at least 1, not {rank}.")


def _precision(X: Any) -> type[np.floating]:
    return np.float32 if X.dtype == np.float32 else np.float64


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _transposed(X: Any) -> Any:
    """Xᵀ, stored by rows: a product then streams over the features, and stays in the cache."""
    return X.T.tocsr() if sparse.issparse(X) else X.T


def _times(X: Any, dense: np.ndarray) -> np.ndarray:
    """A sparse X is stored by rows."""
    is_single = sparse.issparse(X) and X.dtype == dense.dtype == np.float32
    return sparse_product(X, dense) if is_single else X @ dense


def _compact(X: Any) -> tuple[Any, np.ndarray]:
    """X without its empty columns, scaled so that no power of it overflows; and the columns."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=_precision(X))
        peak = np.abs(X.data).max(initial=0)
        present = np.zeros(X.shape[1], dtype=bool)
        present[X.indices] = peak > 0
        if not present.any():
            return X, np.flatnonzero(present)
        used = np.flatnonzero(present)
        columns = (np.cumsum(present, dtype=X.indices.dtype) - 1)[X.indices]
        return sparse.csr_array((X.data / peak, columns, X.indptr), (X.shape[0], len(used))), used
    X = np.asarray(X, dtype=_precision(X))
    used = np.flatnonzero(X.any(axis=0))
    X = X[:, used]
    if X.size:
        X /= max(X.max(), -X.min())
    return X, used


def _dominant_subspace(X: Any, width: int, rng: np.random.Generator) -> np.ndarray:
    """Orthonormal columns that nearly span the leading eigenvectors of XᵀX."""
    subspace = rng.random((X.shape[1], width), dtype=X.dtype)
    subspace -= 0.5
    shift, transposed = 0.0, _transposed(X)
    for iteration in range(_ITERATIONS):
        product = _times(transposed, _times(X, subspace))
        if shift:
            subspace *= shift
            product -= subspace
        gram = product.T @ product
        subspace = product @ _whitening(gram)
        if iteration:
            # Text has a flat spectrum. Taking up to half of the last wanted eigenvalue off all of
            # them keeps the leaders in the lead, and widens the gaps that drive convergence.
            values = np.linalg.eigvalsh(gram.astype(np.float64))
            least = np.sqrt(max(values[0] - np.finfo(X.dtype).eps * values[-1], 0.0))
            shift = max(shift, float(shift + least) / 2)
    return _orthonormal(subspace)


def _whitening(gram: np.ndarray) -> np.ndarray:
    """The triangular W for which YW is orthonormal, given YᵀY: far cheaper than a QR of Y.

    Where the columns of Y depend on each other, those of YW come out short instead.
    """
    precise = gram.astype(np.float64)
    diagonal = np.diag(np.maximum(precise.diagonal(), np.finfo(gram.dtype).tiny))
    ridge = float(np.finfo(gram.dtype).eps)
    while True:
        try:
            return np.linalg.inv(np.linalg.cholesky(precise + ridge * diagonal)).T.astype(
                gram.dtype
            )
        except np.linalg.LinAlgError:
            if ridge > 1:
                raise
            ridge *= 10


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return columns @ _whitening(columns.T @ columns)


def _leading(gram: np.ndarray, rank: int, data: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """At most `rank` eigenpairs, without those that rounding of the data or of `gram` explains."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    noise = max(16 * np.finfo(gram.dtype).eps, (16 * np.finfo(data).eps) ** 2, 1e-13)
    keep = np.flatnonzero(values > noise * values[-1])[::-1][:rank]
    return values[keep], vectors[:, keep]


def _share_out(total: int, sizes: np.ndarray) -> np.ndarray:
    """Deal `total` clusters to the classes in turn, largest first, and at most one a member."""
    shares = np.zeros_like(sizes)
    order = np.argsort(-sizes, kind="stable")
    while len(takers := order[shares[order] < sizes[order]][: total - shares.sum()]):
        shares[takers] += 1
    return shares


def _clusters(X: Any, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each of at most `count` k-means clusters."""
    X, used = _compact(X)
    if count == 1 or not len(used):
        return [np.arange(X.shape[0])]
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if sparse.issparse(X):
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    seed = rng.integers(2**31)
    # Seeding by distance picks outliers in sparse data, and leaves clusters of one.
    means = KMeans(count, init="random", n_init=1, max_iter=30, tol=0, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # duplicates leave fewer clusters
        found = means.fit_predict(X)
    return [np.flatnonzero(found == cluster) for cluster in np.unique(found)]
