"""The paper's two metrics as scikit-learn estimators, on sparse or dense matrices."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from corpora.errors import InputError, UsageError
from corpora.notes import log
from indexer.metric.bases import MAX_DEFAULT_RANK, class_means_basis, lsa_basis
from indexer.metric.constraints import Constraints, from_judgments, from_labels, row_numbers
from indexer.metric.labels import membership_of
from indexer.metric.learning import (
    DEFAULT_GAMMA,
    MAX_SWEEPS,
    TOLERANCE,
    choose_gamma,
    learn_metric,
    project,
    squared_norms,
)

_CANDIDATES = 100  # a query's negatives come from this many of its nearest rows
_BATCH = 1 << 22  # distances held at once while neighbours are sought
_MAX_EMBEDDING_BYTES = 1 << 30


class _StructuredMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _identity: ClassVar[bool]

    def __init__(
        self,
        *,
        rank: int | None = None,
        basis: str = "auto",
        gamma: float | str = DEFAULT_GAMMA["hdlr"],
        max_iter: int = MAX_SWEEPS,
        tol: float = TOLERANCE,
        random_state: Any = None,
    ) -> None:
        self.rank = rank
        self.basis = basis
        self.gamma = gamma
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels.

        `y` has an entry for each row of X: a label, a list or set of labels, or None or NaN for
        an unlabelled row. It may also be a 0/1 matrix of shape (n_samples, n_classes).
        """
        X, rng = self._start(X)
        if y is None:
            raise UsageError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Without labels, use fit_pairs, fit_triplets or fit_judgments."
            )
        membership = membership_of(y)
        if membership.shape[0] != X.shape[0]:
            raise InputError(f"X has {X.shape[0]} rows, but y has {membership.shape[0]}.")
        return self._learn(X, X, from_labels(membership, rng), rng, membership)

    def fit_pairs(self, X: Any, pairs: Any, similar: Any) -> Self:
        """Learn from `pairs` (n, 2) of row numbers; `similar` (n,) is true for a must-link."""
        X, rng = self._start(X)
        return self._learn(X, X, Constraints(pairs, similar), rng)

    def fit_triplets(self, X: Any, triplets: Any) -> Self:
        """Learn from `triplets` (n, 3) of row numbers: an anchor, a nearer row, a farther row."""
        X, rng = self._start(X)
        return self._learn(X, X, Constraints(triplets=triplets), rng)

    def fit_judgments(self, X: Any, queries: Any, judgments: Any, grades: Any = None) -> Self:
        """Learn from relevance judgments.

        `queries` is a matrix with the columns of X. Each of `judgments` (n, 2) is a row number
        in `queries` and one in X. If `grades` (n,) is given, only those above 0 are relevant.
        Negatives are drawn from the query's 100 nearest rows that are not relevant to it.
        """
        X, rng = self._start(X)
        queries = self._checked(queries)
        judgments = row_numbers(judgments, "judgments", width=2)
        if grades is not None:
            grades = np.asarray(grades)
            if grades.shape != (len(judgments),) or grades.dtype.kind not in "biuf":
                raise InputError(f"grades needs a number for each of {len(judgments)} judgments.")
            judgments = judgments[grades > 0]
        known = (judgments < (queries.shape[0], X.shape[0])).all(axis=1)
        if not known.any():
            raise InputError(
                f"No judgment calls one of the {X.shape[0]} rows of X relevant "
                f"to one of the {queries.shape[0]} queries."
            )
        if not known.all():
            log.warning("Judgments that name a missing query or row: %d.", np.sum(~known))
        query_rows, relevant_rows = judgments[known].T

        first_query, norms = X.shape[0], squared_norms(X)
        transposed = X.T.tocsr() if sparse.issparse(X) else X.T

        def candidates(row: int) -> np.ndarray:
            products = safe_sparse_dot(queries[[row - first_query]], transposed, dense_output=True)
            wanted = _CANDIDATES + int(np.sum(query_rows == row - first_query))
            return _smallest(norms - 2 * products, wanted)[0]

        constraints = from_judgments(query_rows + first_query, relevant_rows, candidates, rng)
        if sparse.issparse(X):
            stacked = sparse.vstack([X, sparse.csr_array(queries)], format="csr")
        else:
            stacked = np.vstack([X, queries.toarray() if sparse.issparse(queries) else queries])
        return self._learn(X, stacked, constraints, rng)

    def pairwise_distances(self, A: Any, B: Any = None) -> np.ndarray:
        """The squared distance (a − b)ᵀA(a − b) of each row of A to each row of B, or of A."""
        check_is_fitted(self)
        A = self._checked(A)
        if B is not None:
            return _Distances(self, self._checked(B)).to(A)
        distances = _Distances(self, A).to(A)
        np.fill_diagonal(distances, 0)
        return distances

    def kneighbors(self, X: Any = None, n_neighbors: int = 5, return_distance: bool = True) -> Any:
        """The squared distances and row numbers of each row's nearest fitted rows, nearest first.

        Both have shape (n_queries, n_neighbors), or fewer columns if fewer rows were fitted. Ties
        go to the lower row number. Without X, each fitted row is sought among the others.
        """
        check_is_fitted(self)
        _check_count("n_neighbors", n_neighbors)
        fitted = self._fitted_rows
        queries = fitted if X is None else self._checked(X)
        count = min(n_neighbors, fitted.shape[0] - (X is None))
        measure, step = _Distances(self, fitted), max(1, _BATCH // fitted.shape[0])
        distances, rows = [], []
        for start in range(0, queries.shape[0], step):
            batch = measure.to(queries[start : start + step])
            if X is None:
                np.fill_diagonal(batch[:, start:], np.inf)
            rows.append(_smallest(batch, count))
            distances.append(np.take_along_axis(batch, rows[-1], axis=1))
        return (np.vstack(distances), np.vstack(rows)) if return_distance else np.vstack(rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "root_")

    def _check_parameters(self) -> None:
        if self.rank is not None:
            _check_count("rank", self.rank)
        _check_count("max_iter", self.max_iter)
        if not isinstance(self.basis, str) or self.basis not in ("auto", "lsa", "class-means"):
            raise UsageError(f"basis must be 'auto', 'lsa' or 'class-means', not {self.basis!r}.")
        gamma: Any = self.gamma
        if not (0 < float(gamma) < np.inf if isinstance(gamma, Real) else gamma == "cv"):
            raise UsageError(f"gamma must be a finite number above 0 or 'cv', not {gamma!r}.")
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise UsageError(f"tol must be a number, 0 or above, not {self.tol!r}.")

    def _start(self, X: Any) -> tuple[Any, np.random.Generator]:
        self._check_parameters()
        self.__dict__.pop("root_", None)  # a failed fit must not leave the last one half in place
        rng = self.random_state
        if not isinstance(rng, np.random.Generator):
            rng = np.random.default_rng(check_random_state(rng).randint(2**31 - 1))
        return self._checked(X, reset=True), rng

    def _checked(self, X: Any, *, reset: bool = False) -> Any:
        try:
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
            )
        except ValueError as error:
            raise InputError(str(error)) from error
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _learn(
        self,
        X: Any,
        constrained: Any,
        constraints: Constraints,
        rng: np.random.Generator,
        membership: Any = None,
    ) -> Self:
        basis = self._make_basis(X, membership, rng)
        settings: dict[str, Any] = {
            "identity": self._identity,
            "max_sweeps": self.max_iter,
            "tolerance": self.tol,
        }
        # A seed of its own, so that gamma="cv" and the gamma that it chose give the same metric.
        folding = np.random.default_rng(rng.integers(2**63))
        if self.gamma == "cv":
            gamma = choose_gamma(constrained, basis, constraints, rng=folding, **settings)
        else:
            gamma = float(self.gamma)
        solution = learn_metric(constrained, basis, constraints, gamma=gamma, rng=rng, **settings)
        if solution.skipped:
            log.info("Pairs skipped, since the basis cannot tell them apart: %d.", solution.skipped)
        if not solution.converged:
            log.info("The solver stopped at max_iter=%d, before it converged.", self.max_iter)
        self._fitted_rows = X
        self.basis_, self.rank_, self.gamma_ = basis, basis.shape[1], gamma
        self.root_, self.metric_ = solution.root, solution.matrix
        self.n_iter_, self.converged_ = solution.sweeps, solution.converged
        self.n_skipped_ = solution.skipped
        return self

    def _make_basis(self, X: Any, membership: Any, rng: np.random.Generator) -> np.ndarray:
        if membership is not None and self.basis != "lsa":
            rank = self.rank or min(membership.shape[1], MAX_DEFAULT_RANK)
            basis = class_means_basis(X, membership, rank, rng)
        elif self.basis == "class-means":
            raise UsageError("basis='class-means' needs labels; use fit(X, y), or basis='lsa'.")
        else:
            basis = lsa_basis(X, self.rank or MAX_DEFAULT_RANK, rng)
        if not basis.shape[1]:
            raise InputError("The rows that should give the basis are all zero.")
        if self.rank and basis.shape[1] < self.rank:
            log.warning(
                "The rank is lowered from %d to %d, which is all that the data spans.",
                self.rank,
                basis.shape[1],
            )
        return basis


