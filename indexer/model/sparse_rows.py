"""A sparse matrix as plain arrays, so that a query can read it without SciPy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from indexer.arrays.strings import Vocabulary


class SparseRows(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def inverted(cls, records: Sequence[Mapping[str, float]]) -> tuple[Vocabulary, "SparseRows"]:
        """The records' keys, and for each key a row with a column for each record."""
        rows: dict[str, dict[int, float]] = defaultdict(dict)
        for number, record in enumerate(records):
            for key, value in record.items():
                rows[key][number] = value
        return Vocabulary.build(list(rows)), cls(
            np.cumsum([0, *map(len, rows.values())]),
            np.array([column for row in rows.values() for column in row], np.int32),
            np.array([value for row in rows.values() for value in row.values()], np.float32),
        )

    def row(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.starts[number], self.starts[number + 1])
        return self.columns[span], self.values[span]

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry of these rows: its place in `rows`, its column and its value.

        Row -1 counts as empty.
        """
        starts, ends = self.starts[np.maximum(rows, 0)], self.starts[rows + 1]
        sizes = ends - starts
        places = np.arange(len(rows)).repeat(sizes)
        entries = np.arange(len(places)) + (ends - sizes.cumsum())[places]
        return places, self.columns[entries], self.values[entries]
