"""Totals, facets, sorts and pages, against brute force over the records themselves."""

import json
import random
from collections import Counter

import pytest

from retriever import Retriever, UsageError

pytestmark = pytest.mark.usefixtures("no_refits")

WORDS = [f"w{n}x{n}" for n in range(30)]
FILTERS = [
    (None, lambda record: True),
    ({"brand": ["acme", "Bolt"]}, lambda record: record["brand"] in ("acme", "Bolt")),
    ({"tags": {"!=": "t1"}}, lambda record: "t1" not in record["tags"]),
    ({"price": {">=": 3, "!=": 5}}, lambda record: record.get("price", 0) in (3, 4, 6, 7.5, 100)),
]


def product(rng, id):
    """Some are long enough to have sections, and some have no word at all."""
    paragraphs = rng.choices([0, 1, 6], [1, 12, 2])[0]
    sizes = [rng.randint(1, 5) if paragraphs == 1 else 90 for _ in range(paragraphs)]
    text = "\n\n".join(" ".join(rng.choices(rng.sample(WORDS, 3), k=size)) for size in sizes)
    record = {"id": id, "text": text, "brand": rng.choice(["acme", "Bolt", "Ébène", "zed"])}
    record["tags"] = [f"t{n}" for n in rng.choices(range(6), k=rng.randrange(4))]
    record["day"] = f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
    return record | (
        {"price": rng.choice([-1, 2, 3, 4, 5, 6, 7.5, 100])} if rng.random() < 0.8 else {}
    )


