import json
import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from tokenizers import Tokenizer, models, pre_tokenizers

from retriever import InputError, Retriever, SavedModel, UsageError

PARCELS = [{"id": str(n), "text": f"parcel {'item ' * n}number {n}"} for n in range(90)]


def by_number(query, texts):
    return [10.0 * int(text.split()[-1]) - 5 for text in texts]


def ids(hits):
    return [hit.id for hit in hits]


def test_it_reorders_the_best_twenty_and_leaves_the_rest():
    plain = Retriever.build(PARCELS).search("parcel", 80)
    hits = Retriever.build(PARCELS, reranker=by_number).search("parcel", 80, explain=True)
    assert ids(hits[:20]) == sorted(ids(plain[:20]), key=int, reverse=True) != ids(plain[:20])
    assert ids(hits[20:]) == ids(plain[20:])
    assert "reranker" in hits[0].explanation
    for hit in hits:
        total = sum(part.score for part in hit.explanation.values())
        assert total == pytest.approx(hit.score, abs=1e-3)


def test_pages_are_stable_and_no_text_is_read_twice():
    read = []

    def noisy(query, texts):
        read.extend(texts)
        return np.random.default_rng(len(read)).normal(size=len(texts)) * 9

    index = Retriever.build(PARCELS, reranker=noisy)
    read.clear()
    pages = [hit for at in range(0, 70, 7) for hit in index.search("parcel", 7, offset=at)]
    assert ids(pages) == ids(index.search("parcel", 70))
    assert index.similar("3") and len(read) == 20


def test_it_reads_the_corrected_query_and_the_best_passage_of_what_passes_the_filter():
    read = []
    filler = "\n\n".join(f"Paragraph {n} " + "about other things. " * 40 for n in range(8))
    documents = [
        {"id": "a", "title": "Guide", "text": f"{filler}\n\nAsk for a refund.", "owner": "me"},
        {"id": "b", "text": "A secret refund.", "owner": "you"},
    ]
    index = Retriever.build(
        documents, reranker=lambda *pair: read.append(pair) or [1] * len(pair[1])
    )
    index.search("refnud -parcel", where={"owner": "me"}, syntax=True)
    query, (text,) = read[-1]
    assert query.startswith("refund") and "parcel" not in query
    assert text.startswith("Guide ") and text.endswith("a refund.") and "Paragraph 0" not in text


def test_probabilities_count_as_their_log_odds():
    def logits(query, texts):
        return np.array(by_number(query, texts)) / 100 - 3

    one, other = (
        [hit.score for hit in Retriever.build(PARCELS, reranker=score).search("parcel")]
        for score in (logits, lambda *pair: 1 / (1 + np.exp(-logits(*pair))))
    )
    assert one == pytest.approx(other, abs=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_teaching_sets_its_weight(sign):
    documents = [
        {"id": f"{t}-{n}", "text": f"topic{t} own{t}x{n} {(n + t) % 5} " + "tail " * ((n + t) % 5)}
        for t in range(60)
        for n in range(5)
    ]
    queries = {str(t): f"topic{t}" for t in range(60)}
    qrels = {str(t): {f"{t}-{(4 - t) % 5}": 1} for t in range(60)}

    def hunch(query, texts):
        return [sign * (("4" in text.split()) - 2.0) / 5 for text in texts]

    index = Retriever.build(documents, reranker=hunch)
    before = index.model.config.signal_weights["reranker"]
    after = index.learn(queries=queries, qrels=qrels)["queries"]["weights"]["reranker"]
    assert after > 1.5 * before if sign > 0 else after == 0


def test_code_is_given_again_and_never_left_out_in_silence(tmp_path, hdilr):
    built = Retriever.build(PARCELS, "index", reranker=by_number)
    expected = ids(built.search("parcel"))
    built.save_model("model")
    with pytest.raises(UsageError, match=r"by_number\(\).*reranker="):
        Retriever.open("index").search("parcel")
    index = Retriever.open("index", reranker=by_number)
    index.learn()
    assert ids(index.search("parcel")) == expected
    saved = SavedModel.load("model", reranker=by_number)
    assert ids(saved.rerank("parcel", PARCELS[:3])) == ["2", "1", "0"]
    assert hdilr("learn", "--reranker", "", "--index", "index").code == 0
    assert ids(Retriever.open("index").search("parcel")) != expected
    assert ids(Retriever.open("index", reranker=by_number).search("parcel")) == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"reranker": lambda query, texts: [1, 2, 3]}, InputError, "one number for each text"),
        ({"reranker": lambda query, texts: [np.nan] * len(texts)}, InputError, "NaN"),
        ({"reranker": lambda query, texts: ["good"]}, InputError, "must return numbers"),
        ({"reranker": lambda query: 1}, InputError, "failed with TypeError"),
        ({"reranker": 3}, UsageError, "a function from a query and texts"),
        ({"reranker": "absent"}, InputError, "neither a folder nor a hub name"),
        ({"reranker": by_number, "method": "bm25"}, UsageError, "works with --method auto"),
        ({"reranker_url": "http://localhost/v1"}, UsageError, "add --reranker NAME"),
    ],
)
def test_a_bad_reranker_is_refused_with_the_reason(options, error, message):
    with pytest.raises(error, match=message):
        Retriever.build(PARCELS, **options).search("parcel")


def write_cross_encoder(folder, architecture="BertForSequenceClassification"):
    """A real graph, whose logit is the sum of the passage's token numbers."""
    shape = ["batch", "tokens"]
    inputs = ["input_ids", "token_type_ids"]
    nodes = [
        helper.make_node("Mul", inputs, ["passage"]),
        helper.make_node("Cast", ["passage"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["floats"], ["logits"], axes=[1]),
    ]
    graph = helper.make_graph(
        nodes,
        "sum",
        [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name in inputs],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
    )
    folder.mkdir()
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 11)])
    onnx.save(model, folder / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "7": 90, "parcel": 2}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps({"architectures": [architecture]}))
    return folder


def test_a_models_folder_is_stored_with_the_index_or_given_to_a_command(tmp_path, hdilr):
    model = write_cross_encoder(tmp_path / "model")
    Retriever.build(PARCELS[:9], ".hdilr")

    def first(*options):
        return json.loads(hdilr("query", "parcel", "--json", *options).out)[0]["id"]

    assert first() != "7" == first("--reranker", "model")
    assert hdilr("learn", "--reranker", "model").code == 0
    assert first() == "7" and str(model) in hdilr("info").out
    assert pickle.loads(pickle.dumps(Retriever.open(".hdilr"))).search("parcel")[0].id == "7"
    refused = hdilr("learn", "--reranker", write_cross_encoder(tmp_path / "other", "BertModel"))
    assert refused.code == 1 and "no cross-encoder" in refused.err


def test_an_empty_name_drops_it_for_one_opening(tmp_path):
    Retriever.build(PARCELS, tmp_path, reranker=by_number).close()
    plain = Retriever.build(PARCELS).search("parcel")
    assert ids(Retriever.open(tmp_path, reranker="").search("parcel")) == ids(plain)