class HDLR(_StructuredMetric):
    """The high-dimensional low-rank metric, A = U M Uᵀ.

    Parameters
    ----------
    rank : the columns of U. By default the number of classes for class means, at most 256, and
        256 for LSA. It is lowered to what the data spans.
    basis : "lsa", "class-means", or "auto" for class means with labels and LSA without.
    gamma : how hard the constraints pull M away from I, or "cv" to cross-validate it.
    max_iter, tol : the solver stops after `max_iter` sweeps, or once a sweep changes the dual
        variables by less than `tol` of their sum.
    random_state : None, an int, a RandomState or a Generator.

    Attributes
    ----------
    basis_ : U, of shape (n_features, rank_), with orthonormal columns.
    metric_, root_ : M and its symmetric square root, of shape (rank_, rank_).
    rank_, gamma_ : the values used.
    n_iter_, converged_, n_skipped_ : sweeps made; whether they met `tol`; pairs left out because
        their rows coincide within the basis.

    Examples
    --------
    >>> X = [[1, 0, 2], [1, 0, 0], [0, 1, 2], [0, 1, 0]]
    >>> HDLR(random_state=0).fit(X, ["a", "a", "b", "b"]).transform(X).shape
    (4, 2)
    """

    _identity = False

    def transform(self, X: Any) -> np.ndarray:
        """Rows of shape (n_samples, rank_) whose Euclidean distances are the learned ones."""
        check_is_fitted(self)
        return project(self._checked(X), self.basis_) @ self.root_

    @property
    def _n_features_out(self) -> int:
        return self.rank_


