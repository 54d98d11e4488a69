"""An inverted file over the factors, which needs no vector plugin.

Each passage is labelled with its nearest centroid, and a search scores only the best few lists.
"""

import base64
import math
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from indexer.index.snapshot import Snapshot

_LEAST_PASSAGES = 1000  # Fewer say too little about where later ones will lie.
_MOST_LISTS, _SAMPLED_FOR_EACH = 8192, 20
_LEAST_PROBED, _ROWS_FOR_EACH = 12, 8  # lists; passages in them, for each that is wanted


class FactorLists(NamedTuple):
    record: dict[str, Any]  # as it is stored
    centroids: np.ndarray

    @classmethod
    def learn(cls, snapshot: Snapshot) -> "FactorLists | None":
        """The paper's distances are no directions, so their factors are scanned."""
        import faiss

        model, findable = snapshot.model, snapshot.findable
        rows = np.arange(snapshot.rows) if findable is None else findable.nonzero()[0]
        if len(rows) < _LEAST_PASSAGES or not model.spaces or model.config.by_distance:
            return None
        count = min(round(4 * math.sqrt(len(rows))), _MOST_LISTS)
        means = faiss.Kmeans(model.width, count, niter=5, spherical=True, min_points_per_centroid=1)
        means.train(snapshot.factors(rows[:: max(1, len(rows) // (_SAMPLED_FOR_EACH * count))]))
        packed = base64.b64encode(np.asarray(means.centroids, "<f2").tobytes()).decode()
        return cls.of({"count": count, "centroids": packed})

    @classmethod
    def of(cls, record: dict[str, Any]) -> "FactorLists":
        values = np.frombuffer(base64.b64decode(record["centroids"]), "<f2")
        return cls(record, values.astype(np.float32).reshape(record["count"], -1))

    @property
    def checksum(self) -> str:
        return blake2b(self.record["centroids"].encode(), digest_size=6).hexdigest()

    def label_of(self, factor: np.ndarray) -> str:
        return f"list{(self.centroids @ factor).argmax()}"

    def nearest(
        self, vector: np.ndarray, depth: int, size: int, among: int | None, share: float
    ) -> list[str]:
        """The labels to search for the `depth` nearest `among` some of `size` passages.

        It takes at least this `share` of the lists, and gives none if all must be searched.
        """
        count, size = len(self.centroids), max(size, among or 1)
        among = size if among is None else among
        unfiltered = max(_LEAST_PROBED, share * count, _ROWS_FOR_EACH * depth * count / size)
        if (probed := math.ceil(unfiltered * size / max(among, 1))) >= count / 2:
            return []
        return [f"list{n}" for n in np.argpartition(-(self.centroids @ vector), probed)[:probed]]
