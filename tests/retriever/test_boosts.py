import json
import random

import pytest

from retriever import InputError, Retriever, SavedModel, UsageError

pytestmark = pytest.mark.usefixtures("no_refits")


def namesakes(values, **options):
    """Equal but for one field, among some other documents."""
    books = [
        {"id": str(n), "title": "Emma", "text": "a novel", "v": v} for n, v in enumerate(values)
    ]
    others = [{"id": f"x{n}", "title": f"Tale {n}", "text": "a story"} for n in range(5)]
    return Retriever.build(books + others, **options)


def order(index):
    return "".join(hit.id for hit in index.search("emma") if hit.title == "Emma")


@pytest.mark.parametrize(
    "values",
    [
        [5, 10**9, -2, 70.5],
        ["35.25", "1,200", "8.75", "99"],
        ["35,25", "1.200", "8,75", "99"],
        ["2021-05-01", "2024-01-31T10:00:00Z", "1999-12-31", "2024-01-30"],
        ["13/04/2024", "01/06/2024", "06/01/2024", "02/05/2024"],
    ],
)
def test_more_or_later_is_better_and_a_minus_sign_reverses_it(values):
    assert order(namesakes([*values, None], boost=["v"])) == "13024"
    assert order(namesakes([*values, None], boost="-V")) == "20314"


@pytest.mark.parametrize("learned", [["2020-01-01", "2023-06-01"], ["2023-06-01", "2023-06-01"]])
def test_dates_after_the_latest_that_was_learned_keep_their_order(learned):
    index = namesakes(learned, boost="v")
    for id, day in {"a": "2023-06-02", "b": "2031-01-01", "c": "2023-06-03"}.items():
        index.add({"id": id, "title": "Emma", "text": "a novel", "v": day})
    assert order(index)[:3] == "bca"
    assert len({hit.score for hit in index.search("emma", 4)}) == 4


def test_the_boost_is_a_named_part_of_the_score_and_of_the_facts():
    index = namesakes([1, 2], boost="v")
    [hit] = index.search("emma", 1, explain=True)
    part = hit.explanation["boost v"]
    assert part.description == "its v is high"
    assert 0 < part.score < index.info()["boosts"]["boost v"]
    assert sum(part.score for part in hit.explanation.values()) == pytest.approx(hit.score)


def test_an_added_document_is_boosted_and_learn_keeps_changes_or_drops_the_boost(tmp_path):
    index = namesakes([10, 20, 30], boost="v", path=tmp_path / "index")
    index.add({"id": "3", "title": "Emma", "text": "a novel", "v": 25})
    assert order(Retriever.open(tmp_path / "index")) == "2310"
    index.learn()
    assert order(index) == "2310"
    assert [hit.id for hit in index.search("", 2, count=True)] == ["2", "3"]
    index.learn(boost="-v")
    assert order(index) == "0132"
    index.learn(boost=[])
    assert index.info()["boosts"] == {}


def test_a_candidates_metadata_alone_gives_its_boost(tmp_path):
    index = namesakes(["8,75", "35,25", "1.200"], boost="v")
    index.save_model(tmp_path / "model")
    values = {"low": "9", "high": "1.100", "none": None, "best": ["1", "2.000"]}
    candidates = [
        {"id": id, "title": "Emma", "text": "a novel", "v": v} for id, v in values.items()
    ]
    for ranker in (index, SavedModel.load(tmp_path / "model")):
        assert [h.id for h in ranker.rerank("emma", candidates)] == ["best", "high", "low", "none"]
    [boost] = index.model.config.boosts
    for hit in index.search("emma", 3, explain=True):
        expected = boost.of_metadata(hit.metadata) * index.info()["boosts"]["boost v"]
        assert hit.explanation["boost v"].score == pytest.approx(expected)


def test_a_best_seller_is_found_among_more_equal_matches_than_the_last_stage_sees():
    sales = random.Random(0).sample(range(1000), 1000)
    index = Retriever.build(
        [{"text": "a running shoe", "sold": n} for n in sales] + ["sock"], boost="sold"
    )
    hits = index.search("shoe", 200)
    assert [hit.metadata["sold"] for hit in hits[:10]] == list(range(999, 989, -1))
    paged = [hit.id for n in range(0, 200, 10) for hit in index.search("shoe", offset=n)]
    assert paged == [hit.id for hit in hits] and len(set(paged)) == 200


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"boost": "w"}, InputError, "no document has the field 'w' for --boost; they have: v"),
        ({"boost": "v"}, InputError, "most values of 'v' are neither, such as 'many'"),
        ({"boost": ["v", "-V"]}, UsageError, "different fields"),
        ({"boost": 3}, UsageError, "boost takes"),
        ({"boost": "v", "method": "bm25"}, UsageError, "--boost works with --method auto"),
    ],
)
def test_a_boost_that_cannot_work_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        namesakes([1, "many", "few"], **options)


def test_the_command_line_sets_shows_and_drops_a_boost(hdilr, tmp_path):
    (tmp_path / "shop.csv").write_text("id,text,price\na,shoe,90\nb,shoe,20\nc,sock,50\n")
    hdilr("index", "shop.csv", "--boost", "-price")
    assert json.loads(hdilr("query", "shoe", "--json").out)[0]["id"] == "b"
    assert "-price (weight" in hdilr("info").out
    hdilr("learn", "--boost", "")
    assert "-price" not in hdilr("info").out


def test_judgments_teach_that_a_boost_misleads():
    rng, documents, queries, qrels = random.Random(0), [], {}, {}
    for topic in range(150):
        prices = rng.sample(range(1000), 6)
        documents += [
            {"id": f"{topic}-{p}", "text": f"t{topic}x1 item", "price": p} for p in prices
        ]
        queries[str(topic)], qrels[str(topic)] = f"t{topic}x1", {f"{topic}-{min(prices)}": 1}
    index = Retriever.build(documents, boost="price")
    unseen, answer = queries.pop("0"), qrels.pop("0")
    assert index.search(unseen)[0].id not in answer
    index.learn(queries=queries, qrels=qrels)
    assert index.info()["boosts"]["boost price"] < 0
    assert index.search(unseen)[0].id in answer


def test_a_real_catalogues_best_sellers_lead_and_swamp_no_exact_title(data):
    index = Retriever.build(
        data / "goodbooks" / "books.csv", text_field="authors", boost="ratings_count"
    )
    assert "Jane Austen" in index.search("emma")[0].text
    books = sorted(index.documents(), key=lambda book: int(book.metadata["ratings_count"]))
    found = [index.search(book.title)[0].title == book.title for book in books[:200]]
    assert sum(found) >= 197
