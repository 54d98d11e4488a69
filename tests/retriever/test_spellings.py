"""A word is found, and marked, however its script, its code or its file lets it be written."""

import pytest

from retriever import Retriever

OTHERS = ["A kettle boils.", "東西の天気", "กินข้าว", "मौसम अच्छा है"]


@pytest.mark.parametrize(
    ("language", "text", "query", "marked"),
    [
        ("th", "ดื่มน้ำทุกวัน", "น้ำ", "น้ำ"),
        ("en", "รถสีแดง", "สี", "สี"),
        ("ja", "赤いりんごを食べる", "リンゴ", "りんご"),
        ("en", "カメラを買う", "かめら", "カメラ"),
        ("zh", "我的電腦壞了", "电脑", "電腦"),
        ("en", "我的电脑坏了", "電腦", "电脑"),
        ("hi", "हिन्दी भाषा", "हिंदी", "हिन्दी"),
        ("en", "नया संबंध", "सम्बन्ध", "संबंध"),
        ("en", "Order #000123 left", "123", "000123"),
    ],
)
def test_another_spelling_is_found_and_marked(language, text, query, marked):
    search = Retriever.build([text, *OTHERS], language=language)
    hits = search.search(query)
    assert hits[0].text == text
    snippet = search.snippet(hits, text)
    assert "".join(snippet.text[start:end] for start, end in snippet.marks) == marked


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("INV-42", "Invoice INV-00042", "Invoice INV-00043"),
        ("INV-00042", "Invoice INV-42", "Invoice INV-43"),
        ("inv42", "Invoice INV-00042", "Invoice PO-00042"),
        (".NET", ".NET programming", "net fishing"),
        (".net", "ASP.NET programming", "net fishing"),
        (".env", "Edit the .env file", "Edit the env file"),
    ],
)
def test_a_code_or_a_dotted_name_beats_its_neighbour(query, right, wrong):
    scores = {hit.text: hit.score for hit in Retriever.build([wrong, right, *OTHERS]).search(query)}
    assert scores[right] > 1.1 * scores.get(wrong, 0)


@pytest.mark.parametrize("typed", ["カメラ", "電腦"])
def test_a_suggestion_keeps_the_script_that_was_typed(typed):
    assert Retriever.build(["カメラを買う", "我的電腦", *OTHERS]).suggest(typed) == [typed]


def test_a_notes_aliases_and_a_mails_people_are_searched(tmp_path):
    (tmp_path / "ml.md").write_text("---\naliases: [Zorblat]\nowner: Quenby\n---\nSome notes.")
    (tmp_path / "Inbox").write_text("From x\nFrom: Ann Quill <aq@example.com>\nSubject: Hi\n\nTea?")
    (tmp_path / "other.txt").write_text("Something else.")
    search = Retriever.build(tmp_path)
    assert search.search("zorblat")[0].id == "ml.md"
    assert [search.search(name)[0].id for name in ("quill", "aq@example.com")] == ["Inbox#1"] * 2
    assert search.search("quenby") == []


def ordered(values, **options):
    records = [{"text": "pan", "v": value} for value in reversed(values)]
    return [hit.metadata["v"] for hit in Retriever.build(records).search("pan", **options)]


@pytest.mark.parametrize(
    "values",
    [
        ["($20.00)", "-$3", "$.99", "$9.50", "$20", "$1,200.00"],
        ["$1.299", "$2.10", "$30"],
        ["$950", "$1,200", "$11,000"],
        ["9,50 €", "90 €", "1.200 €", "EUR 1.200,50"],
        ["CHF 9.50", "CHF 80.–", "CHF 1'200.00"],
        ["９．５円", "980円", "￥１，２００"],
        ["2.25%", "2.5%", "10%"],
        ["1.25 kg", "1.5kg", "12 kg"],
        ["December 1, 2023", "5 Mar 2024", "March 15th, 2024", "April 2024", "Fri, 3 May 2024"],
        ["1-Dec-23", "5. März 2024", "2024-03-06", "1er avril 2024", "3 de mayo de 2024"],
        ["12/31/99", "12/1/23", "3/5/24 9:00 AM", "3/5/24 1:00 PM"],
        ["2023年12月1日", "2024年3月5日"],
        ["part 1", "Part 2", "Part 10", "Preface"],
        ["1.2.9", "1.2.10", "1.10.1"],
    ],
    ids=lambda values: ascii(values[-1]),
)
def test_values_are_sorted_by_what_they_mean(values, caplog):
    assert ordered(values, sort="v") == values
    assert ordered(values, sort="-v") == values[::-1]
    assert caplog.text == ""


def test_a_range_compares_money_and_named_months():
    prices = ["$9.50", "$20", "$1,200.00"]
    assert set(ordered(prices, where={"v": {">": 10}})) == set(prices[1:])
    days = ["December 1, 2023", "March 5, 2024", "April 1, 2024"]
    assert set(ordered(days, where={"v": {"<=": "2024-03-05"}})) == set(days[:2])


@pytest.mark.parametrize("values", [["01/02/2024", "03/01/2024"], ["950", "1,200", "3,400"]])
def test_values_with_two_readings_are_not_sorted_in_silence(values, caplog):
    ordered(values, sort="v")
    assert "The sort puts last 2 of the values" in caplog.text
