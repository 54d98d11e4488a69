"""`serve` on scifact: 32 clients search while it takes documents and learns; then it is killed.

    python benchmarks/serving.py --data $DATA

With `--against`, it measures only searches a second, on scifact and gcide, as a ratio to the server
of another checkout. Each checkout builds its own index, with its own defaults.

    python benchmarks/serving.py --data $DATA --against ../released
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count, cycle
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import psutil
import speed_inputs
from serving_clients import Answers, searches

from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever

ROOT = Path(__file__).resolve().parent.parent
CLIENTS = 32
HELD_BACK, BATCHES = 1200, 60  # the documents added during the run, and in how many requests
VERDICTS = 300
KILLS = 10
ROUNDS, ROUND_SECONDS = 3, 3.0  # of a comparison
MOST_GROWTH = 1.10  # of the server's memory, from the run's second quarter to its last


class Server:
    def __init__(self, process: subprocess.Popen, port: int) -> None:
        self.process, self.port = process, port
        self.errors: list[str] = []

    def ask(self, path: str, body: Any = None) -> Any:
        """POST the body or, with none, GET. Any answer but a success raises."""
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            connection.request(method, path, sent, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            raise ValueError(f"{response.status} {answer.decode()}")
        return json.loads(answer or "null")

    def timed(self, path: str, body: Any) -> float:
        start = time.perf_counter()
        try:
            self.ask(path, body)
        except (OSError, HTTPException, ValueError) as error:
            self.errors.append(f"{path}: {error!r}")
        return time.perf_counter() - start

    def searched(self, queries: Iterator[str], clients: int, seconds: float) -> Answers:
        answers = searches(self.port, queries, clients, seconds)
        self.errors += answers.errors
        if answers.hits < 5 * len(answers.latencies):
            self.errors.append("/search: the answers held fewer than five hits on average")
        return answers

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self.processes())

    def processes(self) -> list[psutil.Process]:
        server = psutil.Process(self.process.pid)
        return [server, *server.children()]


def command(checkout: Path, *arguments: Any) -> dict[str, Any]:
    """For `subprocess`, a command of that checkout."""
    environment = os.environ | {"HDILR_TOKEN": ""}
    return {"args": [sys.executable, checkout / "cli.py", *arguments], "env": environment}


@contextmanager
def serving(index: Path, checkout: Path = ROOT) -> Iterator[Server]:
    log = index.with_suffix(".log")
    with log.open("w") as errors:
        serve = command(checkout, "serve", "--index", index, "--port", "0")
        process = subprocess.Popen(**serve, stderr=errors)
    try:
        while not (port := re.search(r"http://.*:(\d+)\n", log.read_text())):
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        yield Server(process, int(port[1]))
    finally:
        process.kill()
        process.wait()


def endless(queries: list[str]) -> Iterator[str]:
    """All the queries in one random order, again and again."""
    return cycle(random.Random(0).sample(queries, len(queries)))


def compare(data: Path, other: Path, scratch: Path, names: list[str]) -> list[str]:
    """The two servers take turns, so that a slow spell of the machine falls on both."""
    print("| collection | server | searches a second | ratio | CPU ms a search | median ms | p99 |")
    print("|---|---|---|---|---|---|---|")
    faults = []
    for name in names:
        corpus = data / name / "corpus.jsonl.gz"
        if name == "gcide":
            kinds = speed_inputs.queries(data, speed_inputs.records(corpus))
            queries = kinds["short"] + kinds["long"]
        else:
            queries = list(read_queries(data / name / "queries.jsonl").values())
        with ExitStack() as running:
            servers = {}
            for side, checkout in (("other", other), ("this", ROOT)):
                if not (index := scratch / f"{name}-{side}").exists():
                    build = command(checkout, "index", corpus, "--index", index)
                    subprocess.run(**build, check=True, capture_output=True)
                servers[side] = running.enter_context(serving(index, checkout))
            rates = {}
            for side, (rounds, cpu_seconds) in in_turns(servers, queries).items():
                latencies = [latency for each in rounds for latency in each.latencies]
                rates[side] = len(latencies) / sum(each.seconds for each in rounds)
                median, p99 = 1000 * np.percentile(latencies, [50, 99])
                print(
                    f"| {name} | {side} | {rates[side]:,.0f} | {rates[side] / rates['other']:.1f} "
                    f"| {1000 * cpu_seconds / len(latencies):.2f} | {median:.0f} | {p99:.0f} |",
                    flush=True,
                )
                faults += servers[side].errors[:5]
    return faults


def in_turns(
    servers: dict[str, Server], queries: list[str]
) -> dict[str, tuple[list[Answers], float]]:
    """Each server's rounds, and the CPU time that they took it."""
    streams = {side: endless(queries) for side in servers}

    def one_round() -> list[Answers]:
        return [servers[side].searched(streams[side], CLIENTS, ROUND_SECONDS) for side in servers]

    for side, server in servers.items():  # Each first meets every query, to fill its caches.
        answered = 0
        while answered < len(queries):
            answered += len(server.searched(streams[side], CLIENTS, 1).latencies)
    one_round()  # by the end of which any workers have started
    before = {side: server.cpu_seconds() for side, server in servers.items()}
    rounds = zip(*[one_round() for _ in range(ROUNDS)], strict=True)
    return {
        side: (list(own), servers[side].cpu_seconds() - before[side])
        for side, own in zip(servers, rounds, strict=True)
    }


