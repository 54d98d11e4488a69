"""A segment's factors: the rows that are scored exactly, and the FAISS index that finds them."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpora.notes import progress

COMPRESS_ABOVE = 20_000  # passages; up to here, a flat index answers within a millisecond
_LEAST_TO_TRAIN = 256
_BLOCK = 16_384
# The fewest lists that are searched, and how many rows are taken for each one that is wanted.
# Format 1 had finer and slower codes, and must rank as it did.
_EFFORT, _FORMAT_1_EFFORT = (16, 2), (12, 1)
_FEW_ALLOWED = 8_192  # rows, which are as quick to score one by one as to search under a filter


@dataclass(frozen=True, eq=False)
class Factors:
    """Row i is `values[i] * scales[i]`; large segments keep `values` as int8."""

    values: np.ndarray
    scales: np.ndarray
    index: Any

    @classmethod
    def build(
        cls, blocks: Iterable[np.ndarray], shape: tuple[int, int], *, compress: bool, unit: bool
    ) -> "Factors":
        """`unit` says that the rows are directions. Distances need more precision than those."""
        import faiss

        compress = compress and shape[0] >= _LEAST_TO_TRAIN
        values = np.empty(shape, np.int8 if compress and unit else np.float32)
        scales, start = np.ones(shape[0], np.float32), 0
        for block in blocks:
            rows = slice(start, start := start + len(block))
            if values.dtype == np.int8:
                scales[rows] = np.maximum(np.maximum(block.max(1), -block.min(1)), 1e-20) / 127
                block /= scales[rows, None]
                np.rint(block, out=block)
            values[rows] = block
        layout = "Flat" if not compress else _fast_scan(shape) if unit else "SQfp16"
        width = shape[1] + shape[1] % 2 if compress and unit else shape[1]
        index: Any = faiss.index_factory(width, layout, faiss.METRIC_INNER_PRODUCT)
        factors = cls(values, scales, index)
        if factors.approximate:
            index.cp.niter, index.cp.min_points_per_centroid, index.cp.spherical = 5, 1, True
            index.pq.cp.niter, index.pq.cp.min_points_per_centroid = 8, 1
            sample = factors.rows(slice(None, None, max(1, shape[0] // (40 * index.nlist))))
            index.train(factors._padded(sample))
        for start in range(0, shape[0], _BLOCK):
            progress.info("Indexing factors: %s of %s", f"{start:,}", f"{shape[0]:,}")
            index.add(factors._padded(factors.rows(slice(start, start + _BLOCK))))
        return factors

    @functools.cached_property
    def approximate(self) -> bool:
        """Whether a search looks at only some of the rows."""
        return hasattr(self.index, "nlist")

    def rows(self, which: np.ndarray | slice) -> np.ndarray:
        return self.values[which] * self.scales[which][:, None]

    def nearest(
        self, vector: np.ndarray, depth: int, allowed: np.ndarray | None, least_share: float = 0.0
    ) -> tuple[np.ndarray, float]:
        """The best `depth` or more allowed rows, and the last one's score; −∞ if none is left.

        An index that has lists searches at least `least_share` of them.
        """
        size = len(self.values)
        among = size if allowed is None else int(np.count_nonzero(allowed))
        if among <= depth or (self.approximate and among <= min(_FEW_ALLOWED, size // 2)):
            return np.arange(size) if allowed is None else np.flatnonzero(allowed), -math.inf
        probes = 0
        if self.approximate:
            # A filter thins every list, and may leave only those that are far from the query.
            lists, least, excess = self._effort
            wanted = max(least, least_share * lists, 8 * depth * lists / size) * (size / among) ** 2
            probes, depth = min(lists, math.ceil(wanted)), depth * excess
        parameters = _shared_parameters(probes)
        if allowed is not None:
            import faiss

            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            parameters = _parameters(probes)
            parameters.sel = selector
        scores, rows = self.index.search(self._padded(vector[None]), depth, params=parameters)
        found = rows[0][rows[0].view(np.uint64) < size]  # FAISS pads with -1
        return found, scores.item(len(found) - 1) if len(found) else math.inf

    @functools.cached_property
    def _effort(self) -> tuple[int, int, int]:
        return self.index.nlist, *(_EFFORT if hasattr(self.index, "pq") else _FORMAT_1_EFFORT)

    @functools.cached_property
    def _padding(self) -> int:
        return self.index.d - self.values.shape[1]

    def _padded(self, rows: np.ndarray) -> np.ndarray:
        """Columns are coded in pairs, so an odd width gets one more, of zeros."""
        return np.pad(rows, ((0, 0), (0, self._padding))) if self._padding else rows


def _fast_scan(shape: tuple[int, int]) -> str:
    """Inverted lists, in which four bits code each pair of columns of a row's residual."""
    return f"IVF{round(math.sqrt(shape[0]))},PQ{(shape[1] + 1) // 2}x4fsr"


def _parameters(probes: int) -> Any:
    import faiss

    if not probes:
        return faiss.SearchParameters()
    parameters = faiss.SearchParametersIVF()
    parameters.nprobe = probes
    return parameters


_shared_parameters = functools.lru_cache(64)(_parameters)
