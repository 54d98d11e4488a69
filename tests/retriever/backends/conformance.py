"""What every backend must do, with the local index's exact search as the oracle.

A backend's test file subclasses `Conformance`, and has a fixture `serve(local, name)` that gives
a `Searchable` over a copy of the local index.
"""

from pathlib import Path

import numpy as np
import pytest

import corpora
from corpora.supervision.queries import read_queries
from retriever import Document, InputError, Retriever, UsageError
from retriever.query.plan import plan_query
from retriever.ranking.backend import Cut, Formula

SAMPLE = Path(corpora.__file__).parent / "sample"
JUDGMENTS = SAMPLE.with_name("sample-judgments")
TEACHING = {"queries": JUDGMENTS / "queries.jsonl", "qrels": JUDGMENTS / "qrels.tsv"}
QUERIES = read_queries(TEACHING["queries"]) | {
    "two": "reset password",
    "one": "parcel",
    "unknown": "zyzzyva",
    "partly": "zyzzyva refund",
    "stop": "the of",
    "empty": "",
}
SYNTAX = [
    '"quoted" and \\"escaped\\',
    "{!func}sum(1,2)",
    "*:* OR id:[* TO *]",
    "${user.home} $vector",
    "a!b/2!c,d&rows=0#é 'x'",
    "-parcel +(refund)^9~ && || c++ c# v2.3 a|7 日本語",
]


def long_document():
    paragraphs = [f"Track the parcel {n} here, or {'wait ' * (n % 5)}at home." for n in range(300)]
    return Document("long", "\n\n".join(paragraphs))


def about(scores):
    """An engine may round its factors, and the last stage multiplies that error with the score."""
    return pytest.approx(scores, abs=1e-3, rel=3e-4)


def assert_same(found, expected):
    """The same hits with the same scores, in an order that only a near tie may change."""
    both = {hit.id for hit in found} & {hit.id for hit in expected}
    found, expected = (  # rounding decides whether a score of about 0 is a hit
        [hit for hit in hits if hit.id in both or abs(hit.score) > 1e-3]
        for hits in (found, expected)
    )
    assert [hit.score for hit in found] == about([hit.score for hit in expected])
    by_place = {(hit.id, hit.location): hit for hit in expected}
    for hit in found:
        if not (twin := by_place.get((hit.id, hit.location))):
            tied = [expected[-1].score, *(other.score for other in expected if other.id == hit.id)]
            assert any(hit.score == about(score) for score in tied)
            continue
        assert hit.score == about(twin.score)
        assert (hit.title, hit.text, hit.metadata) == (twin.title, twin.text, twin.metadata)


def assert_same_answers(served, local, k=10, **options):
    texts = list(QUERIES.values())
    expected = local.search_many(texts, k, exact=True, **options)
    assert any(expected)
    for found, wanted in zip(served.search_many(texts, k, **options), expected, strict=True):
        assert_same(found, wanted)


def first_stage_parts(index, text, vector):
    """By id, each passage's term score alone, and its parts under a formula with a vector."""
    with index.searching() as searcher:
        model, backend = searcher.model, searcher.backend
        scorer = backend.scorer(plan_query(model, model.analyze(text), backend.statistics))
        by_terms = scorer.best_by_terms(1000)
        found, bound = scorer.best(Formula(0.5, vector), by_terms, 1000, Cut(1000, False, -np.inf))
        assert bound == -np.inf
        parts = np.column_stack(
            [found.terms, found.factors, backend.gather(found.rows).factors() @ vector]
        )
        return (
            dict(zip(backend.gather(by_terms.rows).ids(), by_terms.scores.tolist(), strict=True)),
            dict(zip(backend.gather(found.rows).ids(), parts.tolist(), strict=True)),
        )


