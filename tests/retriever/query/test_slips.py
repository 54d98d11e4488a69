"""Slips, half words, joined words and compounds, through the library."""

import pytest

from retriever import Retriever, SavedModel

pytestmark = pytest.mark.usefixtures("no_refits")

MANUAL = {
    "middleware": "Add middleware to run code before each request",
    "docker": "Build a docker image for the service",
    "websockets": "Keep websockets open for a chat",
    "page": "Style a web page",
    "wrench": "Choose a socket wrench",
    "database": "Tune the connection pool of the database",
    "script": "Bundle JavaScript for the browser",
    "form": "Read the form that a visitor sent",
    "farm": "Spread the load over a farm of machines",
    "part": "Order part KXTR and part model4920 while stocks last",
}


def build(texts, **options):
    return Retriever.build([{"id": id, "text": text} for id, text in texts.items()], **options)


def ids(hits):
    return [hit.id for hit in hits]


def first(hits):
    """The best hit, which must not owe its place to a tie."""
    assert len(hits) == 1 or hits[0].score > hits[1].score
    return hits[0].id


@pytest.fixture(scope="module")
def manual():
    return build(MANUAL)


@pytest.mark.parametrize(
    ("typed", "searched", "id"),
    [
        ("middlware", "middleware", "middleware"),
        ("dokcer", "docker", "docker"),
        ("websoc", "websockets", "websockets"),
        ("midlware", "middleware", "middleware"),
        ("Dokcer, please!", "Docker, please!", "docker"),
        ("MIDDLWARE", "MIDDLEWARE", "middleware"),
        ("javascirpt", "javascript", "script"),
        ("javasc", "javascript", "script"),
        ("connectionpool", "connection pool", "database"),
        ("getDatabsePool", "getDatabasePool", "database"),
        ("the dat", "the database", "database"),
    ],
)
def test_a_word_that_the_collection_lacks_is_corrected_or_completed(manual, typed, searched, id):
    hits = manual.search(typed)
    assert (first(hits), hits.corrected) == (id, searched)
    assert manual.search_many([typed])[0].corrected == searched
    assert list(manual.run({"q": typed}, 10)["q"]) == ids(hits)
    assert manual.search(typed, typos=False).corrected is None


@pytest.mark.parametrize("method", ["bm25", "tfidf", "lsa"])
def test_every_method_corrects(method):
    assert build(MANUAL, method=method).search("dokcer")[0].id == "docker"


@pytest.mark.parametrize(
    "typed",
    [
        "qwertyuiop",
        "whale",
        "frm",
        "doxxer",
        "4921",
        "KXTS",
        "modle4921",
        "dokcer@example.org",
        "DOKCER_HOST",
    ],
)
def test_codes_numbers_and_words_near_nothing_give_no_hits(manual, typed):
    hits = manual.search(typed)
    assert (hits, hits.corrected, hits.note) == ([], None, f"No document holds {typed!r}.")


def test_a_word_that_the_collection_has_is_left_alone():
    hits = build(MANUAL, method="bm25").search("forms")
    assert (ids(hits), hits.corrected) == (["form"], None)


@pytest.mark.parametrize("method", ["auto", "bm25", "tfidf"])
def test_a_match_outranks_a_correction(method):
    index = build({"a": "planet", "b": "garden", "c": "window"}, method=method)
    assert first(index.search("planet gadren")) == "a"
    assert first(index.search("plnaet garden")) == "b"


def test_the_rest_of_the_query_decides_between_corrections(manual):
    assert first(manual.search("firm machines")) == "farm"
    assert first(manual.search("firm visitor")) == "form"


def test_corrections_follow_additions_and_removals():
    index = build(MANUAL)
    index.add([{"id": "new", "text": "Deploy on kubernetes with dokcer"}])
    assert index.search("kuberntes").corrected == "kubernetes"
    assert index.search("dokcer").corrected is None
    index.remove(["new", "middleware"])
    assert index.search("dokcer").corrected == "docker"
    assert index.search("middlware") == index.search("kuberntes") == []


def test_feedback_applies_to_the_query_as_it_was_typed():
    index = build(MANUAL)
    index.add_feedback("dokcer", "farm", True)
    index.learn()
    assert ids(index.search("dokcer"))[:2] == ["farm", "docker"]
    assert first(index.search("docker")) == "docker"