class HDILR(_StructuredMetric):
    """The high-dimensional identity plus low-rank metric, A = I + U (M − I) Uᵀ.

    It has the attributes and parameters of `HDLR`, a larger default gamma, and one more.

    Parameters
    ----------
    n_neighbors : if set, `transform` gives a sparse graph of that many neighbours, for a step
        with metric="precomputed". Set it when the data is too wide to be made dense.

    Examples
    --------
    >>> X = [[1, 0, 2], [1, 0, 0], [0, 1, 2], [0, 1, 0]]
    >>> metric = HDILR(random_state=0).fit(X, ["a", "a", "b", "b"])
    >>> metric.kneighbors(n_neighbors=1, return_distance=False).ravel()
    array([1, 0, 3, 2])
    """

    _identity = True

    def __init__(
        self,
        *,
        rank: int | None = None,
        basis: str = "auto",
        gamma: float | str = DEFAULT_GAMMA["hdilr"],
        max_iter: int = MAX_SWEEPS,
        tol: float = TOLERANCE,
        random_state: Any = None,
        n_neighbors: int | None = None,
    ) -> None:
        super().__init__(
            rank=rank,
            basis=basis,
            gamma=gamma,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
        )
        self.n_neighbors = n_neighbors

    def transform(self, X: Any) -> Any:
        """The learned metric, exactly, in a form that the next step of a pipeline can use.

        Without `n_neighbors`: dense rows A^½ x, as wide as X, whose Euclidean distances are the
        learned ones. A has full rank, so nothing narrower has them. Sparse input that would
        take more than 1 GiB in this form is refused.

        With `n_neighbors`: a sparse (n_samples, n_fitted_rows) graph of the distances, not
        squared, to the nearest fitted rows. As in scikit-learn's KNeighborsTransformer, each row
        has one neighbour to spare, since a fitted row is its own nearest.
        """
        check_is_fitted(self)
        if self.n_neighbors is not None:
            distances, rows = self.kneighbors(X, self.n_neighbors + 1)
            starts = np.arange(0, rows.size + 1, rows.shape[1])
            shape = (len(rows), self._fitted_rows.shape[0])
            return sparse.csr_matrix((np.sqrt(distances).ravel(), rows.ravel(), starts), shape)
        X = self._checked(X)
        size = 8 * X.shape[0] * X.shape[1]
        if sparse.issparse(X) and size > _MAX_EMBEDDING_BYTES:
            raise UsageError(
                f"HDILR.transform would make {X.shape[0]:,} sparse rows of {X.shape[1]:,} features "
                f"dense, which takes {size / 2**30:,.1f} GiB; the limit is 1 GiB. Use "
                "HDILR(n_neighbors=...) before a step with metric='precomputed', or HDLR."
            )
        change = project(X, self.basis_) @ (self.root_ - np.eye(self.rank_))
        return X + change @ self.basis_.T

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_neighbors is not None:
            _check_count("n_neighbors", self.n_neighbors)

    @property
    def _n_features_out(self) -> int:
        return self._fitted_rows.shape[1 if self.n_neighbors is None else 0]


