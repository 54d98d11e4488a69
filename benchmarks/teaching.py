"""What teaching is worth on public collections, scored by ir_measures.

python benchmarks/teaching.py --data $DATA TABLE ... [--sets NAME ...]
"""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks import quality_sets as sets
from benchmarks.quality import ENCODER, Column, asked, ndcg, print_tables, shown, taught_run
from benchmarks.quality_sets import Task
from corpora.records import Qrels, Run
from corpora.supervision.written import read_written
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from retriever import Retriever
from retriever.evaluation.trials import learn_afresh

WITH_TRAINING = ("scifact", "nfcorpus", "cosqa", "wikiqa", "perspectrum", "stackfaq", "homedepot")
WITH_FOLDS = ("cranfield", "cisi", "medline", "cacm", "npl")
SEARCHES = 10_000
CLI = Path(__file__).resolve().parent.parent / "cli.py"
HALF_COLD = ("banking77:1", "banking77:10", "r52:10", "20newsgroups:10")


def by_judgments(index: Retriever, task: Task) -> Callable[[Qrels], Retriever]:
    return lambda train: learn_afresh(index, queries=task.queries, qrels=train)


def gain(index: Retriever, task: Task) -> Callable[[Callable[[Qrels], Retriever]], str]:
    """A function from a way of teaching to its gain over the untaught index."""
    untaught = ndcg(asked(index, task, task.test), task.test)
    return lambda teach: f"{ndcg(taught_run(task, teach), task.test) - untaught:+.3f}"


def without(index: Retriever, weights: dict[str, float], **parts: None) -> Retriever:
    """With other weights and fewer parts, and with nothing learned again."""
    model: Model = index.model
    config = replace(model.config, signal_weights={**model.config.signal_weights, **weights})
    model = replace(model, config=config, supervised=replace(model.supervised, **parts))
    with index.store.reading() as (_, _, snapshot):
        if model.width == snapshot.model.width:
            return Retriever(index.store.viewed_as(Snapshot(model, snapshot.segments)))
        return Retriever(index.store.viewed_as(Snapshot.build(snapshot.passages(), model)))


def judgments(folder: Path) -> Column:
    task = sets.judged(folder)
    index = Retriever.build(task.documents)
    shipped = {name: w for name, w in index.model.config.signal_weights.items() if name != "judged"}
    lesser = {
        "without R": lambda taught: without(taught, {}, projection=None),
        "without similar queries": lambda taught: without(taught, {"judged": 0, "rejected": 0}),
        "without own weights": lambda taught: without(taught, shipped),
    }
    runs: dict[str, dict] = {name: {} for name in ("taught", *lesser)}
    for train, test in task.splits:
        taught = by_judgments(index, task)(train)
        runs["taught"] |= asked(taught, task, test)
        for name, lessen in lesser.items():
            runs[name] |= asked(lessen(taught), task, test)
    yield "untaught", shown(ndcg(asked(index, task, task.test), task.test))
    yield from ((name, shown(ndcg(run, task.test))) for name, run in runs.items())


def encoder(folder: Path) -> Column:
    task = sets.judged(folder)
    index = Retriever.build(task.documents, encoder=ENCODER)
    yield "with the encoder", shown(ndcg(asked(index, task, task.test), task.test))
    yield "and taught", shown(ndcg(taught_run(task, by_judgments(index, task)), task.test))


def effort(folder: Path) -> Column:
    """What less than full judgments gain."""
    task = sets.judged(folder)
    index = Retriever.build(task.documents)

    def by_first_pages(train: Qrels) -> Retriever:
        some = random.Random(2008).sample(sorted(train), min(50, len(train)))
        pages = asked(index, task, {query: train[query] for query in some})
        seen = {q: {id: train[q].get(id, 0) for id in hits} for q, hits in pages.items() if hits}
        return by_judgments(index, task)(seen)

    def by_clicks(train: Qrels) -> Retriever:
        clicks = sets.simulated_clicks(asked(index, task, train), task.queries, train, 20)
        return Retriever.build(task.documents, clicks=clicks)

    gain_of = gain(index, task)
    yield "the first ten hits of 50 queries", gain_of(by_first_pages)
    yield "clicks on ten hits", gain_of(by_clicks)


def noise(folder: Path) -> Column:
    task, rng = sets.judged(folder), random.Random(0)
    index = Retriever.build(task.documents)
    ids = index.ids()

    def at_random(train: Qrels) -> Retriever:
        junk = {query: dict.fromkeys(rng.sample(ids, len(g)), 1) for query, g in train.items()}
        return by_judgments(index, task)(junk)

    def by_position(train: Qrels) -> Retriever:
        clicks = [
            (
                task.queries[q],
                list(hits),
                [d for n, d in enumerate(hits, 1) if rng.random() < 0.3 / n],
            )
            for q, hits in asked(index, task, train).items()
            for _ in range(20)
        ]
        return Retriever.build(task.documents, clicks=clicks)

    gain_of = gain(index, task)
    yield "random judgments", gain_of(at_random)
    yield "clicks that follow position alone", gain_of(by_position)


