"""Random changes, against a dict of documents and BM25 worked out by hand."""

import math
import random
from collections import Counter

import pytest

from indexer.analysis.sections import sized_passages
from retriever import Document, InputError, Retriever

WORDS = [f"a0w{number}" for number in range(60)]
FILTERS = [
    (None, lambda fields: True),
    ({"year": 2021}, lambda fields: fields.get("year") == 2021),
    ({"year": {">": 2019, "<=": 2022}}, lambda fields: 2019 < fields.get("year", 0) <= 2022),
    ({"tags": ["a", "c"]}, lambda fields: bool({"a", "c"} & {*fields.get("tags", ())})),
    (
        {"tags": "b", "year": {"<": 2021}},
        lambda fields: "b" in fields.get("tags", ()) and fields.get("year", 9999) < 2021,
    ),
]


def document(rng, id, step):
    words = rng.choices([*WORDS, f"n0w{step}"], k=rng.choice([0, 3, 8, 35]))
    fields = {"year": rng.randint(2018, 2023), "tags": rng.sample("abcd", rng.randint(0, 2))}
    return Document(id, " ".join(words), "", dict(list(fields.items())[rng.randint(0, 2) :]))


def bm25(model, words, query, passes):
    """{(id, passage): score}; the filter changes no statistic."""
    passages = {
        (d.id, start): Counter(d.text[start:end].split())
        for d in model.values()
        for start, end, *_ in (sized_passages(d, words) if words else [(0, len(d.text))])
    }
    average = sum(counts.total() for counts in passages.values()) / max(len(passages), 1)
    scores = Counter()
    for term in query:
        holders = {key: counts for key, counts in passages.items() if term in counts}
        idf = math.log(1 + (len(passages) - len(holders) + 0.5) / (len(holders) + 0.5))
        for key, counts in holders.items():
            if passes(model[key[0]].metadata):
                damping = 1.5 * (0.25 + 0.75 * counts.total() / average)
                scores[key] += idf * counts[term] / (counts[term] + damping)
    return dict(scores)


def scores(hits):
    found = {(hit.id, hit.location.start if hit.location else 0): hit.score for hit in hits}
    assert len(found) == len(hits)
    assert [hit.score for hit in hits] == sorted(found.values(), reverse=True)
    return found


def change(rng, step, search, model):
    roll, known = rng.random(), sorted(model)
    if roll < 0.55 or not model:
        ids = {f"d{rng.randrange(120)}" for _ in range(rng.choice([1, 2, 5, 30]))}
        batch = {id: document(rng, id, step) for id in sorted(ids)}
        batch |= {id: model[id] for id in rng.sample(known, min(2, len(known)))}  # unchanged
        changes = search.add(batch.values())
        assert changes.added == [id for id in batch if id not in model]
        assert changes.replaced == [id for id, d in batch.items() if model.get(id, d) != d]
        model |= batch
    elif roll < 0.85:
        gone = rng.sample(known, rng.choice([1, 1, len(known) // 2, len(known)]))
        assert sorted(search.remove(gone).removed) == sorted(gone)
        for id in gone:
            del model[id]
    elif roll < 0.9 and any(d.text for d in model.values()):
        search.learn()
    elif roll < 0.95:
        with pytest.raises(InputError, match="used twice"):
            search.add([document(rng, id, step) for id in (known[0], "twice", "twice")])
    else:
        with pytest.raises(InputError, match="nothing was removed"):
            search.remove([known[0], "absent"])


@pytest.mark.parametrize("on_disk", [False, True], ids=["memory", "disk"])
@pytest.mark.parametrize("words", [None, 10], ids=["whole", "split"])
@pytest.mark.parametrize("method, seed", [("bm25", 0), ("bm25", 1), ("auto", 2)])
def test_random_changes_agree_with_a_plain_model(tmp_path, method, seed, words, on_disk):
    rng, path = random.Random(seed), tmp_path / "index" if on_disk else None
    model = {id: document(rng, id, 0) for id in (f"d{number}" for number in range(40))}
    search = Retriever.build(model.values(), path, method=method, split=words)
    segments = []
    for step in range(1, 41):
        change(rng, step, search, model)
        if on_disk and rng.random() < 0.3:
            search.close()
            search = Retriever.open(path)
        info = search.info()
        segments.append(info["segments"])
        assert info["documents"] == len(model)
        assert {d.id: d for d in search.documents()} == model
        assert search.check() == []

        for where, passes in FILTERS:
            query = [*rng.sample(WORDS, 2), f"n0w{step}"]
            expected = bm25(model, words, query, passes)
            hits = search.search(" ".join(query), 10_000, where=where)
            assert all(passes(model[hit.id].metadata) and hit.text for hit in hits)
            if method == "bm25":
                assert scores(hits) == pytest.approx(expected, rel=1e-4)
            else:
                assert scores(hits).keys() >= expected.keys()

        if method == "bm25" and step % 5 == 0 and any(d.text for d in model.values()):
            shuffled = rng.sample(list(model.values()), len(model))
            fresh = Retriever.build(shuffled, method="bm25", split=words)
            for query in (" ".join(rng.sample(WORDS, size)) for size in (1, 2, 5)):
                ours, theirs = (scores(one.search(query, 7)) for one in (search, fresh))
                assert list(ours.items()) == list(theirs.items())
    assert 1 < max(segments) <= 7  # segments were both added and merged
