"""Searching as one types, and the matches that a shop counts."""

import random

import pytest

from retriever import Retriever, UsageError

pytestmark = pytest.mark.usefixtures("no_refits")

SHOP = {
    "chair": "Garden chair",
    "hose": "Garden hose",
    "gloves": "Garden gloves",
    "cheese": "Cheese knife",
    "pass": "Day pass",
    "passwords": "Passwords notebook",
    "fridge": "Refrigerator",
    "code": "Pencil 4006381333931",
    "part": "Bracket AB1234",
    "gangnam": "서울특별시 강남구",
    "jongno": "서울특별시 종로구",
    "tower": "東京タワー",
    "running": "Running shoe",
}


def build(titles, **options):
    return Retriever.build(
        [{"id": id, "title": t, "text": ""} for id, t in titles.items()], **options
    )


def ids(hits):
    return [hit.id for hit in hits]


def matches(index, text, **options):
    hits = index.search(text, 1000, count=True, **options)
    found = [hit.id for hit in hits if not hit.related]
    assert found == ids(hits)[: hits.total] and len(found) == hits.total
    return set(found)


@pytest.fixture(scope="module", params=["auto", "bm25", "tfidf"])
def shop(request):
    return build(SHOP, method=request.param)


@pytest.mark.parametrize(
    ("typed", "id"),
    [
        ("garden ch", "chair"),
        ("garden c", "chair"),
        ("gardne ch", "chair"),
        ("refridg", "fridge"),
        ("rferig", "fridge"),
        ("40063", "code"),
        ("ab12", "part"),
        ("서울특별시 강", "gangnam"),
        ("東京タ", "tower"),
        ("runni", "running"),
    ],
)
def test_the_last_word_may_be_unfinished(shop, typed, id):
    first, *others = shop.search(typed, prefix=True)
    assert first.id == id
    assert all(other.score < first.score for other in others)
    assert matches(shop, typed, prefix=True) == {id}


def test_a_whole_word_finds_longer_ones_too_until_a_space_ends_it(shop):
    assert ids(shop.search("pass", prefix=True))[:2] == ["pass", "passwords"]
    assert matches(shop, "pass", prefix=True) == {"pass", "passwords"}
    assert matches(shop, "pass ", prefix=True) == matches(shop, "pass") == {"pass"}


def test_a_snippet_marks_the_words_that_finish_the_last(shop):
    text, marks = shop.snippet(
        shop.search("garden ch", prefix=True), "A garden chair, with a cover"
    )
    assert [text[start:end] for start, end in marks] == ["garden", "chair"]


@pytest.mark.parametrize("settings", [{}, {"method": "bm25"}, {"split": 40}])
def test_the_matches_hold_the_most_words_that_any_document_does(settings):
    rng = random.Random(3)
    words = sorted({"".join(rng.choices("bkmpt", k=5)) for _ in range(60)})
    texts = {f"d{n}": rng.sample(words, rng.randint(1, 12)) for n in range(150)}
    records = [{"id": id, "text": " ".join(own)} for id, own in texts.items()]
    index = Retriever.build(records[:100], **settings)
    index.add(records[100:])
    index.remove([id for id in list(texts)[::7] if texts.pop(id)])
    held = sorted(set().union(*texts.values()))
    for _ in range(40):
        *whole, last = rng.sample(held, rng.randint(1, 3))
        start = last[: rng.randint(1, 4)]
        counts = {
            id: len(set(whole) & set(own)) + any(word.startswith(start) for word in own)
            for id, own in texts.items()
        }
        for match, least in {None: max(counts.values()), "all": len(whole) + 1, "any": 1}.items():
            found = matches(index, " ".join([*whole, start]), prefix=True, match=match, typos=False)
            assert found == {id for id, count in counts.items() if count >= least}


def test_a_prefix_is_one_term_and_is_never_too_common():
    many = [f"pr{a}{b}{c}q" for a in "bcdfghjklmn" for b in "bcdfghjklm" for c in "aeiouyrstvw"]
    texts = {"stuffed": " ".join(many), "both": "toner prbbaq", "toner": "toner"}
    index = build(texts | {f"other{n}": f"paper {n}" for n in range(9)})
    hits = index.search("toner pr", prefix=True)
    assert ids(hits)[0] == "both"
    assert matches(index, "pr", prefix=True) == {"stuffed", "both"}


