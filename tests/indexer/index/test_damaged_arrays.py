"""Whatever a stored array holds, no kernel reads outside an array."""

import random
import resource
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from indexer.index.snapshot import Snapshot
from indexer.store import codec
from retriever import Retriever

WORDS = [
    "the", "of", "pump", "pumps", "valve", "valveseat", "Wi-Fi", "websocket", "東京", "7", "насос",
    *(f"word{letter}" for letter in "abcdefghij"),
]  # fmt: skip
SEARCHES = [
    ("pump valve of the wordc", {"explain": True, "count": True, "facets": "kind"}),
    ("valv websockt wi fi 東京", {"where": {"kind": 1}}),
    ('"of the" pum* -title:worda', {"syntax": True, "exact": True}),
    ('"pump valve" worda', {"syntax": True}),
]


def damaged(array, rng):
    """Copies that end where they do, so that a memory checker sees any read beyond them."""
    size, is_whole = array.nbytes, array.dtype.kind in "iu"
    for content in (rng.bytes(size), b"\xff" * size, b"\x7f" * size, bytes(size)):
        yield np.frombuffer(content, array.dtype).reshape(array.shape).copy()
    if array.ndim:
        yield array[: len(array) // 2].copy()
        yield rng.permutation(array.copy()) if is_whole else array[:0].copy()


def search_every_damage(method):
    """Returns how many searches gave an answer. An error is a sound outcome too."""
    words, rng, answered = random.Random(0), np.random.default_rng(0), 0
    texts = (" ".join(words.choices(WORDS, k=1 + n % 20)) for n in range(1500))
    records = [{"title": text[:9], "text": text, "kind": n % 3} for n, text in enumerate(texts)]
    index = Retriever.build(records, method=method, compress=True)
    with index.store.reading() as commit:
        model, (segment,) = commit.snapshot.model, commit.snapshot.segments
    header, factors = codec.model_header(model), segment.factors
    stored = {("model", name): array for name, array in codec.model_arrays(model).items()}
    stored |= {("segment", name): a for name, a in codec.segment_arrays(segment, model).items()}
    if factors:
        stored |= {("factors", name): getattr(factors, name) for name in ("values", "scales")}

    def opened(arrays):
        def of(file):
            return {name: array for (own, name), array in arrays.items() if own == file}

        own_model = codec.read_model(header, of("model"))
        own_factors = factors and replace(factors, **of("factors"))
        own = codec.read_segment(of("segment"), own_factors, own_model)
        return Retriever(index.store.viewed_as(Snapshot(own_model, [own])))

    for name, sound in stored.items():
        for array in damaged(sound, rng):
            print(name, flush=True)
            for text, options in SEARCHES:
                with suppress(Exception), np.errstate(all="ignore"):
                    opened(stored | {name: array}).search(text, **options)
                    answered += 1
    return answered / (6 * len(stored) * len(SEARCHES))


@pytest.mark.parametrize("method", ["auto", "tfidf"])
def test_no_damaged_array_crashes_a_search(method):
    """In a process of its own, which a read outside an array would kill."""
    command = [sys.executable, "-m", "tests.indexer.index.test_damaged_arrays", method]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[-2000:]
    assert float(done.stdout.split()[-1]) > 0.7  # so the kernels did run


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))  # A damaged size may be huge.
    print(search_every_damage(sys.argv[1]))
