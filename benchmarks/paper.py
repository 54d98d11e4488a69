"""The experiments of Davis and Dhillon (KDD 2008), as the tables of benchmarks/paper.md.

python benchmarks/paper.py --data $DATA [EXPERIMENT ...]

Each row is printed as soon as it is measured. The exit status is 1 if a check is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import paper_data
from benchmarks.paper_methods import METHODS, RECALLS, accuracy, learned, scores
from benchmarks.paper_peers import lmnn, metric_learn
from corpora.errors import HdilrError
from indexer import HDILR, HDLR
from indexer.metric.constraints import from_labels
from indexer.metric.labels import membership_of

COMPARED = ("Euclidean", "LSA", "HDLR, class means", "HDILR, class means")
# The rank, then the accuracy and mean average precision that a first prototype reached with each
# of COMPARED. The protocol must reach them, less the allowance.
PROTOTYPE = {
    "classic3": (10, [(0.989, 0.694), (0.983, 0.745), (0.992, 0.964), (0.993, 0.960)]),
    "politics": (10, [(0.922, 0.507), (0.867, 0.521), (0.919, 0.832), (0.933, 0.806)]),
    "20newsgroups": (20, [(0.762, 0.215), (0.689, 0.292), (0.825, 0.557), (0.786, 0.392)]),
}
ALLOWANCE = 0.01
# Nothing is learned here: sublinear counts give more accuracy and less average precision than the
# prototype's, and plain counts reach both of its figures (see `weighting`).
EXPLAINED = ("politics", "Euclidean")
RANKS = {"classic3": (2, 3, 10, 20), "politics": (2, 3, 10, 20), "20newsgroups": (5, 10, 20, 40)}


def timing(data: Path) -> list[str]:
    """Figure 3: CPU seconds to learn from 900 dense rows in 3 classes."""
    header("features", "HDLR", "HDILR", "ITML, one sweep", "LMNN, 50 steps")
    for features in (50, 200, 500, 1000, 2000):
        X, labels = paper_data.synthetic(features, density=1)
        drawn = from_labels(membership_of(labels), np.random.default_rng(0))
        pairs, signs = X[drawn.pairs], np.where(drawn.similar, 1, -1)
        bounds = np.percentile(((pairs[:, 0] - pairs[:, 1]) ** 2).sum(axis=1), [1, 99])
        row(
            f"{features:,}",
            *(seconds(kind(rank=10, random_state=0).fit, X, labels) for kind in (HDLR, HDILR)),
            seconds(metric_learn().ITML(max_iter=1).fit, pairs, signs, bounds, rounds=1),
            seconds(lmnn().fit, X, labels, rounds=1) if features <= 500 else "not run",
        )
    return []


def scaling(data: Path) -> list[str]:
    """CPU seconds to learn at rank 10 from 900 rows, with 1% of the features non-zero."""
    metrics = {
        f"{kind.__name__}, {basis}": kind(rank=10, basis=basis, random_state=0)
        for kind in (HDLR, HDILR)
        for basis in ("class-means", "lsa")
    }
    header("features", *metrics)
    sizes, times = (1_000, 10_000, 100_000, 1_000_000), []
    for features in sizes:
        X, labels = paper_data.synthetic(features, density=0.01)
        times.append([seconds(metric.fit, X, labels) for metric in metrics.values()])
        row(f"{features:,}", *times[-1])
    exponents = np.polyfit(np.log(sizes), np.log(times), 1)[0]
    row("fitted exponent", *(f"{exponent:.2f}" for exponent in exponents))
    return [
        f"{name}: time grows as d^{exponent:.2f}"
        for name, exponent in zip(metrics, exponents, strict=True)
        if exponent > 1
    ]


def protocol(data: Path) -> list[str]:
    """10-NN accuracy / mean average precision; then Figure 5, precision at each recall."""
    defaults = {
        f"{kind.__name__}, default γ": learned(kind, "class-means") for kind in (HDLR, HDILR)
    }
    methods = {name: METHODS[name] for name in COMPARED} | defaults
    header("collection", *methods)
    missed, curves = [], {}
    for name, (rank, targets) in PROTOTYPE.items():
        folds = paper_data.text(data, name)
        found = {label: scores(method, folds, rank) for label, method in methods.items()}
        row(f"{name}, rank {rank}", *(f"{short(a)} / {short(p)}" for a, p, _ in found.values()))
        for label, target in zip(COMPARED, targets, strict=True):
            curves[name, label] = found[label].precisions
            below = np.array(found[label][:2]) < np.array(target) - ALLOWANCE
            if below.any() and (name, label) != EXPLAINED:
                missed.append(f"{name}, {label}: below the prototype's {target}")
    header("collection", "method", *(f"{recall:.0%}" for recall in RECALLS))
    for names, precisions in curves.items():
        row(*names, *precisions)
    return missed


def ranks(data: Path) -> list[str]:
    """Figure 4: 10-NN accuracy against rank."""
    header("collection", "rank", *METHODS)
    for name, tried in RANKS.items():
        accuracies(name, paper_data.text(data, name), tried)
    return []


def weighting(data: Path) -> list[str]:
    """Accuracy / mean average precision at rank 10 on plain count × idf."""
    header("collection", "length", *COMPARED)
    for name in ("classic3", "politics"):
        for length in ("unit", "unnormalised"):
            folds = paper_data.text(data, name, sublinear=False, unit=length == "unit")
            found = [scores(METHODS[label], folds, 10) for label in COMPARED]
            row(name, length, *(f"{short(a)} / {short(p)}" for a, p, _ in found))
    return []


def software(data: Path) -> list[str]:
    """Figure 6: 10-NN accuracy on system-call traces."""
    header("collection", "rank", *METHODS)
    for name, attacks_only in (("adfa-ld, attacks", True), ("adfa-ld, all", False)):
        folds = paper_data.traces(data, attacks_only=attacks_only)
        accuracies(f"{name} ({describe(folds)})", folds, [10])
    return []


def filtering(data: Path) -> list[str]:
    """Figure 7: 10-NN accuracy at naming an item's genre from who rated it."""
    header("collection", "rank", *METHODS)
    for name in ("movielens-small", "lastfm-2k"):
        folds = paper_data.ratings(data, name, unit=True)
        accuracies(f"{name} ({describe(folds)})", folds, [5, 10, 20])
        accuracies(f"{name}, unnormalised", paper_data.ratings(data, name, unit=False), [10])
    return []


