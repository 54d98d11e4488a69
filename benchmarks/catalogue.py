"""What counts, sorts and pages cost on a made-up catalogue, as ratios to a plain query.

python benchmarks/catalogue.py [DOCUMENTS]
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from threadpoolctl import threadpool_limits

from retriever import Retriever

DOCUMENTS, VOCABULARY, QUERIES, ROUNDS = 100_000, 20_000, 200, 5
MOST_FOR_FACETS = 3.0  # times a plain query
FACETS = ["brand", "colour", "tags"]
OPTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "count": {"count": True},
    "three facets": {"facets": FACETS},
    "sort": {"sort": "-price"},
    "page 5": {"offset": 40},
    "page 10": {"offset": 90},
}


def zipf(rng: np.random.Generator, values: int, shape: tuple[int, ...]) -> list[Any]:
    shares = 1 / np.arange(1, values + 1)
    return rng.choice(values, shape, p=shares / shares.sum()).tolist()


def as_text(words: list[int]) -> str:
    return " ".join(f"w{word}x0" for word in words)


def products(rng: np.random.Generator, count: int) -> Iterator[dict[str, Any]]:
    """Of 500 brands and 12 colours, each with up to three of 100 tags."""
    words, tags = zipf(rng, VOCABULARY, (count, 30)), zipf(rng, 100, (count, 3))
    brands, colours = zipf(rng, 500, (count,)), zipf(rng, 12, (count,))
    for number, cents in enumerate(rng.integers(100, 100_000, count).tolist()):
        yield {
            "title": as_text(words[number][:4]),
            "text": as_text(words[number][4:]),
            "brand": f"brand {brands[number]}",
            "colour": f"colour {colours[number]}",
            "tags": [f"tag {tag}" for tag in tags[number][: number % 4]],
            "price": cents / 100,
        }


def milliseconds(search: Callable[[str], object], texts: list[str]) -> float:
    start = time.process_time()
    for text in texts:
        search(text)
    return (time.process_time() - start) * 1000 / len(texts)


def compare(index: Retriever, name: str, texts: list[str]) -> float:
    """Print a row of the table, and return the ratio for facets."""
    searches = [partial(index.search, **options) for options in OPTIONS.values()]
    # Taking turns exposes all of them to the same load from the rest of the machine.
    rounds = [[milliseconds(search, texts) for search in searches] for _ in range(ROUNDS)]
    best = dict(zip(OPTIONS, np.min(rounds, axis=0), strict=True))
    matches = np.mean([index.search(text, count=True).total or 0 for text in texts])
    ratios = " | ".join(f"{cost / best['plain']:.2f}" for cost in list(best.values())[1:])
    print(f"| {name} | {matches:,.0f} | {best['plain']:.2f} ms | {ratios} |")
    return best["three facets"] / best["plain"]


def main() -> int:
    rng, count = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else DOCUMENTS
    kinds = {
        "two rare words": rng.integers(100, 2000, (QUERIES, 2)).tolist(),
        "two common words": rng.integers(0, 20, (QUERIES, 2)).tolist(),
    }
    print(f"| queries | matches | {' | '.join(OPTIONS)} |\n|{'---|' * (len(OPTIONS) + 2)}")
    with (
        threadpool_limits(1),
        tempfile.TemporaryDirectory() as folder,
        Retriever.build(products(rng, count), folder) as index,
    ):
        ratios = [compare(index, k, list(map(as_text, words))) for k, words in kinds.items()]
    return int(max(ratios) > MOST_FOR_FACETS)


if __name__ == "__main__":
    sys.exit(main())
