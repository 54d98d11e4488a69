"""An encoder counts by what it adds to the words, and not by the scale of its cosines."""

import random
import re
from zlib import crc32

import numpy as np
import pytest

from indexer.model.presets import ENCODER_WEIGHT
from retriever import Retriever

RNG = random.Random(0)
TEXTS = [" ".join(f"t{n % 60}w{RNG.randrange(99)}" for _ in range(16)) for n in range(300)]
QUERY = "t7w1 t7w2 t8w3"


def summed(pattern):
    def vector(piece):
        return np.random.default_rng(crc32(piece.encode())).normal(size=96)

    def encode(texts):
        rows = np.array([sum(map(vector, re.findall(pattern, text) or [""])) for text in texts])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    return encode


knows_topics, knows_spelling = summed(r"t\d+"), summed(r"\w+")


def huddled(texts):
    """The same model, with every cosine above 0.85."""
    return np.hstack([knows_topics(texts), np.full((len(texts), 1), 4)])


@pytest.mark.parametrize("encoder", [knows_topics, huddled])
def test_the_signal_is_the_standardised_cosine(encoder):
    vectors, (query,) = knows_topics(TEXTS), knows_topics([QUERY])
    others = (vectors @ vectors.T)[~np.eye(len(TEXTS), dtype=bool)].reshape(len(TEXTS), -1)
    standard = (vectors @ query - (vectors @ query).mean()) / others.std(axis=1).mean()
    index = Retriever.build(TEXTS, encoder=encoder)
    weight = ENCODER_WEIGHT * index.model.config.encoder_weight / 10
    for hit in index.search(QUERY, explain=True):
        expected = weight * standard[int(hit.id)]
        assert hit.explanation["encoder"].score == pytest.approx(expected, rel=0.03, abs=0.05)


def test_one_that_knows_no_more_than_the_words_counts_for_little(caplog):
    with caplog.at_level("INFO"):
        assert Retriever.build(TEXTS, encoder=knows_topics).info()["encoder_trust"] == 1
        assert "adds little" not in caplog.text
        index = Retriever.build(TEXTS, encoder=knows_spelling)
    assert index.info()["encoder_trust"] == 0.1 and "adds little" in caplog.text
    explanation = index.search(QUERY, explain=True)[0].explanation
    assert 0 < explanation["encoder"].score < explanation["factors"].score


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_growing_index_tests_it_once_it_can_and_keeps_the_result(tmp_path, is_stored):
    read = []
    encoder = lambda texts: read.extend(texts) or knows_spelling(texts)  # noqa: E731
    index = Retriever.build(TEXTS[:9], tmp_path if is_stored else None, encoder=encoder)
    assert index.info()["encoder_trust"] == 1
    index.add(TEXTS[9:])
    assert index.info()["encoder_trust"] == 0.1
    read.clear()
    index.learn()
    assert index.info()["encoder_trust"] == 0.1 and not read


def test_building_again_tests_it_again_only_if_most_of_the_text_is_new(tmp_path):
    read = []
    encoder = lambda texts: read.extend(texts) or knows_topics(texts)  # noqa: E731
    Retriever.build(TEXTS, tmp_path, encoder=encoder)
    read.clear()
    Retriever.build([*TEXTS, QUERY], tmp_path, encoder=encoder)
    assert [text for text in read if "w1" in text] == [QUERY]
    mixed = [" ".join(RNG.choice(TEXTS).split()[0] for _ in range(16)) for _ in TEXTS]
    assert Retriever.build(mixed, tmp_path, encoder=encoder).info()["encoder_trust"] < 0.5


@pytest.mark.parametrize("texts", [["t1w1"], ["t1w1"] * 50, ["t1w1", "t2w2"]])
def test_a_tiny_collection_or_one_of_copies_gets_sane_scores(texts):
    hits = Retriever.build(texts, encoder=huddled).search("t1w9")
    assert hits[0].text == "t1w1" and all(abs(hit.score) < 20 for hit in hits)
