"""Synonyms, as a search applies them."""

import pytest

from retriever import Retriever, UsageError

DOCUMENTS = {
    "couch": "A leather couch",
    "sofa": "A leather sofa",
    "city": "Hotels in New York",
    "new": "A new kettle",
    "television": "A television with a stand",
    "ipod": "An ipod",
    "player": "A music player",
    "wireless": "A wireless printer",
    "it": "IT",
}
RULES = [
    "couch, sofa, settee",
    "nyc, new york, big apple",
    "tv, television",
    "ipod => music player",
    "wi-fi, wireless",
    "computing => IT",
]


def build(path=None, **options):
    return Retriever.build(
        [{"id": id, "text": text} for id, text in DOCUMENTS.items()], path, **options
    )


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("method", ["auto", "bm25", "tfidf"])
def test_a_word_finds_its_synonyms_after_itself(method):
    index = build(synonyms=RULES, method=method)
    for typed, other in (("couch", "sofa"), ("sofa", "couch")):
        hits = index.search(typed)
        assert ids(hits)[:2] == [typed, other]
        assert hits[0].score > hits[1].score
    assert set(ids(index.search("Settees"))[:2]) == {"couch", "sofa"}


@pytest.mark.parametrize(
    ("query", "id"),
    [
        ("NYC", "city"),
        ("the big apple", "city"),
        ("tv", "television"),
        ("wifi", "wireless"),
        ("Wi-Fi", "wireless"),
        ("computing", "it"),
    ],
)
def test_entries_match_as_words_of_a_document_do(query, id):
    hits = build(synonyms=RULES).search(query)
    assert (hits[0].id, hits.corrected) == (id, None)


def test_a_rule_with_an_arrow_replaces_the_word_and_works_one_way():
    index = build(synonyms=RULES, method="bm25")
    assert ids(index.search("ipod")) == ids(index.search("music player")) == ["player"]
    assert index.search("apple") == []


def test_a_corrected_word_gets_its_synonyms_and_they_are_marked():
    index = build(synonyms=RULES, method="bm25")
    hits = index.search("cuoch")
    assert ids(hits) == ["couch", "sofa"]
    assert index.snippet(hits, "a sofa").marks == ((2, 6),)


def test_a_required_word_has_synonyms_but_a_phrase_and_an_exclusion_do_not():
    index = build(synonyms=RULES)
    assert set(ids(index.search("+couch", syntax=True))) == {"couch", "sofa"}
    assert ids(index.search("+nyc", syntax=True)) == ["city"]
    assert ids(index.search('"couch"', syntax=True)) == ["couch"]
    assert ids(index.search("+leather -couch", syntax=True)) == ["sofa"]


def test_the_rules_are_stored_and_learn_changes_them(tmp_path):
    rules = tmp_path / "synonyms.txt"
    rules.write_text("# shop\ntv, television\n")
    build(tmp_path / "index", synonyms=rules).close()
    rules.unlink()
    with Retriever.open(tmp_path / "index") as index:
        index.learn()
        assert (index.search("tv")[0].id, index.info()["synonyms"]) == ("television", 1)
        index.learn(synonyms=[])
        assert index.search("tv") == []


def test_other_values_are_refused():
    with pytest.raises(UsageError, match="a file, or a list of rules"):
        build(synonyms={"couch": "sofa"})
