"""Interrupt every kind of write, and see that the index is whole afterwards. Linux only.

    python benchmarks/crashes.py            # 200 kills at random moments
    python benchmarks/crashes.py --steps    # a fault at every system call that writes; needs strace
    python benchmarks/crashes.py --copies   # an open process copies and backs up its index

Each write runs in a forked copy of this process, so that no kill is spent on Python's start.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from threadpoolctl import threadpool_limits

from indexer.store import database, lock
from indexer.store.backup import backup
from indexer.store.store import Store
from retriever import Retriever, StorageError

WRITES = ("first index", "index", "add", "remove", "sync", "learn")
CALLS = ("write", "pwrite64", "fsync", "fdatasync", "ftruncate", "unlink", "unlinkat")
# For strace: one call fails, every call from then on fails, or the process dies there.
FAULTS = {
    "failed write": "error=EIO:when={}",
    "full disk": "error=ENOSPC:when={}+",
    "kill": "signal=KILL:when={}",
}
DONE, REFUSED, KILLED = 0, 1, -signal.SIGKILL  # how a writer may end

_WORDS = [f"word{number}" for number in range(300)]


def records(seed: int, numbers: range) -> list[dict[str, Any]]:
    rng = random.Random(seed)
    return [
        {"id": f"d{n}", "text": " ".join(rng.choices(_WORDS, k=20)), "part": n % 3} for n in numbers
    ]


def state(path: Path) -> Any:
    """All that a user can see of a sound index; None if there is none."""
    try:
        search = Retriever.open(path)
    except StorageError as error:
        if "there is no index" not in str(error):
            raise
        return None
    with search:
        assert search.check() == []
        info = search.info()
        found = [search.search(word, where={"part": [0, 1]}) for word in _WORDS[:3]]
        hits = [[(hit.id, round(hit.score, 4)) for hit in hits] for hits in found]
        return info["commit"], info["supervision"], info["factors"], list(search.documents()), hits


def leftovers(path: Path) -> set[str]:
    store, named = Store(path), {*database.FILES, *lock.LOCKS, ".gitignore"}
    with suppress(StorageError), store.reading() as commit:
        named |= {entry["name"] for entry in commit.manifest.files}
    store.close()
    return {file.name for file in path.glob("*") if not file.match("rescued-*")} - named


class Scene:
    """One write, with the index's state before and after it."""

    def __init__(self, folder: Path, write: str, size: int, path: Path | None = None) -> None:
        folder.mkdir(parents=True)
        self.write, self.size = write, size
        self.path = path or folder / "index"
        self._before, self._corpus = folder / "before", folder / "corpus.jsonl"
        if write != "first index":
            self._save(records(0, range(size)))
            with Retriever.build(self._corpus, self._before, rank=8) as search:
                search.add(records(1, range(size, size + size // 4)))
                search.add({"id": "only here", "text": "word1 word2", "part": 0})
                search.remove("d0")
                search.add_feedback("word1", "d1", relevant=True)
        self._save(records(2, range(size // 2, 2 * size)))
        self.reset()
        self.old = state(self.path)
        self.run()
        self.new = state(self.path)
        assert self.old != self.new

    def _save(self, documents: list[dict[str, Any]]) -> None:
        self._corpus.write_text("".join(json.dumps(record) + "\n" for record in documents))

    def reset(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if self._before.exists():
            shutil.copytree(self._before, self.path)

    def run(self) -> None:
        if self.write.endswith("index"):
            Retriever.build(self._corpus, self.path, rank=6).close()
            return
        with Retriever.open(self.path) as search:
            if self.write == "add":
                search.add(records(3, range(self.size, 2 * self.size)))
            elif self.write == "remove":
                search.remove(f"d{n}" for n in range(1, self.size, 2))
            elif self.write == "sync":
                search.sync()
            else:
                search.learn(pairs=[("d1", "d2", True), ("d1", "d3", False)], rank=4)

    def verify(self, ending: int, path: Path | None = None) -> str:
        """The index is the old or the new commit, and the next write clears what was left."""
        path = path or self.path
        assert ending in (DONE, REFUSED, KILLED), f"{self.write} ended with {ending}"
        found = state(path)
        assert found == self.new or (found == self.old and ending != DONE)
        if self.write == "index" and found == self.new:  # No added record may be lost.
            saved = [line for f in path.glob("rescued-*") for line in f.read_text().splitlines()]
            assert len(saved) == self.size // 4 and found[3][-1].id == "only here"
        if found is None:
            Retriever.build(["the next write"], path, method="bm25").close()
        else:
            with Retriever.open(path) as search:
                search.add(["the next write"])
        with Retriever.open(path) as search:
            assert search.search("write")[0].text == "the next write"
            assert search.check() == []
        assert not leftovers(path)
        return "new" if found == self.new else "old"


class Writer:
    """A forked process that does the scene's write when told to."""

    def __init__(self, scene: Scene, prepare: Callable[[], object] = lambda: None) -> None:
        (wait, self._go), (self._reports, report) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(wait)
            os.close(report)
            os.read(self._reports, 1)
            return
        ending = 2
        try:
            os.close(self._go)
            ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(os.getppid()))  # PR_SET_PTRACER
            prepare()
            commit = Store.commit

            def announced(*arguments: Any) -> None:
                os.writev(report, [b"c"])  # not `write`, which may be made to fail
                commit(*arguments)

            Store.commit = announced  # type: ignore[method-assign, assignment]
            os.write(report, b"r")
            if os.read(wait, 1):
                scene.run()
            ending = DONE
        except StorageError:
            ending = REFUSED
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(ending)

    def start(self) -> None:
        os.write(self._go, b"g")

    def await_commit(self) -> None:
        """Returns when the learning is over, and the files are about to be written."""
        os.read(self._reports, 1)

    def ending(self) -> int:
        status = os.waitpid(self.pid, 0)[1]
        os.close(self._go)
        os.close(self._reports)
        return os.waitstatus_to_exitcode(status)


def interrupted(scene: Scene, interrupt: Callable[[Writer], int], watched: bool) -> Counter[str]:
    """If `watched`, a reader has the index open, so that the writer's log outlives it."""
    scene.reset()
    writer = Writer(scene)
    reader = Retriever.open(scene.path) if watched and scene.old else None
    ending = interrupt(writer)
    tally = Counter(trials=1, stopped=ending != DONE)
    tally["left files"] += bool(leftovers(scene.path) - {*lock.HOLDERS})
    if reader:
        # A copy is what would be found had the reader died too. It is made by the reader's own
        # process, which thereby drops SQLite's locks.
        copy = scene.path.with_name("copy")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(scene.path, copy)
        scene.verify(ending, copy)
        assert reader.search("word1")
    tally[scene.verify(ending)] += 1
    if reader:
        reader.close()
    return tally


def kills(scene: Scene, wanted: int, seed: int) -> Counter[str]:
    """Half are spread over the whole write, and half over its commit. Late ones do not count."""
    rng, tally, timings = random.Random(seed), Counter[str](), []
    for _ in range(3):
        scene.reset()
        writer = Writer(scene)
        writer.start()
        started = time.monotonic()
        writer.await_commit()
        committing = time.monotonic()
        assert writer.ending() == DONE
        timings.append((time.monotonic() - started, time.monotonic() - committing))
    whole, commit = map(min, zip(*timings, strict=True))

    def kill(writer: Writer) -> int:
        writer.start()
        if in_commit := tally["trials"] % 2:
            writer.await_commit()
        time.sleep(rng.random() * (commit if in_commit else whole))
        os.kill(writer.pid, signal.SIGKILL)
        return writer.ending()

    while tally["trials"] < wanted:
        if (outcome := interrupted(scene, kill, watched=rng.random() < 0.5))["stopped"]:
            tally += outcome
    return tally


def faults(scene: Scene, fault: str, calls: tuple[str, ...] = CALLS) -> Counter[str]:
    """The fault at the first such call, then at the second, and so on until none is left."""
    tally, trace = Counter[str](), scene.path.with_name("trace")
    for call in calls:
        for step in count(1):
            options = ["-e", f"trace={call}", "-e", f"inject={call}:{FAULTS[fault].format(step)}"]

            def inject(writer: Writer, options: list[str] = options) -> int:
                command = ["strace", "-o", str(trace), *options, "-p", str(writer.pid)]
                with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
                    assert tracer.stderr
                    said = tracer.stderr.readline()
                    writer.start()
                    ending = writer.ending()
                if "attached" not in said:
                    raise PermissionError(said)
                return ending

            outcome = interrupted(scene, inject, watched=call in ("fsync", "fdatasync"))
            if trace.read_text().count(f"{call}(") < step:
                break
            tally += outcome
    return tally


def _open_and_call(path: Path, method: str, *arguments: Any) -> None:
    with Retriever.open(path) as search:
        getattr(search, method)(*arguments)


def copies(folder: Path, rounds: int, seed: int) -> Counter[str]:
    """A process keeps its index open and copies it, while it and another take turns at random.

    Every backup, and the index at the end of each round, must hold all that was acknowledged.
    """
    rng, tally = random.Random(seed), Counter[str]()
    path, copy = folder / "index", folder / "copy"
    steps = ("copy", "backup", "backup during add", "add", "other add", "other search", "mark")

    def verify(place: Path, ids: set[str], marks: set[str], in_flight: str = "") -> None:
        with Retriever.open(place) as found:
            assert found.check() == []
            assert set(found.ids()) - {in_flight} == ids
            assert set(found.feedback()) == marks

    # The other process starts first, since a fork would close this one's connections.
    with multiprocessing.get_context("fork").Pool(1) as other:
        for _ in range(rounds):
            shutil.rmtree(path, ignore_errors=True)
            search = Retriever.build(records(0, range(40)), path, rank=4)
            ids, marks = set(search.ids()), set[str]()
            for number, step in enumerate(["copy", *rng.choices(steps, k=11)], 100):
                shutil.rmtree(copy, ignore_errors=True)
                (new,) = records(number, range(number, number + 1))
                if step == "copy":
                    shutil.copytree(path, copy)
                elif step == "backup":
                    backup(search.store, copy)
                elif step == "backup during add":
                    adding = other.apply_async(_open_and_call, (path, "add", new))
                    time.sleep(rng.random() * 0.02)
                    backup(search.store, copy)
                    adding.get()
                elif step == "add":
                    search.add(new)
                elif step == "other add":
                    other.apply(_open_and_call, (path, "add", new))
                elif step == "other search":
                    other.apply(_open_and_call, (path, "ids"))
                else:
                    search.add_feedback(f"query {number}", "d1", relevant=True)
                    marks.add(f"query {number}")
                if copy.exists():
                    verify(copy, ids, marks, in_flight=new["id"])
                if step.endswith("add"):
                    ids.add(new["id"])
                tally[step] += 1
            search.close()
            verify(path, ids, marks)
    return tally


def _rows(folder: Path, steps: bool, total: int, seed: int) -> Iterator[tuple[str, Counter[str]]]:
    for place, write in enumerate(WRITES):
        scene = Scene(folder / write, write, 40 if steps else 400)
        if steps:
            yield from ((f"{write}, {fault}", faults(scene, fault)) for fault in FAULTS)
        else:
            yield write, kills(scene, len(range(place, total, len(WRITES))), seed + place)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--copies", type=int, nargs="?", const=50, metavar="ROUNDS")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.copies:
        with tempfile.TemporaryDirectory() as folder:
            done = copies(Path(folder), options.copies, options.seed)
        print("".join(f"{step:28}{times:12}\n" for step, times in sorted(done.items())), end="")
        print(f"Nothing was lost in {options.copies} rounds.")
        return
    columns, total = ("trials", "stopped", "old", "new", "left files"), Counter[str]()

    def show(name: str, tally: Counter[str]) -> None:
        print(f"{name:28}" + "".join(f"{tally[column]:12}" for column in columns), flush=True)

    print(" " * 28 + "".join(f"{column:>12}" for column in columns))
    Retriever.build(records(0, range(40)))  # loads the libraries whose threads are limited next
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):  # threads do not fork
        for name, tally in _rows(Path(folder), options.steps, options.kills, options.seed):
            show(name, tally)
            total += tally
    show("all, each one sound", total)


if __name__ == "__main__":
    main()
