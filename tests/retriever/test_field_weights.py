import json
import random
from collections import Counter

import numpy as np
import pytest

from corpora.errors import UsageError
from retriever import Retriever

WORDS = ["pump", "valve", "seal", "hose", "drill", "saw", "lamp", "cord", "bolt", "nut"]
PRODUCTS = [
    {"id": "maker", "title": "Drill", "text": "A green tool", "brand": "Bosch"},
    {"id": "mention", "title": "Drill", "text": "Fits Bosch bits", "brand": "Ryobi"},
    {"id": "other", "title": "Hose", "text": "A long hose", "brand": "Gardena"},
]


def catalogue(size=40):
    rng = random.Random(0)

    def some(most):
        return rng.choices(WORDS, k=rng.randint(0, most))

    return [
        {
            "id": str(number),
            "title": " ".join(some(2)),
            "text": " ".join(["the", "item", *some(12)]),
            "notes": " ".join(some(5)),
            "tags": some(3),
            "maker": {"name": " ".join(some(1))},
        }
        for number in range(size)
    ]


def bm25f(records, weights, query, k1=1.5, b=0.75):
    """Each field's counts and length are multiplied by its weight before BM25 saturates them."""
    counts = [Counter() for _ in records]
    for record, counted in zip(records, counts, strict=True):
        values = record | {"tags": " ".join(record["tags"]), "maker.name": record["maker"]["name"]}
        for name, weight in weights.items():
            for word in values[name].split():
                counted[word] += weight * (word != "the")
    lengths = np.array([counted.total() for counted in counts])
    scores = np.zeros(len(records))
    for word in query.split():
        tf = np.array([counted[word] for counted in counts])
        df = np.count_nonzero(tf)
        idf = np.log(1 + (len(records) - df + 0.5) / (df + 0.5))
        scores += idf * tf / (tf + k1 * (1 - b + b * lengths / lengths.mean()))
    return {record["id"]: score for record, score in zip(records, scores, strict=True) if score}


def assert_ranks_by(search, records, weights):
    for query in ("pump", "valve hose", "drill saw nut"):
        found = {hit.id: hit.score for hit in search.search(query, len(records))}
        assert found == pytest.approx(
            bm25f(records, {"title": 1, "text": 1} | weights, query), 1e-4
        )


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, {}),
        ({"weight": {"title": 4, "text": 0.5}}, {"title": 4, "text": 0.5}),
        ({"weight": {"Tags": 2.5, "maker.name": 7}}, {"tags": 2.5, "maker.name": 7}),
        ({"text_field": ["text", "notes"]}, {"notes": 1}),
        ({"text_field": ["text", "notes"], "weight": {"notes": 0.25}}, {"notes": 0.25}),
        ({"text_field": ["notes", "text"], "weight": {"text": 2}}, {"notes": 1, "text": 2}),
    ],
)
def test_scores_are_those_of_bm25f_also_after_changes(options, weights, tmp_path):
    records = catalogue()
    with Retriever.build(records[:30], tmp_path / "index", method="bm25", **options) as search:
        assert_ranks_by(search, records[:30], weights)
        search.add(records[30:])
        search.remove("0")
    with Retriever.open(tmp_path / "index") as search:
        assert_ranks_by(search, records[1:], weights)


def test_learning_changes_the_weights_without_the_sources():
    search = Retriever.build(catalogue(), method="bm25", weight={"title": 2})
    search.learn(weight={"title": 2, "tags": 3})
    assert_ranks_by(search, catalogue(), {"title": 2, "tags": 3})


@pytest.mark.parametrize(("weight", "best"), [(5, "maker"), (0.2, "mention")])
def test_a_weighted_field_is_searched_and_stays_metadata(weight, best):
    search = Retriever.build(PRODUCTS, weight={"brand": weight})
    assert search.search("bosch")[0].id == best
    (hit,) = search.search("bosch", where={"brand": "Bosch"})
    assert hit.metadata == {"brand": "Bosch"}


@pytest.mark.parametrize("weight", [0, -1, float("nan"), "2", True])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(UsageError, match="the weight of 'brand' must be a number"):
        Retriever.build(PRODUCTS, weight={"brand": weight})


def test_the_command_line_searches_a_table_by_its_title_and_a_weighted_field(hdilr, tmp_path):
    rows = "id,title,authors,year\na,It,Stephen King,1986\nb,Emma,Jane Austen,1815\n"
    (tmp_path / "books.csv").write_text(rows)
    built = hdilr("index", "books.csv", "--weight", "authors=2", "--weight", "editor=1")
    assert built.code == 0
    assert "No document has a field 'editor'" in built.err
    for query, wanted in (("austen", "b"), ("it", "a")):
        assert json.loads(hdilr("query", query, "--json").out)[0]["id"] == wanted
    assert "FIELD=N" in hdilr("index", "books.csv", "--weight", "authors").err
