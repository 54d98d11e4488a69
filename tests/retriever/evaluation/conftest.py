import random

import pytest


@pytest.fixture(scope="session")
def shop():
    """Documents on 12 topics, and queries in the customers' words, which no document uses."""
    rng = random.Random(4)
    common = [f"s0w{n}x" for n in range(30)]
    documents = [
        {
            "id": f"doc {topic}-{number}",
            "text": " ".join(
                [*(f"topic{topic}w{n}x" for n in rng.sample(range(12), 3)), *rng.sample(common, 8)]
            ),
            "topic": f"t{topic}",
        }
        for topic in range(12)
        for number in range(10)
    ]
    queries = {f"q{n}": f"slang{n % 12}w0 {' '.join(rng.sample(common, 2))}" for n in range(72)}
    qrels = {f"q{n}": {f"doc {n % 12}-{d}": 1 + d % 2 for d in range(5)} for n in range(72)}
    return documents, queries, qrels