def paced(work: Callable[[Any], float], items: list, seconds: float) -> list[float]:
    """Start the work on each item at an even pace, whether or not the last has ended."""
    with ThreadPoolExecutor(len(items)) as pool:
        futures = []
        for item in items:
            futures.append(pool.submit(work, item))
            time.sleep(seconds / len(items))
        return [future.result() for future in futures]


def report(name: str, latencies: list[float], seconds: float) -> None:
    figures = " | ".join(f"{ms:,.0f}" for ms in 1000 * np.percentile(latencies, [50, 95, 99, 100]))
    print(
        f"| {name} | {len(latencies):,} | {len(latencies) / seconds:,.1f} | {figures} |", flush=True
    )


def resident(processes: list[psutil.Process]) -> float:
    """In MiB, with the pages that they share counted for each."""
    return sum(each.memory_info().rss for each in processes) / 2**20


def load(
    server: Server, queries: list[str], added: list[dict], verdicts: list[dict], seconds: float
) -> list[str]:
    """Print the table, and return what went wrong."""
    print("| requests | count | a second | median ms | p95 | p99 | most |")
    print("|---|---|---|---|---|---|---|")
    stream = endless(queries)
    report("search, 1 client alone", server.searched(stream, 1, 5).latencies, 5)
    report(f"search, {CLIENTS} clients alone", server.searched(stream, CLIENTS, 10).latencies, 10)
    before, processes = server.ask("/health")["documents"], server.processes()  # with no learner
    batches = [{"documents": added[start::BATCHES]} for start in range(BATCHES)]
    end = time.monotonic() + seconds

    def learning() -> list[float]:
        running = iter(lambda: time.monotonic() < end, False)
        return [server.timed("/learn", {}) for _ in running]

    with ThreadPoolExecutor(4) as pool:
        jobs = {
            f"search, {CLIENTS} clients, beside these:": pool.submit(
                lambda: server.searched(stream, CLIENTS, seconds).latencies
            ),
            "feedback": pool.submit(
                paced, lambda v: server.timed("/feedback", v), verdicts, seconds
            ),
            f"add {HELD_BACK // BATCHES} documents": pool.submit(
                paced, lambda batch: server.timed("/documents", batch), batches, seconds
            ),
            "learn, one after another": pool.submit(learning),
        }
        memory = paced(lambda _: resident(processes), [None] * 120, seconds)
    for name, job in jobs.items():
        report(name, job.result(), seconds)
    quarters = np.reshape(memory, (4, -1)).mean(axis=1)
    print(f"\nResident MiB with the workers, by quarter: {', '.join(f'{q:.0f}' for q in quarters)}")
    print(f"Errors: {len(server.errors)}")
    health, faults = server.ask("/health"), server.errors[:5]
    if (health["documents"], health["verdicts"]) != (before + len(added), len(verdicts)):
        faults.append(f"a write was lost: {health}")
    if quarters[3] > MOST_GROWTH * quarters[1]:
        faults.append("memory grew")
    return faults


def kills(index: Path, id: str) -> list[str]:
    """Kill the server at random moments while four clients give feedback and it learns."""
    rng, acknowledged = random.Random(0), set()

    def judge(server: Server, name: str) -> None:
        with suppress(OSError, HTTPException):
            for number in count():
                server.ask("/feedback", {"query": f"{name} {number}", "id": id, "relevant": True})
                acknowledged.add(f"{name} {number}")

    for kill in range(KILLS):
        with ThreadPoolExecutor(5) as pool, serving(index) as server:
            clients = [pool.submit(judge, server, f"cell {kill} {client}") for client in range(4)]
            pool.submit(server.timed, "/learn", {})
            time.sleep(rng.uniform(0.2, 4))
        for client in clients:
            client.result()
    with serving(index) as server:
        lost = acknowledged - {verdict["query"] for verdict in server.ask("/feedback")["verdicts"]}
    print(f"{KILLS} kills: {len(acknowledged):,} verdicts acknowledged, {len(lost)} lost")
    return Retriever.open(index).check() + (["feedback was lost"] if lost else [])


def endure(folder: Path, scratch: Path, seconds: float) -> list[str]:
    records = [
        {"id": r["_id"], "title": r["title"], "text": r["text"]}
        for r in speed_inputs.records(folder / "corpus.jsonl.gz")
    ]
    first, added = records[:-HELD_BACK], records[-HELD_BACK:]
    queries, ids = read_queries(folder / "queries.jsonl"), {record["id"] for record in first}
    train = read_qrels(folder / "qrels" / "train.tsv")
    pairs = dict.fromkeys((queries[q], id) for q in train for id in train[q] if id in ids)
    verdicts = [{"query": query, "id": id, "relevant": True} for query, id in pairs][:VERDICTS]
    index = scratch / "index"
    Retriever.build(first, index).close()
    with serving(index) as server:
        faults = load(server, list(queries.values()), added, verdicts, seconds)
    return faults + kills(index, first[0]["id"])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="the collections' folder")
    # Memory settles only after several rounds of learning, and under load each takes 10 s or more.
    parser.add_argument("--seconds", type=float, default=240, help="of searching beside writes")
    parser.add_argument("--against", type=Path, metavar="DIR", help="another checkout")
    parser.add_argument("--on", nargs="+", default=["scifact", "gcide"], help="what to compare on")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the comparison's indexes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.against:
            indexes = options.keep or Path(scratch)
            faults = compare(options.data, options.against, indexes, options.on)
        else:
            faults = endure(options.data / "scifact", Path(scratch), options.seconds)
    for fault in faults:
        print(f"FAILED: {fault}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
