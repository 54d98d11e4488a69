"""The phrase kernel, against a matcher that reads lists of tokens."""

import random
from itertools import product

import numpy as np
import pytest

from indexer.index.phrases import Pattern, mark_documents
from retriever import Retriever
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


def test_a_pattern_finds_what_reading_every_token_finds(collection):
    snapshot, tokens, passages = collection
    (segment,), rng, sizes = snapshot.segments, random.Random(1), set()
    texts = [*JOINED, "cat of", "cat the", *(some_words(rng, 1 + n % 3) for n in range(50))]
    for text in texts:
        positions = [readings(token) for token in tokens(text)]
        if rng.random() < 0.2:
            positions[-1] += [(tokens(word)[0].term, 1) for word in RARE[::340]]
        field, prefix = rng.choice([None, None, 0, 1]), rng.choice(["", "", "", "socket", "goi"])
        rows = np.arange(1, len(segment), rng.choice([1, 1, 9]))
        expected = having(passages, rows.tolist(), positions, field, prefix)
        found = Pattern(positions, segment, prefix).rows_matching(rows, field)
        assert found.tolist() == expected, (text, field, prefix)
        sizes.add(len(expected))
    assert len(sizes) > 12


@pytest.mark.parametrize("length", [2, 64, 100])
def test_a_long_phrase_of_rare_words_matches_only_as_a_whole(collection, length):
    snapshot, tokens, _ = collection
    (segment,), first = snapshot.segments, np.zeros(1, np.int64)
    for words, expected in ((RARE[-length:], [0]), ([*RARE[-length:-1], RARE[0]], [])):
        pattern = Pattern(list(map(readings, tokens(" ".join(words)))), segment)
        assert pattern.rows_matching(first).tolist() == expected


def test_the_last_words_of_a_segment_are_found(collection):
    snapshot, _, passages = collection
    (segment,), last = snapshot.segments, len(passages) - 1
    for count in (1, 2):
        positions = [[(token.term, 1)] for token in passages[last][1][-count:]]
        pattern = Pattern(positions, segment)
        assert pattern.rows_matching(np.array([last])).tolist() == [last]


def test_postings_give_the_rows_that_hold_every_word(collection):
    snapshot, tokens, passages = collection
    (segment,), within = snapshot.segments, np.arange(len(passages)) % 3 > 0
    for text in (f"web {RARE[170]}", "web socket cat", "web zzz"):
        positions = [[(word.term, 1)] for word in tokens(text)]
        positions[0].append((tokens("going")[0].term, 1))
        each = [set(having(passages, within.nonzero()[0], [one])) for one in positions]
        found = Pattern(positions, segment).rows_holding(range(len(positions)), within)
        assert found.tolist() == sorted(set.intersection(*each))


def test_the_frequency_of_a_pair_is_exact_if_rare_and_near_if_common(collection):
    snapshot, tokens, passages = collection

    def estimate_and_count(text):
        terms = [token.term for token in tokens(text)]
        count = len(having(passages, range(len(passages)), [[(term, 1)] for term in terms]))
        return pair_frequency(snapshot, *terms, snapshot.live), count

    assert estimate_and_count(f"{RARE[1]} {RARE[2]}") == (1, 1)
    assert estimate_and_count(f"{RARE[2]} {RARE[1]}") == estimate_and_count("web zzz") == (0, 0)
    estimate, count = estimate_and_count("web socket")
    assert count / 2 < estimate < count * 2


def test_one_section_marks_its_whole_document():
    found, keys = np.zeros(8, bool), np.array([1, 1, 2, 4, 4, 4, 5, 7], np.uint64)
    mark_documents(found, np.array([7, 4, 1]), keys)
    assert keys[found].tolist() == [1, 1, 4, 4, 4, 7]
