"""A segment's factors: the rows that are scored exactly, and the FAISS index that finds them."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpora.notes import progress
from indexer.arrays.large_matrices import row_blocks
from indexer.model.term_rows import rows_at

COMPRESS_ABOVE = 20_000  # passages; up to here, a flat index answers within a millisecond
_LEAST_TO_TRAIN = 256
# The fewest lists that are searched, and how many rows are taken for each one that is wanted.
_LEAST_LISTS, _EXCESS = 12, 2
_LEAST_SHARE = 1 / 40  # of the lists


@dataclass(frozen=True, eq=False)
class Factors:
    """Row i is `values[i] * scales[i]`; large segments keep `values` as int8, and
    otherwise the scales are 1."""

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
        if compress and unit:
            return cls(values, scales, _fast_scan_index(values, scales))
        layout = "SQfp16" if compress else "Flat"
        index = faiss.index_factory(shape[1], layout, faiss.METRIC_INNER_PRODUCT)
        for rows in _with_progress(shape[0]):
            index.add(values[rows])
        return cls(values, scales, index)

    @functools.cached_property
    def approximate(self) -> bool:
        """Whether a search looks at only some of the rows."""
        return hasattr(self.index, "nlist")

    def rows(self, which: np.ndarray) -> np.ndarray:
        return rows_at(self.values, self.scales, which)

    def nearest(
        self, vector: np.ndarray, depth: int, allowed: np.ndarray | None, least_share: float = 0.0
    ) -> tuple[np.ndarray, float]:
        """The best `depth` or more allowed rows, and the last one's score; −∞ if none is left.

        An index that has lists searches at least `least_share` of them, and may end its rows with
        negative numbers.
        """
        size = len(self.values)
        among = size if allowed is None else int(np.count_nonzero(allowed))
        if among <= depth:
            return np.arange(size) if allowed is None else np.flatnonzero(allowed), -math.inf
        probes = 0
        if self.approximate:
            # A filter thins every list, and may leave only those that are far from the query.
            lists = self._lists
            wanted = (
                max(_LEAST_LISTS, max(least_share, _LEAST_SHARE) * lists, 8 * depth * lists / size)
                * (size / among) ** 2
            )
            probes, depth = min(lists, math.ceil(wanted)), depth * _EXCESS
        import faiss

        parameters = _shared_parameters(probes)
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            parameters = _parameters(probes)
            parameters.sel = selector
        if len(vector) != self._width:
            vector = _padded(vector[None], self._width)[0]
        # FAISS's own `search` checks all this again, which takes a tenth of its time.
        scores, rows, pointer = np.empty(depth, "f4"), np.empty(depth, "i8"), faiss.swig_ptr
        self.index.search_c(1, pointer(vector), depth, pointer(scores), pointer(rows), parameters)
        return rows, scores.item(-1) if rows.item(-1) >= 0 else math.inf

    @functools.cached_property
    def _width(self) -> int:
        return self.index.d

    @functools.cached_property
    def _lists(self) -> int:
        return self.index.nlist


def _fast_scan_index(values: np.ndarray, scales: np.ndarray) -> Any:
    """Inverted lists, in which four bits code each pair of columns of a row's residual.

    NumPy finds each row's list. FAISS's own BLAS takes five times as long on a processor that is
    newer than it, and only the plain kind of this index can be told the lists.
    """
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned

    def floats(rows: slice) -> np.ndarray:
        return _padded(values[rows] * scales[rows, None], plain.d)

    size, pairs = len(values), (values.shape[1] + 1) // 2
    layout = f"IVF{round(math.sqrt(size))},PQ{pairs}x4np"
    plain: Any = faiss.index_factory(2 * pairs, layout, faiss.METRIC_INNER_PRODUCT)
    plain.cp.niter, plain.cp.min_points_per_centroid, plain.cp.spherical = 5, 1, True
    plain.pq.cp.niter, plain.pq.cp.min_points_per_centroid = 8, 1
    plain.train(floats(slice(None, None, max(1, size // (40 * plain.nlist)))))
    centres = plain.quantizer.reconstruct_n(0, plain.nlist)
    for block in map(floats, _with_progress(size)):
        add_preassigned(plain, block, (block @ centres.T).argmax(1))
    converted: Any = faiss.IndexIVFPQFastScan(plain)
    converted.implem = 11  # the scan that suits one query at a time
    # It points into the plain index, and a copy of it does not.
    return faiss.deserialize_index(faiss.serialize_index(converted))


def _with_progress(size: int) -> Iterator[slice]:
    for rows in row_blocks(size):
        progress.info("Indexing factors: %s of %s", f"{rows.start:,}", f"{size:,}")
        yield rows


def _padded(rows: np.ndarray, width: int) -> np.ndarray:
    """Where an index codes columns in pairs, an odd width gets one more, of zeros."""
    return np.pad(rows, ((0, 0), (0, 1))) if rows.shape[1] < width else rows


def _parameters(probes: int) -> Any:
    import faiss

    if not probes:
        return faiss.SearchParameters()
    parameters = faiss.SearchParametersIVF()
    parameters.nprobe = probes
    return parameters


_shared_parameters = functools.lru_cache(64)(_parameters)