class Conformance:
    @pytest.mark.parametrize("text", ["late parcel refund", "the parcel", "zyzzyva"])
    def test_a_scorer_gives_each_part_of_a_formula_apart(self, taught, text):
        local, served = taught
        vector = np.random.default_rng(0).normal(size=local.model.width).astype(np.float32) / 8
        (terms, parts), expected = (first_stage_parts(i, text, vector) for i in (served, local))
        assert terms == pytest.approx(expected[0], abs=1e-3)
        assert parts.keys() == expected[1].keys()
        for id, (term_score, factor_score, by_hand) in parts.items():
            assert term_score == pytest.approx(terms.get(id, 0) / 2, abs=1e-3)
            assert factor_score == pytest.approx(expected[1][id][1], abs=1e-3)
            assert factor_score == pytest.approx(by_hand, abs=2e-3)

    def test_a_long_document_gives_one_hit_at_its_best_section(self, serve, tmp_path):
        sections = [f"## Step {n}\n\nPack the box {'and wait ' * n}." for n in range(9)]
        sections[5] = "## Customs forms\n\nDeclare what the parcel holds."
        (tmp_path / "guide.md").write_text("# Shipping\n\n" + "\n\n".join(sections))
        local = Retriever.build([SAMPLE, tmp_path / "guide.md"])
        served = serve(local, "sections")
        assert_same_answers(served, local)
        (hit,) = [hit for hit in served.search("customs forms", 50) if hit.id == "guide.md"]
        assert (hit.location.heading, hit.location.anchor) == ("Customs forms", "customs-forms")

    def test_taught_auto_ranks_as_the_local_index_does(self, taught):
        local, served = taught
        assert_same_answers(served, local)
        assert_same_answers(served, local, k=100)
        ids = [hit.id for hit in served.search("reset password")]
        assert ids[0] == "shipping/customs.md" and "accounts/reset-password.md" not in ids
        assert served.info()["documents"] == local.info()["documents"]

    @pytest.mark.parametrize("method", ["hdilr", "hdlr", "lsa", "tfidf", "bm25"])
    def test_every_other_method_ranks_as_the_local_index_does(self, serve, articles, method):
        teaching = TEACHING if method.startswith("hd") else {}
        local = Retriever.build([*articles, Document("blank", "")], method=method, **teaching)
        served = serve(local, method)
        assert_same_answers(served, local)
        assert_same_answers(served, local, k=100, where={"folder": "billing"})

    @pytest.mark.parametrize(
        "where",
        [
            {"folder": "shipping"},
            {"tags": None},
            {"author": {"!=": None}, "tags": ["blue", None]},
            {"$or": [{"year": 2016}, {"$not": {"tags": "red", "year": {">": 2017}}}, {"$or": []}]},
            {"$not": {"$or": [{"tags": []}, {"$not": {"folder": "billing"}}]}},
            {"Year": ["2016", 2020.0], "tags": "red"},
            {"year": {">": 2017, "<=": 2021}},
            {"tags": {"!=": "red"}},
            {"year": {"!=": 2020, ">": 2016}, "folder": {"!=": []}},
            {"date": {"!=": ["2024-01-03", "2024-01-09"]}},
            {"price": {">=": 0}},
            {"price": {"<": 0}},
            {"price": {">": 0, "<": 1e20}},
            {"date": ["2024-01-03", "2024-01-09", "never"]},
            {"date": {"<": "2024-01-10"}, "author.name": "Ann"},
            {"tags": [f"tag {n}" for n in range(3000)] + ["blue"]},
        ],
        ids=lambda where: str(where)[:50],
    )
    def test_filters_keep_what_the_local_index_keeps(self, taught, where):
        local, served = taught
        expected = local.search("parcel card screen password", 100, where=where)
        assert 0 < len(expected) < len(local.search("parcel card screen password", 100))
        assert_same(served.search("parcel card screen password", 100, where=where), expected)

    @pytest.mark.parametrize(
        "where", [{"tags": []}, {"year": {">": 2020, "<": 2019}}, {"colour": 1}]
    )
    def test_a_filter_that_nothing_meets_finds_nothing(self, taught, where, caplog):
        assert taught[1].search("parcel", where=where) == []
        assert ("No document has the field" in caplog.text) == ("colour" in where)

    def test_a_range_compares_money_and_named_months(self, serve):
        rows = [("$9.50", "April 1, 2024"), ("$1,200.00", "December 1, 2023")]
        records = [{"text": "pan", "price": price, "day": day} for price, day in rows]
        served = serve(Retriever.build(records, method="bm25"), "amounts")
        for where in ({"price": {">": 10}}, {"day": {"<": "2024-01-01"}}):
            assert [hit.id for hit in served.search("pan", where=where)] == ["1"]

    def test_words_are_corrected_and_completed_within_the_filter(self, serve):
        texts = {"a": ["printer jams", "running late"], "b": ["prince zephyrion", "printers"]}
        texts["b"] += ["prince " * 9, "printers printers", "jams late", "lately"]
        records = [{"text": text, "tenant": t} for t, own in texts.items() for text in own]
        served = serve(Retriever.build(records, method="bm25"), "tenants")
        for typed, corrected in {"zep": None, "prin": "printer", "printerz": "printer"}.items():
            hits = served.search(typed, where={"tenant": "a"})
            assert hits.corrected == corrected and len(hits) == bool(corrected)
        assert served.search("zep", where={"tenant": "b"}).corrected == "zephyrion"
        notes = [served.search(w, where={"tenant": "a"}).note for w in ("zephyrion", "zephyrium")]
        assert notes[0].replace("zephyrion", "zephyrium") == notes[1]

    def test_a_rare_filter_is_applied_before_the_nearest_are_chosen(self, serve):
        rng, words = np.random.default_rng(0), [f"w{n}" for n in range(300)]
        records = [{"id": n, "text": " ".join(rng.choice(words, 20)), "n": n} for n in range(1500)]
        local = Retriever.build(records, method="lsa", rank=16)
        where = {"n": {"<": 30}}
        expected = local.search("w1 w2", where=where)
        assert len(expected) == 10
        assert_same(serve(local, "rare").search("w1 w2", where=where), expected)

    @pytest.mark.parametrize("text", SYNTAX)
    def test_an_engines_syntax_stays_text_in_a_query_an_id_and_a_filter(self, taught, text):
        local, served = taught
        assert_same(served.search(text), local.search(text))
        assert served.get(text) == local.get(text) != None  # noqa: E711
        assert_same(served.similar(text), local.similar(text))
        for where in ({"odd": text}, {text: text}):
            assert [hit.id for hit in served.search("parcel", where=where)] == [text]

    def test_a_verdict_holds_for_a_query_of_stop_words(self, serve):
        texts = ["red apple", "blue whale"]
        local = Retriever.build(texts, queries={"q": "who am I"}, qrels={"q": {"1": 1}})
        served = serve(local, "verdicts")
        assert [hit.id for hit in served.search("who am I")] == ["1"]
        assert served.search("the of") == []

    def test_slips_and_synonyms_are_read_as_the_local_index_reads_them(self, serve, articles):
        local = Retriever.build(articles, synonyms=["parcel, shipment", "reimburse => refund"])
        served = serve(local, "slips")
        for text in ("pasword", "lost shipmnet", "warran", "reimburse", "blue tooth", "creditnote"):
            found, expected = served.search(text), local.search(text, exact=True)
            assert expected and found.corrected == expected.corrected
            assert_same(found, expected)
        assert served.search("pasword").corrected == "password"
        assert served.search("pasword", typos=False) == []
        served.add([Document("new", "a pasword as it was typed")])
        found = served.search("pasword")
        assert "new" in [hit.id for hit in found] and found.corrected is None

    def test_query_syntax_binds_the_hits_or_is_refused_by_name(self, taught):
        local, served = taught
        text = 'parcel -lost "tracking number" OR deliver*'
        try:
            found = served.search(text, syntax=True)
        except UsageError as error:
            assert "--syntax" in str(error)
        else:
            assert found
            assert_same(found, local.search(text, exact=True, syntax=True))

    def test_confidence_is_the_local_indexs_and_cuts_the_same_hits(self, taught):
        local, served = taught
        for text in ("refund parcel battery", "parcel zeppelin", *list(QUERIES.values())[:3]):
            best = local.search(text, exact=True)[0].confidence
            assert served.search(text)[0].confidence == pytest.approx(best, abs=5e-3)
            assert served.search(text, min_confidence=best * 0.9)
        refused = served.search("parcel zeppelin", min_confidence=0.999)
        assert not refused and "confidence" in refused.note

    def test_an_id_that_is_not_there_is_reported(self, taught):
        assert taught[1].get("*") is None and taught[1].get("\ud800") is None
        with pytest.raises(InputError, match="no document '\\*'"):
            taught[1].similar("*")

    @pytest.mark.parametrize("size", [1000, 1001, 2000, 5000])
    def test_a_query_past_the_limit_on_clauses_counts_every_word(self, taught, size):
        local, served = taught
        text = " ".join(f"q{n}" for n in range(size - 3)) + " refund parcel battery"
        text = f"{text} " * (size == 2000) + text
        where = {"year": {">": 2015}}
        expected = local.search(text, where=where)
        assert len(expected) == 10
        assert_same(served.search(text, where=where), expected)

    def test_boosts_pages_and_filters_on_titles_are_the_local_indexs(self, serve, articles):
        local = Retriever.build(articles, boost="year")
        served, text = serve(local, "boosted"), "parcel card screen password"
        assert_same_answers(served, local)
        assert_same(served.search(text, 5, offset=5), local.search(text)[5:])
        best = local.search(text)[0]
        assert [hit.id for hit in served.search(text, where={"title": best.title})] == [best.id]
        left = served.search(text, 100, where={"title": {"!=": best.title}})
        assert left and best.id not in [hit.id for hit in left]

    def test_a_split_index_gives_passages_and_groups_them(self, serve, articles):
        long = long_document()
        local = Retriever.build([*articles, long], split=12, **TEACHING)
        served = serve(local, "split")
        assert_same_answers(served, local)
        assert_same_answers(served, local, group=True)
        grouped = served.search("track parcel", 10, group=True)
        assert len(grouped) == 10
        assert_same(grouped, local.search("track parcel", 10, group=True))
        assert served.get("long") == long
