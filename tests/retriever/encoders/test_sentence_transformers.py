"""The real library and a real model. They need PyTorch, which no extra installs."""

import copy
import logging

import numpy as np
import pytest

from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from indexer.encoders.loading import load_encoder
from retriever import InputError, Retriever, SavedModel, UsageError

library = pytest.importorskip(
    "sentence_transformers", reason="sentence-transformers is not installed"
)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUERY, ANSWER = "chargeback", "billing/refunds.md"  # They share no word.


@pytest.fixture(scope="module")
def model():
    try:
        return library.SentenceTransformer(MINILM, device="cpu")
    except OSError as error:
        pytest.skip(f"cannot download {MINILM}: {error}")


@pytest.fixture(scope="module")
def path(model, sample, tmp_path_factory):
    Retriever.build(sample, folder := tmp_path_factory.mktemp("index"), encoder=model).close()
    return folder


def test_it_finds_what_words_cannot_also_once_taught_and_saved(model, sample, path, tmp_path):
    assert not Retriever.build(sample).search(QUERY)
    assert Retriever.open(path, encoder=model).search(QUERY)[0].id == ANSWER
    judgments = sample.with_name("sample-judgments")
    teaching = {"queries": judgments / "queries.jsonl", "qrels": judgments / "qrels.tsv"}
    taught = Retriever.build(sample, encoder=model, **teaching)
    assert taught.search(QUERY)[0].id == ANSWER
    queries, qrels = read_queries(teaching["queries"]), read_qrels(teaching["qrels"])
    before, after = (
        sum(qrels[query].get(id, 0) > 0 for query in qrels for id in run[query])
        for run in (
            index.run(queries, 1) for index in (Retriever.open(path, encoder=model), taught)
        )
    )
    assert after >= before > len(qrels) / 2
    taught.save_model(tmp_path / "model")
    texts = ["The screen flickers.", "We return the payment to your card."]
    saved = SavedModel.load(tmp_path / "model", encoder=model)
    assert saved.rerank(QUERY, texts)[0].text == texts[1]


def test_the_onnx_model_of_the_same_name_passes_for_it(path):
    assert Retriever.open(path, encoder=MINILM).search(QUERY)[0].id == ANSWER


@pytest.mark.parametrize(
    ("given", "query_prompt", "passage_prompt"),
    [
        ({}, "query: ", "passage: "),
        ({"query_prompt": "question: "}, "question: ", "passage: "),
        ({"passage_prompt": "answer: "}, "query: ", "answer: "),
    ],
)
def test_a_text_gets_one_prompt_the_given_or_the_models(model, given, query_prompt, passage_prompt):
    prompted = copy.deepcopy(model)
    prompted.prompts = {"query": "query: ", "document": "passage: "}
    prompted.default_prompt_name = "query"
    encoder = load_encoder(prompted, **given)
    found = [encoder.encode([QUERY], query=is_query)[0] for is_query in (True, False)]
    expected = model.encode([query_prompt + QUERY, passage_prompt + QUERY])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("change", [lambda t: t.bfloat16(), lambda t: t.clone().requires_grad_()])
def test_tensors_serve_as_vectors(model, path, change):
    def embed(texts):
        return change(model.encode(texts, convert_to_tensor=True))

    assert Retriever.open(path, encoder=embed).search(QUERY)[0].id == ANSWER
    assert Retriever.open(path).search(QUERY, vector=embed(QUERY))[0].id == ANSWER


def test_a_search_draws_no_progress_bar(model, path, caplog, capsys):
    with caplog.at_level(logging.INFO):
        assert Retriever.open(path, encoder=model).search(QUERY)
    assert "Batches" not in capsys.readouterr().err


def test_a_shortened_or_changed_model_is_refused(model, path):
    with model.truncate_embeddings(128), pytest.raises(InputError, match="128 dimensions, not 384"):
        Retriever.open(path, encoder=model)
    changed = copy.deepcopy(model)
    next(changed.parameters()).data.neg_()
    with pytest.raises(InputError, match="another vector"):
        Retriever.open(path, encoder=changed)


def test_what_is_no_encoder_is_refused_with_what_to_give(model, tmp_path):
    model.save(folder := str(tmp_path / "saved"), create_model_card=False)
    with pytest.raises(InputError, match="no cross-encoder"):
        Retriever.build(["parcel"], reranker=folder)
    with pytest.raises(UsageError, match="scores pairs of texts"):
        Retriever.build(["parcel"], encoder=library.CrossEncoder(folder))
    with pytest.raises(UsageError, match="give an object of it"):
        Retriever.build(["parcel"], encoder=library.SentenceTransformer)
