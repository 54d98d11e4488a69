"""The query language through the library, and against a matcher that reads every document."""

import random

import pytest

from retriever import InputError, Retriever
from retriever.query.interpretation import MOST_COMPLETIONS, MOST_PLACED_WORDS

DOCUMENTS = [
    {"id": "peewee", "title": "Peewee", "text": "A small database library, with database pools"},
    {"id": "sql", "title": "SQL databases", "text": "Connect to a database through a pool"},
    {"id": "wifi", "title": "Networks", "text": "Restart the Wi-Fi router to generate a key"},
    {"id": "general", "title": "General", "text": "The wifi router is of general use"},
    {"id": "actions", "title": "GitHub Actions", "text": "To be or not to be built in Notepad++"},
    {"id": "notepad", "title": "Notes", "text": "A notepad holds 東京都 and 京都"},
]


@pytest.fixture(scope="module")
def index():
    return Retriever.build(DOCUMENTS)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("+database -peewee", {"sql"}),
        ('"database pool"', {"peewee"}),
        ('"pool database"', set()),
        ('"databases connect"', set()),  # The title does not run on into the text.
        ('"wifi router"', {"wifi", "general"}),
        ('"wi-fi router"', {"wifi", "general"}),
        ('"github actions"', {"actions"}),
        ('"to be or not to be" router', {"actions"}),
        ('"Notepad++"', {"actions"}),
        ('"東京"', {"notepad"}),
        ('"都京"', set()),
        ("title:database", {"sql"}),
        ("text:peewee", set()),
        ("generat*", {"wifi"}),  # "general" has the same stem.
        ("githu*", {"actions"}),
        ("GitH*", {"actions"}),
        ("title:net* OR peewee", {"wifi", "peewee"}),
        ("zzz* database", set()),
        ('+router "" +%', {"wifi", "general"}),
    ],
)
def test_conditions_decide_the_hits(index, query, expected):
    assert {hit.id for hit in index.search(query, syntax=True)} == expected


def test_plain_text_stays_plain(index):
    assert index.search("database -peewee")[0].id == "peewee"
    assert "peewee" not in [hit.id for hit in index.search("database -peewee", syntax=True)]
    assert index.search("database (pool)", syntax=True) == index.search("database (pool)")


def test_words_are_corrected_but_not_in_phrases_or_exclusions(index):
    hits = index.search("+databse -peewee title:sqll", syntax=True)
    assert ([hit.id for hit in hits], hits.corrected) == (["sql"], "+database -peewee title:sql")
    assert index.search('"databse pool"', syntax=True) == []
    assert len(index.search("+database -peewe", syntax=True)) == 2
    assert index.search("+databse", syntax=True, typos=False) == []
    assert index.search("+databasepool", syntax=True).corrected == '+"database pool"'


def test_only_what_is_sought_is_marked(index):
    hits = index.search("conn* -library title:sql", syntax=True)
    text, marks = index.snippet(hits, "Connect the SQL library, whatever its title")
    assert [text[start:end] for start, end in marks] == ["Connect", "SQL"]


def test_a_document_of_several_sections_meets_a_condition_as_a_whole(tmp_path):
    filler = "lorem ipsum " * 150
    (tmp_path / "long.md").write_text(
        f"# Long\n\n## One\n\napple {filler}\n\n## Two\n\npear {filler}"
    )
    (tmp_path / "short.md").write_text("An apple")
    index = Retriever.build(tmp_path)
    assert index.info()["passages"] > 2
    assert [hit.id for hit in index.search("+apple +pear", syntax=True)] == ["long.md"]
    assert [hit.id for hit in index.search("apple -pear", syntax=True)] == ["short.md"]
    split = Retriever.build(tmp_path, split=200)
    assert split.search("+apple +pear", syntax=True) == []
    assert {hit.id for hit in split.search("+apple -pear", syntax=True)} == {"long.md", "short.md"}


def test_a_weighted_field_can_be_named():
    records = [
        {"id": "a", "text": "drill", "brand": "Acme"},
        {"id": "b", "text": "acme drill", "brand": "Zed"},
    ]
    index = Retriever.build(records, weight={"brand": 2})
    assert [hit.id for hit in index.search("brand:acme drill", syntax=True)] == ["a"]


