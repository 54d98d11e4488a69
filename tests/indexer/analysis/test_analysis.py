from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora.errors import UsageError
from indexer.analysis.analyzer import Analyzer, spaced
from indexer.analysis.counting import TermCounter, number_chunks, number_chunks_plainly, unpacked
from indexer.strings import Vocabulary

ENGLISH = Analyzer.for_language("en")
TEXTS = st.text("abE1 .-_/+#é\u0301東京ー\n,", max_size=40) | st.text(max_size=40)


def test_stop_words_and_lone_letters_go_and_digits_stay():
    assert ENGLISH.terms("The running of a B test, 3 times") == ["run", "test", "3", "time"]


def test_everyday_nouns_and_verbs_are_no_stop_words():
    words = "fire bill interest system down call amount name part empty back first"
    assert len(ENGLISH.terms(words)) == len(words.split())


@pytest.mark.parametrize("spelling", ["café", "CAFE", "cafe\u0301", "ｃａｆｅ", "ca\xadfé"])
def test_case_accents_and_width_are_folded(spelling):
    assert ENGLISH.terms(spelling) == ["cafe"]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("E-1042", ["1042", "e1042"]),
        ("v2.3.", ["v2", "3", "v2.3"]),
        ("C++, c#", ["c++", "c#"]),
        ("high-speed", ["high", "speed"]),
        ("हिन्दी", ["हिन्दी"]),
    ],
)
def test_codes_are_also_kept_whole(text, terms):
    assert ENGLISH.terms(text) == terms


def test_the_default_stemmer_agrees_with_nltk_on_the_sample(sample):
    text = " ".join(path.read_text("utf-8") for path in sample.rglob("*.md"))
    assert ENGLISH.terms(text) == Analyzer.for_language("en", "nltk-porter").terms(text)


def test_the_default_stemmer_agrees_with_nltk_on_a_real_vocabulary(data):
    words = sorted(set((data / "cisi-original" / "CISI.ALL").read_text().lower().split()))
    nltk = Analyzer.for_language("en", "nltk-porter")
    differing = [word for word in words if ENGLISH.terms(word) != nltk.terms(word)]
    assert len(words) > 10_000
    assert len(differing) <= 3, differing


def test_french_participles_meet_their_verb_with_or_without_accents():
    terms = Analyzer.for_language("fr").terms("réserver réservé réservée RESERVEES")
    assert terms == ["reserv"] * 4


def test_a_stemmer_that_does_not_suit_the_language_is_refused():
    with pytest.raises(UsageError, match="use snowball"):
        Analyzer.for_language("de", "porter")


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=5))
def test_counting_in_bulk_gives_the_terms_of_each_text(documents):
    counter = TermCounter(ENGLISH)
    for title, text in documents:
        counter.add(title, text)
    terms, counts = counter.finish()
    assert counts.shape[0] == len(documents)
    for number, (title, text) in enumerate(documents):
        row = counts[[number]]
        found = dict(zip((terms[c] for c in row.indices), unpacked(row.data, 3), strict=True))
        assert found == Counter(ENGLISH.terms(title) * 3 + ENGLISH.terms(text))


@given(st.lists(TEXTS, max_size=8))
def test_the_compiled_numbering_of_chunks_matches_its_twin(texts):
    texts = list(map(spaced, texts))
    for compiled, plain in zip(number_chunks(texts), number_chunks_plainly(texts), strict=True):
        assert list(compiled) == list(plain)


def test_a_count_stops_at_its_largest_value_without_spilling_into_the_titles():
    counter = TermCounter(ENGLISH)
    counter.add("", "word " * 70_000)
    counter.add("word " * 20, "")
    np.testing.assert_array_equal(unpacked(counter.finish()[1].data, 2), [4095, 20 + 15])


@given(st.lists(st.text(max_size=5), unique=True), st.text(max_size=5))
def test_a_vocabulary_finds_what_a_list_finds(strings, other):
    vocabulary = Vocabulary.of(strings)
    assert list(vocabulary) == strings
    for string in (*strings, other):
        assert vocabulary.find(string) == (strings.index(string) if string in strings else -1)
