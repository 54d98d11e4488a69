"""The timed steps of `speed.py`, which runs each in a process of its own and reads its JSON.

python speed_steps.py build CORPUS SYSTEM FOLDER
python speed_steps.py queries QUERIES SYSTEM:WAY:FOLDER ...
python speed_steps.py threads QUERIES SYSTEM:WAY:FOLDER ...
"""

import gc
import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from speed_systems import SYSTEMS

REPEATS = 3
_TURN = 25  # queries that one system answers before the next takes over

Search = Callable[[str], list]


def build(corpus: Path, system: str, folder: Path) -> dict[str, float]:
    """The CPU seconds of this whole process, and its peak memory in GiB."""
    SYSTEMS[system].build(corpus, folder)
    # Unlike getrusage, this does not start from the parent's size.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {"seconds": time.process_time(), "peak": int(peak) / 2**20}


def queries(searches: list[Search], kinds: dict[str, list[str]]) -> list[dict]:
    """For each search and kind of query, the CPU seconds a query: when new, and when repeated."""
    figures: list[dict] = [{"new": {}, "repeated": {}} for _ in searches]
    for kind, texts in kinds.items():
        for own, seconds in zip(figures, _in_turns(searches, texts), strict=True):
            own["new"][kind] = seconds
    for kind, texts in kinds.items():
        tries = [_in_turns(searches, texts) for _ in range(REPEATS)]
        for own, *seconds in zip(figures, *tries, strict=True):
            own["repeated"][kind] = min(seconds)
    return figures


def _in_turns(searches: list[Search], texts: list[str]) -> list[float]:
    """They take turns, so that a slow spell of the machine does not fall on one alone."""
    totals = [0.0] * len(searches)
    for first in range(0, len(texts), _TURN):
        for number, search in enumerate(searches):
            start = time.process_time()
            _ask(search, texts[first : first + _TURN])
            totals[number] += time.process_time() - start
    return [total / len(texts) for total in totals]


def threads(searches: list[Search], kinds: dict[str, list[str]]) -> list[list[float]]:
    """For each search, the queries a second by the clock, from one thread and from two."""
    texts = [text for some in kinds.values() for text in some]

    def rate(search: Search, count: int) -> float:
        shares = [texts[first::count] for first in range(count)]
        with ThreadPoolExecutor(count) as pool:
            start = time.perf_counter()
            list(pool.map(_ask, [search] * count, shares))
            return len(texts) / (time.perf_counter() - start)

    def best_rates(search: Search) -> list[float]:
        tries = [(rate(search, 1), rate(search, 2)) for _ in range(1 + REPEATS)]
        return [max(rates) for rates in zip(*tries, strict=True)]

    return list(map(best_rates, searches))


def _ask(search: Search, texts: list[str]) -> None:
    for text in texts:
        search(text)


def main(step: str, given: str, *rest: str) -> object:
    if step == "build":
        system, folder = rest
        return build(Path(given), system, Path(folder))
    named = [each.split(":", 2) for each in rest]
    searches = [SYSTEMS[system].load(Path(folder))[way] for system, way, folder in named]
    kinds = json.loads(Path(given).read_text())
    warm_up = kinds.pop("warm-up")
    for search in searches:
        _ask(search, warm_up)
    # Or one full collection of every system's objects would fall on whichever has its turn.
    gc.collect()
    gc.freeze()
    return {"queries": queries, "threads": threads}[step](searches, kinds)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
