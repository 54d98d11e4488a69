import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from corpora.errors import InputError, UsageError
from indexer.encoders import EncoderIdentity, load_encoder
from indexer.encoders.model_files import INT8_WEIGHTS, ModelFiles

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["[UNK]", "[CLS]", "[SEP]", "red", "green", "blue", "ask", "tell"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)


def rows(text):
    return TABLE[[WORDS.index(word) for word in f"[CLS] {text} [SEP]".split()]]


def unit(vector):
    return vector / np.linalg.norm(vector)


def write_graph(path, table=TABLE, sentence_output=False):
    """A real ONNX graph whose token vectors are the table's rows. It may also pool, by maximum."""
    shape = ["batch", "tokens"]
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    if sentence_output:
        pooled = (["last_hidden_state"], ["sentence_embedding"])
        nodes.append(helper.make_node("ReduceMax", *pooled, axes=[1], keepdims=0))
    graph = helper.make_graph(
        nodes,
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, shape)],
        [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def write_model(folder, files=None, **graph):
    write_graph(folder / "model.onnx", **graph)
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    ends = {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]}
    described = json.loads(tokenizer.to_str()) | {"post_processor": ends}
    for name, content in {"tokenizer.json": described, **(files or {})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


@pytest.fixture(scope="module")
def minilm():
    try:
        return load_encoder(MINILM)
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({}, lambda x: x.mean(0)),
        ({"pooling_mode_mean_tokens": True}, lambda x: x.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode_max_tokens": True}, lambda x: x.max(0)),
        ({"pooling_mode_lasttoken": True}, lambda x: x[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda x: np.arange(1, len(x) + 1) @ x),
        ({"pooling_mode": "max"}, lambda x: x.max(0)),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_cls_token": True},
            lambda x: np.r_[x[0], x.sum(0) / len(x) ** 0.5],
        ),
    ],
)
def test_pooling_is_the_models_own_and_ignores_padding(tmp_path, pooling, expected):
    texts = ["red", "green blue blue red", "", "blue green"]
    vectors = load_encoder(write_model(tmp_path, {"1_Pooling/config.json": pooling})).encode(texts)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, [unit(expected(rows(t))) for t in texts], atol=1e-6)


@pytest.mark.parametrize(
    "files",
    [
        {"sentence_bert_config.json": {"max_seq_length": 4}},
        {
            "tokenizer_config.json": {"model_max_length": 1e30},
            "config.json": {"max_position_embeddings": 4},
        },
    ],
)
def test_text_is_cut_at_the_models_limit(tmp_path, files):
    (vector,) = load_encoder(write_model(tmp_path, files)).encode(["red green blue blue"])
    np.testing.assert_allclose(vector, unit(rows("red green").mean(0)), atol=1e-6)


@pytest.mark.parametrize(("pooled", "first"), [(True, 0), (False, 2)])
def test_queries_and_documents_get_their_prompts(tmp_path, pooled, first):
    files = {
        "config_sentence_transformers.json": {"prompts": {"query": "ask ", "passage": "tell "}},
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True, "include_prompt": pooled},
    }
    encoder = load_encoder(write_model(tmp_path, files))
    for query, text in [(True, "ask red"), (False, "tell red")]:
        expected = unit(rows(text)[first:].mean(0))
        np.testing.assert_allclose(encoder.encode(["red"], query=query)[0], expected, atol=1e-6)


def test_long_input_keeps_its_order_and_shows_progress(tmp_path, caplog):
    rng = np.random.default_rng(1)
    texts = [" ".join(rng.choice(WORDS[3:], rng.integers(1, 20))) for _ in range(5000)]
    with caplog.at_level(logging.INFO, "hdilr.progress"):
        vectors = load_encoder(write_model(tmp_path)).encode(texts)
    np.testing.assert_allclose(vectors, [unit(rows(t).mean(0)) for t in texts], atol=1e-5)
    assert "of 5,000" in caplog.text


def test_no_texts_a_lone_surrogate_and_a_bare_string(tmp_path):
    encoder = load_encoder(write_model(tmp_path))
    assert encoder.encode([]).shape == (0, 5)
    np.testing.assert_allclose(encoder.encode(["\ud800"])[0], unit(rows("[UNK]").mean(0)), 1e-5)
    with pytest.raises(UsageError, match="list of texts"):
        encoder.encode("red")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", None, "has no onnx/model.onnx"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.onnx", "not a model", "cannot load the encoder"),
        ("modules.json", "[", "modules.json is not valid JSON"),
        ("modules.json", '[{"type": "models.Dense", "path": "2_Dense"}]', "Dense layer"),
    ],
)
def test_a_broken_folder_gets_one_clear_line(tmp_path, capfd, file, content, message):
    write_model(tmp_path)
    if content is None:
        (tmp_path / file).unlink()
    else:
        (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=message) as caught:
        load_encoder(str(tmp_path))
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_a_missing_folder_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a hub name"):
        load_encoder(str(tmp_path / "absent"))


