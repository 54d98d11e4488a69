import gc
import json
import pickle
import random
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.errors import UsageError
from indexer.analysis import languages
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import is_stop

ENGLISH = Analyzer.for_language("en")
PIECES = [*"abEx1 .-_/+#&:'é\u0301\xad²東京のー。\n,🚀", "the", "Read", "URL", "play", "น้ำ", "ｶﾞ"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text(max_size=40)


def described(text, analyzer=ENGLISH):
    """Such as "wi[wifi:2] fi"."""
    return " ".join(
        token.term + "".join(f"[{e}:{w}]" for e, w in zip(token.extras, token.widths, strict=True))
        for token in analyzer.tokens(text)
    )


def test_stop_words_and_lone_letters_are_marked_and_digits_are_not():
    assert described("The running of a B test, 3 times") == "_the run _of _a _b test 3 time"
    assert ENGLISH.terms("The running of a B test, 3 times") == ["run", "test", "3", "time"]
    assert ENGLISH.terms("The Who", stop_words=True) == ["_the", "_who"]


def test_everyday_nouns_and_verbs_are_no_stop_words():
    words = "fire bill interest system down call amount name part empty back first"
    assert len(ENGLISH.terms(words)) == len(words.split())


@pytest.mark.parametrize("spelling", ["cafés", "CAFES", "cafe\u0301s", "ｃａｆｅｓ", "ca\xadfés"])
def test_case_accents_and_width_are_folded(spelling):
    assert ENGLISH.tokens(spelling) == [("cafes", "cafe", (), ())]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Wi-Fi", "wi[wifi:2] fi"),
        ("E-1042", "_e[e1042:2] 1042"),
        ("setReadTimeout", "set[setread:2][setreadtimeout:3] read[readtimeout:2] timeout"),
        ("HTTPError", "http[httperror:2] error"),
        ("URLs pH IPv6", "url ph ipv[ipv6:2] 6"),
        ("__init__", "init"),
        ("1.5mg", "1[1.5:2][1.5mg:3] 5 mg"),
        ("v2.3.", "_v[v2.3:3] 2[2.3:2] 3"),
        ("7,45 and,so", "7[7,45:2] 45 _and _so"),
        ("1,200", "1[1,200:2][1200:2] 200"),
        ("1,200.50", "1[1,200.50:3][1200.50:3] 200 50"),
        ("1.200,50 3.142", "1[1.200,50:3][1200,50:3] 200 50 3[3.142:2] 142"),
        ("1\u202f200", "1[1,200:2][1200:2] 200"),
        ("555-0100", "555[555-0100:2][5550100:2] 0100"),
        ("2x4x8", "2[2x4x8:5] _x 4 _x 8"),
        ("3fa85f64c2", "3fa85f64c2"),
        ("usr/local/share/doc", "usr local share doc"),
        ("C++, c# Notepad++", "c++ c# notepad[notepad++:1]"),
        ("O'Brien don't AT&T", "_o[obrien:2] brien _don[_dont:2] _t _at[att:2] _t"),
        ("Zephyr™ cover¹", "zephyr cover[cover1:2] 1"),
        ("H₂O", "_h[h2o:3] 2 _o"),
        ("10² 1½", "10[10^2:2] 2 1[1^1/2:2] 1/2"),
        ("go🚀👍🏽🇩🇪 ✓ ─", "go 🚀 👍 🇩🇪 ✓"),
        ("हिन्दी", "हिंदी"),
        ("INV-00042 007", "inv[inv00042:2][inv42:2] 00042[42:1] 007"),
        ("1.05 2024-01-05", "1[1.05:2] 05 2024[2024-01-05:3][20240105:3] 01 05"),
        (".NET ASP.NET so...net", "net[.net:1] asp[aspnet:2] net[.net:1] _so net"),
        ("東京のカメラ", "东[东京:2] 京[京の:2] のか かめ めら"),
        ("ปี๒๕๖๗", "ปี 2567"),
        ("\u2f08口 𠮷田", "人[人口:2] 口 𠮷[𠮷田:2] 田"),
        ("カ\xadメ\u2060ラ", "かめ めら"),
        ("ｶﾞｲﾄﾞ 책", "がい いど 책"),
    ],
)
def test_the_parts_of_a_compound_are_tokens_and_its_joined_forms_are_extras(text, tokens):
    assert described(text) == tokens


@pytest.mark.parametrize(
    ("language", "word", "tokens"),
    [("fr", "maïs mais", "mai[maïs:1][_mais:1] _mais"), ("es", "té te", "te[té:1][_te:1] _te"),
     ("de", "für fur", "_fur _fur")],
)  # fmt: skip
def test_a_stop_word_is_known_before_its_accents_are_folded(language, word, tokens):
    assert described(word, Analyzer.for_language(language)) == tokens


