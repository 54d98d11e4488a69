import pytest

from indexer.text.analysis import Analyzer
from retriever.snippets import snippet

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
