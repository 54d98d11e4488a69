import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from corpora.errors import InputError, UsageError
from indexer.encoders.onnx import Encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["[UNK]", "[CLS]", "[SEP]", "red", "green", "blue", "ask", "tell"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)


def rows(text):
    return TABLE[[WORDS.index(word) for word in f"[CLS] {text} [SEP]".split()]]


def unit(vector):
    return vector / np.linalg.norm(vector)


def write_model(folder, files=None):
    """A real ONNX model whose token vectors are the rows of TABLE."""
    shape = ["batch", "tokens"]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, shape)],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, [*shape, 5])],
        [numpy_helper.from_array(TABLE, "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    onnx.save(model, folder / "model.onnx")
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
        return Encoder(MINILM)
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
    vectors = Encoder(write_model(tmp_path, {"1_Pooling/config.json": pooling})).encode(texts)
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
    (vector,) = Encoder(write_model(tmp_path, files)).encode(["red green blue blue"])
    np.testing.assert_allclose(vector, unit(rows("red green").mean(0)), atol=1e-6)


@pytest.mark.parametrize(("pooled", "first"), [(True, 0), (False, 2)])
def test_queries_and_documents_get_their_prompts(tmp_path, pooled, first):
    files = {
        "config_sentence_transformers.json": {"prompts": {"query": "ask ", "passage": "tell "}},
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True, "include_prompt": pooled},
    }
    encoder = Encoder(write_model(tmp_path, files))
    for query, text in [(True, "ask red"), (False, "tell red")]:
        expected = unit(rows(text)[first:].mean(0))
        np.testing.assert_allclose(encoder.encode(["red"], query=query)[0], expected, atol=1e-6)


def test_long_input_keeps_its_order_and_shows_progress(tmp_path, caplog):
    rng = np.random.default_rng(1)
    texts = [" ".join(rng.choice(WORDS[3:], rng.integers(1, 20))) for _ in range(5000)]
    with caplog.at_level(logging.INFO, "hdilr.progress"):
        vectors = Encoder(write_model(tmp_path)).encode(texts)
    np.testing.assert_allclose(vectors, [unit(rows(t).mean(0)) for t in texts], atol=1e-5)
    assert "of 5,000" in caplog.text


def test_no_texts_a_lone_surrogate_and_a_bare_string(tmp_path):
    encoder = Encoder(write_model(tmp_path))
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
        Encoder(str(tmp_path))
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_a_missing_folder_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a hub name"):
        Encoder(str(tmp_path / "absent"))


def test_minilm_gives_the_similarities_that_sentence_transformers_documents(minilm):
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = minilm.encode(texts)
    assert (minilm.dimension, minilm.max_tokens) == (384, 256)
    cosines = (vectors @ vectors.T)[np.triu_indices(3)]
    np.testing.assert_allclose(cosines, [1, 0.6660, 0.1046, 1, 0.1411, 1], atol=2e-4)


def test_a_vector_depends_on_neither_its_batch_nor_its_thread(minilm):
    texts = [f"report {number} " + "on wing flutter " * number for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: minilm.encode([text])[0], texts))
    np.testing.assert_allclose(minilm.encode(texts), alone, atol=1e-5)


def test_a_downloaded_model_loads_in_silence_with_no_network(minilm):
    script = f"""
import socket
def refuse(*arguments, **options): raise SystemExit("the network was used")
socket.socket.connect = socket.getaddrinfo = refuse
from indexer.encoders.onnx import Encoder
Encoder({MINILM!r}).encode(["wing"])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, cwd=Path(__file__).parents[3]
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
