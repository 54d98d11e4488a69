"""The solver against metric-learn's ITML: the same pairs, order, bounds and sweeps, one thread.

python benchmarks/solver.py
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.paper_peers import metric_learn
from indexer.metric.solver import solve

PAIRS, SWEEPS, CLASSES, GAMMA, ROUNDS = 2000, 20, 10, 1.0, 5
LEAST_SPEED_UP = {10: 100, 100: 10, 256: 1}  # by rank


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def compare(rank: int) -> tuple[float, float, float]:
    """Our best CPU time and the peer's, and the largest difference between the two matrices."""
    rng = np.random.default_rng(0)
    similar = np.arange(PAIRS) < PAIRS // 2  # metric-learn visits the similar pairs first
    first = rng.integers(CLASSES, size=PAIRS)
    second = np.where(similar, first, (first + rng.integers(1, CLASSES, PAIRS)) % CLASSES)
    centres = 0.7 * rng.normal(size=(CLASSES, rank))
    pairs = centres[np.column_stack([first, second])] + rng.normal(size=(PAIRS, 2, rank))
    bounds = np.percentile(((pairs[:, 0] - pairs[:, 1]) ** 2).sum(axis=1), [1, 99])

    def ours() -> np.ndarray:
        differences, each = pairs[:, 0] - pairs[:, 1], np.where(similar, *bounds)
        return solve(differences, similar, each, gamma=GAMMA, max_sweeps=SWEEPS, tolerance=0).matrix

    def theirs() -> np.ndarray:
        itml = metric_learn().ITML(gamma=GAMMA, max_iter=SWEEPS, tol=0)
        return itml.fit(pairs, np.where(similar, 1, -1), bounds=bounds).get_mahalanobis_matrix()

    # Taking turns exposes both to the same load from the rest of the machine.
    rounds = [(timed(ours), timed(theirs)) for _ in range(ROUNDS)]
    (_, our_matrix), (_, their_matrix) = rounds[0]
    return (
        min(our[0] for our, _ in rounds),
        min(their[0] for _, their in rounds),
        float(np.abs(our_matrix - their_matrix).max()),
    )


def main() -> int:
    metric_learn()
    print("| k | hdilr, µs a projection | metric-learn | speed-up | largest difference in M |")
    print("|---|---|---|---|---|")
    missed = False
    for rank, least in LEAST_SPEED_UP.items():
        with threadpool_limits(1):
            ours, theirs, difference = compare(rank)
        each = 1e6 / (PAIRS * SWEEPS)
        print(
            f"| {rank} | {ours * each:.3f} | {theirs * each:.1f} | {theirs / ours:.0f}× "
            f"| {difference:.0e} |"
        )
        missed |= theirs / ours < least or difference > 1e-8
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
