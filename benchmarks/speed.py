"""Time hdilr and its peers in one run, on gcide, on long documents and on ten times gcide.

    python benchmarks/speed.py --data $DATA [--scratch DIR] [--share 0.1] [PART ...]

Linux only: every step is a process of its own, held to one core unless stated. A query is "new"
the first time that a warm process is asked it, and "repeated" is the best of three more passes.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from speed_bench import ROOT, Bench, Built, Times, timed
from speed_inputs import TAG, TAGS
from speed_systems import SYSTEMS, K

from retriever import Retriever

OURS = ("auto", "bm25")
PEERS = ("bm25s", "tantivy")
FILTERS = {
    "no filter": None,
    "a filter that passes half": {TAG: {"<": TAGS // 2}},
    "a filter that passes 1%": {TAG: {"<": TAGS // 100}},
}


def build(bench: Bench, corpus: str = "gcide", rounds: int = 2) -> None:
    """The best of the rounds counts."""
    systems = (*OURS, *PEERS)
    taken = [[bench.build(corpus, system) for system in systems] for _ in range(rounds)]
    built: dict[str, Built] = dict(zip(systems, map(min, zip(*taken, strict=True)), strict=True))
    heading(f"{corpus}: building", "CPU, s", "peak, GiB", "index, MB", "÷ bm25s", "÷ tantivy")
    for system, (seconds, peak, size) in built.items():
        ratios = (seconds / built[peer].seconds for peer in PEERS)
        row(system, f"{seconds:.1f}", peak, f"{size:.0f}", *ratios)


def queries(bench: Bench, corpus: str = "gcide") -> None:
    """bm25s keeps no texts, so it gives ids even where the others give whole hits."""
    for way, title in (("ids", "ten ids"), ("hits", "ten whole hits")):
        searches = {system: bench.search(corpus, system, way) for system in (*OURS, "tantivy")}
        searches["bm25s"] = bench.search(corpus, "bm25s", "ids")
        show_times(f"{corpus}: {title}", bench.times(bench.texts(corpus), searches), PEERS)


def phrases(bench: Bench, corpus: str = "gcide") -> None:
    texts, systems = bench.texts(corpus, phrases=True), (*OURS, "tantivy")
    times = bench.times(texts, {each: bench.search(corpus, each, "phrase") for each in systems})
    show_times(f"{corpus}: phrases", times, ["tantivy"])

    matches = {s: SYSTEMS[s].load(bench.index(corpus, s))["matches"] for s in systems}
    sample = timed_texts(texts)[::4]
    theirs = [set(matches["tantivy"](text)) for text in sample]
    heading(f"{corpus}: documents that match", "hdilr", "tantivy", "mean Jaccard index")
    for system in OURS:
        ours = [set(matches[system](text)) for text in sample]
        overlap = mean(len(a & b) / len(a | b) for a, b in zip(ours, theirs, strict=True) if a | b)
        row(system, f"{sum(map(len, ours)):,}", f"{sum(map(len, theirs)):,}", overlap)


def threads(bench: Bench) -> None:
    """Threads call the library on one open index. tantivy shows what the machine allows."""
    searches = {system: bench.search("gcide", system, "ids") for system in (*OURS, "tantivy")}
    heading("gcide: queries a second", "one thread", "two threads", "two ÷ one")
    for system, (one, two) in bench.rates(bench.texts("gcide"), searches).items():
        row(system, f"{one:,.0f}", f"{two:,.0f}", two / one)


def exact(bench: Bench) -> None:
    texts = timed_texts(bench.texts("gcide"))[::3]
    heading(f"gcide: top {K} shared with --exact", *FILTERS)
    for system in ("auto", "lsa"):
        folder = bench.index("tagged", system)
        row(system, *(shared_with_exact(folder, texts, where) for where in FILTERS.values()))


def deletions(bench: Bench) -> None:
    """One document in a hundred is removed from a copy of the index."""
    for system in OURS:
        copy = bench.folder / "after-deletions"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(bench.index("gcide", system), copy)
        with Retriever.open(copy) as index:
            index.remove(index.ids()[::100])
        searches = {"before": bench.search("gcide", system, "ids"), "after": f"{system}:ids:{copy}"}
        times = bench.times(bench.texts("gcide"), searches)
        show_times(f"gcide: {system} and deletions", times, ["before"])


def start(bench: Bench) -> None:
    """A whole `cli.py query`, against a process that only imports some usual libraries."""
    imports = [sys.executable, "-c", "import numpy, scipy.sparse, faiss, typer"]
    command = [sys.executable, ROOT / "cli.py", "query", "--index", bench.index("gcide", "auto")]
    heading("gcide: a single query", "clock, s", "÷ imports")
    for name, asked in (("words", ["a small vessel"]), ("phrase", ['"small vessel"', "--syntax"])):
        pairs = [(timed([*command, *asked])[0], timed(imports)[0]) for _ in range(7)]
        row(name, median(ours for ours, _ in pairs), median(ours / other for ours, other in pairs))


def long(bench: Bench) -> None:
    build(bench, "long", rounds=1)
    queries(bench, "long")
    searches = {each: bench.search("long", each, "snippets") for each in ("auto", "tantivy")}
    times = bench.times(bench.texts("long"), searches)
    show_times("long: ten hits with snippets", times, ["tantivy"])
    phrases(bench, "long")


def tenfold(bench: Bench) -> None:
    systems, texts = ("auto", "bm25s"), bench.texts("gcide")
    heading("tenfold: building", "CPU, s", "peak, GiB", "index, MB")
    for system in systems:
        seconds, peak, size = bench.build("tenfold", system)
        row(system, f"{seconds:.1f}", peak, f"{size:.0f}")
    searches = {system: bench.search("tenfold", system, "ids") for system in systems}
    show_times("tenfold: ten ids", bench.times(texts, searches), ["bm25s"])
    heading(f"tenfold: top {K} shared with --exact", "no filter")
    row("auto", shared_with_exact(bench.index("tenfold", "auto"), timed_texts(texts)[::5], None))


def timed_texts(path: Path) -> list[str]:
    kinds = json.loads(path.read_text())
    return [text for kind, some in kinds.items() if kind != "warm-up" for text in some]


def shared_with_exact(folder: Path, texts: list[str], where: dict | None) -> str:
    numbered = {str(number): text for number, text in enumerate(texts)}
    with Retriever.open(folder) as index:
        quick, whole = (index.run(numbered, K, where=where, exact=e) for e in (False, True))
    shares = (len(quick[q].keys() & best.keys()) / len(best) for q, best in whole.items() if best)
    return f"{mean(shares):.1%}"


def show_times(title: str, times: dict[str, Times], peers: Sequence[str]) -> None:
    """Each cell has the figure for repeated queries, and then that for new ones."""
    kinds = list(times[peers[0]].new)
    columns = [f"{kind}, ms" for kind in (*kinds, "mean")] + [f"÷ {peer}" for peer in peers]
    heading(f"{title} (repeated; new)", *columns)
    for name, own in times.items():
        seconds = [*((own.repeated[kind], own.new[kind]) for kind in kinds), own.means]
        cells = [(1000 * repeated, 1000 * new) for repeated, new in seconds]
        for peer in peers:
            cells.append(tuple(a / b for a, b in zip(own.means, times[peer].means, strict=True)))
        row(name, *("{:.2f}; {:.2f}".format(*cell) for cell in cells))


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells: str | float) -> None:
    texts = (cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


PARTS = {
    part.__name__: part
    for part in (build, queries, phrases, threads, exact, deletions, start, long, tenfold)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all but the last if none")
    parser.add_argument("--data", type=Path, required=True, help="the public collections' folder")
    parser.add_argument("--scratch", type=Path, help="keep indexes here; `build` renews gcide's")
    parser.add_argument("--share", type=float, default=1, help="of the inputs, for a trial run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if not 0.02 <= arguments.share <= 1:
        parser.error("--share must be from 0.02 to 1")
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(arguments.data, arguments.scratch or Path(temporary), arguments.share)
        for name in arguments.parts or list(PARTS)[:-1]:
            began = time.perf_counter()
            PARTS[name](bench)
            print(f"({name} took {time.perf_counter() - began:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
