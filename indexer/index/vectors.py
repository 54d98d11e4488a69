"""A segment's factors: the rows that stage 2 scores, and the FAISS index that stage 1 asks."""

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
_PROBES = 12  # lists searched at the least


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
        lists = max(1, round(math.sqrt(shape[0])))
        layout = "Flat" if not compress else f"IVF{lists},SQ4" if unit else "SQfp16"
        index: Any = faiss.index_factory(shape[1], layout, faiss.METRIC_INNER_PRODUCT)
        factors = cls(values, scales, index)
        if factors.approximate:
            index.by_residual = False
            index.cp.niter, index.cp.min_points_per_centroid, index.cp.spherical = 5, 1, True
            index.train(factors.rows(slice(None, None, max(1, shape[0] // (40 * lists)))))
        for start in range(0, shape[0], _BLOCK):
            progress.info("Indexing factors: %s of %s", f"{start:,}", f"{shape[0]:,}")
            index.add(factors.rows(slice(start, start + _BLOCK)))
        return factors

    @functools.cached_property
    def approximate(self) -> bool:
        """Whether a search looks at only some of the rows."""
        return hasattr(self.index, "nlist")

    def rows(self, which: np.ndarray | slice) -> np.ndarray:
        return self.values[which] * self.scales[which, None]

    def nearest(
        self, vector: np.ndarray, depth: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """The best `depth` allowed rows, and the last one's score; −∞ if no row is left out."""
        size = len(self.values)
        among = size if allowed is None else np.count_nonzero(allowed)
        if among <= depth:
            return np.arange(size) if allowed is None else np.flatnonzero(allowed), -math.inf
        probes = 0
        if self.approximate:
            # A filter thins every list, so that more of them must be searched.
            lists = self.index.nlist
            probes = min(lists, math.ceil(max(_PROBES, 8 * depth * lists / size) * size / among))
        parameters = _shared_parameters(probes)
        if allowed is not None:
            import faiss

            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            parameters = _parameters(probes)
            parameters.sel = selector
        scores, rows = self.index.search(vector[None], depth, params=parameters)
        found = rows[0][rows[0].view(np.uint64) < size]  # FAISS pads with -1
        return found, float(scores[0, len(found) - 1]) if len(found) else math.inf


def _parameters(probes: int) -> Any:
    import faiss

    if not probes:
        return faiss.SearchParameters()
    parameters = faiss.SearchParametersIVF()
    parameters.nprobe = probes
    return parameters


_shared_parameters = functools.lru_cache(64)(_parameters)
