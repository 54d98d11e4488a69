import json

import pytest

from retriever import Retriever

pytestmark = pytest.mark.usefixtures("no_refits")

BOOKS = [
    ("The Hunger Games", "A girl and a bow.", 90, "a"),
    ("Hunger", "A writer starves, gone hungry in the city.", 10, "a"),
    ("Hungary", "A guide to the hunger marches on GitHub.", 5, "b"),
    ("The Lord of the Rings", "Rings and a raven.", 80, "a"),
    ("It", "A clown.", 70, "b"),
    ("", "Untitled hunters.", 1, "b"),
]


@pytest.fixture
def index():
    records = [dict(zip(("title", "text", "sold", "shop"), book, strict=True)) for book in BOOKS]
    built = Retriever.build(records[:-1], boost="sold")
    built.add(records[-1:])
    return built


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("hunger g", ["hunger games", "The Hunger Games"]),
        ("lord of the r", ["lord of the rings", "The Lord of the Rings"]),
        ("writer ci", ["writer city"]),
        ("writer ", ["writer starves"]),
        ("gith", ["github"]),
        ("HUNT", ["hunters"]),
        ("it", ["It"]),
        ("clown hun", []),
        ("zzz", []),
        ("", []),
        ("?!", []),
        ("hun" * 100, []),
    ],
)
def test_the_last_word_is_completed_in_its_context_and_titles_follow(index, typed, expected):
    assert index.suggest(typed) == expected


def test_half_the_places_go_to_titles_and_the_most_boosted_comes_first(index):
    assert index.suggest("hun", 4) == ["Hunger", "Hungary", "The Hunger Games", "hungry"]


def test_every_suggestion_finds_something(index):
    for typed in ("h", "hun", "the ", "the l", "a g", "r"):
        for suggestion in index.suggest(typed):
            assert index.search(suggestion, typos=False, count=True).total


def test_nothing_is_suggested_from_removed_or_filtered_documents(index):
    assert index.suggest("hunga") == ["Hungary"]
    assert index.suggest("hunga", where={"shop": "a"}) == ["Hunger", "The Hunger Games"]
    index.remove("2")
    assert "Hungary" not in index.suggest("hunga")
    index.remove(index.ids())
    assert index.suggest("hun") == []


def test_the_command_line_prints_one_suggestion_a_line(hdilr, sample):
    hdilr("index", sample)
    lines = hdilr("suggest", "refu", "-k", "3").out.splitlines()
    assert lines[0].lower().startswith("refund")
    assert json.loads(hdilr("suggest", "refu", "-k", "3", "--json").out) == lines
