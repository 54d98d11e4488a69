"""Fit the weights of a hit's confidence, and score each collection with weights from the others.

Each collection is asked its own queries, the same ones with their answers removed (near misses),
and the other collections' queries (foreign ones).

python benchmarks/fit_confidence.py --data $DATA [--weights KIND] [--sets NAME ...] [--write]
"""

import argparse
import json
import random
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.fitting_sets import FAMILIES, Judged, judged_queries, read_documents
from benchmarks.quality import MODELS
from benchmarks.quality_sets import answers
from indexer.model.presets import CONFIDENCE_FILE, CONFIDENCE_WEIGHTS
from retriever import Retriever
from retriever.local.backend import LocalBackend
from retriever.query.request import Request
from retriever.ranking.confidence import Clues, clues, log_odds, reranker_clues
from retriever.ranking.first_stage import first_stage
from retriever.ranking.head import head_of
from retriever.ranking.reranker_signal import reranker_log_odds
from retriever.ranking.signals import signals_of, weighted_sum
from retriever.searcher import Searcher

# The index that each set of weights is fitted on. `hdlr` needs labels, so LSA stands in for it.
OPTIONS: dict[str, dict[str, Any]] = {
    "words": {},
    "encoder": MODELS["MiniLM"],
    "reranker": MODELS["reranker"],
    **{method: {"method": method} for method in ("bm25", "tfidf", "lsa")},
    "query alone": {"method": "lsa"},
}
ALL_SETS = [name for family in FAMILIES.values() for name in family]
OWN, NEAR, FOREIGN = range(3)
SHARES = np.array([1, 0.5, 0.5])  # of each kind of query, in every collection
THRESHOLDS = (0.1, 0.3, 0.5, 0.7)


class Asked(NamedTuple):
    """One collection's queries."""

    name: str
    kinds: np.ndarray
    heads: list[Clues | None]  # the evidence for each candidate; None if there is no hit

    def confidences(self, weights: dict[str, float]) -> np.ndarray:
        """The best hit is as sure as any that it beat."""
        best = [log_odds(head, weights, head["size"]).max() if head else -99 for head in self.heads]
        return 1 / (1 + np.exp(-np.array(best, float)))

    def examples(self, weights: dict[str, float]) -> Iterator[list[float]]:
        """For each query with a hit: its share, whether it has an answer, and its surest clues."""
        shares = SHARES / np.bincount(self.kinds)
        for kind, head in zip(self.kinds, self.heads, strict=True):
            if head:
                place = log_odds(head, weights, head["size"]).argmax()
                own = (head[name][place] if np.ndim(head[name]) else head[name] for name in weights)
                yield [shares[kind], kind == OWN, *own]


def ask(searcher: Searcher, text: str) -> Clues | None:
    config, request = searcher.model.config, Request(k=1)
    query = searcher.prepare(text, request)
    plan = searcher.plan(query, searcher.encodings([query.encoder_text], request)[0])
    head = head_of(first_stage(searcher.backend, plan, request))
    if not (size := len(head.candidates.rows)):
        return None
    found = clues(head)
    if plan.wording:
        reranked = reranker_log_odds(head, weighted_sum(signals_of(head), config.signal_weights))
        found = reranker_clues(log_odds(found, config.confidence_weights, size), reranked)
    return found | {"size": size}


def without_answers(searcher: Searcher, query: Judged) -> Searcher:
    """As after `remove`, so that the answers' words leave the statistics too."""
    backend = searcher.backend
    assert isinstance(backend, LocalBackend) and backend.commit
    numbers = backend.commit.tables.numbers_by_id(answers(query.grades))
    rest = backend.snapshot.without(list(numbers.values()))
    return Searcher(replace(backend, snapshot=rest, statistics=rest, allowed=rest.findable))


def ask_all(data: Path, sets: list[str], kind: str, most: int) -> Iterator[Asked]:
    queries = {name: judged_queries(data / name, "test") for name in ALL_SETS}
    for name in sets:
        rng, (documents, options) = random.Random(name), read_documents(data / name)
        own = rng.sample(queries[name], min(most, len(queries[name])))
        others = [q for other in ALL_SETS if other != name for q in rng.sample(queries[other], 8)]
        foreign = rng.sample(others, min(most // 2, len(others)))
        with Retriever.build(documents, **OPTIONS[kind], **options).searching() as searcher:
            if kind == "encoder" and kind not in searcher.model.config.confidence_weights:
                print(f"The index of {name} does not trust the encoder, and is left out.")
                continue
            heads = [ask(searcher, query.text) for query in own]
            heads += [ask(without_answers(searcher, query), query.text) for query in own]
            heads += [ask(searcher, query.text) for query in foreign]
        yield Asked(name, np.repeat(range(3), [len(own), len(own), len(foreign)]), heads)


def fit(collections: list[Asked], weights: dict[str, float]) -> dict[str, float]:
    """Which hit is the surest depends on the weights, so it starts from some, and fits twice."""
    model = LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky")
    for _ in range(2):
        table = np.array([row for each in collections for row in each.examples(weights)])
        model.fit(table[:, 2:], table[:, 1], table[:, 0])
        weights = dict(zip(weights, model.coef_[0].round(2).tolist(), strict=True))
    return weights


def report(collections: list[Asked], start: dict[str, float]) -> None:
    """Each collection is scored by weights that were fitted without its family's indexes."""
    print("| AUC | near misses | foreign queries |\n|---|---|---|")
    aucs, kept = [], []
    for family in FAMILIES.values():
        held_out = [each for each in collections if each.name in family]
        weights = held_out and fit([c for c in collections if c.name not in family], start)
        for each in held_out:
            sure = each.confidences(weights or start)
            among = (each.kinds != FOREIGN, each.kinds != NEAR)
            aucs.append([roc_auc_score(each.kinds[some] == OWN, sure[some]) for some in among])
            kept.append(
                [[np.mean(sure[each.kinds == k] >= t) for k in range(3)] for t in THRESHOLDS]
            )
            print(f"| {each.name} | {aucs[-1][0]:.3f} | {aucs[-1][1]:.3f} |")
    print("| mean | {:.3f} | {:.3f} |".format(*np.mean(aucs, axis=0)))
    print("\n| accepted at | own queries | near misses | foreign queries |\n|---|---|---|---|")
    for least, shares in zip(THRESHOLDS, np.mean(kept, axis=0), strict=True):
        print("| {} | {:.0%} | {:.0%} | {:.0%} |".format(least, *shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of collections")
    parser.add_argument("--weights", choices=OPTIONS, default="words", help="which set to fit")
    parser.add_argument("--sets", nargs="+", default=ALL_SETS, help="those that are indexed")
    parser.add_argument("--queries", type=int, default=120, help="the most of each collection")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    kind = arguments.weights
    collections = list(ask_all(arguments.data, arguments.sets, kind, arguments.queries))
    weights = fit(collections, CONFIDENCE_WEIGHTS[kind])
    report(collections, weights)
    print(f"\nFitted on all: {weights}")
    if arguments.write:
        shipped = json.loads(CONFIDENCE_FILE.read_bytes()) | {kind: weights}
        CONFIDENCE_FILE.write_text(json.dumps(shipped, indent=2) + "\n")


if __name__ == "__main__":
    main()
