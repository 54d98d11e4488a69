"""Ranking quality on public collections, scored by ir_measures.

python benchmarks/quality.py --data $DATA [TABLE ...] [--sets NAME ...]
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import ir_measures
import numpy as np

from benchmarks import quality_sets as sets
from benchmarks.quality_sets import Task
from corpora.records import Qrels, Run
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from retriever import Retriever
from retriever.evaluation.trials import learn_afresh

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BASELINES = ("bm25", "tfidf", "lsa")
Column = Iterator[tuple[str, str]]  # one collection's figures, by the name of their row


def ndcg(run: Run, qrels: Qrels) -> float:
    """In the order returned; a query with no hits scores 0."""
    ordered = {q: {id: -float(rank) for rank, id in enumerate(run[q])} for q in qrels}
    scores = ir_measures.iter_calc([ir_measures.nDCG @ 10], qrels, ordered)
    return sum(score.value for score in scores) / len(qrels)


def shown(*figures: float) -> str:
    return " / ".join(f"{figure:.3f}".removeprefix("0") for figure in figures)


def asked(index: Retriever, task: Task, test: Qrels) -> Run:
    return index.run({query: task.queries[query] for query in test}, 10)


def taught_run(task: Task, teach: Callable[[Qrels], Retriever]) -> Run:
    return {
        q: hits
        for train, test in task.splits
        for q, hits in asked(teach(train), task, test).items()
    }


def by_judgments(index: Retriever, task: Task, method: str = "auto") -> Run:
    return taught_run(
        task, lambda train: learn_afresh(index, method=method, queries=task.queries, qrels=train)
    )


def without(index: Retriever, part: Callable[[Model], Model]) -> Retriever:
    """The same model less one part, with nothing chosen or learned again."""
    with index.store.reading() as commit:
        snapshot = Snapshot.build(commit.snapshot.passages(), part(commit.snapshot.model))
    return Retriever(index.store.viewed_as(snapshot))


def _spaces(**changes: object) -> Callable[[Model], Model]:
    return lambda model: replace(model, spaces=tuple(replace(s, **changes) for s in model.spaces))


def _no_emphasis(model: Model) -> Model:
    arrays = model.judged.arrays | {"emphasis": np.ones_like(model.judged.arrays["emphasis"])}
    return replace(model, judged=replace(model.judged, arrays=arrays))


FACTOR_PARTS = {
    "the basis (no factors at all)": _spaces(weight=0.0),
    "feedback": _spaces(feedback=0.0),
    "M": _spaces(root=None),
    "anchors": _spaces(anchors=None),
}
PARTS = FACTOR_PARTS | {
    "the judged-query term": lambda model: replace(model, judged=replace(model.judged, weight=0.0)),
    "learned word weights": _no_emphasis,
}


def methods(folder: Path) -> Column:
    task = sets.judged(folder)
    index = Retriever.build(task.documents)
    for method in (*BASELINES, "auto"):
        yield (
            method,
            shown(ndcg(asked(learn_afresh(index, method=method), task, task.test), task.test)),
        )
    for method in ("hdlr", "hdilr", "auto"):
        yield f"{method}, taught", shown(ndcg(by_judgments(index, task, method), task.test))
    compressed = Retriever.build(task.documents, compress=True)
    yield "auto --compress", shown(ndcg(asked(compressed, task, task.test), task.test))


def encoder(folder: Path) -> Column:
    task = sets.judged(folder)
    index = Retriever.build(task.documents, encoder=ENCODER)
    yield "auto --encoder", shown(ndcg(asked(index, task, task.test), task.test))
    yield "auto --encoder, taught", shown(ndcg(by_judgments(index, task), task.test))


def ablation(folder: Path) -> Column:
    task = sets.judged(folder)
    index, runs = Retriever.build(task.documents), {name: {} for name in ("", *PARTS)}
    for train, test in task.splits:
        taught = learn_afresh(index, queries=task.queries, qrels=train)
        runs[""] |= asked(taught, task, test)
        for name, part in PARTS.items():
            runs[name] |= asked(without(taught, part), task, test)
    whole = ndcg(runs.pop(""), task.test)
    yield "auto, taught", shown(whole)
    yield from ((name, f"{whole - ndcg(run, task.test):+.3f}") for name, run in runs.items())


def noise(folder: Path) -> Column:
    task, rng = sets.judged(folder), random.Random(0)
    index = Retriever.build(task.documents)
    ids = index.ids()

    def at_random(train: Qrels) -> Retriever:
        junk = {query: dict.fromkeys(rng.sample(ids, len(g)), 1) for query, g in train.items()}
        return learn_afresh(index, queries=task.queries, qrels=junk)

    def by_clicks(depth: int, searches: int) -> Callable[[Qrels], Retriever]:
        def teach(train: Qrels) -> Retriever:
            pages = index.run({query: task.queries[query] for query in train}, depth)
            clicks = sets.simulated_clicks(pages, task.queries, train, searches)
            return Retriever.build(task.documents, clicks=clicks)

        return teach

    def by_position(train: Qrels) -> Retriever:
        clicks = [
            (
                task.queries[q],
                list(hits),
                [id for n, id in enumerate(hits, 1) if rng.random() < 0.3 / n],
            )
            for q, hits in asked(index, task, train).items()
            for _ in range(20)
        ]
        return Retriever.build(task.documents, clicks=clicks)

    def by_first_page(train: Qrels) -> Retriever:
        pages = asked(index, task, train)
        seen = {q: {id: g for id, g in train[q].items() if id in pages[q]} for q in train}
        return learn_afresh(index, queries=task.queries, qrels=seen)

    untaught = ndcg(asked(index, task, task.test), task.test)
    for name, teach in {
        "random judgments": at_random,
        "simulated clicks that follow position alone": by_position,
        "true judgments": lambda train: learn_afresh(index, queries=task.queries, qrels=train),
        "true judgments of the first 10 hits only": by_first_page,
        "simulated clicks: 10 hits shown, 20 searches a query": by_clicks(10, 20),
        "simulated clicks: 30 hits shown, 100 searches a query": by_clicks(30, 100),
    }.items():
        yield name, f"{ndcg(taught_run(task, teach), task.test) - untaught:+.3f}"


def cold(folder: Path) -> Column:
    name, _, each = folder.name.partition(":")
    task = sets.half_cold(folder.with_name(name), int(each), 7) if each else sets.judged(folder)
    index, cold = Retriever.build(task.documents), task.cold
    runs = {m: asked(learn_afresh(index, method=m), task, task.test) for m in ("bm25", "auto")}
    yield "cold queries", f"{len(cold)} of {len(task.test)}"
    for name, run in (runs | {"auto, taught": by_judgments(index, task)}).items():
        yield name, shown(ndcg(run, cold), ndcg(run, task.test))


def labels(folder: Path) -> Column:
    indexed, others, remembered = sets.halves(folder)
    label = {document.id: document.metadata["label"] for document in (*indexed, *others)}
    sizes = Counter(label[document.id] for document in indexed)

    def figures(index: Retriever) -> str:
        run = index.run({d.id: f"{d.title} {d.text}" for d in others}, max(sizes.values()))
        right = {query: [label[id] == label[query] for id in hits] for query, hits in run.items()}
        return shown(
            mean(sum(hits[:10]) / 10 for hits in right.values()),
            mean(
                sum(hits[: sizes[label[q]]]) / max(sizes[label[q]], 1) for q, hits in right.items()
            ),
            ndcg(index.run(remembered, 10), {id: {id: 1} for id in remembered}),
        )

    index = Retriever.build(indexed)
    for method in (*BASELINES, "auto"):
        yield method, figures(learn_afresh(index, method=method))
    for method in ("hdlr", "hdilr", "auto"):
        taught = learn_afresh(index, method=method, labels="label")
        yield f"{method}, taught", figures(taught)
    for name in ("M", "anchors"):
        yield f"… without {name}", figures(without(taught, PARTS[name]))
    mixed = random.Random(0).sample([d.metadata for d in indexed], len(indexed))
    shuffled = [replace(d, metadata=m) for d, m in zip(indexed, mixed, strict=True)]
    yield "auto, shuffled labels", figures(Retriever.build(shuffled, labels="label"))


TABLES = {
    "methods": (methods, sets.JUDGED),
    "encoder": (encoder, sets.JUDGED),
    "ablation": (ablation, sets.JUDGED),
    "noise": (noise, sets.JUDGED),
    "cold": (
        cold,
        (
            "scifact",
            "cranfield",
            "banking77:1",
            "banking77:10",
            "r52:10",
            "20newsgroups:10",
            "wordnet:40",
        ),
    ),
    "labels": (labels, sets.LABELLED),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--data", type=Path, required=True, help="the public collections' folder")
    parser.add_argument("--sets", nargs="+", help="only these collections")
    arguments = parser.parse_args()
    for measure, usual in map(TABLES.get, arguments.tables):
        names = arguments.sets or usual
        columns = [dict(measure(arguments.data / name)) for name in names]
        print(f"\n| | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
        for row in columns[0]:
            print(f"| {row} | {' | '.join(column[row] for column in columns)} |", flush=True)
