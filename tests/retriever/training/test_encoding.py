import pytest

from indexer.encoders import load_encoder
from indexer.encoders.onnx import OnnxEncoder
from retriever import HdilrError, Retriever, SavedModel, UsageError

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module", autouse=True)
def fetched():
    try:
        load_encoder(MODEL)
    except HdilrError as error:
        pytest.skip(f"the encoder cannot be fetched: {error}")


def test_an_encoder_finds_words_that_no_document_holds(sample, tmp_path):
    assert Retriever.build(sample).search("repayment", typos=False) == []
    index = Retriever.build(sample, tmp_path / "index", encoder=MODEL)
    assert index.search("repayment", typos=False)[0].id.startswith("billing/")
    assert index.search("?!") == []
    index.save_model(tmp_path / "model")
    ranked = SavedModel.load(tmp_path / "model").rerank("puppy", ["tax law", "young dog"])
    assert ranked[0].id == "young dog"


def test_no_document_is_encoded_twice(sample, tmp_path, monkeypatch, untested_encoder):
    encoded, encode = [], OnnxEncoder.encode

    def spy(self, texts, *, query=False):
        encoded.extend([] if query else texts)
        return encode(self, texts, query=query)

    monkeypatch.setattr(OnnxEncoder, "encode", spy)
    index = Retriever.build(sample, tmp_path / "index")
    index.learn(encoder=MODEL)
    index.add([f"extra note {n}" for n in range(30)])  # enough to be merged
    given = sample.with_name("sample-judgments")
    index.learn(queries=given / "queries.jsonl", qrels=given / "qrels.tsv", labels="folder")
    assert len(encoded) == len(set(encoded)) == index.info()["documents"]


def test_only_auto_takes_an_encoder():
    with pytest.raises(UsageError, match="--method auto"):
        Retriever.build(["text"], method="bm25", encoder=MODEL)
