"""The real library and a real model. They need the extra `sentence-transformers`."""

import copy
import logging

import numpy as np
import pytest
from model2vec import StaticModel
from tokenizers import Tokenizer

from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from indexer.encoders.loading import load_encoder
from indexer.encoders.reranker import load_reranker
from retriever import InputError, Retriever, SavedModel, UsageError
from tests.indexer.encoders.test_encoder import TABLE, unit, write_graph, write_model

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUERY, ANSWER = "chargeback", "billing/refunds.md"  # They share no word.


@pytest.fixture(scope="module")
def library():
    return pytest.importorskip("sentence_transformers", reason="its extra is not installed")


@pytest.fixture(scope="module")
def model(library):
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


def test_what_is_no_encoder_is_refused_with_what_to_give(library, model, tmp_path):
    model.save(folder := str(tmp_path / "saved"), create_model_card=False)
    with pytest.raises(InputError, match="no cross-encoder"):
        Retriever.build(["parcel"], reranker=folder)
    with pytest.raises(UsageError, match="scores pairs of texts"):
        Retriever.build(["parcel"], encoder=library.CrossEncoder(folder))
    with pytest.raises(UsageError, match="give an object of it"):
        Retriever.build(["parcel"], encoder=library.SentenceTransformer)


def test_a_saved_model_loads_by_its_folder_and_states_its_length(model, tmp_path, caplog, capfd):
    model.save(folder := str(tmp_path / "saved"), create_model_card=False)
    capfd.readouterr()
    encoder, texts = load_encoder(folder, query_prompt="ask: "), [QUERY, "wing " * 400]
    np.testing.assert_allclose(encoder.encode(texts), model.encode(texts), atol=1e-5)
    again = load_encoder(folder, expected=encoder.identity).encode([QUERY], query=True)
    np.testing.assert_allclose(again, model.encode([f"ask: {QUERY}"]), atol=1e-5)
    assert capfd.readouterr().err == ""

    table = np.random.default_rng(0).normal(size=(model.tokenizer.vocab_size, 4))
    write_graph(tmp_path / "saved" / "onnx" / "model.onnx", table.astype(np.float32))
    caplog.clear()
    (vector,) = load_encoder(folder).encode(texts[1:])
    tokens = model.tokenizer(texts[1], truncation=True, max_length=256)["input_ids"]
    np.testing.assert_allclose(vector, unit(table[tokens].mean(axis=0)), atol=1e-4)
    assert "a guess" not in caplog.text


@pytest.mark.parametrize("saved_by", ["model2vec", "sentence-transformers"])
def test_a_static_model_loads_by_its_folder(library, tmp_path, saved_by):
    tokenizer = Tokenizer.from_file(f"{write_model(tmp_path / 'parts')}/tokenizer.json")
    folder = tmp_path / "static"
    if saved_by == "model2vec":
        StaticModel(TABLE, tokenizer, normalize=True).save_pretrained(folder)
    else:
        table = library.models.StaticEmbedding(tokenizer, TABLE)
        library.SentenceTransformer(modules=[table]).save(str(folder), create_model_card=False)
    write_graph(folder / "onnx" / "model.onnx")  # The hub's have one, which takes other inputs.
    encoder = load_encoder(folder)
    np.testing.assert_allclose(encoder.encode(["red blue"])[0], unit(TABLE[3] + TABLE[5]), 1e-3)
    (weights,) = folder.rglob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="its files have changed"):
        load_encoder(folder, expected=encoder.identity)


def test_a_cross_encoder_gives_the_logits_on_its_model_card(library):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    try:
        reranker = load_reranker(name)
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "Berlin is well known for its museums.",
    ]
    found = reranker.log_odds("How many people live in Berlin?", texts)
    np.testing.assert_allclose(found, [8.607138, -4.320078], atol=1e-3)
