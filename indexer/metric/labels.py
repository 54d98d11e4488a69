"""Class labels, in the forms that an estimator is given them, as one membership matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from corpora.errors import InputError


def membership_of(y: Any) -> sparse.csr_array:
    """The rows × classes 0/1 matrix for `y`, without any class that has no member.

    An entry of `y` is a label; a list, tuple or set of labels; or None or NaN for no label.
    A sparse matrix, or a table of 0 and 1 with several columns, is taken to be memberships.
    """
    if sparse.issparse(y):
        return _occupied(y)
    if isinstance(y, str) or not (hasattr(y, "__array__") or hasattr(y, "__len__")):
        raise InputError(f"y must have an entry for each row, not be one {type(y).__name__}.")
    entries = np.asarray(y) if hasattr(y, "__array__") else np.fromiter(y, dtype=object)
    rows = [_labels(entry) for entry in np.atleast_1d(entries).tolist()]
    if _is_table(rows):
        return _occupied(np.array(rows))
    classes: dict[Any, int] = {}
    columns = [sorted({classes.setdefault(label, len(classes)) for label in row}) for row in rows]
    starts = np.cumsum([0, *map(len, columns)])
    flat = np.array([column for row in columns for column in row], dtype=np.int64)
    return sparse.csr_array(
        (np.ones(len(flat), dtype=bool), flat, starts), (len(rows), len(classes))
    )


def _labels(entry: Any) -> list[Any]:
    if isinstance(entry, set | frozenset):
        entry = sorted(entry, key=repr)  # a set's own order changes from run to run
    several = isinstance(entry, list | tuple | np.ndarray)
    labels = [label for label in (entry if several else [entry]) if not _is_missing(label)]
    for label in labels:
        fractional = isinstance(label, float | np.floating) and not float(label).is_integer()
        if fractional or isinstance(label, list | dict | set | np.ndarray):
            raise InputError(
                f"Unknown label type: {label!r} in y is not a class; use names or whole numbers."
            )
    return labels


def _is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return bool(np.isnan(label))
    return label is None or type(label).__name__ == "NAType"  # pandas.NA, without pandas


def _is_table(rows: list[list[Any]]) -> bool:
    widths = {len(row) for row in rows}
    return len(widths) == 1 and min(widths) > 1 and all(set(row) <= {0, 1} for row in rows)


def _occupied(table: Any) -> sparse.csr_array:
    membership = sparse.csr_array(table != 0)
    return membership[:, np.unique(membership.indices)]
