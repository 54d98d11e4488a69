"""The corpora and indexes that `speed.py` keeps, and the processes that it times."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import speed_inputs
from speed_systems import STOP_WORDS_FILE

from indexer.analysis.languages import stop_words

ROOT = Path(__file__).resolve().parent.parent
_STEPS = [sys.executable, ROOT / "benchmarks" / "speed_steps.py"]
_AS_IF_INSTALLED = {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}  # as the peers are
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Built(NamedTuple):
    seconds: float
    peak: float  # GiB
    size: float  # MB


class Times(NamedTuple):
    """Seconds a query, for each kind of query."""

    repeated: dict[str, float]
    new: dict[str, float]

    @property
    def means(self) -> tuple[float, float]:
        return mean(self.repeated.values()), mean(self.new.values())


def timed(command: Sequence, cores: int = 1) -> tuple[float, str]:
    """The seconds that a process takes from start to end, and what it prints."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | _ONE_THREAD | _AS_IF_INSTALLED,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return time.perf_counter() - start, done.stdout


class Bench:
    """Whatever a part needs is made if it is not in the scratch folder yet.

    The corpora are "gcide", "tagged", "tenfold" and "long". With a `share` below 1, each has only
    that share of its documents, and each kind of query that share of its queries.
    """

    def __init__(self, data: Path, scratch: Path, share: float) -> None:
        self._data, self._share = data, share
        self.folder = scratch if share == 1 else scratch / f"share-{share}"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / STOP_WORDS_FILE).write_text("\n".join(stop_words("en")))

    def corpus(self, name: str) -> Path:
        path = self.folder / f"{name}.jsonl"
        if not path.exists():
            source = "20newsgroups" if name == "long" else "gcide"
            entries = speed_inputs.records(self._data / source / "corpus.jsonl.gz")
            entries = entries[:: round(1 / self._share)]
            unfinished = path.with_suffix(".unfinished")
            with unfinished.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(e) + "\n" for e in speed_inputs.CORPORA[name](entries))
            unfinished.rename(path)
        return path

    def texts(self, corpus: str, *, phrases: bool = False) -> Path:
        """A JSON file with the queries or the phrases of each kind."""
        path = self.folder / f"{corpus}-{'phrases' if phrases else 'queries'}.json"
        if not path.exists():
            entries = speed_inputs.records(self.corpus(corpus))
            if phrases:
                kinds = speed_inputs.phrases(entries, set(stop_words("en")))
            else:
                kinds = speed_inputs.queries(self._data, entries)
            step = round(1 / self._share)
            path.write_text(json.dumps({kind: some[::step] for kind, some in kinds.items()}))
        return path

    def index(self, corpus: str, system: str) -> Path:
        folder = self.folder / f"{corpus}-{system}"
        if not folder.exists():
            self.build(corpus, system)
        return folder

    def build(self, corpus: str, system: str) -> Built:
        folder = self.folder / f"{corpus}-{system}"
        shutil.rmtree(folder, ignore_errors=True)
        try:
            figures = _step("build", self.corpus(corpus), system, folder)
        except BaseException:  # A later run must not take half an index for a whole one.
            shutil.rmtree(folder, ignore_errors=True)
            raise
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        return Built(**figures, size=size / 1e6)

    def search(self, corpus: str, system: str, way: str) -> str:
        """How `times` and `rates` are told of one way to search one index."""
        return f"{system}:{way}:{self.index(corpus, system)}"

    def times(self, texts: Path, searches: dict[str, str]) -> dict[str, Times]:
        figures = _step("queries", texts, *searches.values())
        return {name: Times(**own) for name, own in zip(searches, figures, strict=True)}

    def rates(self, texts: Path, searches: dict[str, str]) -> dict[str, list[float]]:
        """Queries a second, from one thread and from two."""
        figures = _step("threads", texts, *searches.values(), cores=2)
        return dict(zip(searches, figures, strict=True))


def _step(*arguments: object, cores: int = 1) -> Any:
    return json.loads(timed([*_STEPS, *arguments], cores)[1])
