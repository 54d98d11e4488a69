"""The inner loops of the two solvers that improve one dual variable at a time: ITML and the SVM."""

import cython
import numpy as np
from cython.cimports.indexer.arrays.pointers import (
    f32,
    f32s,
    f64,
    f64s,
    i8s,
    i32s,
    i64,
    i64s,
    p_f64,
)

_MAX_UNBLOCKED_RANK = 32  # above this, matrix products repay their overhead
_BLOCK = 32


@cython.final
@cython.cclass
class Projections:
    """Bregman projections of M onto the constraint of each row of Z. They change M in place."""

    M: np.ndarray
    Z: np.ndarray
    duals = cython.declare(object, visibility="readonly")
    _kept: object  # the arrays that the pointers below lead into
    _signs: p_f64
    _inverse_bounds: p_f64
    _duals: p_f64
    _gamma: f64
    _change: f64

    def __init__(
        self, M: np.ndarray, Z: np.ndarray, similar: np.ndarray, bounds: np.ndarray, gamma: f64
    ) -> None:
        self.M, self.Z, self.duals, self._gamma = M, Z, np.zeros(len(Z)), gamma
        self._kept = signs, inverse_bounds = np.where(similar, 1.0, -1.0), 1 / bounds
        self._signs, self._inverse_bounds = f64s(signs), f64s(inverse_bounds)
        self._duals = f64s(self.duals)

    def sweep(self) -> float:
        """Visit every row in turn. Returns how far the duals moved in all."""
        self._change = 0
        if len(self.M) <= _MAX_UNBLOCKED_RANK:
            self._one_at_a_time(self.M, self.Z)
        else:
            self._in_blocks(self.M, self.Z)
        return self._change

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _step(self, i: i64, p: f64) -> f64:
        """Move the dual of row i, which now measures p. Then M must gain this times Mz (Mz)ᵀ."""
        delta, gamma = self._signs[i], self._gamma
        eta = min(self._duals[i], delta * gamma / (gamma + 1) * (1 / p - self._inverse_bounds[i]))
        if p <= 0 or eta == 0:
            return 0
        self._duals[i] -= eta
        self._change += abs(eta)
        self._inverse_bounds[i] += delta * eta / gamma
        return delta * eta / (1 - delta * eta * p)

    def _one_at_a_time(self, matrix: np.ndarray, differences: np.ndarray) -> None:
        m: i64 = len(differences)
        k: i64 = len(matrix)
        product = np.empty(k)
        M, Z, Mz = f64s(matrix), f64s(differences), f64s(product)
        with cython.nogil:
            for i in range(m):
                for row in range(k):
                    Mz[row] = _dot(M + row * k, Z + i * k, k)
                alpha = self._step(i, _dot(Z + i * k, Mz, k))
                if alpha:
                    for row in range(k):
                        _add(M + row * k, alpha * Mz[row], Mz, k)

    def _in_blocks(self, matrix: np.ndarray, differences: np.ndarray) -> None:
        """A large M is visited twice a block instead of twice a row.

        A block's updates are held back, and reach M in one matrix product. Each row's Mz is first
        corrected for those held so far, so the result is that of one projection at a time.
        """
        k: i64 = len(matrix)
        rows, scales, update = np.empty((_BLOCK, k)), np.empty((_BLOCK, 1)), np.empty((k, k))
        Z, held, alphas = f64s(differences), f64s(rows), f64s(scales)
        scratch = np.empty(_BLOCK)
        weights = f64s(scratch)
        start: i64
        for start in range(0, len(differences), _BLOCK):
            products = differences[start : start + _BLOCK] @ matrix
            size: i64 = len(products)
            count: i64 = 0
            block = f64s(products)
            for i in range(size):
                z, Mz = Z + (start + i) * k, block + i * k
                for h in range(count):
                    weights[h] = alphas[h] * _dot(held + h * k, z, k)
                _add_rows(Mz, weights, held, count, k)
                alphas[count] = self._step(start + i, _dot(z, Mz, k))
                if alphas[count]:
                    for j in range(k):
                        held[count * k + j] = Mz[j]
                    count += 1
            if count:
                matrix += np.dot((scales[:count] * rows[:count]).T, rows[:count], update)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dot(x: p_f64, y: p_f64, size: i64) -> f64:
    """Four sums run side by side, because the compiler may not reorder additions itself."""
    a = b = c = d = 0.0
    for quad in range(size // 4):
        j = 4 * quad
        a, b = a + x[j] * y[j], b + x[j + 1] * y[j + 1]
        c, d = c + x[j + 2] * y[j + 2], d + x[j + 3] * y[j + 3]
    for j in range(size - size % 4, size):
        a += x[j] * y[j]
    return a + c + (b + d)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(x: p_f64, weight: f64, y: p_f64, size: i64) -> cython.void:
    for j in range(size):
        x[j] += weight * y[j]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_rows(x: p_f64, weights: p_f64, rows: p_f64, count: i64, size: i64) -> cython.void:
    """With four rows at a time, `x` is read and written a quarter as often."""
    for quad in range(count // 4):
        w, y = weights + 4 * quad, rows + 4 * quad * size
        a, b, c, d = w[0], w[1], w[2], w[3]
        for j in range(size):
            x[j] += a * y[j] + b * y[size + j] + (c * y[2 * size + j] + d * y[3 * size + j])
    for row in range(count - count % 4, count):
        _add(x, weights[row], rows + row * size, size)


def descend(
    features: tuple[np.ndarray, np.ndarray, np.ndarray],
    sign_matrix: np.ndarray,
    ridge: f32,
    rows: np.ndarray,
    dual_matrix: np.ndarray,
    weight_matrix: np.ndarray,
) -> None:
    """Give each row's SVM duals their best values in turn, and keep the weights in step.

    `features` holds the row starts, the columns and the values of a sparse matrix.
    """
    size: i64 = len(rows)
    classes: i64 = weight_matrix.shape[1]
    starts, columns, values = i64s(features[0]), i32s(features[1]), f32s(features[2])
    order, signs = i64s(rows), i8s(sign_matrix)
    duals, weights = f32s(dual_matrix), f32s(weight_matrix)
    scratch = np.zeros((2, classes), np.float32)
    margins, changes = f32s(scratch), f32s(scratch) + classes
    with cython.nogil:
        for turn in range(size):
            row, curvature = order[turn], ridge
            for label in range(classes):
                margins[label] = 0
            for entry in range(starts[row], starts[row + 1]):
                value, line = values[entry], weights + columns[entry] * classes
                curvature += value * value
                for label in range(classes):
                    margins[label] += value * line[label]
            for label in range(classes):
                sign, old = signs[row * classes + label], duals[row * classes + label]
                new = max(old - (sign * margins[label] - 1 + ridge * old) / curvature, 0)
                duals[row * classes + label], changes[label] = new, sign * (new - old)
            for entry in range(starts[row], starts[row + 1]):
                value, line = values[entry], weights + columns[entry] * classes
                for label in range(classes):
                    line[label] += value * changes[label]