class _Distances:
    """Squared distances to a fixed set of rows, as xᵀAx + yᵀAy − 2xᵀAy."""

    def __init__(self, metric: _StructuredMetric, rows: Any) -> None:
        self.basis, self.identity = metric.basis_, metric._identity
        self.core = metric.metric_ - self.identity * np.eye(metric.rank_)
        # Far from the origin, the three terms would cancel each other's digits.
        self.centre = None if sparse.issparse(rows) else rows.mean(axis=0, dtype=np.float64)
        rows, self.factors, self.norms = self._parts(rows)
        if self.identity:
            self.transposed = rows.T.tocsr() if sparse.issparse(rows) else rows.T

    def to(self, rows: Any) -> np.ndarray:
        rows, factors, norms = self._parts(rows)
        distances = factors @ self.core @ self.factors.T
        if self.identity:
            distances += safe_sparse_dot(rows, self.transposed, dense_output=True)
        distances *= -2
        distances += norms[:, None]
        distances += self.norms
        return np.maximum(distances, 0, out=distances)

    def _parts(self, rows: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        rows = rows.astype(np.float64, copy=False)
        if self.centre is not None:
            rows = rows - self.centre
        factors = project(rows, self.basis)
        norms = np.einsum("ij,ij->i", factors @ self.core, factors)
        return rows, factors, norms + squared_norms(rows) if self.identity else norms


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` smallest values, in order; ties go to the lower column."""
    count = min(count, values.shape[1])
    chosen = np.empty((len(values), count), dtype=np.int64)
    for row, found in zip(values, chosen, strict=True):
        within = np.flatnonzero(row <= np.partition(row, count - 1)[count - 1])
        found[:] = within[np.argsort(row[within], kind="stable")[:count]]
    return chosen


def _check_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise UsageError(f"{name} must be a whole number, 1 or above, not {value!r}.")