@pytest.mark.parametrize("typed", ['"garden ch', "(", "garden (", "Re:Zero", "garden OR", "-", "*"])
def test_half_typed_syntax_is_no_error(shop, typed):
    hits = shop.search(typed, prefix=True, syntax=True, count=True)
    assert hits.total == shop.search(typed, prefix=True, count=True).total


def test_syntax_holds_while_typing_but_a_pasted_title_is_found():
    titles = [
        "Ishmael:A Novel",
        "Frost -18 degrees",
        "Frost -free freezer",
        "Frost guard",
        "Ice tray",
    ]
    index = Retriever.build([{"id": title, "title": title, "text": ""} for title in titles])
    for title in titles:
        assert index.search(title, prefix=True, syntax=True)[0].id == title
    assert matches(index, "-guard fro", prefix=True, syntax=True) == set(titles[1:3])


def test_a_question_matches_by_any_word_and_ranks_as_without_a_count(sample):
    index, text = Retriever.build(sample), "how do I get my money back for a late parcel?"
    assert matches(index, text) == matches(index, text, match="any")
    assert ids(index.search(text, 5, count=True, prefix=True)) == ids(index.search(text, 5))


def test_a_longer_query_needs_all_its_words_only_if_a_document_has_them():
    index = build({"a": "Red wool sock for the long winter", "b": "Red wool hat", "c": "Blue sock"})
    assert matches(index, "red wool sock long winter") == {"a"}
    assert matches(index, "red wool sock long summer") == {"a", "b", "c"}
    assert matches(index, "red wool sock summer") == {"a"}


def test_an_initial_is_one_of_the_words():
    index = build({"c": "Vitamin C", "d": "Vitamin D"})
    assert matches(index, "vitamin d") == {"d"}
    assert matches(index, "a vitamin") == {"c", "d"}


def test_pins_and_marks_on_a_word_apply_once_it_can_be_no_other(sample):
    index = Retriever.build(sample)
    index.pin("password", "billing/refunds.md")
    hits = index.search("passw", prefix=True)
    assert (hits.completed, hits[0].id) == ("password", "billing/refunds.md")
    assert not index.search("pa", prefix=True)[0].pinned


def test_the_parts_of_a_typed_querys_score_add_up():
    hit = build(SHOP).search("garden ch", prefix=True, explain=True)[0]
    assert hit.explanation["start"].score > 0
    assert sum(part.score for part in hit.explanation.values()) == pytest.approx(hit.score, 1e-4)


def test_a_doubtful_correction_is_offered_and_adds_no_confidence():
    texts = ["Serve the files", "I like the vice of vitae", "Perunit", "Files and folders"]
    index = Retriever.build(texts * 3)
    for typed, offered in {
        "serde": "serve",
        "vite": "vitae",
        "bike": "like",
        "Peru": "Perunit",
    }.items():
        hits = index.search(typed)
        assert (hits, hits.corrected, hits.suggested) == ([], None, offered)
        hits = index.search(typed, prefix=True, count=True)
        if typed != "Peru":  # That one is a start of the word.
            assert (hits.total, hits.corrected, hits.suggested) == (0, None, offered)
            assert {(hit.related, hit.confidence) for hit in hits} == {(True, 0)}
        best, plain = (index.search(f"{typed} folders", typos=on)[0] for on in (True, False))
        assert best.confidence <= plain.confidence + 1e-6


def test_a_slip_that_one_document_shares_still_finds_the_others():
    texts = {f"right{n}": f"Receive parcel {n}" for n in range(20)}
    index = build(texts | {"slip": "Recieve a letter", "other": "Send a letter"})
    assert matches(index, "recieve") == {"slip", *texts}
    assert matches(index, "receive") == set(texts)
    assert matches(index, "recieve", typos=False) == {"slip"}


VARIANTS = """id,title,model,colour,tags,year,price
1,Trail shoe red,trail,red,"mud, grip",2011.0,90
2,Trail shoe blue,trail,blue,mud | rock,2011.0,80
3,Road shoe red,road,red,"['fast', 'a, b']",2020.0,70
4,Shoe horn,,Light Green,,,5
5,Shoe polish,,red,,,6
6,Wool sock,sock,blue,warm,2020.0,9
"""


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    (file := tmp_path_factory.mktemp("variants") / "shop.csv").write_text(VARIANTS)
    return Retriever.build(file, list_field="tags")


def test_a_list_fields_cells_hold_several_values(variants):
    facets = variants.search("", facets=["tags", "year"]).facets
    assert facets["tags"] == {"mud": 2} | dict.fromkeys(["a, b", "fast", "grip", "rock", "warm"], 1)
    assert facets["year"] == {"2011": 2, "2020": 2}
    assert ids(variants.search("", where={"tags": "mud", "year": "2011"})) == ["1", "2"]


