import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.analysis.analyzer import Analyzer

SAMPLE = Path(__file__).resolve().parents[3] / "corpora" / "sample"
PIECES = [
    *"  \n-._/+#&,:'’()1207aesEXé\xad\u0301。、ー東京都のカ한국ไทย🚀\ud800\U00020000",
    *("the", "dying", "happy", "Wi", "Fi", "HTML", "Parser", "häuser", "possibility", "deploy"),
    *("NET", "00042", "電腦", "リンゴ", "น้ำ"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
ANALYZERS = {
    "English": Analyzer.for_language("en"),
    "Snowball": Analyzer.for_language("en", "snowball"),
    "German": Analyzer.for_language("de"),
}


def expected(analyzer, text, terms):
    """From the analysis of the whole text."""
    return sorted(
        (start, end, term)
        for start, word_end, token, extra_ends in analyzer.located(text)
        for end, term in zip((word_end, *extra_ends), (token.term, *token.extras), strict=True)
        if term in terms
    )


@pytest.mark.parametrize("name", ANALYZERS)
@settings(max_examples=300, deadline=None, derandomize=True)
@given(TEXTS, st.integers(0, 100))
def test_a_scan_finds_what_the_analyser_does(name, text, choice):
    analyzer = ANALYZERS[name]
    terms = sorted(set(analyzer.terms(text, stop_words=True)))
    # One term goes first, while chunks that are new can still be passed by.
    for sought in (terms[choice % (len(terms) or 1) :][:1], terms):
        assert analyzer.matches(text, set(sought)) == expected(analyzer, text, sought)


@pytest.mark.parametrize("stemmer", ["porter", "snowball"])
def test_no_new_english_word_is_passed_by_that_holds_the_term(stemmer):
    analyzer = Analyzer.for_language("en", stemmer)
    words = {word for file in SAMPLE.rglob("*.md") for word in file.read_text().split()}
    assert len(words) > 500
    for word in sorted(
        words | {"dying", "skies", "Wi-Fi", "1,000", "getURLs", "INV-0042", "x.NET"}
    ):
        for turn, term in enumerate(analyzer.terms(word, stop_words=True)):
            new = "_" * (turn + 1) + word  # a chunk that the table has not met
            assert analyzer.matches(new, {term}) == expected(analyzer, new, {term})


def test_threads_share_a_cache_that_is_emptied_again_and_again(monkeypatch):
    monkeypatch.setattr("indexer.analysis.analyzer._MIB", 1 << 10)
    analyzer = Analyzer.for_language("de")
    texts = [f"Haus{n} und Häuser {n}-Haus " * 30 for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: analyzer.matches(text, {"haus"}), texts))
    assert found == [expected(analyzer, text, {"haus"}) for text in texts]


def test_the_table_goes_as_soon_as_its_analyser_does():
    analyzer = Analyzer.for_language("en")
    scanner = analyzer.scanner
    del analyzer
    assert sys.getrefcount(scanner) == 2  # the name above, and the argument
