"""Quality and time for each keystroke, beside a real Meilisearch.

python benchmarks/keystrokes.py DATA [meilisearch] [cost]

DATA holds goodbooks and gcide. `meilisearch` must be on PATH; conda-forge has it. The run fails if
Meilisearch finds more, or if a keystroke costs over twice a whole query.
"""

import csv
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import speed_inputs
from threadpoolctl import threadpool_limits

from retriever import Retriever

ROOT = Path(__file__).resolve().parent.parent
SHOWN, LONGEST, ROUNDS = 5, 25, 3
STRIDE = 3  # Keystrokes in a row mostly fare alike, so only every third is sent.
MOST_COST = 2.0  # times a whole query
# Meilisearch's default rules, with popularity last, and before the rule that prefers a title.
RULES = {
    "popularity last": "words typo proximity attribute sort exactness ratings_count:desc",
    "popularity early": "words typo proximity ratings_count:desc attribute sort exactness",
}
Ask = Callable[..., Any]


class Keystroke(NamedTuple):
    kind: str
    text: str
    right: set[str]


def starts(text: str, least: int) -> list[str]:
    ends = range(least, min(len(text), LONGEST) + 1)
    return [text[:end] for end in ends if text[end - 1].isalnum()]


def with_slip(name: str, rng: random.Random) -> str:
    """A letter of its first word of five or more is dropped, doubled, swapped or wrong."""
    word = next((word for word in name.split() if len(word) >= 5 and word.isalpha()), "")
    if not word:
        return ""
    at = rng.randrange(1, len(word) - 1)
    head, letter, tail = word[:at], word[at], word[at + 1 :]
    slips = [head + new + tail for new in ("", letter * 2, rng.choice("aeinorst"))]
    return name.replace(word, rng.choice([*slips, head + tail[0] + letter + tail[1:]]), 1)


def keystrokes(books: list[dict]) -> Iterator[Keystroke]:
    """What is typed, from the third letter on, toward titles and authors drawn by popularity."""
    rng, popularity = random.Random(1), [book["ratings_count"] for book in books]
    for field, end, count in (("title", " (", 300), ("authors", ", ", 100)):
        names = [book[field].split(end)[0].lower() for book in books]
        for name in dict.fromkeys(rng.choices(names, popularity, k=count)):
            right = {book["id"] for book, other in zip(books, names, strict=True) if other == name}
            yield from (Keystroke(field, text, right) for text in starts(name, 3))
            slipped = (t for t in starts(with_slip(name, rng), 3) if not name.startswith(t))
            yield from (Keystroke("after a slip", text, right) for text in slipped)