def test_distinct_lists_and_counts_each_product_once(variants):
    hits = variants.search("shoe", distinct="model", sort="price", facets="colour")
    assert (ids(hits), hits.total) == (["4", "5", "3", "2"], 4)
    assert hits.facets["colour"] == {"red": 3, "blue": 1, "Light Green": 1}
    assert ids(variants.search("trail blue", distinct="model"))[:2] in (
        ["2"],
        ["2", "6"],
        ["2", "3"],
    )
    pages = [variants.search("shoe", 2, offset=n, distinct="model", count=True) for n in (0, 2)]
    assert len({hit.metadata.get("model") or hit.id for page in pages for hit in page}) == 4
    with pytest.raises(UsageError, match="'modle'; they have"):
        variants.search("shoe", distinct="modle")


def test_a_facet_is_counted_without_its_own_refinement(variants):
    refine = {"colour": "red", "price": {">=": 50}}
    hits = variants.search("shoe", refine=refine, facets=["colour", "price", "model"])
    assert (sorted(ids(hits)), hits.total) == (["1", "3"], 2)
    assert hits.facets["colour"] == {"red": 2, "blue": 1}
    assert hits.facets["model"] == {"road": 1, "trail": 1}
    assert hits.ranges == {"price": (6, 90)}
    listed = {"$and": [{name: test} for name, test in refine.items()]}
    assert variants.search("shoe", refine=listed, facets=list(hits.facets)).facets == hits.facets
    assert variants.search("shoe", refine={2024: "x"}, count=True).total == 0


def test_a_facets_values_can_be_searched(variants):
    assert variants.search("", facets="colour", facet_query="gre").facets["colour"] == {
        "Light Green": 1
    }
    assert variants.search("sock", facets="colour", facet_query="gre").facets["colour"] == {}


def test_a_suggestion_carries_its_document_and_forgives_a_slip(variants):
    for typed in ("wool s", "wolo s"):
        assert ("Wool sock", "6") in [(each, each.id) for each in variants.suggest(typed)]


@pytest.mark.parametrize(
    "options", [{"match": "most"}, {"distinct": 1}, {"refine": "red"}, {"facet_query": "red"}]
)
def test_an_option_that_makes_no_sense_is_refused_by_name(variants, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        variants.search("shoe", **options)


def test_the_command_line_has_each_option(hdilr, tmp_path):
    (tmp_path / "shop.csv").write_text(VARIANTS)
    hdilr("index", "shop.csv", "--list-field", "tags")
    options = (
        "--prefix --match all --distinct model --refine tags=mud --facets tags --facet-query r"
    )
    assert hdilr("query", "trail sh", *options.split()).out.endswith("tags: rock (1)\n")
    (tmp_path / "typed.tsv").write_text("1\tw\n")
    assert hdilr("batch", "typed.tsv", "--prefix").out.split()[2] == "6"


@pytest.fixture(scope="module")
def books(data):
    fields = {"id_field": "book_id", "text_field": "authors", "list_field": "authors"}
    return Retriever.build(data / "goodbooks" / "books.csv", boost="ratings_count", **fields)


@pytest.mark.parametrize(
    ("whole", "first", "sought"),
    [
        ("the hobbit", "the hob", "The Hobbit"),
        ("tolkien", "tol", "Tolkien"),
        ("harry potter", "harr", "Harry Potter and"),
        ("stephen king", "step", "Stephen King"),
    ],
)
def test_a_book_stays_near_the_top_once_it_has_appeared(books, whole, first, sought):
    for length in range(len(first), len(whole) + 1):
        hits = books.search(whole[:length], 5, prefix=True)
        assert any(sought in f"{hit.title} {hit.text}" for hit in hits), whole[:length]


def test_one_set_of_books_is_counted_sorted_and_listed(books):
    hits = books.search("stephen king", 200, sort="-ratings_count", count=True)
    assert all("Stephen" in (both := f"{h.title} {h.text}") and "King" in both for h in hits)
    assert set(ids(hits)) == matches(books, "stephen king")
    slip, right = (books.search(text, facets="authors") for text in ("hary poter", "harry potter"))
    assert (slip.total, slip.facets) == (right.total, right.facets)
    assert books.search("", where={"authors": "J.K. Rowling"}, count=True).total == 27