@pytest.fixture(
    scope="module",
    params=[{}, {"method": "bm25"}, {"method": "lsa"}, {"split": 40}],
    ids=["auto", "bm25", "lsa", "split"],
)
def states(request, tmp_path_factory, no_refits):
    """Copies of one index with its records, as adds, removals, merges and `learn` change it."""
    rng, folder = random.Random(7), tmp_path_factory.mktemp("shop")
    records = {f"p{n}": product(rng, f"p{n}") for n in range(160)}
    index, found = Retriever.build(records.values(), folder / "index", **request.param), []
    for step, size in enumerate([0, 30, 8, 2, 70, 0]):
        changed = {id: product(rng, id) for id in (f"p{rng.randrange(220)}" for _ in range(size))}
        index.add(list(changed.values()))
        records |= changed
        index.remove([records.pop(id)["id"] for id in rng.sample(sorted(records), size // 3)])
        if step == 5:
            index.learn()
        index.backup(folder / str(step))
        found.append((Retriever.open(folder / str(step)), dict(records)))
    assert max(copy.info()["segments"] for copy, _ in found) > 2
    return found


def cases(states, count=10):
    rng = random.Random(1)
    for index, records in states:
        for _ in range(count):
            words, (where, passes) = rng.sample(WORDS, rng.randrange(3)), rng.choice(FILTERS)
            match = rng.choice([None, "all", "any"])
            passing = list(filter(passes, records.values()))
            held = [len(set(words) & set(record["text"].split())) for record in passing]
            least = {None: max(*held, 1), "all": len(words), "any": 1}[match] if words else 0
            if index.model.settings.split and words:  # A passage must then hold them by itself.
                match, least = "any", 1
            matching = [record for record, n in zip(passing, held, strict=True) if n >= least]
            yield index, " ".join(words), {"where": where, "match": match}, matching


def values(record, field):
    found = record.get(field, [])
    return set(found if isinstance(found, list) else [found])


def test_totals_and_facets_count_each_matching_document_once(states):
    for index, text, options, matching in cases(states):
        hits = index.search(text, 3, **options, facets=["brand", "Tags", "price"])
        assert hits.total == len(matching)
        for field, counts in hits.facets.items():
            each = (str(value) for record in matching for value in values(record, field.lower()))
            assert counts == Counter(each)
            assert list(counts.values()) == sorted(counts.values(), reverse=True)
        limited = index.search(text, **options, facets="Tags", facet_limit=2).facets["Tags"]
        assert list(limited.items()) == list(hits.facets["Tags"].items())[:2]


@pytest.mark.parametrize("sort", [["price"], ["-price", "brand"], ["-day"], ["tags"], ["-tags"]])
def test_sorted_pages_hold_every_match_once_in_order(states, sort):
    def in_order(records):
        for key in reversed(sort):
            field, descending = key.lstrip("-"), key.startswith("-")
            pick = max if descending else min
            plain = {"Bolt": "bolt", "Ébène": "ebene"}
            having = [record for record in records if values(record, field)]
            having.sort(
                key=lambda record: pick(plain.get(v, v) for v in values(record, field)),
                reverse=descending,
            )
            records = having + [record for record in records if not values(record, field)]
        return records

    for index, text, options, matching in cases(states, 3):
        by_id = {record["id"]: record for record in matching}
        pages = range(0, len(matching) + 17, 17)
        ids = [h.id for n in pages for h in index.search(text, 17, **options, sort=sort, offset=n)]
        assert sorted(ids) == sorted(by_id)
        assert ids == [record["id"] for record in in_order([by_id[id] for id in ids])]


def places(hits):
    return [(hit.id, hit.location, pytest.approx(hit.score, abs=1e-5)) for hit in hits]


def test_pages_by_relevance_are_slices_of_one_ranking(states):
    for index, text, options, _ in cases(states, 2):
        whole = index.search(text, 150, **options, count=True)
        pages = [index.search(text, 25, **options, count=True, offset=n) for n in range(0, 150, 25)]
        assert places(hit for page in pages for hit in page) == places(whole)


@pytest.mark.parametrize("method", ["auto", "lsa"])
def test_pages_from_an_approximate_index_neither_overlap_nor_skip(method):
    rng, words = random.Random(0), [f"w{n}x{n}" for n in range(900)]
    texts = [" ".join(rng.choices(words, k=12)) for _ in range(6000)]
    index = Retriever.build(texts, method=method, rank=32, compress=True)
    for text in (" ".join(rng.sample(words, 4)) for _ in range(5)):
        whole = index.search(text, 300)
        paged = [hit for n in range(0, 300, 20) for hit in index.search(text, 20, offset=n)]
        assert places(paged) == places(whole)
        assert len({hit.id for hit in whole}) == 300
        assert [hit.score for hit in whole] == sorted((hit.score for hit in whole), reverse=True)


def sorted_values(values, sort="v"):
    index = Retriever.build([{"text": "common", "v": value} for value in values], method="bm25")
    return [hit.metadata["v"] for hit in index.search("", 100, sort=sort)]


@pytest.mark.parametrize(
    "ordered",
    [
        ["-3", 2, "10", 10.5, "1e3"],
        ["8.75", "35.25", "1,200.00"],
        ["8,75", "35,25", "1.200"],
        ["2024-03-01", "13/04/2024", "01/05/2024"],
        [2**63, 2**63 + 1, 2**63 + 2, 2**63 + 3],
        ["1984", "apple", "Éclair", "Zebra"],
    ],
)
def test_a_sort_reads_numbers_and_dates_as_filters_do(ordered):
    assert sorted_values(ordered[::-1]) == ordered
    assert sorted_values(ordered, "-v") == ordered[::-1]


def test_a_value_that_is_no_number_among_numbers_goes_last_with_a_note(caplog):
    assert sorted_values(["n/a", 10, 9]) == [9, 10, "n/a"]
    assert sorted_values(["n/a", 9, 10], "-v") == [10, 9, "n/a"]
    assert "puts last 1 of the values of 'v', such as 'n/a'" in caplog.text


@pytest.fixture
def shoes():
    return Retriever.build(
        [
            {"id": "a", "title": "Trail shoe", "text": "grips in mud", "price": 90},
            {"id": "b", "title": "boot", "text": "warmer than a shoe by far", "price": 90},
            {"id": "c", "title": "Sock", "text": "thick wool", "price": 5},
        ]
    )


def ids(hits):
    return "".join(hit.id for hit in hits)


def test_equal_keys_leave_the_better_match_first(shoes):
    assert ids(shoes.search("shoe", sort="price")) == "ab"
    assert ids(shoes.search("boot shoe warmer", sort="price", match="any")) == "ba"


def test_an_empty_text_browses_only_with_a_filter_a_sort_or_a_count(shoes):
    assert shoes.search("") == shoes.search("", where={}) == []
    assert ids(shoes.search(" ", where={"price": 90})) == "ab"
    assert ids(shoes.search("", sort="title")) == "bca"
    assert ids(hits := shoes.search("", count=True)) == "abc"
    assert (hits.total, hits.facets, shoes.search("shoe").total) == (3, {}, None)


def test_counts_follow_corrections_and_the_query_syntax(shoes):
    assert shoes.search("trial", count=True).total == 1
    assert shoes.search("shoe -mud", syntax=True, facets="price").facets == {"price": {"90": 1}}


def test_a_page_past_the_end_is_empty_and_says_so(shoes):
    hits = shoes.search("wool", offset=50, count=True)
    assert (hits, hits.total) == ([], 1)
    assert "past the last hit" in hits.note


def test_an_emptied_index_counts_nothing(shoes):
    shoes.remove(["a", "b", "c"])
    hits = shoes.search("", sort="price", facets="price")
    assert (hits, hits.total, hits.facets) == ([], 0, {"price": {}})


def test_an_unknown_field_is_named_with_those_that_there_are(shoes, caplog):
    assert shoes.search("shoe", facets="Prize").facets == {"Prize": {}}
    assert "No document has the field 'Prize'; they have: price, title." in caplog.text
    with pytest.raises(UsageError, match="'prize'; they have: price, title"):
        shoes.search("shoe", sort="-prize")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"offset": -1}, "offset"),
        ({"offset": 10**9}, "offset"),
        ({"sort": "-"}, "sort"),
        ({"sort": {"price": "desc"}}, "sort"),
        ({"facets": [1]}, "facets"),
        ({"facets": ["price"] * 51}, "facets"),
        ({"facets": "price", "facet_limit": 0}, "facet_limit"),
        ({"sort": "price", "explain": True}, "explain"),
    ],
)
def test_an_option_that_makes_no_sense_is_refused_by_name(shoes, options, named):
    with pytest.raises(UsageError, match=named):
        shoes.search("shoe", **options)


def test_the_command_line_pages_sorts_and_counts(hdilr, tmp_path):
    rows = "".join(f"p{n},shoe,{'ab'[n % 2]},{n}\n" for n in range(12))
    (tmp_path / "shop.csv").write_text(f"id,text,brand,price\n{rows}")
    hdilr("index", "shop.csv")
    options = [
        "--where",
        "brand!=a",
        "--sort",
        "-price",
        "--offset",
        "2",
        "-k",
        "2",
        "--facets",
        "brand",
    ]
    shown = hdilr("query", *options).out
    assert shown.startswith(" 3. p7") and " 4. p5" in shown
    assert shown.endswith("6 documents match.\nbrand: b (6)\n")
    result = hdilr("query", "shoe", *options, "--json")
    assert [hit["id"] for hit in json.loads(result.out)] == ["p7", "p5"]
    assert json.loads(result.err) == {"total": 6, "facets": {"brand": {"b": 6}}}
    assert hdilr("query").code == hdilr("query", "--like", "p1", "--sort", "price").code == 2
