from pathlib import Path

import pytest

from indexer.analysis.analyzer import Analyzer
from retriever.search.skimming import Skimmer

ENGLISH = Analyzer.for_language("english")
SAMPLE = Path(__file__).resolve().parents[2] / "corpora" / "sample"


def test_it_finds_every_word_of_the_sample_where_the_analyser_does():
    compared = 0
    for text in map(Path.read_text, SAMPLE.rglob("*.md")):
        for term in set(ENGLISH.terms(text)):
            if (skimmed := Skimmer(ENGLISH, {term}).matches(text)) is not None:
                exact = ENGLISH.matches(text, {term})
                assert [match.start for match in skimmed] == [match.start for match in exact]
                compared += 1
    assert compared > 500


def test_it_finds_a_word_that_is_written_in_parts():
    skimmed = Skimmer(ENGLISH, set(ENGLISH.terms("wifi"))).matches("No Wi-Fi, no wifi.")
    assert [match.start for match in skimmed] == [3, 13]


@pytest.mark.parametrize(("query", "text"), [("naive", "naïve"), ("été", "été")])
def test_it_leaves_other_spellings_to_the_analyser(query, text):
    skimmed = Skimmer(ENGLISH, set(ENGLISH.terms(query))).matches(text)
    assert skimmed is None