def test_minilm_gives_the_similarities_that_sentence_transformers_documents(minilm):
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = load_encoder(MINILM, quantized=False).encode(texts)
    assert (minilm.dimension, minilm.identity.weights in INT8_WEIGHTS) == (384, True)
    assert (minilm.encode(texts) * vectors).sum(axis=1).min() > 0.98
    cosines = (vectors @ vectors.T)[np.triu_indices(3)]
    np.testing.assert_allclose(cosines, [1, 0.6660, 0.1046, 1, 0.1411, 1], atol=2e-4)


def test_a_vector_depends_on_neither_its_batch_nor_its_thread(minilm, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    texts = [f"report {number} " + "on wing flutter " * number for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: minilm.encode([text])[0], texts))
    np.testing.assert_array_equal(minilm.encode(texts), alone)


def test_a_downloaded_model_loads_in_silence_with_no_network(minilm):
    script = f"""
import socket
def refuse(*arguments, **options): raise SystemExit("the network was used")
socket.socket.connect = socket.getaddrinfo = refuse
from indexer.encoders import EncoderIdentity, load_encoder
load_encoder({MINILM!r}).encode(["wing"])
load_encoder({MINILM!r}, expected={minilm.identity!r}).encode(["wing"])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, cwd=Path(__file__).parents[3]
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def rewrite_tokenizer(folder):
    path = folder / "tokenizer.json"
    path.write_text(path.read_text().replace('"red"', '"rose"'))


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: write_graph(folder / "model.onnx", TABLE[::-1]),
        lambda folder: write_graph(folder / "model.onnx", TABLE[:, :3]),
        lambda folder: (folder / "model.onnx").rename(folder / "model_quantized.onnx"),
        lambda folder: (folder / "model.onnx_data").write_text("other tensors"),
        lambda folder: write_model(folder, {"1_Pooling/config.json": {"pooling_mode": "cls"}}),
        lambda folder: write_model(folder, {"sentence_bert_config.json": {"max_seq_length": 3}}),
        rewrite_tokenizer,
    ],
)
def test_an_encoder_whose_files_changed_is_refused(tmp_path, change):
    identity = load_encoder(write_model(tmp_path)).identity
    change(tmp_path)
    with pytest.raises(InputError, match="not the one that the index was built with"):
        load_encoder(tmp_path, expected=identity)


def with_external_weights(folder):
    write_model(folder, {"config.json": {}, "tokenizer_config.json": {}})
    graph, options = folder / "model.onnx", {"location": "tensors.bin", "size_threshold": 0}
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, **options)
    return folder


def test_external_weights_of_any_name_are_fingerprinted(tmp_path):
    identity = load_encoder(with_external_weights(tmp_path)).identity
    released = ModelFiles(tmp_path, tmp_path, "model.onnx", False).fingerprint(as_format_2=True)
    assert load_encoder(tmp_path, expected=replace(identity, fingerprint=released))
    (tmp_path / "tensors.bin").write_bytes((-TABLE).tobytes())
    with pytest.raises(InputError, match="its files have changed"):
        load_encoder(tmp_path, expected=identity)


def test_external_weights_of_any_name_are_downloaded(tmp_path, monkeypatch):
    hub, repo = with_external_weights(tmp_path / "hub"), tmp_path / "models--someone--large"
    snapshot = repo / "snapshots" / ("a" * 40)

    def download(name, revision, allow_patterns):
        for folder in (snapshot, repo / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        (repo / "refs" / "main").write_text(snapshot.name)
        for path in (path for pattern in allow_patterns for path in hub.glob(pattern)):
            shutil.copy(path, snapshot)
        return snapshot

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: ["model.onnx"])
    identity = load_encoder("someone/large").identity
    (snapshot / "tensors.bin").unlink()  # as if the download had been stopped
    (vector,) = load_encoder("someone/large", expected=identity).encode(["red"])
    np.testing.assert_allclose(vector, unit(rows("red").mean(0)), atol=1e-6)


def test_another_dimension_is_refused(tmp_path):
    identity = replace(load_encoder(write_model(tmp_path)).identity, dimension=7)
    with pytest.raises(InputError, match="5 dimensions, not 7"):
        load_encoder(tmp_path, expected=identity)


def test_a_stored_identity_keeps_its_weights_and_prompts_in_a_copied_folder(tmp_path):
    first = load_encoder(write_model(tmp_path / "a"), query_prompt="ask ")
    stored = EncoderIdentity(**json.loads(json.dumps(asdict(first.identity))))
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    write_graph(copy / "model_quantized.onnx", TABLE[::-1])
    (copy / "README.md").write_text("A model card.")
    again = load_encoder(copy, expected=stored).encode(["red"], query=True)
    np.testing.assert_allclose(again[0], unit(rows("ask red").mean(0)), atol=1e-6)
    assert load_encoder(copy).identity.weights == "model_quantized.onnx"


def test_the_stored_revision_is_loaded_after_the_hub_moves_on(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repo = tmp_path / "models--someone--colours"
    (repo / "refs").mkdir(parents=True)

    def publish(revision, table):
        files = {"config.json": {}, "tokenizer_config.json": {}}
        write_model(repo / "snapshots" / revision, files, table=table)
        (repo / "refs" / "main").write_text(revision)

    publish("a" * 40, TABLE)
    identity = load_encoder("someone/colours").identity
    assert identity.revision == "a" * 40
    publish("b" * 40, -TABLE)
    (vector,) = load_encoder("someone/colours", expected=identity).encode(["red"])
    np.testing.assert_allclose(vector, unit(rows("red").mean(0)), atol=1e-6)
    shutil.rmtree(repo / "snapshots" / identity.revision)
    with pytest.raises(InputError, match="its files have changed"):
        load_encoder("someone/colours", expected=identity)


def test_a_graphs_own_sentence_embedding_is_used_whatever_the_batch(tmp_path):
    texts = ["red", "green blue blue red"]
    vectors = load_encoder(write_model(tmp_path, sentence_output=True)).encode(texts)
    np.testing.assert_allclose(vectors, [unit(rows(text).max(0)) for text in texts], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "given", "prompts"),
    [
        ("e5-small-v2", {}, ("query: ", "passage: ")),
        ("multilingual-E5-base", {"passage_prompt": ""}, ("query: ", "")),
        ("multilingual-e5-large-instruct", {}, ("", "")),
        ("table5", {"query_prompt": "ask "}, ("ask ", "")),
    ],
)
def test_prompts_are_the_users_or_else_the_known_ones(tmp_path, name, given, prompts):
    identity = load_encoder(write_model(tmp_path / name), **given).identity
    assert (identity.query_prompt, identity.passage_prompt) == prompts


def test_a_guess_is_named_once_and_a_stated_setting_never(tmp_path, caplog):
    identity = load_encoder(write_model(tmp_path)).identity
    assert "the mean of its tokens is a guess" in caplog.text
    assert "512 tokens is a guess" in caplog.text
    caplog.clear()
    load_encoder(tmp_path, expected=identity)
    stated = {
        "1_Pooling/config.json": {"pooling_mode": "mean"},
        "sentence_bert_config.json": {"max_seq_length": 9},
    }
    load_encoder(write_model(tmp_path, stated))
    assert caplog.text == ""


def lengths(texts):
    return [[len(text), 4] for text in texts]


class WithEncode:
    encode = staticmethod(lengths)


class WithEmbed:
    embed_documents = staticmethod(lengths)

    def embed_query(self, text):
        return [4, len(text)]


@pytest.mark.parametrize(
    ("source", "query"),
    [(lengths, [0.6, 0.8]), (WithEncode(), [0.6, 0.8]), (WithEmbed(), [0.8, 0.6])],
)
def test_the_users_own_code_is_an_encoder(source, query):
    encoder = load_encoder(source)
    np.testing.assert_allclose(encoder.encode(["red", ""]), [[0.6, 0.8], [0, 1]])
    np.testing.assert_allclose(encoder.encode(["red"], query=True), [query])
    assert encoder.identity.dimension == 2


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([[1, 2]], "one vector for each text"),
        ([1, 2], "one vector for each text"),
        ([[1, 2], [1]], "all of one length"),
        ([[1, 2], [1, float("nan")]], "NaN"),
        ([[1, 2, 3], [1, 2, 3]], "3 dimensions, not 2"),
    ],
)
def test_bad_vectors_from_the_users_code_are_refused(returned, message):
    encoder = load_encoder(lambda texts: returned, expected=EncoderIdentity(name="", dimension=2))
    with pytest.raises(InputError, match=message):
        encoder.encode(["red", "blue"])
