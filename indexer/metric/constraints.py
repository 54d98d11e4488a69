"""What the metric should respect, as pairs and triplets of row numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from corpora.errors import InputError

# With thousands of classes, each gets fewer pairs, so that no more than this many are similar.
MAX_SIMILAR_PAIRS = 25_000
_DRAWS = 40  # tries at finding a partner that shares no class


@dataclass(frozen=True, eq=False)
class Constraints:
    """Pairs that are similar or not, and triplets [anchor, nearer, farther]. `+` joins two sets."""

    pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), dtype=np.int64))
    similar: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=bool))
    triplets: np.ndarray = field(default_factory=lambda: np.empty((0, 3), dtype=np.int64))

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", row_numbers(self.pairs, "pairs", width=2))
        object.__setattr__(self, "triplets", row_numbers(self.triplets, "triplets", width=3))
        flags = np.asarray(self.similar)
        if flags.shape != (len(self.pairs),):
            raise InputError(
                f"similar needs one value for each of {len(self.pairs)} pairs, "
                f"but has shape {flags.shape}."
            )
        if flags.dtype.kind not in "biuf" or not np.isin(flags, (-1, 0, 1)).all():
            raise InputError("similar must hold True or 1 for similar, and False, 0 or -1 for not.")
        object.__setattr__(self, "similar", flags > 0)

    def __len__(self) -> int:
        return len(self.pairs) + len(self.triplets)

    def __add__(self, other: "Constraints") -> "Constraints":
        return Constraints(
            np.concatenate([self.pairs, other.pairs]),
            np.concatenate([self.similar, other.similar]),
            np.concatenate([self.triplets, other.triplets]),
        )


def row_numbers(values: Any, name: str, *, width: int) -> np.ndarray:
    """`values` as an (n, width) array of row numbers, or an error that calls them `name`."""
    try:
        rows = np.asarray(values)
    except ValueError:
        raise InputError(f"Each of {name} must hold {width} row numbers.") from None
    if rows.size == 0:
        return np.empty((0, width), dtype=np.int64)
    if rows.ndim != 2 or rows.shape[1] != width or rows.dtype.kind not in "iu":
        raise InputError(
            f"{name} must be whole row numbers of shape (n, {width}), "
            f"not {rows.dtype} of shape {rows.shape}."
        )
    if rows.min() < 0:
        raise InputError(f"{name} names row {rows.min()}; rows are numbered from 0.")
    return rows.astype(np.int64, copy=False)


def check_classes(membership: Any) -> None:
    """Refuse labels from which nothing can be learned."""
    sizes = sparse.csr_array(membership != 0).sum(axis=0)
    classes = np.flatnonzero(sizes)
    if len(classes) < 2:
        found = "one class" if len(classes) else "no class"
        raise InputError(f"The labels name {found}; learning needs at least two to tell apart.")
    if sizes.max() < 2:
        raise InputError(
            f"Each of the {len(classes):,} classes has one member; "
            "learning needs a class with at least two, to see what is alike."
        )


def from_labels(membership: Any, rng: np.random.Generator, per_class: int = 100) -> Constraints:
    """Draw `per_class` similar and as many dissimilar pairs for each class, with replacement.

    `membership` is a sparse rows × classes matrix, non-zero where the row has the class. A row
    may have several classes, or none, and is then in no pair. A dissimilar pair shares no class.
    A class of one gives dissimilar pairs only.
    """
    check_classes(membership)
    by_row = sparse.csr_array(membership != 0)
    by_class = by_row.tocsc()
    sizes = np.diff(by_class.indptr)
    classes = np.flatnonzero(sizes)

    def slots(eligible: np.ndarray) -> np.ndarray:
        if len(eligible) > MAX_SIMILAR_PAIRS:
            eligible = rng.choice(eligible, MAX_SIMILAR_PAIRS, replace=False)
        return np.repeat(eligible, min(per_class, MAX_SIMILAR_PAIRS // len(eligible)))

    def member(of: np.ndarray, place: np.ndarray) -> np.ndarray:
        return by_class.indices[by_class.indptr[of] + place % sizes[of]]

    of = slots(np.flatnonzero(sizes > 1))
    first = rng.integers(sizes[of])
    alike = np.column_stack([member(of, first), member(of, first + rng.integers(1, sizes[of]))])

    labelled = np.flatnonzero(np.diff(by_row.indptr))
    of, found_apart = slots(classes), []
    for draw in range(_DRAWS):
        if draw < _DRAWS // 2:
            partners = rng.choice(labelled, len(of))
        else:  # a class holds nearly every row, so look for the others by their classes
            others = rng.choice(classes, len(of))
            partners = member(others, rng.integers(sizes[others]))
        drawn = np.column_stack([member(of, rng.integers(sizes[of])), partners])
        share = by_row[drawn[:, 0]].multiply(by_row[drawn[:, 1]]).sum(axis=1) > 0
        found_apart.append(drawn[~share])
        of = of[share]
        if not len(of):
            break
    apart = np.concatenate(found_apart)
    if not len(apart):
        raise InputError(
            "Every two labelled rows share a class, so there is nothing to tell apart; "
            "leave out any label that all of them carry."
        )
    return _join(alike, apart)


def from_judgments(
    query_rows: np.ndarray,
    relevant_rows: np.ndarray,
    candidates: Callable[[int], np.ndarray],
    rng: np.random.Generator,
    limit: int = 4000,
) -> Constraints:
    """A similar and a dissimilar pair for each of at most `limit` judgments.

    Row `relevant_rows[i]` is relevant to the query in row `query_rows[i]`. `candidates(query_row)`
    gives the rows from which that query's negatives are drawn, such as its best lexical matches.
    Rows that are relevant to the query are never drawn; if no other is left, it has no negative.
    """
    judged = np.unique(
        row_numbers(np.column_stack([query_rows, relevant_rows]), "judgments", width=2), axis=0
    )
    alike = judged
    if len(judged) > limit:
        alike = judged[np.sort(rng.choice(len(judged), limit, replace=False))]
    apart = [np.empty((0, 2), dtype=np.int64)]
    for query, count in zip(*np.unique(alike[:, 0], return_counts=True), strict=True):
        start, stop = np.searchsorted(judged[:, 0], [query, query + 1])
        pool = np.asarray(candidates(int(query)), dtype=np.int64)
        pool = pool[~np.isin(pool, judged[start:stop, 1]) & (pool != query)]
        if len(pool):
            negatives = rng.choice(pool, count, replace=count > len(pool))
            apart.append(np.column_stack([np.full(count, query), negatives]))
    return _join(alike, np.concatenate(apart))


def _join(alike: np.ndarray, apart: np.ndarray) -> Constraints:
    pairs = np.concatenate([alike, apart])
    return Constraints(pairs, np.arange(len(pairs)) < len(alike))
