"""Fit the weights of a hit's confidence, and score each collection with weights from the others.

python benchmarks/fit_confidence.py --data $DATA [--weights KIND] [--vectors FILE] [--write]
"""

import argparse
import json
import random
import sys
from pathlib import Path
from statistics import mean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.fitting_sets import FAMILIES, Judged, RememberingEncoder, read_collection
from benchmarks.quality import ENCODER
from indexer.model.presets import CONFIDENCE_FILE, CONFIDENCE_WEIGHTS
from retriever import Retriever
from retriever.query.request import Request
from retriever.ranking.confidence import clues, log_odds
from retriever.ranking.head import head_of
from retriever.ranking.pipeline import rank

# The method whose hits each set of weights is fitted on. `hdlr` needs labels, so LSA stands in.
METHODS = {"words": "auto", "encoder": "auto", "tfidf": "tfidf", "lsa": "lsa", "query alone": "lsa"}
OWN_QUERIES, QUERIES_OF_EACH_OTHER = 100, 8
THRESHOLDS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class Asked(NamedTuple):
    """One collection's best hit for each of its own queries, and for those of the others."""

    name: str
    is_own: np.ndarray
    same_language: np.ndarray
    has_hit: np.ndarray
    is_right: np.ndarray  # whether the hit was judged relevant
    scores: np.ndarray
    evidence: list[np.ndarray]  # for each query, a row for each hit of its head, best first
    names: list[str]  # of its columns

    def surest(self, weights: np.ndarray) -> np.ndarray:
        """The evidence that the best hit's confidence rests on."""
        return np.array([head[(head @ weights).argmax()] for head in self.evidence])

    def confidences(self, weights: np.ndarray) -> np.ndarray:
        named = dict(zip(self.names, weights, strict=True))
        heads = (dict(zip(self.names, head.T, strict=True)) for head in self.evidence)
        return self.has_hit / (1 + np.exp([-np.max(log_odds(head, named)) for head in heads]))

    @property
    def shares(self) -> np.ndarray:
        """Every collection counts alike, and its own queries as much as the others'."""
        return np.where(self.is_own, 1 / self.is_own.sum(), 1 / (~self.is_own).sum())


def ask(index: Retriever, query: Judged, names: list[str]) -> tuple[list[float], np.ndarray]:
    """Whether there is a best hit, whether it is relevant, and its score; and the evidence."""
    request = Request(k=max(index.model.config.last_stage_depth, 1))
    with index.searching() as searcher:
        plan = searcher.plan(searcher.prepare(query.text, request))
        ranking, stage = rank(searcher.backend, plan, request)
        if not len(ranking.rows):
            return [False, False, 0.0], np.zeros((1, len(names)))
        places = (ranking.rows[:, None] == stage.candidates.rows).argmax(axis=1)
        found = clues(head_of(stage, places))
        is_right = query.grades.get(searcher.backend.gather(ranking.rows).ids()[0], 0) > 0
    columns = [np.broadcast_to(found[name], len(places)) for name in names]
    return [True, is_right, ranking.scores[0]], np.column_stack(columns)


def ask_all(data: Path, kind: str, encoder: RememberingEncoder | None) -> list[Asked]:
    sets = {name: read_collection(data / name) for family in FAMILIES.values() for name in family}
    languages = {name: each.options.get("language", "en") for name, each in sets.items()}
    rng, names, collections = random.Random(1), list(CONFIDENCE_WEIGHTS[kind]), []
    for name, (documents, options, _) in sets.items():
        if encoder and languages[name] != "en":
            continue
        index = Retriever.build(documents, method=METHODS[kind], encoder=encoder, **options)
        rows, heads = [], []
        for source, other in sets.items():
            queries = other.queries["test"]
            count = min(OWN_QUERIES if source == name else QUERIES_OF_EACH_OTHER, len(queries))
            about = [source == name, languages[source] == languages[name]]
            for query in rng.sample(queries, count):
                facts, head = ask(index, query, names)
                rows.append(about + facts)
                heads.append(head)
        table = np.array(rows, np.float64)
        collections.append(Asked(name, *(table[:, :4].T > 0), table[:, 4], heads, names))
    return collections


