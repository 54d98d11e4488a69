"""The lexicon against a plain dictionary, and its edit distance against rapidfuzz."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from rapidfuzz.distance import OSA

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.recorder import record
from indexer.arrays.strings import Strings
from indexer.index.edits import LONGEST_WORD, SHORTEST_WORD, EditIndex, edit_distance
from indexer.index.joined_words import joined_words
from indexer.index.lexicon import Lexicon
from indexer.store.files import pack, unpack

ALPHABETS = ["ab", "abcde", "aßя中𐐨", "abcdefghijklmnopqrstuvwxyz"]


def lexicon_of(*pairs):
    forms = Strings.build([form for form, _ in pairs])
    return Lexicon.build(forms, np.array([frequency for _, frequency in pairs], np.int64))


def slipped(word, alphabet, rng):
    at, letter = rng.randrange(len(word) + 1), rng.choice(alphabet)
    head, tail = word[:at], word[at:]
    return head + rng.choice([letter + tail, tail[1:], letter + tail[1:], tail[1::-1] + tail[2:]])


def random_words(alphabet, rng):
    """Families of similar words, so that most have near neighbours and share long prefixes."""
    words = []
    for _ in range(60):
        words.append("".join(rng.choices(alphabet, k=rng.choice([1, 3, 4, 5, 7, 8, 9, 16, 40]))))
        for _ in range(10):
            words.append(slipped(rng.choice(words[-3:]), alphabet, rng))
    pairs = [(word, rng.randrange(4)) for word in words]
    totals = Counter()
    for word, frequency in pairs:
        totals[word] += frequency
    return lexicon_of(*pairs), +totals


def test_the_distance_agrees_with_rapidfuzz_on_every_pair_of_short_words():
    words = ["".join(letters) for size in range(6) for letters in product("abc", repeat=size)]
    for first, second in product(words, repeat=2):
        assert edit_distance(first, second) == min(OSA.distance(first, second), 3), (first, second)


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("edits", [1, 2])
def test_the_near_words_are_those_that_a_scan_finds(alphabet, edits):
    rng = random.Random(edits)
    lexicon, totals = random_words(alphabet, rng)
    findable = [word for word in totals if SHORTEST_WORD <= len(word) <= LONGEST_WORD]
    for word in rng.choices(list(totals), k=500):
        for _ in range(rng.randrange(4)):
            word = slipped(word, alphabet, rng)
        scanned = sorted((OSA.distance(word, form), -totals[form], form) for form in findable)
        expected = [(form, -count, far) for far, count, form in scanned if far <= edits]
        assert lexicon.near(word, edits) == expected, word


@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_frequencies_prefixes_and_suffixes_are_those_of_a_dictionary(alphabet):
    rng = random.Random(3)
    lexicon, totals = random_words(alphabet, rng)
    commonest = sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))
    assert len(lexicon) == len(totals)
    for word in rng.choices(list(totals), k=200):
        cut, limit = rng.randrange(len(word) + 1), rng.choice([0, 1, 5, 1000])
        head, tail = word[:cut], word[cut:]
        assert (lexicon.frequency(word), lexicon.frequency(head)) == (totals[word], totals[head])
        starting = [pair for pair in commonest if pair[0].startswith(head)]
        ending = [pair for pair in commonest if pair[0].endswith(tail)]
        assert lexicon.starting_with(head, limit) == starting[:limit]
        assert lexicon.ending_with(tail, limit) == ending[:limit]


def test_a_swap_is_one_edit_and_a_character_of_several_bytes_is_one_character():
    lexicon = lexicon_of(("docker", 3), ("привет", 1))
    assert lexicon.near("dokcer", 1) == [("docker", 3, 1)]
    assert lexicon.near("првиет", 1) == lexicon.near("привт", 1) == [("привет", 1, 1)]


def test_a_code_is_completed_but_is_near_no_word():
    lexicon = lexicon_of(("sha256", 1))
    assert lexicon.starting_with("sha", 5) == [("sha256", 1)]
    assert lexicon.near("sha255", 2) == []


def test_an_empty_lexicon_finds_nothing():
    for lexicon in (lexicon_of(), lexicon_of(("unused", 0))):
        assert lexicon.frequency("unused") == len(lexicon) == 0
        assert lexicon.near("unused", 2) == lexicon.starting_with("", 5) == []
        assert lexicon.ending_with("\ud800", 5) == []


def test_more_than_two_edits_are_refused():
    with pytest.raises(ValueError, match="from 1 to 2, not 3"):
        lexicon_of().near("word", 3)


def test_a_search_compares_few_of_the_words():
    rng = random.Random(4)
    words = ["".join(rng.choices(ALPHABETS[-1], k=8)) for _ in range(20_000)]
    index = EditIndex(lexicon_of(*((word, 1) for word in words)).arrays)
    assert max(len(index.candidates(word, 2)) for word in words[:100]) < 10


def test_it_opens_from_a_memory_map(tmp_path):
    forms = Strings.build(["middleware", "websockets", "middleware"])
    path = tmp_path / "lexicon"
    path.write_bytes(b"".join(pack(Lexicon.build(forms, np.array([1, 5, 2])).arrays)))
    lexicon = Lexicon(forms, unpack(path)[0])
    assert lexicon.near("middlware", 2) == [("middleware", 3, 1)]
    assert lexicon.starting_with("websoc", 1) == [("websockets", 5)]
    assert lexicon.ending_with("sockets", 1) == [("websockets", 5)]


def test_words_that_analysis_cuts_into_parts_are_in_the_lexicon_whole():
    texts = ["WebSockets and e-mail", "email for iPhone15, 東京都, E-1042", "WebSockets"]
    streams = record(Analyzer.for_language("en"), [[text] for text in texts], 1)
    frequencies = np.bincount(streams.tokens)
    joined = joined_words(streams, frequencies)
    assert joined == {"websockets": 2, "email": 1, "iphone": 1}
    lexicon = Lexicon.build(streams.forms, frequencies, joined)
    assert lexicon.starting_with("web", 5) == [("web", 2), ("websockets", 2)]
    assert lexicon.near("emial", 1) == [("email", 2, 1)]
    assert lexicon.ending_with("hone", 5) == [("iphone", 1), ("phone", 1)]
