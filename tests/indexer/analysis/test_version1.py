"""Format 1 indexes hold these terms, so they must never change."""

import pytest

from indexer.analysis.analyzer import Analyzer

ENGLISH = Analyzer.for_language("en", version=1)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The running of a B test, 3 times", "run test 3 time"),
        ("café CAFE cafe\u0301 ｃａｆｅ ca\xadfé", "cafe cafe cafe cafe cafe"),
        ("E-1042", "1042 e1042"),
        ("v2.3.", "v2 3 v2.3"),
        ("C++, c#", "c++ c#"),
        ("high-speed setReadTimeout 500mg 🚀", "high speed setreadtimeout 500mg"),
        ("हिन्दी", "हिन्दी"),
        ("東京の", "東 東京 京 京の"),
    ],
)
def test_each_term_is_a_token_of_its_own(text, terms):
    assert ENGLISH.terms(text) == terms.split()
    assert ENGLISH.tokens(text) == [(term, term, (), ()) for term in terms.split()]


def test_french_participles_meet_their_verb_with_or_without_accents():
    french = Analyzer.for_language("fr", version=1)
    assert french.terms("réserver réservé réservée RESERVEES") == ["reserv"] * 4


def test_a_setup_without_a_version_is_restored_as_it_was_stored():
    setup = {"language": "en", "stemmer": "porter", "stop_words": ["old"]}
    restored = Analyzer.from_setup(setup)
    assert (restored.version, restored.setup) == (1, setup)
    assert restored.terms("the old Wi-Fi", stop_words=True) == ["the", "wi", "fi"]
