import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.scanning import code_points, term_codes

SAMPLE = Path(__file__).resolve().parents[3] / "corpora" / "sample"
PIECES = [
    *"  \n-._/+#&,:'’()1207aesEXé\xad\u0301。、ー東京都のカ한국ไทย🚀\ud800\U00020000",
    *("the", "dying", "happy", "Wi", "Fi", "HTML", "Parser", "häuser", "possibility", "deploy"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
ANALYZERS = {
    "English": Analyzer.for_language("en"),
    "Snowball": Analyzer.for_language("en", "snowball"),
    "German": Analyzer.for_language("de"),
}


def scanned(analyzer, text, terms):
    found = analyzer.scanner.scan(text, code_points(text), term_codes(terms))
    return found if found is None else [(a, b, terms[term]) for a, b, term in found.tolist()]


@pytest.mark.parametrize("name", ANALYZERS)
@settings(max_examples=300, deadline=None, derandomize=True)
@given(TEXTS, st.integers(0, 100))
def test_a_scan_finds_what_the_analyser_does(name, text, choice):
    analyzer = ANALYZERS[name]
    terms = sorted(set(analyzer.terms(text, stop_words=True)))
    # One term goes first, while chunks that are new can still be passed by.
    for sought in (terms[choice % (len(terms) or 1) :][:1], terms):
        assert scanned(analyzer, text, sought) == analyzer.matches(text, set(sought))


@pytest.mark.parametrize("stemmer", ["porter", "snowball"])
def test_no_new_english_word_is_passed_by_that_holds_the_term(stemmer):
    analyzer = Analyzer.for_language("en", stemmer)
    words = {word for file in SAMPLE.rglob("*.md") for word in file.read_text().split()}
    assert len(words) > 500
    for word in sorted(words | {"dying", "skies", "Wi-Fi", "1,000", "getURLs"}):
        for turn, term in enumerate(analyzer.terms(word, stop_words=True)):
            new = "_" * (turn + 1) + word  # a chunk that the table has not met
            assert scanned(analyzer, new, [term]) == analyzer.matches(new, {term})


def test_threads_share_a_table_that_is_emptied_again_and_again(monkeypatch):
    monkeypatch.setattr("indexer.analysis.scanning._ROWS", 64)
    analyzer = Analyzer.for_language("de")
    texts = [f"Haus{n} und Häuser {n}-Haus" for n in range(500)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: scanned(analyzer, text, ["haus"]), texts))
    for matches, text in zip(found, texts, strict=True):
        assert matches in (None, analyzer.matches(text, {"haus"}))
    assert 100 < sum(matches is not None for matches in found) < 500
    assert scanned(analyzer, " ".join(texts), ["haus"]) is None


def test_the_table_goes_as_soon_as_its_analyser_does():
    analyzer = Analyzer.for_language("en")
    scanner = weakref.ref(analyzer.scanner)
    del analyzer
    assert scanner() is None
