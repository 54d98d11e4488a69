import json

import pytest

from retriever import InputError, Retriever

QUERY = "refund my card payment"


@pytest.fixture
def index(sample, tmp_path):
    with Retriever.build(sample, tmp_path / "index") as built:
        yield built


def ids(hits):
    return [hit.id for hit in hits]


def test_pinned_documents_lead_hidden_ones_go_and_the_rest_keep_their_order(index):
    before = ids(index.search(QUERY, 20))
    index.pin(QUERY, "hardware/wifi.md")
    index.pin(QUERY, before[4])
    index.hide(QUERY, before[0])
    rest = [id for id in before[1:] if id not in (before[4], "hardware/wifi.md")]
    expected = ["hardware/wifi.md", before[4], *rest][:9]

    hits = Retriever.open(index.store.folder).search(QUERY, 9, explain=True)
    assert ids(hits) == expected
    assert [hit.pinned for hit in hits] == [True, True] + [False] * 7
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for hit in hits:
        assert sum(p.score for p in hit.explanation.values()) == pytest.approx(hit.score, abs=1e-4)
    assert [index.search(QUERY, 1, offset=n)[0].id for n in range(9)] == expected
    assert (
        ids(index.search_many([QUERY], 9)[0]) == list(index.run({"q": QUERY}, 9)["q"]) == expected
    )

    assert all(index.unpin(pin.query, pin.id) for pin in index.pins())
    assert not index.unpin(QUERY, before[0])
    assert ids(index.search(QUERY, 20)) == before


def test_pins_apply_in_a_run_that_is_shared_among_processes(index):
    index.pin(QUERY, "hardware/wifi.md")
    run = index.run(dict.fromkeys(map(str, range(600)), QUERY), 1)
    assert {id for scores in run.values() for id in scores} == {"hardware/wifi.md"}


@pytest.mark.parametrize(
    ("text", "applies"),
    [
        ("  Refunds of the CARD payments?", True),
        ("refund my card paymnet", True),
        ("refund card", False),
        ("refund without card payment", False),
    ],
)
def test_a_pin_applies_to_trivial_rewordings_only(index, text, applies):
    index.pin(QUERY, "hardware/wifi.md")
    assert index.search(text)[0].pinned == applies


def test_a_pin_answers_a_query_that_finds_nothing(index):
    index.pin("zyzzyva", "hardware/wifi.md")
    hits = index.search("zyzzyva", count=True)
    assert (ids(hits), hits.total) == (["hardware/wifi.md"], 1)


def test_filters_counts_and_sorts_agree_with_the_pins(index):
    before = index.search("refund", facets="folder")
    index.pin("refund", "hardware/wifi.md")
    index.hide("refund", "billing/refunds.md")
    hits = index.search("refund", 100, facets="folder", sort="folder")
    assert hits.total == len(hits) == before.total
    assert hits.facets["folder"]["billing"] == before.facets["folder"]["billing"] - 1
    assert "hardware/wifi.md" in ids(hits)[1:] and "billing/refunds.md" not in ids(hits)
    assert "hardware/wifi.md" not in ids(index.search("refund", where={"folder": "billing"}))


def test_hiding_a_split_document_hides_all_its_passages_and_fills_the_page():
    documents = [{"id": "long", "text": "parcel parcel parcel is late today. " * 200}]
    documents += [{"id": str(n), "text": f"one parcel among {n} other things"} for n in range(3)]
    index = Retriever.build(documents, split=10, method="bm25")
    index.hide("parcel", "long")
    assert sorted(ids(index.search("parcel", 3))) == ["0", "1", "2"]
    index.remove(["0", "1", "2"])
    assert "hidden" in index.search("parcel").note


def test_the_later_word_on_a_document_replaces_the_earlier(index):
    index.pin("Refunds", "billing/vat.md")
    index.hide("refund", "billing/vat.md")
    index.pin("other", "billing/vat.md")
    assert index.pins("the REFUND") == [("refund", "billing/vat.md", True)]
    assert len(index.pins()) == 2