def slack(data: Path) -> list[str]:
    """Accuracy / mean average precision against γ: class means, one fold, 600 queries."""
    ranks = {"classic3": 3, "politics": 3, "20newsgroups": 20, "r52": 52, "banking77": 77}
    folds = []
    for name in ranks:
        whole = paper_data.text(data, name)[0]
        rows = np.random.default_rng(0).permutation(len(whole.test_labels))[:600]
        folds.append(whole._replace(test=whole.test[rows], test_labels=whole.test_labels[rows]))
    gammas = (0.01, 0.03, 0.1, 1, 10)
    header("mean of five collections", *(f"γ = {gamma}" for gamma in gammas))
    for kind in (HDLR, HDILR):
        means = []
        for gamma in gammas:
            method = learned(kind, "class-means", gamma=gamma)
            each = zip(folds, ranks.values(), strict=True)
            means.append(np.mean([scores(method, [fold], rank)[:2] for fold, rank in each], axis=0))
        row(kind.__name__, *(f"{short(a)} / {short(p)}" for a, p in means))
    return []


def accuracies(name: str, folds: list[paper_data.Fold], tried: Iterable[int]) -> None:
    baseline = accuracy(METHODS["Euclidean"], folds, 0)  # it has no rank
    others = [method for label, method in METHODS.items() if label != "Euclidean"]
    for rank in tried:
        row(name, rank, baseline, *(accuracy(method, folds, rank) for method in others))
        name = ""


def describe(folds: list[paper_data.Fold]) -> str:
    labels = np.concatenate([fold.test_labels for fold in folds])
    return f"{len(labels):,} rows; largest class {short(np.bincount(labels).max() / len(labels))}"


def seconds(work: Callable[..., Any], *arguments: Any, rounds: int = 3) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def short(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: Any) -> None:
    shown = [short(cell) if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(shown)} |", flush=True)


def main() -> int:
    known = (timing, scaling, protocol, ranks, weighting, software, filtering, slack)
    experiments = {experiment.__name__: experiment for experiment in known}
    parser = argparse.ArgumentParser(description="Repeat the paper's experiments.")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the collections")
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(experiments))
    options = parser.parse_args()
    if unknown := set(options.names) - set(experiments):
        parser.error(
            f"no experiment is called {min(unknown)}; choose from {', '.join(experiments)}"
        )
    missed = []
    try:
        metric_learn()  # loads every BLAS, so that the limit below reaches them all
        with threadpool_limits(1):
            for name in options.names or experiments:
                print(f"\n## {experiments[name].__doc__}")
                missed += experiments[name](options.data)
    except HdilrError as error:
        missed.append(str(error))
    for line in missed:
        print(line, file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
