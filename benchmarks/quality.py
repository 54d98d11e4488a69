"""Ranking quality on public collections, scored by ir_measures.

python benchmarks/quality.py --data $DATA [TABLE ...] [--sets NAME ...]
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import ir_measures

from benchmarks import quality_sets as sets
from benchmarks.fitting_sets import read_collection
from benchmarks.quality_sets import Task
from corpora.records import Qrels, Run
from retriever import Retriever
from retriever.evaluation.trials import learn_afresh

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    "words": {},
    "MiniLM": {"encoder": ENCODER},
    "e5": {"encoder": "intfloat/e5-small-v2"},
    "reranker": {"reranker": "cross-encoder/ms-marco-MiniLM-L6-v2"},
}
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


def by_judgments(index: Retriever, task: Task, method: str) -> Run:
    return taught_run(
        task, lambda train: learn_afresh(index, method=method, queries=task.queries, qrels=train)
    )


def methods(folder: Path) -> Column:
    task = sets.judged(folder)
    index = Retriever.build(task.documents)
    for method in (*BASELINES, "auto"):
        yield (
            method,
            shown(ndcg(asked(learn_afresh(index, method=method), task, task.test), task.test)),
        )
    for method in ("hdlr", "hdilr"):
        yield f"{method}, taught", shown(ndcg(by_judgments(index, task, method), task.test))
    compressed = Retriever.build(task.documents, compress=True)
    yield "auto --compress", shown(ndcg(asked(compressed, task, task.test), task.test))


def models(folder: Path) -> Column:
    task, collection = sets.judged(folder), read_collection(folder)
    for name, options in MODELS.items():
        index = Retriever.build(collection.documents, **collection.options, **options)
        yield name, shown(ndcg(asked(index, task, task.test), task.test))


def print_tables(tables: Mapping[str, tuple[Callable[[Path], Column], tuple]], usage: str) -> None:
    """Those that the command line names. Each has a function and its usual collections."""
    parser = argparse.ArgumentParser(description=usage.splitlines()[0])
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--data", type=Path, required=True, help="the public collections' folder")
    parser.add_argument("--sets", nargs="+", help="only these collections")
    arguments = parser.parse_args()
    for measure, usual in (tables[name] for name in arguments.tables):
        for place, name in enumerate(arguments.sets or usual):
            figures = dict(measure(arguments.data / name))
            if not place:
                print(f"\n| | {' | '.join(figures)} |\n|{'---|' * (len(figures) + 1)}")
            print(f"| {name} | {' | '.join(figures.values())} |", flush=True)


TABLES = {"methods": (methods, sets.JUDGED), "models": (models, sets.JUDGED)}

if __name__ == "__main__":
    print_tables(TABLES, __doc__)
