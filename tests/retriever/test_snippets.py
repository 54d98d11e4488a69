import pytest
from hypothesis import given, settings, strategies

from indexer.analysis.analyzer import Analyzer
from retriever.search.snippets import matching, snippet

ENGLISH = Analyzer.for_language("en")


def marked(query, text):
    shown = snippet(ENGLISH, query, text)
    return [shown.text[start:end] for start, end in shown.marks]


@pytest.mark.parametrize(
    ("query", "text", "words"),
    [
        ("launch delays", "The LAUNCHES were\n delayed.", ["LAUNCHES", "delayed"]),
        ("cafe", "au cafe\u0301 noir", ["cafe\u0301"]),
        ("E-1042", "see E-1042.", ["E-1042"]),
        ("東京", "私は東京に住む", ["東京"]),
        ("absent", "nothing here", []),
    ],
)
def test_the_words_that_match_are_marked(query, text, words):
    assert marked(query, text) == words


def test_the_stretch_with_the_most_query_words_is_shown():
    text = "pump " + "filler " * 100 + "the pump and its valve " + "filler " * 100
    shown = snippet(ENGLISH, "pump valve", text)
    assert marked("pump valve", text) == ["pump", "valve"]
    assert shown.text.startswith("…filler")
    assert shown.text.endswith("filler…")
    assert len(shown.text) <= 202


def test_a_match_deep_in_a_long_text_is_found():
    assert marked("studies", "filler " * 100_000 + "a study") == ["study"]


PIECES = ["Cards", "card", "the", "E-1042", "v2.3", "C++", "café", "東京都", "😀", *" \n-,#"]
TEXTS = strategies.lists(strategies.sampled_from(PIECES), max_size=20).map("".join)


@settings(max_examples=300)
@given(TEXTS, TEXTS)
def test_passing_words_by_loses_no_match(query, text):
    terms = set(ENGLISH.terms(query))
    expected = sorted(span for span in ENGLISH.spans(text) if span[2] in terms)
    assert matching(ENGLISH, text, terms) == expected