def test_expansion_is_limited():
    words = [f"q{a}{b}{c}" for a in "bcdfghjklmn" for b in "bcdfghjklm" for c in "bcdfghjklm"]
    index = Retriever.build([" ".join(words[n::20]) for n in range(20)], method="bm25")
    assert len(index.search("qb*", 20, syntax=True)) == 20
    with pytest.raises(InputError, match=rf"character 3 .* limit of {MOST_COMPLETIONS:,}"):
        index.search("a q*", syntax=True)
    for query in ('"' + "a " * 101 + '"', "-title:a " * 101, "a-b OR " * 51 + "c"):
        with pytest.raises(InputError, match=f"limit of {MOST_PLACED_WORDS}"):
            index.search(query, syntax=True)
    assert index.search("+qbbb " + "a-b " * 101, syntax=True)


# Each is its own stem, and some are prefixes of others.
WORDS = ["cat", "catalog", "dog", "dogma", "fish", "bird", "frog", "wolf", "the", "of"]


def random_clause(rng, depth, in_field=False):
    """A clause's text, and a function that says whether a document's fields meet it."""
    kind = rng.choice(["word", "phrase", "prefix"] + ["field", "or", "and", "group"] * bool(depth))
    if kind in ("word", "phrase"):
        phrase = " ".join(rng.choices(WORDS, k=1 if kind == "word" else rng.randint(2, 3)))
        text = phrase if kind == "word" else f'"{phrase}"'
        return text, lambda fields: any(f" {phrase} " in f" {f} " for f in fields.values())
    if kind == "prefix":
        start = rng.choice(WORDS)[: rng.randint(1, 4)]
        return f"{start}*", lambda fields: any(f" {start}" in f" {f}" for f in fields.values())
    if kind == "field" and not in_field:
        name, (text, meets) = rng.choice(["title", "text"]), random_clause(rng, depth - 1, True)
        return f"({name}:{text})", lambda fields: meets({name: fields[name]})
    (left, meets_left), (right, meets_right) = (
        random_clause(rng, depth - 1, in_field) for _ in "ab"
    )
    if kind == "or":
        return f"({left} OR {right})", lambda fields: meets_left(fields) or meets_right(fields)
    if kind == "and":
        return f"({left} AND {right})", lambda fields: meets_left(fields) and meets_right(fields)
    return f"(+{left} -{right})", lambda fields: meets_left(fields) and not meets_right(fields)


@pytest.mark.parametrize(
    "options", [{}, {"compress": True}, {"method": "bm25"}, {"method": "tfidf"}]
)
def test_the_hits_are_the_documents_that_a_brute_force_matcher_accepts(options):
    rng = random.Random(13)
    documents = {
        str(number): {
            "title": " ".join(rng.choices(WORDS, k=rng.randrange(3))),
            "text": " ".join(["item", *rng.choices(WORDS, k=rng.randint(1, 8))]),
        }
        for number in range(330)
    }
    records = [{"id": id, "half": int(id) % 2, **fields} for id, fields in documents.items()]
    index = Retriever.build(records[:300], **options)
    index.add(records[300:])
    index.remove([documents.pop(id) and id for id in ("3", "150", "310")])
    assert index.info()["segments"] == 2
    sizes = set()
    for _ in range(120):
        (wanted, meets), (unwanted, excludes) = random_clause(rng, 3), random_clause(rng, 1)
        where = rng.choice([None, {"half": 1}])
        expected = {
            id
            for id, fields in documents.items()
            if meets(fields) and not excludes(fields) and (not where or int(id) % 2)
        }
        # Every document holds "item", so all that meet the conditions are hits.
        query = f"item +{wanted} -{unwanted}"
        assert {hit.id for hit in index.search(query, 400, where=where, syntax=True)} == expected, (
            query
        )
        assert {hit.id for hit in index.search(query, 3, where=where, syntax=True)} <= expected
        sizes.add(len(expected))
    assert len(sizes) > 30