def cold(folder: Path) -> Column:
    name, _, each = folder.name.partition(":")
    task = sets.half_cold(folder.with_name(name), int(each), 7) if each else sets.judged(folder)
    index, cold = Retriever.build(task.documents), task.cold
    runs: dict[str, Run] = {
        "`bm25`": asked(learn_afresh(index, method="bm25"), task, task.test),
        "untaught": asked(index, task, task.test),
        "taught": taught_run(task, by_judgments(index, task)),
    }
    yield "cold queries", f"{len(cold)} of {len(task.test)}"
    for row, run in runs.items():
        yield row, shown(ndcg(run, cold), ndcg(run, task.test))


def labels(folder: Path) -> Column:
    indexed, others, remembered = sets.halves(folder)
    label = {document.id: document.metadata["label"] for document in (*indexed, *others)}
    sizes = Counter(label[document.id] for document in indexed)

    def figures(index: Retriever) -> str:
        run = index.run({d.id: f"{d.title} {d.text}" for d in others}, max(sizes.values()))
        right = {query: [label[id] == label[query] for id in hits] for query, hits in run.items()}
        size = {query: max(sizes[label[query]], 1) for query in right}
        return shown(
            mean(sum(hits[:10]) / 10 for hits in right.values()),
            mean(sum(hits[: size[query]]) / size[query] for query, hits in right.items()),
            ndcg(index.run(remembered, 10), {id: {id: 1} for id in remembered}),
        )

    index = Retriever.build(indexed)
    yield "untaught", figures(index)
    yield "taught", figures(learn_afresh(index, labels="label"))


def written(folder: Path) -> Column:
    """No judgment teaches. The last figure is for the queries whose answers got no searches."""
    task, entries = sets.judged(folder), read_written(folder / "written.jsonl")
    half = [entry for entry in entries if random.Random(entry.id).random() < 0.5]
    covered = {entry.id for entry in half}
    rest = {query: grades for query, grades in task.test.items() if covered.isdisjoint(grades)}
    index = Retriever.build(task.documents)
    before, partly, after = (
        asked(learn_afresh(index, written=some) if some else index, task, task.test)
        for some in ([], half, entries)
    )
    yield "documents with searches", f"{len(entries) / len(task.documents):.0%}"
    yield "untaught", shown(ndcg(before, task.test))
    yield "taught", shown(ndcg(after, task.test))
    yield "uncovered, with half of the file", f"{ndcg(partly, rest) - ndcg(before, rest):+.3f}"


def scale(folder: Path) -> Column:
    """CPU time and peak memory of `index`, with the same searches as written ones and as judgments.

    Each is five words that are drawn from its document, and a document has up to three.
    """
    rng, documents = random.Random(0), sets.documents_in(folder)
    texts = {d.id: words for d in documents if len(words := f"{d.title} {d.text}".split()) >= 5}
    ids = rng.sample(sorted(texts), min(len(texts), -(-SEARCHES // 3)))
    pairs = [(id, " ".join(rng.sample(texts[id], 5))) for id in islice(cycle(ids), SEARCHES)]
    inputs = {
        "written": ("--written", [{"_id": id, "queries": [text]} for id, text in pairs]),
        "judged": (
            "--qrels",
            [{"qid": n, "query": t, "doc_id": id, "grade": 1} for n, (id, t) in enumerate(pairs)],
        ),
    }
    yield "documents", f"{len(documents):,}"
    for name, (option, records) in inputs.items():
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "taught.jsonl")
            file.write_text("".join(json.dumps(record) + "\n" for record in records))
            words = (
                sys.executable,
                CLI,
                "index",
                folder,
                option,
                file,
                "--index",
                f"{scratch}/index",
            )
            _, status, usage = os.wait4(subprocess.Popen(words).pid, 0)
        if status:
            sys.exit("the index was not built")
        yield name, f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 1024:,.0f} MiB"


TABLES = {
    "written": (written, ("stackfaq", "bfcl", "awsdocs", "cosqa", "wikiqa")),
    "scale": (scale, ("nfcorpus", "homedepot")),
    "judgments": (judgments, (*WITH_FOLDS, *WITH_TRAINING)),
    "encoder": (encoder, ("stackfaq",)),
    "effort": (effort, WITH_TRAINING),
    "noise": (noise, ("cranfield", "scifact", "cosqa", "stackfaq")),
    "cold": (cold, ("scifact", *HALF_COLD)),
    "labels": (labels, sets.LABELLED),
}

if __name__ == "__main__":
    print_tables(TABLES, __doc__)