@pytest.mark.parametrize("write", ["sync", "index"])
def test_pins_follow_a_renamed_file_and_outlast_a_new_analysis(tmp_path, write):
    (docs := tmp_path / "docs").mkdir()
    (docs / "a.txt").write_text("Parcels travel by road.")
    (docs / "b.txt").write_text("Invoices come by mail.")
    index = Retriever.build(docs, tmp_path / "index")
    index.pin("parcels", "b.txt")
    (docs / "b.txt").rename(docs / "c.txt")
    index.sync() if write == "sync" else Retriever.build(docs, tmp_path / "index", stemmer="none")
    index.learn(forget=True)
    assert ids(index.search("parcels")) == ["c.txt", "a.txt"]
    assert index.check() == []


def test_a_pin_needs_a_query_and_a_document_that_exists(index):
    with pytest.raises(InputError, match="no document 'nowhere'"):
        index.pin(QUERY, "nowhere")
    with pytest.raises(InputError, match="needs the query"):
        index.hide(" ", "billing/vat.md")
    assert index.pins() == []


def test_the_command_line_pins_lists_and_takes_back(hdilr, sample):
    hdilr("index", sample)
    hdilr("pin", "money back", "hardware/wifi.md")
    hdilr("hide", "money back", "billing/refunds.md")
    first = hdilr("query", "money back").out.splitlines()[0]
    assert "hardware/wifi.md" in first and first.endswith("pinned")
    assert hdilr("pins").out.splitlines()[1] == "hidden\tmoney back\tbilling/refunds.md"
    assert hdilr("unpin", "money back", "hardware/wifi.md").code == 0
    assert "neither pinned nor hidden" in hdilr("unpin", "money back", "hardware/wifi.md").err
    [left] = json.loads(hdilr("pins", "--json").out)
    assert left == {"query": "money back", "id": "billing/refunds.md", "hidden": True}


@pytest.mark.parametrize(
    "language, given, same, others",
    [
        ("en", "change address before dispatch", "How do I change my address, before dispatch?",
         ["change address after dispatch", "change address dispatch"]),
        ("en", "parcel -late", "Parcels -late",
         ["parcel late", "parcel +late", '"parcel late"', "parcel late*", "parcel -the late"]),
        ("en", "parcel late", "the parcel is late!", ["parcel OR late", "title:parcel late"]),
        ("en", "flights to rome", "a flight to Rome", ["flights from rome", "flights via rome"]),
        ("en", "turn wi-fi on", "turning wi fi on", ["turn wi-fi off", "don't turn wi-fi on"]),
        ("en", "why cancel", "why cancelled", ["when cancel", "who cancels", "cancel"]),
        ("en", "shoes < 50", "shoe < 50", ["shoes > 50", "shoes 50", "shoes -50", "shoes 50%"]),
        ("en", "c++ jobs", "C++ job", ["c# jobs", "c jobs"]),
        ("en", "vitamin a dose", "vitamin A doses", ["vitamin dose", "vitamin d dose"]),
        ("en", "university news", "universities news", ["universe news"]),
        ("en", "ann's 1.5 litre", "Ann 1.5 litres", ["ann's 15 litre", "ann's 1-5 litre"]),
        ("de", "Adresse vor Versand", "die Adressen vor dem Versand", ["Adresse nach Versand"]),
        ("fr", "café avec sucre", "le café avec sucre ?", ["café sans sucre"]),
        ("ru", "адрес до отправки", "Адреса до отправки", ["адрес после отправки"]),
        ("fi", "juna Helsinkiin", "Juna Helsinkiin?", ["juna Helsingistä", "juna Helsinki"]),
        ("tr", "evde kargo", "Evde kargo.", ["evden kargo", "eve kargo"]),
        ("vi", "mua bàn", "Mua bàn", ["mua bán"]),
        ("ja", "東京から大阪", "東京から大阪。", ["東京まで大阪", "大阪から東京"]),
    ],
)  # fmt: skip
def test_a_rule_covers_only_searches_that_mean_the_same(language, given, same, others):
    index = Retriever.build([given, *others], language=language, method="bm25")
    index.hide(given, index.ids()[0])
    assert [text for text in [same, *others] if index.pins(text)] == [same]
