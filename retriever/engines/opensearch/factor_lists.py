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
_MOST_LISTS, _SAMPLED_FOR_EACH = 8192, 10
_LEAST_PROBED, _ROWS_FOR_EACH = 6, 8  # lists; passages in them, for each that is wanted


class FactorLists(NamedTuple):
    record: dict[str, Any]  # as it is stored
    centroids: np.ndarray
    shares: np.ndarray  # of the passages, in each list

    @classmethod
    def learn(cls, snapshot: Snapshot) -> "FactorLists | None":
        """The paper's distances are no directions, so their factors are scanned."""
        import faiss

        model, findable = snapshot.model, snapshot.findable
        rows = np.arange(snapshot.rows) if findable is None else findable.nonzero()[0]
        if len(rows) < _LEAST_PASSAGES or not model.spaces or model.config.by_distance:
            return None
        count = min(round(12 * math.sqrt(len(rows))), len(rows) // _SAMPLED_FOR_EACH, _MOST_LISTS)
        means = faiss.Kmeans(model.width, count, niter=3, spherical=True, min_points_per_centroid=1)
        sample = snapshot.factors(rows[:: max(1, len(rows) // (_SAMPLED_FOR_EACH * count))])
        means.train(sample)
        sizes = np.bincount(means.assign(sample)[1], minlength=count) + 1
        packed = base64.b64encode(np.asarray(means.centroids, "<f2").tobytes()).decode()
        return cls.of({"sizes": sizes.tolist(), "centroids": packed})

    @classmethod
    def of(cls, record: dict[str, Any]) -> "FactorLists":
        values = np.frombuffer(base64.b64decode(record["centroids"]), "<f2")
        sizes = np.array(record["sizes"])
        return cls(record, values.astype(np.float32).reshape(len(sizes), -1), sizes / sizes.sum())

    @property
    def checksum(self) -> str:
        return blake2b(self.record["centroids"].encode(), digest_size=6).hexdigest()

    def labels_of(self, factors: list[np.ndarray]) -> list[str]:
        stacked = np.reshape(factors, (-1, self.centroids.shape[1]))
        return [f"list{n}" for n in (stacked @ self.centroids.T).argmax(axis=1).tolist()]

    def nearest(
        self, vector: np.ndarray, depth: int, size: int, among: int, share: float
    ) -> tuple[list[str], float]:
        """The labels to search for the `depth` nearest `among` some of `size` passages.

        It takes at least this `share` of the lists, and gives none if all must be searched. It also
        gives about how many of those passages they hold.
        """
        count, distances = len(self.centroids), self.centroids @ -vector.astype(np.float32)
        order = distances.argsort()
        held = self.shares[order].cumsum() * among
        least = math.ceil(max(_LEAST_PROBED, share * count) * size / max(among, 1))
        if (probed := max(least, int(held.searchsorted(_ROWS_FOR_EACH * depth)) + 1)) >= count / 2:
            return [], among
        return [f"list{n}" for n in order[:probed]], held[probed - 1]
