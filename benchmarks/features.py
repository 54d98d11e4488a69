"""Time every feature through each interface, on a thousand and on a million documents.

python benchmarks/features.py --data $DATA --scratch DIR [--on thousand] [searches] [writes]

features.md has the results. With `--against`, it times the migration of an older checkout's index.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mean, median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import speed_inputs
from features_systems import INTERFACES, SEARCHES, Features, TantivyWithFields
from serving import ROOT, command
from speed_bench import Bench
from speed_systems import SYSTEMS

from indexer.analysis.languages import stop_words
from retriever import Retriever

QUERIES, COMMANDS = 200, 5  # of each kind; and how many of them the command line is asked
WARM_UP, CANDIDATES, WRITES, MARKS = 20, 100, 9, 50
BUILDERS = {"auto": SYSTEMS["auto"], "bm25s": SYSTEMS["bm25s"], "tantivy": TantivyWithFields()}

Table = dict[str, dict[str, float]]  # milliseconds, by feature and system


class Collection:
    """Entries of gcide, each with one of ten tags and a price. What is missing is made."""

    def __init__(self, data: Path, scratch: Path, name: str) -> None:
        bench, rng = Bench(data, scratch, 1), random.Random(0)
        entries = speed_inputs.records(bench.corpus("gcide"))
        self.entries = entries[::126][:1000] if name == "thousand" else entries
        self.prefix, self.corpus = scratch / name, scratch / name / "corpus.jsonl"
        if not self.corpus.exists():
            self.prefix.mkdir(exist_ok=True)
            every = self.entries if name == "thousand" else speed_inputs.tenfold(entries)
            fields = ({"tag": rng.randrange(10), "price": rng.randrange(100_000)} for _ in count())
            self.corpus.write_text("".join(json.dumps(e | next(fields)) + "\n" for e in every))
        kinds = speed_inputs.queries(data, self.entries)
        phrases = speed_inputs.phrases(self.entries, set(stop_words("en")))
        short = rng.sample(kinds["short"], WARM_UP + QUERIES)
        self.texts = defaultdict(lambda: short)
        self.texts["prefix"] = [text[: rng.randint(1, len(text))].strip() for text in short]
        quoted = [f'"{phrase}"' for some in phrases.values() for phrase in some]
        self.texts["phrase"] = rng.sample(quoted, WARM_UP + QUERIES)

    def index(self, system: str) -> Path:
        if not (folder := Path(f"{self.prefix}-{system}")).exists():
            BUILDERS[system].build(self.prefix if system == "auto" else self.corpus, folder)
        for path in folder.iterdir():  # so that no system is timed while it waits for the disk
            path.read_bytes()
        return folder

    def copy(self, folder: Path) -> Path:
        shutil.rmtree(copy := folder.with_name("changed"), ignore_errors=True)
        copy.with_suffix(".ids").write_text("[]")
        return shutil.copytree(folder, copy)


def milliseconds(work: Callable, *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - start)


def searches(collection: Collection, pisa: str | None) -> Table:
    table: Table = {name: {} for name in (*SEARCHES, "snippets", "rerank")}
    rng = random.Random(0)

    def time_all(system: str, features: Features) -> None:
        warm, timed = (1, COMMANDS) if system == "command" else (WARM_UP, QUERIES)
        for name in filter(features.__contains__, table):
            times = []
            for text in collection.texts[name][WARM_UP - warm : WARM_UP + timed]:
                more = [rng.sample(collection.entries, CANDIDATES)] if name == "rerank" else []
                times.append(milliseconds(features[name], text, *more))
            table[name][system] = mean(times[warm:])

    for system, opened in INTERFACES.items():
        with opened(collection.index("auto")) as features:
            time_all(system, features)
    with BUILDERS["tantivy"].features(collection.index("tantivy")) as features:
        time_all("tantivy", features)
    time_all("bm25s", {"words": BUILDERS["bm25s"].load(collection.index("bm25s"))["ids"]})
    if pisa:
        texts = json.dumps(collection.texts["words"][WARM_UP:])
        step = [pisa, ROOT / "benchmarks" / "features_pisa.py", collection.corpus]
        printed = subprocess.check_output([*step, f"{collection.prefix}-pisa", texts])
        table["words"]["PISA"] = float(printed.split()[-1])
    return table


def writes(collection: Collection, older: Path | None) -> Table:
    table: Table = defaultdict(dict)
    records = (
        collection.entries[n % 1000] | {"_id": f"new-{n}", "tag": 1, "price": 1} for n in count()
    )

    def with_a_new_file(sync: Callable) -> float:
        (collection.prefix / "new.jsonl").write_text(json.dumps(next(records)))
        return milliseconds(sync)

    def adds_beside(learn: Callable, add: Callable) -> tuple[float, float]:
        with ThreadPoolExecutor(1) as pool:
            learning, waits = pool.submit(milliseconds, learn), []
            while not learning.done():
                waits.append(milliseconds(add, next(records)))
                time.sleep(0.2)
        return learning.result(), max(waits)

    with BUILDERS["tantivy"].features(collection.copy(collection.index("tantivy"))) as features:
        table["add"]["tantivy"] = typical(partial(milliseconds, features["add"]), records)
    with Retriever.open(folder := collection.copy(collection.index("auto"))) as index:
        for entry in collection.entries[:MARKS]:
            index.add_feedback(" ".join(entry["text"].split()[3:8]) or "word", entry["_id"], True)
    for system, opened in INTERFACES.items():
        with opened(folder) as features:
            if "add" in features:
                table["add"][system] = typical(partial(milliseconds, features["add"]), records)
            if "sync" in features:
                table["sync"][system] = typical(with_a_new_file, [features["sync"]] * WRITES)
            if "learn" in features:
                times = adds_beside(features["learn"], features["add"])
                table["learn"][system], table["longest add beside learn"][system] = times
    (collection.prefix / "new.jsonl").unlink()
    if older:
        if not (old := Path(f"{collection.prefix}-older")).exists():
            subprocess.run(**command(older, "index", collection.prefix, "--index", old), check=True)
        table["migration"]["library"] = milliseconds(Retriever.open, collection.copy(old))
    return table


def typical(timed: Callable, inputs: Iterable) -> float:
    return median(timed(each) for _, each in zip(range(WRITES), inputs, strict=False))


def show(name: str, table: Table) -> None:
    systems = [
        s
        for s in (*INTERFACES, "tantivy", "bm25s", "PISA")
        if any(s in row for row in table.values())
    ]
    print(f"\n| {name}, ms | {' | '.join(systems)} |\n|{'---|' * (len(systems) + 1)}")
    for feature, times in table.items():
        cells = (f"{t:,.{(t < 1) + (t < 10)}f}" if (t := times.get(s)) else "" for s in systems)
        print(f"| {feature} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="searches or writes; both if neither")
    parser.add_argument("--data", type=Path, required=True, help="the public collections' folder")
    parser.add_argument("--scratch", type=Path, required=True, help="to keep the indexes in")
    parser.add_argument("--on", choices=["thousand", "million"], help="both by default")
    parser.add_argument("--against", type=Path, metavar="DIR", help="an older checkout")
    parser.add_argument("--pisa", metavar="PYTHON", help="an interpreter with pyterrier-pisa")
    given = parser.parse_args()
    for size in [given.on] if given.on else ["thousand", "million"]:
        collection = Collection(given.data, given.scratch.resolve(), size)
        if "searches" in given.parts or not given.parts:
            show(size, searches(collection, given.pisa))
        if "writes" in given.parts or not given.parts:
            show(size, writes(collection, given.against))