def test_a_word_that_judged_queries_taught_is_not_replaced(topics):
    made = topics()
    documents = [*made.documents, {"id": "near", "text": "a locker"}]
    queries = {
        id: f"docker {text}" if id.startswith("q0-") else text for id, text in made.queries.items()
    }
    hits = Retriever.build(documents, queries=queries, qrels=made.qrels).search("docker", 20)
    assert hits.corrected is None
    assert {"0-0", "near"} <= set(ids(hits))


def test_the_corrected_word_is_marked(manual):
    hits = manual.search("dokcer")
    for query in (hits, "dokcer"):
        text, marks = manual.snippet(query, hits[0].text)
        assert [text[start:end] for start, end in marks] == ["docker"]


def test_reranking_corrects_too(manual, tmp_path):
    manual.save_model(tmp_path / "model")
    for ranker in (manual, SavedModel.load(tmp_path / "model")):
        assert first(ranker.rerank("dokcer", ["a web page", "a docker file"])) == "a docker file"
        assert first(ranker.rerank("locker", ["a docker file", "a locker room"])) == "a locker room"


def test_two_words_find_them_written_as_one(manual):
    hits = manual.search("web socket")
    assert (first(hits), hits.corrected) == ("websockets", None)
    assert {"page", "wrench"} <= set(ids(hits))
    assert first(build({"a": "a websocket", "b": "a pocket"}).search("web socket")) == "a"


def test_one_word_finds_it_written_as_two():
    index = build({"both": "open a web socket", "page": "a web page", "tool": "a socket wrench"})
    assert first(index.search("websocket")) == "both"
    assert build({"a": "my pet is in the car"}).search("carpet") == []


@pytest.mark.parametrize(
    ("language", "compound", "typed"),
    [
        ("de", "Hausratversicherung", "Versicherung"),
        ("de", "Hausratversicherung", "Versicherungen"),
        ("de", "Hausratversicherungen", "Versicherung"),
        ("de", "Hausratversicherung", "Hausrat"),
        ("nl", "inboedelverzekering", "verzekering"),
        ("da", "indboforsikringen", "forsikring"),
        ("no", "innboforsikring", "forsikring"),
        ("sv", "hemförsäkring", "försäkring"),
        ("fi", "kotivakuutus", "vakuutus"),
        ("et", "kodukindlustus", "kindlustus"),
        ("hu", "lakásbiztosítás", "biztosítás"),
        ("eo", "vaporŝipo", "ŝipo"),
        ("el", "ηλιοθεραπεία", "θεραπεία"),
        ("eu", "itsasontzi", "ontzi"),
        ("hy", "ջրատարաշինություն", "շինություն"),
        ("ta", "மின்சாரவாரியம்", "வாரியம்"),
        ("yi", "װערטערבוך", "בוך"),
    ],
)
def test_a_word_finds_the_compounds_that_hold_it(language, compound, typed):
    index = build({"compound": compound, "other": "Fahrplan"}, language=language)
    hits = index.search(typed)
    assert first(hits) == "compound"
    assert index.snippet(hits, compound).marks == ((0, len(compound)),)


def test_the_word_itself_outranks_a_compound_and_a_compound_finds_its_parts():
    texts = {
        "word": "Versicherung",
        "compound": "Reiseversicherung",
        "parts": "Schutz für den Hausrat",
    }
    index = build(texts, language="de")
    hits = index.search("Versicherung")
    assert (first(hits), ids(hits)[1]) == ("word", "compound")
    assert first(index.search("Hausratschutz")) == "parts"


def test_english_words_are_not_sought_inside_others():
    assert build({"a": "database", "b": "other words"}).search("base") == []


def test_a_note_names_the_true_cause_of_no_hits():
    records = [
        {"id": "a", "text": "red apple", "kind": "fruit"},
        {"id": "b", "text": "red car", "kind": "toy"},
    ]
    index = Retriever.build(records)
    assert index.search("apple").note is None
    assert "no word to search for" in index.search("?!").note
    assert "correction of slips is off" in index.search("appel", typos=False).note
    assert "'kind' is 'frut'" in index.search("apple", where={"kind": "frut"}).note
    assert "passes the filter" in index.search("apple", where={"kind": "toy"}).note
    assert "No document holds 'zebra'" in index.search("zebra").note
    assert "conditions" in index.search("+apple +car", syntax=True).note
    assert "only excludes" in index.search("-apple", syntax=True).note
    assert "only stop words" in Retriever.build(records, method="tfidf").search("the").note
    index.remove(["a", "b"])
    assert "no documents" in index.search("apple").note
