"""Fit the last stage's shipped weights, and score each collection with weights from the others.

python benchmarks/fit_weights.py --data $DATA [--write]
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from scipy.optimize import Bounds, minimize

from benchmarks import fitting_sets as sets
from benchmarks.fitting_sets import FAMILIES, Collection, Judged
from indexer.model.presets import SHIPPED_WEIGHTS, SHIPPED_WEIGHTS_FILE
from retriever import Retriever
from retriever.training.own_weights import CandidateLists, cross_entropy

# A collection's judged queries count as 1, but whole questions matter most, and have few sets.
SHARES = {"awsdocs": 2.0, "stard": 2.0}
# These queries are made from all the collections' texts.
MADE_SHARES = {"titles": 0.5, "remembered": 0.4, "scattered": 0.4}
# No signal may count against a hit, but for its length. An explanation always shows the terms.
# Few judged queries turn on the order of their words, as "sign in" does, but users expect it.
FLOORS = {"length": -np.inf, "terms": 0.25, "phrase": 1.0}
# Only teaching gives this signal a value. A first-stage score of 1 is worth about so much.
FIXED = {"judged": 3.5}
RIDGE = 1e-4
_DISCOUNTS = 1 / np.log2(np.arange(10) + 2)


class Measured(NamedTuple):
    """One collection's candidates for each kind of query, and what other rankings score on it."""

    name: str
    lists: dict[str, CandidateLists]
    ideal_gains: dict[str, np.ndarray]
    baselines: dict[str, float]

    def ndcg(self, weights: np.ndarray, kind: str = "test") -> np.ndarray:
        """Each query's nDCG@10 when its candidates are ordered by these weights."""
        signals, gains, present = self.lists[kind]
        order = np.where(present, -(signals @ weights), np.inf).argsort(axis=1, kind="stable")
        return (
            np.take_along_axis(gains, order[:, :10], axis=1) @ _DISCOUNTS / self.ideal_gains[kind]
        )


def gain(grades: list[int]) -> float:
    return float(np.dot(grades[:10], _DISCOUNTS[: len(grades[:10])]))


def ideal_gain(query: Judged) -> float:
    return gain(sorted(query.grades.values(), reverse=True))


def mean_ndcg(rankings: list[list[str]], queries: list[Judged]) -> float:
    return mean(
        gain([query.grades.get(id, 0) for id in ids]) / ideal_gain(query)
        for ids, query in zip(rankings, queries, strict=True)
    )


def bm25_ndcg(collection: Collection) -> float:
    index = Retriever.build(collection.documents, method="bm25", **collection.options)
    test = collection.queries["test"]
    run = index.run({str(number): query.text for number, query in enumerate(test)}, 10, typos=False)
    return mean_ndcg([list(hits) for hits in run.values()], test)


def measure(folder: Path, names: list[str]) -> Measured:
    collection = sets.read_collection(folder)
    index = Retriever.build(collection.documents, **collection.options)
    queries = collection.queries
    lists = {kind: sets.candidate_lists(index, queries[kind], names) for kind in queries}
    ideal = {kind: np.array(list(map(ideal_gain, queries[kind]))) for kind in queries}
    baselines = {"BM25": bm25_ndcg(collection)}
    baselines["first stage"] = mean(lists["test"].gains[:, :10] @ _DISCOUNTS / ideal["test"])
    return Measured(folder.name, lists, ideal, baselines)


def training_groups(collections: list[Measured]) -> Iterator[tuple[float, CandidateLists]]:
    """Queries that have an answer among their candidates, and how much each group counts."""

    def joined(parts: list[CandidateLists]) -> CandidateLists:
        whole = CandidateLists(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.take(whole.gains.any(axis=1))

    for each in collections:
        yield SHARES.get(each.name, 1.0), joined([each.lists["test"], each.lists["train"]])
    for kind, share in MADE_SHARES.items():
        yield share, joined([each.lists[kind] for each in collections])


def fit(groups: list[tuple[float, CandidateLists]], names: list[str]) -> np.ndarray:
    """The weights with the least softmax cross-entropy, as a mean of the groups' means."""
    total = sum(share for share, _ in groups)
    # Signals of one spread make a round valley, which the solver crosses in a few steps.
    spreads = (
        np.mean([lists.signals.std(axis=1).mean(axis=0) for _, lists in groups], axis=0) + 0.02
    )

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled / spreads
        value, gradient = RIDGE * weights @ weights, 2 * RIDGE * weights
        for share, lists in groups:
            loss, chances = cross_entropy(lists, weights)
            errors = chances - lists.gains**2 / (lists.gains**2).sum(axis=1, keepdims=True)
            each = share / total / len(errors)
            value += each * loss
            gradient += each * (errors.ravel() @ lists.signals.reshape(errors.size, -1))
        return value, gradient / spreads

    lowest = [(FLOORS | FIXED).get(name, 0) for name in names] * spreads
    highest = [FIXED.get(name, np.inf) for name in names] * spreads
    bounds = Bounds(lowest, highest)
    start = np.zeros(len(names))
    best = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-7})
    return (best.x / spreads).round(2)


def left_out_weights(collections: list[Measured], names: list[str]) -> dict[str, np.ndarray]:
    """For each collection, weights that were fitted without its family."""
    weights = {}
    for family in FAMILIES.values():
        others = [each for each in collections if each.name not in family]
        weights |= dict.fromkeys(family, fit(list(training_groups(others)), names))
    return weights


def report(collections: list[Measured], names: list[str], weights: np.ndarray) -> None:
    def row(name: str, figures: list[float]) -> None:
        print("|", " | ".join([name, *(f"{x:.3f}".removeprefix("0") for x in figures)]), "|")

    left_out = left_out_weights(collections, names)
    table = [
        [*each.baselines.values(), each.ndcg(left_out[each.name]).mean(), each.ndcg(weights).mean()]
        for each in collections
    ]
    print("| nDCG@10 |", " | ".join([*collections[0].baselines, "left out", "shipped"]), "|")
    print("|---" * (1 + len(table[0])) + "|")
    for each, figures in zip(collections, table, strict=True):
        row(each.name, figures)
    row("mean", np.mean(table, axis=0).tolist())
    for kind in MADE_SHARES:
        scores = np.concatenate([each.ndcg(left_out[each.name], kind) for each in collections])
        print(f"{kind}, left out: {scores.mean():.3f} over {len(scores)} queries")


def report_worth(collections: list[Measured], names: list[str], weights: np.ndarray) -> None:
    """The mean nDCG@10 that is lost when one weight is set to 0, and the largest such loss."""
    print("\n| signal | weight | mean loss | largest loss |\n|---|---|---|---|")
    for place, name in enumerate(names):
        without = np.where(np.arange(len(names)) == place, 0, weights)
        losses = {c.name: (c.ndcg(weights) - c.ndcg(without)).mean() for c in collections}
        worst = max(losses, key=losses.__getitem__)
        figures = f"{mean(losses.values()):.3f} | {losses[worst]:.3f} ({worst})"
        print(f"| {name} | {weights[place]} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of collections")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    names = list(SHIPPED_WEIGHTS["words"])
    folders = [arguments.data / name for family in FAMILIES.values() for name in family]
    collections = [measure(folder, names) for folder in folders]
    weights = fit(list(training_groups(collections)), names)
    report(collections, names, weights)
    report_worth(collections, names, weights)
    if arguments.write:
        shipped = {"words": dict(zip(names, weights.tolist(), strict=True))}
        SHIPPED_WEIGHTS_FILE.write_text(json.dumps(shipped, indent=2) + "\n")


if __name__ == "__main__":
    main()
