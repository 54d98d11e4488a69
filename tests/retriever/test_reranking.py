import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from retriever import Document, InputError, Retriever, SavedModel, StorageError, UsageError
from retriever.commands.run_reranking import rerank_run

ROOT = Path(__file__).resolve().parents[2]
SAMPLE, JUDGED = ROOT / "corpora" / "sample", ROOT / "corpora" / "sample-judgments"
SUPERVISION = {"queries": JUDGED / "queries.jsonl", "qrels": JUDGED / "qrels.tsv"}
QUERY = "refund of a card payment"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reranking")
    with Retriever.build(SAMPLE, folder / "index", **SUPERVISION) as index:
        index.save_model(folder / "model")
    return folder


@pytest.fixture(scope="module")
def index(folder):
    return Retriever.open(folder / "index")


@pytest.fixture(scope="module")
def model(folder):
    return SavedModel.load(folder / "model")


def scores(hits):
    return {hit.id: hit.score for hit in hits}


@pytest.mark.parametrize("method", ["auto", "hdilr", "hdlr", "lsa", "tfidf", "bm25"])
def test_reranking_every_id_is_an_exact_search(method):
    taught = SUPERVISION if method in ("auto", "hdilr", "hdlr") else {}
    index = Retriever.build(SAMPLE, method=method, **taught)
    found = scores(index.search(QUERY, 5, exact=True))
    reranked = index.rerank(QUERY, index.ids()[::-1])
    assert len(reranked) == len(index.ids())
    assert scores(reranked[:5]) == pytest.approx(found, abs=1e-5)


def test_texts_never_indexed_are_ranked_among_ids_and_not_kept(index):
    before = index.info()["commit"]
    record = {"id": "new", "text": "We refund each card payment.", "year": 2024}
    hits = index.rerank(QUERY, ["hardware/wifi.md", "a refund for a zebra", record])
    assert [hit.id for hit in hits] == ["new", "a refund for a zebra", "hardware/wifi.md"]
    assert hits[0].metadata == {"year": 2024}
    assert (index.get("new"), index.info()["commit"]) == (None, before)


def test_a_record_is_scored_by_the_text_that_it_carries(index):
    candidates = [
        Document("billing/double-charge.md", "zebra"),
        Document("hardware/wifi.md", "refund"),
    ]
    assert [hit.text for hit in index.rerank("refund", candidates)] == ["refund", "zebra"]


def test_where_the_model_has_no_view_the_given_order_stands(index):
    candidates = ["hardware/wifi.md", "zebra", {"id": "a", "text": "yak"}, "billing/vat.md", "gnu"]
    ids = [hit.id for hit in index.rerank("quokka", candidates)]
    assert ids == ["hardware/wifi.md", "zebra", "a", "billing/vat.md", "gnu"]


def test_a_repeat_counts_once_and_an_empty_text_goes_last(index):
    hits = index.rerank(QUERY, [{"id": "empty", "text": ""}, "zebra", "billing/vat.md", "zebra"])
    assert [hit.id for hit in hits] == ["billing/vat.md", "zebra", "empty"]
    assert index.rerank(QUERY, []) == []


def test_a_record_with_no_id_does_not_take_the_verdicts_of_its_places_namesake():
    index = Retriever.build(["tea leaves", "coffee beans", "tea pots"])
    index.add_feedback("tea", "1", True)
    index.learn()
    assert index.rerank("tea", ["0", "1"])[0].id == "1"
    assert index.rerank("tea", [{"text": "green tea"}, {"text": "zebra"}])[0].text == "green tea"


def test_a_split_text_counts_as_its_best_passage():
    index = Retriever.build(SAMPLE, split=30)
    long = {"id": "long", "text": "Zebras graze all day. " * 50 + "A refund goes to your card."}
    hits = index.rerank("refund", ["hardware/wifi.md", long])
    assert [hit.id for hit in hits] == ["long", "hardware/wifi.md"]
    assert "refund" in hits[0].text


def test_bad_candidates_are_refused(index):
    with pytest.raises(UsageError, match="expected a list"):
        index.rerank(QUERY, "one text")
    with pytest.raises(InputError, match="two different candidates have the id 'a'"):
        index.rerank(QUERY, [Document("a", "one"), Document("a", "two")])


def test_a_saved_model_scores_texts_as_its_index_does(index, model):
    documents = list(index.documents())
    for query in (QUERY, "get my money back"):
        expected = scores(index.rerank(query, documents))
        assert scores(model.rerank(query, documents)) == pytest.approx(expected, abs=1e-5)


def test_a_saved_model_holds_no_document(index, folder):
    assert b"goes back to the card" in index.get("billing/refunds.md").text.encode()
    assert b"goes back to the card" not in (folder / "model").read_bytes()


def test_the_vectors_dot_product_is_the_factor_score(tmp_path):
    index = Retriever.build(SAMPLE, method="lsa", rank=10)
    index.save_model(tmp_path / "model")
    model, hits = SavedModel.load(tmp_path / "model"), index.search(QUERY, 5)
    rows = model.document_vectors([index.get(hit.id) for hit in hits])
    assert (rows.shape, rows.dtype) == ((5, 10), np.float32)
    products = rows @ model.query_vectors([QUERY])[0]
    assert products == pytest.approx([hit.score for hit in hits], abs=0.01)


def test_no_texts_give_no_vectors(model):
    assert model.document_vectors([]).shape == model.query_vectors([]).shape


def test_a_model_with_no_factors_says_so(tmp_path):
    Retriever.build(["tea"], method="bm25").save_model(tmp_path / "model")
    with pytest.raises(UsageError, match="no factors"):
        SavedModel.load(tmp_path / "model").query_vectors(["tea"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: b"some other file" * 10,
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[: len(whole) // 2] + b"\x55" * 200 + whole[len(whole) // 2 + 200 :],
    ],
)
def test_a_damaged_model_is_refused_by_name(folder, tmp_path, damage):
    (tmp_path / "damaged").write_bytes(damage((folder / "model").read_bytes()))
    with pytest.raises(StorageError, match="damaged"):
        SavedModel.load(tmp_path / "damaged")


@pytest.mark.parametrize("saved", [False, True])
def test_the_command_reorders_a_run_and_puts_unknown_ids_last(folder, index, model, saved):
    ids = ["absent", "hardware/wifi.md", "billing/vat.md", "billing/refunds.md"]
    run = "".join(f"q1 Q0 {id} {rank} {-rank} other\n" for rank, id in enumerate(ids, 1))
    options = ["--model", "model", "--corpus", SAMPLE] if saved else ["--index", "index"]
    done = subprocess.run(
        [
            sys.executable,
            ROOT / "cli.py",
            "rerank",
            "-",
            "--queries",
            JUDGED / "queries.jsonl",
            *options,
        ],
        input=run,
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    ranker, candidates = (model, map(index.get, ids[1:])) if saved else (index, ids[1:])
    expected = [hit.id for hit in ranker.rerank("get my money back", candidates)]
    assert [line.split()[2] for line in done.stdout.splitlines()] == [*expected, "absent"]
    assert expected[0] == "billing/refunds.md"
    assert "'absent'" in done.stderr


def test_a_run_keeps_its_own_spelling_of_a_numbered_query(index):
    run = {"001": {"hardware/wifi.md": 2.0, "billing/refunds.md": 1.0}}
    reranked = rerank_run(index, run, {"1": "refund"}, [])
    assert list(reranked["001"]) == ["billing/refunds.md", "hardware/wifi.md"]
