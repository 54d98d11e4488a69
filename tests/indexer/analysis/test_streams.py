import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.analysis import numbering, recorder, token_streams
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.recorder import Recorder, record
from indexer.analysis.token_streams import TokenStreams
from indexer.analysis.tokens import is_stop
from indexer.arrays import ragged

ENGLISH = Analyzer.for_language("en")
ANALYZERS = st.sampled_from([ENGLISH, Analyzer.for_language("pt")])
PIECES = [*"abE1   .-_/+#&:'é\u0301東京ー\n,", " the ", "Read", " playful ", " acao ", " Word "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text(max_size=20)
PASSAGES = st.lists(st.tuples(TEXTS, TEXTS), max_size=6)


@pytest.fixture(params=["a few texts", "many blocks"], scope="module", autouse=True)
def size(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "many blocks":
            patch.setattr(recorder, "_BLOCK_SIZE", 30)
            patch.setattr(ragged, "BLOCK_SIZE", 5)
            patch.setattr(token_streams, "BLOCK_SIZE", 5)
        yield


def replayed(recorded):
    table = recorded.table()
    return [[table[n] for n in recorded.tokens[a:b]] for a, b in pairwise(recorded.starts)]


def terms_of(tokens):
    return [term for token in tokens for term in (token.term, *token.extras)]


def assert_same(found, expected):
    assert found.arrays.keys() == expected.arrays.keys()
    for name, array in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, name, strict=True)


@given(ANALYZERS, PASSAGES)
def test_a_stream_holds_the_tokens_of_each_text(analyzer, passages):
    recorded = record(analyzer, passages, 2)
    assert len(recorded) == len(passages)
    assert replayed(recorded) == [analyzer.tokens(text) for texts in passages for text in texts]
    assert_same(TokenStreams.from_arrays(recorded.arrays, 2), recorded)


@given(ANALYZERS, PASSAGES)
def test_the_commonest_terms_and_tokens_come_first(analyzer, passages):
    recorded = record(analyzer, passages, 2)
    each = [analyzer.tokens(" ".join(texts)) for texts in passages]
    holders = Counter(term for tokens in each for term in set(terms_of(tokens)))
    uses = Counter(token for tokens in each for token in tokens)
    assert [holders[t] for t in recorded.vocabulary] == sorted(holders.values(), reverse=True)
    assert [uses[token] for token in recorded.table()] == sorted(uses.values(), reverse=True)


@given(ANALYZERS, PASSAGES, st.booleans())
def test_counts_and_lengths_are_weighted_by_field(analyzer, passages, stop_words):
    recorded = record(analyzer, passages, 2)
    counts, lengths = recorded.counts([3, 1], stop_words), recorded.lengths([3, 1])
    assert (counts.shape, counts.dtype) == ((len(passages), len(recorded.vocabulary)), np.float32)
    for number, (title, text) in enumerate(passages):
        tokens, row = analyzer.tokens(title) * 3 + analyzer.tokens(text), counts[[number]]
        found = {recorded.vocabulary[c]: n for c, n in zip(row.indices, row.data, strict=True)}
        assert found == Counter(t for t in terms_of(tokens) if stop_words or not is_stop(t))
        assert lengths[number] == sum(not is_stop(token.term) for token in tokens)


@given(st.lists(PASSAGES, min_size=1, max_size=3), st.randoms())
def test_joining_some_rows_of_each_part_equals_recording_them_afresh(parts, rng):
    rows = [rng.sample(range(len(part)), rng.randint(0, len(part))) for part in parts]
    taken = [record(ENGLISH, p, 2).take(np.array(r)) for p, r in zip(parts, rows, strict=True)]
    kept = [part[row] for part, some in zip(parts, rows, strict=True) for row in some]
    assert_same(TokenStreams.joined(taken), record(ENGLISH, kept, 2))


@pytest.mark.parametrize("most_chunk_bytes", [0, 1 << 27])
def test_earlier_recordings_do_not_change_a_later_one(monkeypatch, most_chunk_bytes):
    # Enough words, of many lengths, to make the table of chunks grow several times.
    words = [f"{'Ab-é'[n % 4]}{'x' * (n % 9)}{n}," for n in range(1500)]
    passages = [[" ".join(words[n : n + 100]), words[n]] for n in range(0, 1500, 50)]
    expected = record(Analyzer.for_language("en"), passages, 2)
    assert replayed(expected) == [ENGLISH.tokens(text) for texts in passages for text in texts]
    monkeypatch.setattr(numbering, "_MOST_CHUNK_BYTES", most_chunk_bytes)
    analyzer = Analyzer.for_language("en")
    for texts in passages[::-3]:
        record(analyzer, [texts], 2)
    assert_same(record(analyzer, passages, 2), expected)


def test_recordings_that_overlap_are_kept_apart():
    record(ENGLISH, [["pump"]], 1)
    first, second = Recorder(ENGLISH, 1), Recorder(ENGLISH, 1)
    first.add(["pump valves"])
    second.add(["seals pump"])
    assert list(second.finish().forms) == ["seals", "pump"]
    assert list(first.finish().forms) == ["pump", "valves"]


def test_an_analyzer_keeps_only_so_much_from_its_recordings(monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_KEPT", 100_000)
    analyzer = Analyzer.for_language("en")
    record(analyzer, [["pump"]], 1)
    assert len(analyzer.spare_numberings) == 1
    record(analyzer, [[" ".join(map(str, range(10_000)))]], 1)
    assert not analyzer.spare_numberings


def test_a_damaged_stream_is_counted_within_its_arrays():
    recorded = record(ENGLISH, [["pump valve pump"], ["seal"]], 1)
    recorded.tokens[:2] = -5, 1 << 30
    recorded.starts[-1] = 1 << 40
    assert recorded.counts([1], True).toarray().tolist() == [[1, 0, 0], [0, 0, 0]]


def test_a_passage_needs_a_text_for_each_field():
    with pytest.raises(ValueError, match="2 fields, not 1"):
        Recorder(ENGLISH, 2).add(["alone"])


def test_a_few_texts_are_recorded_without_scipy():
    program = """if True:
        import sys
        from indexer.analysis.analyzer import Analyzer
        from indexer.analysis.recorder import record
        recorded = record(Analyzer.for_language("en"), [["Wi-Fi", "the pump"]] * 50, 2)
        print(recorded.lengths([3, 1])[0], "scipy" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "7.0 False\n"