@contextmanager
def serving(command: Callable[[int], list[Any]], folder: str) -> Iterator[Ask]:
    """Runs a server on a free port of this machine, and gives one connection to it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen(command(port), cwd=folder, stderr=subprocess.DEVNULL)
    try:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while process.poll() is None and not connection.sock:
                try:
                    connection.connect()
                except ConnectionRefusedError:
                    time.sleep(0.1)

            def ask(method: str, path: str, body: Any = None) -> Any:
                sent = None if body is None else json.dumps(body).encode()
                connection.request(method, path, sent, {"Content-Type": "application/json"})
                return json.load(connection.getresponse())

            yield ask
    finally:
        process.kill()
        process.wait()


def load(ask: Ask, name: str, rules: str, books: list[dict]) -> None:
    settings = {"searchableAttributes": ["title", "authors"], "rankingRules": rules.split()}
    ask("PATCH", f"/indexes/{name}/settings", settings)
    task = ask("POST", f"/indexes/{name}/documents?primaryKey=id", books)["taskUid"]
    while (state := ask("GET", f"/tasks/{task}"))["status"] != "succeeded":
        if state["status"] == "failed":
            raise RuntimeError(state["error"])
        time.sleep(0.2)


def beside_meilisearch(books: list[dict]) -> bool:
    """Both answer over HTTP, with their matches highlighted."""
    steps = list(keystrokes(books))[::STRIDE]
    serve = [sys.executable, ROOT / "cli.py", "serve", "--index", "index", "--port"]
    peer = ["meilisearch", "--no-analytics", "--log-level", "OFF", "--http-addr"]
    with tempfile.TemporaryDirectory() as folder:
        Retriever.build(
            books, f"{folder}/index", text_field="authors", boost="ratings_count"
        ).close()
        with serving(lambda port: [*peer, f"127.0.0.1:{port}"], folder) as theirs:
            for number, rules in enumerate(RULES.values()):
                load(theirs, str(number), rules, books)
            version = theirs("GET", "/version")["pkgVersion"]
            with serving(lambda port: [*serve, str(port)], folder) as ours:
                systems = {"hdilr": (ours, "/search", "query", {"k": SHOWN, "prefix": True})}
                for number, name in enumerate(RULES):
                    options = {"limit": SHOWN, "attributesToHighlight": ["title", "authors"]}
                    path = f"/indexes/{number}/search"
                    systems[f"Meilisearch {version}, {name}"] = theirs, path, "q", options
                found, taken = np.zeros((2, len(systems), len(steps)))
                for column, step in enumerate(steps):  # Taking turns shares the machine's load.
                    for row, (ask, path, key, options) in enumerate(systems.values()):
                        start = time.perf_counter()
                        hits = ask("POST", path, {key: step.text, **options})["hits"]
                        taken[row, column] = 1000 * (time.perf_counter() - start)
                        found[row, column] = any(hit["id"] in step.right for hit in hits)
    kinds = {k: [step.kind == k for step in steps] for k in ("title", "authors", "after a slip")}
    shares = np.array([[row[own].mean() for own in kinds.values()] for row in found])
    print(f"| {len(steps):,} keystrokes | {' | '.join(kinds)} | median | 99th percentile |")
    print(f"|{'---|' * 6}")
    for name, own, times in zip(systems, shares, taken, strict=True):
        cells = [f"{s:.3f}" for s in own] + [f"{t:.1f} ms" for t in np.percentile(times, [50, 99])]
        print(f"| {name} | {' | '.join(cells)} |")
    return bool((shares[0] >= shares.max(0)).all())


def cost(name: str, index: Retriever, texts: list[str]) -> bool:
    """In the library, by CPU time. The first round also pays for what is then remembered."""

    def microseconds(some: list[str], prefix: bool) -> float:
        start = time.process_time()
        for text in some:
            index.search(text, prefix=prefix)
        return (time.process_time() - start) * 1e6 / len(some)

    typed = [start for text in texts for start in starts(text, 1)]
    rounds = [(microseconds(texts, False), microseconds(typed, True)) for _ in range(ROUNDS)]
    whole, keystroke = np.min(rounds, axis=0)
    print(f"{name}: a query takes {whole:.0f} µs, and a keystroke {keystroke / whole:.2f} of that")
    return keystroke <= MOST_COST * whole


def main(data: str, *parts: str) -> int:
    with Path(data, "goodbooks", "books.csv").open(encoding="utf-8") as lines:
        books = [
            {"id": row["book_id"], "title": row["title"], "authors": row["authors"]}
            | {"ratings_count": int(row["ratings_count"])}
            for row in csv.DictReader(lines)
        ]
    passed = []
    if "meilisearch" in parts or not parts:
        passed.append(beside_meilisearch(books))
    if "cost" in parts or not parts:
        titles = [book["title"].split(" (")[0].lower() for book in books[:900:3]]
        entries = speed_inputs.records(Path(data, "gcide", "corpus.jsonl.gz"))
        short = speed_inputs.queries(Path(data), entries)["short"]
        with threadpool_limits(1):
            shop = Retriever.build(books, text_field="authors", boost="ratings_count")
            passed += (
                cost("goodbooks", shop, titles),
                cost("gcide", Retriever.build(entries), short),
            )
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
