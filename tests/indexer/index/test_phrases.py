"""The phrase kernels and their plain twins, against a matcher that reads lists of tokens."""

import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from indexer.index.intersections import rows_holding
from indexer.index.patterns import Pattern
from indexer.index.phrase_kernel import LONGEST_PATTERN
from indexer.index.phrases import rows_with
from retriever import Retriever
from retriever.backends.local.conditions import mark_documents
from retriever.local.words import pair_frequency

COMMON = ["of", "the", "web", "socket", "sockets", "cat", "s", "go", "going"]
# Each joined form is a word too. The stem of "cat-s" is that of its own first part.
JOINED = ["web-socket", "websocket", "WebSockets", "cat-s", "of-the-web", "ofthe", "go-go-go"]
# So many that the numbers of their tokens take up to three bytes.
RARE = ["".join(letters) for letters in product("bdfkmnprtv", "aiou", *["bdfkmnprtv"] * 3)][:17_000]


def some_words(rng, count):
    def word():
        if (chance := rng.random()) < 0.015:
            return f"{rng.choice(COMMON)}-{rng.choice(RARE[-40:])}"
        return rng.choice(JOINED if chance < 0.05 else RARE[::170] if chance < 0.5 else COMMON)

    return " ".join(word() for _ in range(count))


@pytest.fixture(scope="module", params=["bm25", "tfidf"])
def collection(request):
    """A snapshot, its analyzer, and the tokens of each passage's title and text."""
    rng = random.Random(5)
    fields = [("", " ".join(RARE))]
    fields += [(some_words(rng, rng.randrange(3)), some_words(rng, 1 + n % 70)) for n in range(400)]
    index = Retriever.build([{"title": t, "text": x} for t, x in fields], method=request.param)
    with index.searching() as searcher:
        snapshot, tokens = searcher.backend.snapshot, searcher.model.analyzer.tokens
    assert len(snapshot.segments[0].streams.table.forms) > 1 << 14
    return snapshot, tokens, [list(map(tokens, each)) for each in fields]


def readings(token):
    return [(token.term, 1), *zip(token.extras, token.widths, strict=True)]


def starts_at(tokens, place, positions, prefix):
    return place < len(tokens) and any(
        starts_at(tokens, place + width, positions[covered:], prefix)
        if covered < len(positions)
        else width > 1 or tokens[place].form.startswith(prefix)
        for term, width in readings(tokens[place])
        for wanted, covered in positions[0]
        if term == wanted
    )


def having(passages, rows, positions, field=None, prefix=""):
    return [
        row
        for row in rows
        if any(
            starts_at(tokens, place, positions, prefix)
            for number, tokens in enumerate(passages[row])
            if field in (None, number)
            for place in range(len(tokens))
        )
    ]


def test_both_twins_find_what_reading_every_token_finds(collection):
    snapshot, tokens, passages = collection
    (segment,), rng, sizes = snapshot.segments, random.Random(1), set()
    texts = [*JOINED, "cat of", "cat the", *(some_words(rng, 1 + n % 3) for n in range(50))]
    for text in texts:
        positions = [readings(token) for token in tokens(text)]
        if rng.random() < 0.2:
            positions[-1] += [(tokens(word)[0].term, 1) for word in RARE[::340]]
        field, prefix = rng.choice([None, None, 0, 1]), rng.choice(["", "", "", "socket", "goi"])
        # With many rows, rare tokens are set aside. With few, they are not.
        rows = np.arange(1, len(segment), rng.choice([1, 1, 9]), dtype=np.int32)
        expected = having(passages, rows.tolist(), positions, field, prefix)
        pattern = Pattern.build(positions, segment.vocabulary)
        for compiled in (True, False):
            found = rows_with(segment, rows, pattern, compiled, field, prefix)
            assert found.tolist() == expected, (text, field, prefix, compiled)
        sizes.add(len(expected))
    assert len(sizes) > 12


