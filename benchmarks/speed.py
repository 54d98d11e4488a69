"""Time hdilr and its peers in one run, on gcide and on a corpus ten times its size.

    python benchmarks/speed.py --data $DATA [--times 10] [--scratch DIR]

Linux only: every step is a process of its own, held to one core unless stated.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
import speed_inputs

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from indexer.analysis.languages import stop_words  # noqa: E402
from retriever import Retriever  # noqa: E402

SYSTEMS = [sys.executable, ROOT / "benchmarks" / "speed_systems.py"]
CLI = [sys.executable, ROOT / "cli.py"]
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# A child's own peak would otherwise start at its parent's size.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Figures(NamedTuple):
    build: float
    memory: float  # GiB
    size: float  # MB
    short: float  # seconds a query, from here on
    long: float
    batch: float

    @property
    def query(self) -> float:
        return (self.short + self.long) / 2


def timed(command: list, cores: int = 1) -> tuple[float, str]:
    """The seconds that a process takes from start to end, and what it prints."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | dict.fromkeys(THREADS, str(cores)) | {"PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return time.perf_counter() - start, done.stdout


def folder_of(system: str, corpus: Path) -> Path:
    return corpus.with_name(f"{corpus.stem}-{system}")


def build(system: str, corpus: Path) -> list[float]:
    folder = folder_of(system, corpus)
    shutil.rmtree(folder, ignore_errors=True)
    seconds, peak = timed([sys.executable, "-c", PEAK, *SYSTEMS, system, "build", corpus, folder])
    return [seconds, int(peak) / 2**20, sum(path.stat().st_size for path in folder.iterdir()) / 1e6]


def query(system: str, corpus: Path) -> list[float]:
    command = [
        *SYSTEMS,
        system,
        "query",
        corpus.with_name("queries.json"),
        folder_of(system, corpus),
    ]
    return list(json.loads(timed(command)[1]).values())


def best_of(rounds: int, step: Callable, systems: Sequence[str], corpus: Path) -> list[list[float]]:
    """The systems take turns, so that a slow spell of the machine does not fall on one alone."""
    taken = [[step(system, corpus) for system in systems] for _ in range(rounds)]
    return np.min(taken, axis=0).tolist()


def measure(systems: Sequence[str], corpus: Path, builds: int, queries: int) -> dict[str, Figures]:
    built, asked = best_of(builds, build, systems, corpus), best_of(queries, query, systems, corpus)
    figures = {name: Figures(*b, *a) for name, b, a in zip(systems, built, asked, strict=True)}
    for name, each in figures.items():
        cells = [f"{each.build:.1f}", f"{each.memory:.2f}", f"{each.size:.0f}"]
        cells += [f"{1000 * seconds:.2f}" for seconds in each[3:]]
        print(f"| {corpus.stem} | {name} | {' | '.join(cells)} |", flush=True)
    return figures


def shared_with_exact(index: Retriever, queries: dict[str, str]) -> float:
    quick, exact = index.run(queries, 10), index.run(queries, 10, exact=True)
    return mean(len(quick[q].keys() & best.keys()) / len(best) for q, best in exact.items() if best)


def process_against_imports(folder: Path) -> float:
    imports = [sys.executable, "-c", "import numpy, scipy.sparse, faiss, typer"]
    asking = [*CLI, "query", "a small sailing vessel", "--index", folder]
    return median(timed(asking)[0] / timed(imports)[0] for _ in range(9))


def two_cores_against_one(folder: Path, queries: dict[str, list[str]]) -> float:
    many = folder.with_name("many.json")
    many.write_text(json.dumps({"batch": [t for texts in queries.values() for t in texts] * 4}))
    one, two = (json.loads(timed([*SYSTEMS, "auto", "query", many, folder], n)[1]) for n in (1, 2))
    return one["batch"] / two["batch"]


def seconds_to_open(folder: Path) -> float:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        Retriever.open(folder).close()
        times.append(time.perf_counter() - start)
    return median(times)


def adding_against_building(corpus: Path, entries: list[dict]) -> float:
    start = time.perf_counter()
    with Retriever.build(corpus, corpus.with_name("added-to")) as index:
        built = time.perf_counter()
        index.add([entry | {"_id": f"new-{entry['_id']}"} for entry in entries[5000:5100]])
        return (time.perf_counter() - built) / (built - start)


def show(name: str, value: str) -> None:
    print(f"| {name} | {value} |", flush=True)


def run(data: Path, scratch: Path, times: int) -> None:
    entries = speed_inputs.records(data / "gcide" / "corpus.jsonl.gz")
    queries = speed_inputs.queries(data, entries)
    (scratch / "queries.json").write_text(json.dumps(queries))
    (scratch / "stop-words.txt").write_text("\n".join(stop_words("en")))
    small, large = scratch / "gcide.jsonl", scratch / f"gcide-x{times}.jsonl"
    speed_inputs.write_corpus(entries, small, 1)
    print("| corpus | system | build, s | peak, GiB | MB | short, ms | long, ms | batch, ms |")
    systems = ("auto", "bm25", "bm25s", "tantivy")
    on = measure(systems, small, 2, 4) | measure(["hybrid"], small, 1, 1)
    if times > 1:
        if not large.exists():
            speed_inputs.write_corpus(entries, large, times)
        on_large = measure(systems, large, 1, 1)

    print("\n| measure | figure |")
    for ours, peer in (("auto", "bm25s"), ("auto", "tantivy")):
        show(f"build, {ours} / {peer}", f"{on[ours].build / on[peer].build:.2f}")
    for ours, peer in (
        ("bm25", "bm25s"),
        ("bm25", "tantivy"),
        ("auto", "bm25s"),
        ("hybrid", "auto"),
    ):
        show(f"query, {ours} / {peer}", f"{on[ours].query / on[peer].query:.2f}")
    folder, numbered = (
        scratch / "gcide-auto",
        {f"{n}{i}": t for n in queries for i, t in enumerate(queries[n])},
    )
    show(
        "top 10 shared with --exact, auto",
        f"{shared_with_exact(Retriever.open(folder), numbered):.1%}",
    )
    hdilr = Retriever.build(data / "wordnet", labels="label", method="hdilr")  # gcide has no labels
    show(
        "top 10 shared with --exact, hdilr on wordnet", f"{shared_with_exact(hdilr, numbered):.1%}"
    )
    show("batch, two cores / one", f"{two_cores_against_one(folder, queries):.2f}")
    show("query process / imports", f"{process_against_imports(folder):.2f}")
    show("adding 100 documents / building", f"{adding_against_building(small, entries):.1%}")
    if times > 1:
        bigger = scratch / f"{large.stem}-auto"
        terms = [Retriever.open(each).info()["terms"] for each in (folder, bigger)]
        show(f"×{times}: terms", f"{terms[1] / terms[0]:.1f}")
        show(f"×{times}: build", f"{on_large['auto'].build / on['auto'].build:.1f}")
        show(f"×{times}: query", f"{on_large['auto'].query / on['auto'].query:.1f}")
        show(f"×{times}: opening", f"{seconds_to_open(bigger) / seconds_to_open(folder):.1f}")
        show(
            f"×{times}: top 10 shared with --exact",
            f"{shared_with_exact(Retriever.open(bigger), numbered):.1%}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the public collections' folder")
    parser.add_argument("--times", type=int, default=10, help="1 leaves out the large corpus")
    parser.add_argument("--scratch", type=Path, help="keep the corpora and indexes here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run(arguments.data, arguments.scratch or Path(temporary), arguments.times)
