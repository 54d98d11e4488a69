"""`serve` on scifact: 32 clients search while it takes documents and learns; then it is killed.

python benchmarks/serving.py --data $DATA
"""

import argparse
import gzip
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
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import psutil

from corpora.judgments import read_qrels
from corpora.queries import read_queries
from retriever import Retriever

CLI = Path(__file__).resolve().parent.parent / "cli.py"
CLIENTS = 32
HELD_BACK, BATCHES = 1200, 60  # the documents added during the run, and in how many requests
VERDICTS = 300
KILLS = 10
MOST_GROWTH = 1.10  # of the server's memory, from the run's second quarter to its last


class Server:
    def __init__(self, process: subprocess.Popen, port: int) -> None:
        self.process, self.port = process, port
        self.errors: list[str] = []

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=600)

    def ask(self, path: str, body: Any = None, connection: HTTPConnection | None = None) -> Any:
        """POST the body or, with none, GET. Any answer but a success raises."""
        if connection is None:
            with closing(self.connect()) as connection:
                return self.ask(path, body, connection)
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        connection.request(method, path, sent, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise ValueError(f"{response.status} {answer.decode()}")
        return json.loads(answer or "null")

    def timed(self, path: str, body: Any, connection: HTTPConnection | None = None) -> float:
        start = time.perf_counter()
        try:
            answer = self.ask(path, body, connection)
            if path == "/search" and not answer["hits"]:
                raise ValueError("no hits")
        except (OSError, HTTPException, ValueError) as error:
            self.errors.append(f"{path}: {error!r}")
        return time.perf_counter() - start


@contextmanager
def serving(index: Path) -> Iterator[Server]:
    log = index.with_name("log")
    command = [sys.executable, CLI, "serve", "--index", index, "--port", "0"]
    with log.open("w") as errors:
        process = subprocess.Popen(command, stderr=errors, env=os.environ | {"HDILR_TOKEN": ""})
    try:
        while not (port := re.search(r"http://.*:(\d+)\n", log.read_text())):
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        yield Server(process, int(port[1]))
    finally:
        process.kill()
        process.wait()


def searches(server: Server, queries: list[str], clients: int, seconds: float) -> list[float]:
    """Each client sends its next query as soon as it has an answer."""
    end = time.monotonic() + seconds

    def client(seed: int) -> list[float]:
        rng, latencies = random.Random(seed), []
        with closing(server.connect()) as connection:
            while time.monotonic() < end:
                latencies.append(
                    server.timed("/search", {"query": rng.choice(queries)}, connection)
                )
        return latencies

    with ThreadPoolExecutor(clients) as pool:
        return [latency for some in pool.map(client, range(clients)) for latency in some]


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


def load(
    server: Server, queries: list[str], added: list[dict], verdicts: list[dict], seconds: float
) -> list[str]:
    """Print the table, and return what went wrong."""
    print("| requests | count | a second | median ms | p95 | p99 | most |")
    print("|---|---|---|---|---|---|---|")
    report("search, 1 client alone", searches(server, queries, 1, 5), 5)
    report(f"search, {CLIENTS} clients alone", searches(server, queries, CLIENTS, 10), 10)
    before, process = server.ask("/health")["documents"], psutil.Process(server.process.pid)
    batches = [{"documents": added[start::BATCHES]} for start in range(BATCHES)]
    end = time.monotonic() + seconds

    def learning() -> list[float]:
        running = iter(lambda: time.monotonic() < end, False)
        return [server.timed("/learn", {}) for _ in running]

    with ThreadPoolExecutor(4) as pool:
        jobs = {
            f"search, {CLIENTS} clients, beside these:": pool.submit(
                searches, server, queries, CLIENTS, seconds
            ),
            "feedback": pool.submit(
                paced, lambda v: server.timed("/feedback", v), verdicts, seconds
            ),
            f"add {HELD_BACK // BATCHES} documents": pool.submit(
                paced, lambda batch: server.timed("/documents", batch), batches, seconds
            ),
            "learn, one after another": pool.submit(learning),
        }
        memory = paced(lambda _: process.memory_info().rss / 2**20, [None] * 120, seconds)
    for name, job in jobs.items():
        report(name, job.result(), seconds)
    quarters = np.reshape(memory, (4, -1)).mean(axis=1)
    print(f"\nThe server's resident MiB, by quarter: {', '.join(f'{q:.0f}' for q in quarters)}")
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the collections' folder")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    folder = options.data / "scifact"
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        records = [
            {"id": r["_id"], "title": r["title"], "text": r["text"]} for r in map(json.loads, lines)
        ]
    first, added = records[:-HELD_BACK], records[-HELD_BACK:]
    queries, ids = read_queries(folder / "queries.jsonl"), {record["id"] for record in first}
    train = read_qrels(folder / "qrels" / "train.tsv")
    pairs = dict.fromkeys((queries[q], id) for q in train for id in train[q] if id in ids)
    verdicts = [{"query": query, "id": id, "relevant": True} for query, id in pairs][:VERDICTS]
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch) / "index"
        Retriever.build(first, index).close()
        with serving(index) as server:
            faults = load(server, list(queries.values()), added, verdicts, options.seconds)
        faults += kills(index, first[0]["id"])
    for fault in faults:
        print(f"FAILED: {fault}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