@pytest.mark.parametrize("length", [2, LONGEST_PATTERN, LONGEST_PATTERN + 1])
def test_a_long_phrase_of_rare_words_matches_only_as_a_whole(collection, length):
    snapshot, tokens, _ = collection
    (segment,), first = snapshot.segments, np.zeros(1, np.int32)
    for words, expected in ((RARE[-length:], [0]), ([*RARE[-length:-1], RARE[0]], [])):
        pattern = Pattern.build(list(map(readings, tokens(" ".join(words)))), segment.vocabulary)
        assert rows_with(segment, first, pattern, True).tolist() == expected


def test_the_last_words_of_a_segment_are_found(collection):
    snapshot, _, passages = collection
    (segment,), last = snapshot.segments, len(passages) - 1
    for count in (1, 2):
        positions = [[(token.term, 1)] for token in passages[last][1][-count:]]
        pattern = Pattern.build(positions, segment.vocabulary)
        assert rows_with(segment, np.array([last], np.int32), pattern, True).tolist() == [last]


@pytest.mark.parametrize("compiled", [True, False])
def test_postings_are_intersected_from_the_rarest_word_for_as_long_as_that_pays(
    collection, compiled
):
    snapshot, tokens, passages = collection
    (segment,), words = snapshot.segments, tokens(f"web {RARE[170]}")
    pattern = Pattern.build([[(word.term, 1)] for word in words], segment.vocabulary)
    common, rare = (having(passages, range(len(segment)), [[(word.term, 1)]]) for word in words)

    def rows(**limits):
        found = rows_holding(segment.postings, len(segment), pattern, [0, 1], compiled, **limits)
        return found.tolist()

    assert rare != rows() == sorted({*common} & {*rare})
    assert rows(postings_per_row=1) == rows(few_enough=len(rare)) == rare


@pytest.mark.parametrize("compiled", [True, False])
def test_the_frequency_of_a_pair_is_exact_if_rare_and_near_if_common(collection, compiled):
    snapshot, tokens, passages = collection

    def estimate_and_count(text):
        terms = [token.term for token in tokens(text)]
        count = len(having(passages, range(len(passages)), [[(term, 1)] for term in terms]))
        return pair_frequency(snapshot, *terms, snapshot.live, compiled), count

    assert estimate_and_count(f"{RARE[1]} {RARE[2]}") == (1, 1)
    assert estimate_and_count(f"{RARE[2]} {RARE[1]}") == estimate_and_count("web zzz") == (0, 0)
    estimate, count = estimate_and_count("web socket")
    assert count / 2 < estimate < count * 2


def test_damaged_streams_and_postings_give_only_rows_of_the_segment(collection):
    snapshot, tokens, _ = collection
    (segment,), rng = snapshot.segments, np.random.default_rng(0)
    data, gaps = (
        rng.choice(np.array([0, 1, 2, 127, 255, 255, 255], np.uint8), len(array))
        for array in (segment.streams.data, segment.postings.gaps)
    )
    postings = replace(segment.postings, gaps=gaps)
    damaged = replace(segment, streams=replace(segment.streams, data=data), postings=postings)
    every = np.arange(len(segment), dtype=np.int32)
    for text in ("web", "web socket", "socket go cat"):
        pattern = Pattern.build(list(map(readings, tokens(text))), segment.vocabulary)
        assert np.isin(rows_holding(postings, len(segment), pattern, [0], True), every).all()
        assert np.isin(rows_with(damaged, every, pattern, True), every).all()


@pytest.mark.parametrize("compiled", [True, False])
def test_one_section_marks_its_whole_document(compiled):
    found, numbers = np.zeros(8, bool), np.array([1, 1, 2, 4, 4, 4, 5, 7])
    mark_documents.pick(compiled)(found, np.array([7, 4, 1], np.int32), numbers)
    assert numbers[found].tolist() == [1, 1, 4, 4, 4, 7]