def fit(collections: list[Asked]) -> np.ndarray:
    """Which hit is the surest depends on the weights, so the fit starts from the best hits.

    A query with no hit has no confidence to learn.
    """
    model = LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky")
    weights = np.zeros(collections[0].evidence[0].shape[1])
    for _ in range(3):
        model.fit(
            np.concatenate([each.surest(weights)[each.has_hit] for each in collections]),
            np.concatenate([each.is_own[each.has_hit] for each in collections]),
            np.concatenate([each.shares[each.has_hit] for each in collections]),
        )
        weights = model.coef_[0]
    return weights.round(2)


def left_out_confidences(collections: list[Asked]) -> list[np.ndarray]:
    """For each collection, by weights that were fitted without its family's indexes."""
    weights = {}
    for family in FAMILIES.values():
        weights |= dict.fromkeys(family, fit([c for c in collections if c.name not in family]))
    return [each.confidences(weights[each.name]) for each in collections]


def report(collections: list[Asked]) -> None:
    confidences = left_out_confidences(collections)
    pairs = list(zip(collections, confidences, strict=True))

    def mean_auc(label: str, among: str) -> float:
        """Over the collections that have queries of both kinds."""
        parts = [
            (getattr(c, label)[getattr(c, among)], sure[getattr(c, among)]) for c, sure in pairs
        ]
        return mean(roc_auc_score(*part) for part in parts if 0 < part[0].mean() < 1)

    print("| AUC | by score | by confidence, left out |\n|---|---|---|")
    table = [[roc_auc_score(c.is_own, by) for by in (c.scores, sure)] for c, sure in pairs]
    for name, figures in zip(
        [c.name for c in collections] + ["mean"], [*table, np.mean(table, axis=0)], strict=True
    ):
        print(f"| {name} | {figures[0]:.3f} | {figures[1]:.3f} |")
    is_own = np.concatenate([each.is_own for each in collections])
    shares, pooled = np.concatenate([c.shares for c in collections]), np.concatenate(confidences)
    print(f"\nAll collections pooled: {roc_auc_score(is_own, pooled, sample_weight=shares):.3f}")
    print(f"Against queries in the same language: {mean_auc('is_own', 'same_language'):.3f}")
    print(
        f"Between right and wrong best hits for own queries: {mean_auc('is_right', 'is_own'):.3f}"
    )

    print("\n| min_confidence | own queries answered | in the worst collection | others' refused |")
    print("|---|---|---|---|")
    for least in THRESHOLDS:
        answered = [(sure[c.is_own] >= least).mean() for c, sure in pairs]
        refused = mean((sure[~c.is_own] < least).mean() for c, sure in pairs)
        print(f"| {least} | {mean(answered):.0%} | {min(answered):.0%} | {refused:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of collections")
    parser.add_argument("--weights", choices=METHODS, default="words", help="which set to fit")
    parser.add_argument(
        "--vectors", type=Path, default=":memory:", metavar="FILE", help="keep encodings here"
    )
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    kind = arguments.weights
    encoder = RememberingEncoder(ENCODER, arguments.vectors) if kind == "encoder" else None
    collections = ask_all(arguments.data, kind, encoder)
    report(collections)
    weights = dict(zip(CONFIDENCE_WEIGHTS[kind], fit(collections).tolist(), strict=True))
    print(f"\nFitted on all: {weights}")
    if arguments.write:
        shipped = CONFIDENCE_WEIGHTS | {kind: weights}
        CONFIDENCE_FILE.write_text(json.dumps(shipped, indent=2) + "\n")


if __name__ == "__main__":
    main()