def test_the_default_stemmer_agrees_with_nltk_on_the_sample(sample):
    text = " ".join(path.read_text("utf-8") for path in sample.rglob("*.md"))
    assert ENGLISH.terms(text) == Analyzer.for_language("en", "nltk-porter").terms(text)


def test_the_default_stemmer_agrees_with_nltk_on_a_real_vocabulary(data):
    words = sorted(set((data / "cisi-original" / "CISI.ALL").read_text().lower().split()))
    nltk = Analyzer.for_language("en", "nltk-porter")
    differing = [word for word in words if ENGLISH.terms(word) != nltk.terms(word)]
    assert len(words) > 10_000
    assert len(differing) <= 3, differing


@pytest.mark.parametrize("stemmer", ["porter", "snowball"])
def test_either_english_stemmer_joins_deploy_and_deployment(stemmer):
    analyzer = Analyzer.for_language("en", stemmer)
    assert analyzer.tokens("deploy")[0].term in analyzer.terms("deployment")


def test_french_participles_meet_their_verb_with_or_without_accents():
    terms = Analyzer.for_language("fr").terms("réserver réservé réservée RESERVEES")
    assert terms == ["reserv"] * 4


def test_a_stemmer_that_does_not_suit_the_language_is_refused():
    with pytest.raises(UsageError, match="use snowball"):
        Analyzer.for_language("de", "porter")


@pytest.mark.parametrize("language", languages.NAMES)
def test_an_analyzer_is_restored_from_its_setup(language):
    analyzer = Analyzer.for_language(language)
    text = " ".join([*sorted(analyzer.stop_words), "Informações Wi-Fi книгами"])
    restored = Analyzer(**json.loads(json.dumps(analyzer.setup)))
    assert restored.tokens(text) == analyzer.tokens(text)
    assert pickle.loads(pickle.dumps(analyzer)).setup == analyzer.setup


@settings(max_examples=300)
@given(TEXTS)
def test_offsets_lead_to_the_same_tokens_and_to_their_words(text):
    located = ENGLISH.located(text)
    assert [each.token for each in located] == ENGLISH.tokens(text)
    assert [each.start for each in located] == sorted({each.start for each in located})
    for number, (start, end, token, extra_ends) in enumerate(located):
        assert start < end <= len(text)
        assert token.term and token.form and not is_stop(token.form)
        assert len(token.extras) == len(token.widths) == len(extra_ends)
        assert all(number + width <= len(located) for width in token.widths)
        if text[start:end].isascii():
            assert text[start:end].lower() == token.form


@settings(max_examples=200)
@given(TEXTS, TEXTS)
def test_passing_chunks_by_loses_no_match(query, text):
    analyzer = ENGLISH
    terms = set(analyzer.terms(query, stop_words=True))
    expected = [
        (start, end, term)
        for start, word_end, token, extra_ends in analyzer.located(text)
        for end, term in zip((word_end, *extra_ends), (token.term, *token.extras), strict=True)
        if term in terms and term in analyzer.terms(text, stop_words=True)
    ]
    assert analyzer.matches(text, terms) == sorted(expected)


@settings(max_examples=500, derandomize=True)
@given(st.text("aaaEE1-./_", max_size=10))
def test_a_compound_is_cut_where_a_regular_expression_cuts_it(chunk):
    expected = []
    for atom in re.findall(r"[^\W_]+", chunk):
        runs = re.findall(r"\d+|\D+", atom)
        new_word = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
        parts = [p for run in runs for p in (re.split(new_word, run) if run[3:] else [run])]
        is_hash = len(runs) > 3 and len(atom) < 3 * len(parts)
        expected += [atom] if is_hash else parts
    assert [chunk[start:end] for start, end, *_ in ENGLISH.located(chunk)] == expected


def test_threads_share_an_analyzer():
    texts = [f"setRead{n}Timeout running{n} deployments café" * 3 for n in range(400)]
    analyzer = Analyzer.for_language("en")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(analyzer.tokens, texts)) == list(map(ENGLISH.tokens, texts))


def test_the_caches_stay_within_their_budget(monkeypatch):
    monkeypatch.setattr("indexer.analysis.analyzer._MIB", 1 << 14)
    analyzer, rng = Analyzer.for_language("zh"), random.Random(0)
    tracemalloc.start()
    try:
        for _ in range(300):
            size, first = rng.choice([4, 20, 60]), rng.choice([0x4E00, 0xAC00])  # or Korean
            text = "東" + "".join(chr(rng.randrange(first, first + 9000)) for _ in range(size))
            assert analyzer.matches(text, {"东"}) and analyzer.tokens(text)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 24 << 14
    finally:
        tracemalloc.stop()


def test_japanese_keeps_apart_the_ideographs_that_chinese_writes_alike():
    assert ENGLISH.terms("機") == ENGLISH.terms("机")
    assert Analyzer.for_language("ja").terms("機 机") == ["機", "机"]
