"""Models behind /embeddings and /rerank, on a server that the tests run."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
from fastapi.testclient import TestClient

from retriever import HdilrError, Retriever
from retriever.server.application import create_app

TEXTS = ["reset your password", "track a parcel", "a parcel is late", "ask for a refund"]


def embed(text, salt=0):
    runs = [crc32(text[at : at + 3].encode(), salt) % 64 for at in range(len(text))]
    return np.bincount(runs, minlength=64).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = body.get("input") or body["documents"]
        server.keys.append(self.headers["Authorization"])
        status, reply = server.refusal(texts) or (200, self.answer(body, texts))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def answer(self, body, texts):
        assert body["model"] in ("vectors", "scores") and len(texts) <= 32
        self.server.texts += texts
        backwards = list(enumerate(texts))[::-1]
        if self.path == "/v1/embeddings":
            salt = self.server.salt
            return {"data": [{"index": n, "embedding": embed(t, salt)} for n, t in backwards]}
        scores = [{"index": n, "relevance_score": float("late" in t)} for n, t in backwards]
        return {"results": scores}

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("indexer.encoders.endpoint._BACKOFF", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.url = f"http://127.0.0.1:{running.server_port}/v1"
        running.keys, running.texts, running.salt, running.refusal = [], [], 0, lambda texts: None
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


@pytest.fixture
def models(server):
    names = {"encoder": "vectors", "reranker": "scores"}
    return names | {"encoder_url": server.url, "reranker_url": server.url}


def test_the_command_line_ranks_as_the_same_models_do_in_python(server, models, hdilr):
    Path("texts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS))
    options = [f"--{name.replace('_', '-')}={value}" for name, value in models.items()]
    assert hdilr("index", "texts.jsonl", *options).code == 0
    assert hdilr("index", "texts.jsonl").code == 0  # which keeps them
    local = Retriever.build(
        TEXTS,
        encoder=lambda texts: list(map(embed, texts)),
        reranker=lambda query, texts: ["late" in text for text in texts],
    )
    hits = json.loads(hdilr("query", "track parcel", "--json").out)
    expected = [hit.score for hit in local.search("track parcel")]
    assert [hit["score"] for hit in hits] == pytest.approx(expected, abs=1e-3)
    assert f"vectors at {server.url}" in hdilr("info").out


def test_a_key_goes_only_where_the_user_says_and_is_not_stored(
    server, models, tmp_path, monkeypatch
):
    for role in ("ENCODER", "RERANKER"):
        monkeypatch.setenv(f"HDILR_{role}_API_KEY", "sesame")
    server.refusal = lambda texts: None if server.keys[-1] else (401, "who?")
    Retriever.build(TEXTS, tmp_path, **models).save_model(tmp_path / "saved")
    assert set(server.keys) == {"Bearer sesame"}
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.iterdir())
    with pytest.raises(HdilrError, match=r"401.*HDILR_ENCODER_URL"):
        Retriever.open(tmp_path).search("parcel")
    with pytest.raises(HdilrError, match=r"401.*--reranker-url"):
        Retriever.open(tmp_path, encoder_url=server.url).search("parcel")
    monkeypatch.setenv("HDILR_RERANKER_URL", server.url)
    assert Retriever.open(tmp_path, encoder_url=server.url).search("parcel")


def test_no_text_goes_to_another_machine_that_only_the_index_names(
    server, models, tmp_path, monkeypatch
):
    Retriever.build(TEXTS, tmp_path, **models)
    monkeypatch.setattr("indexer.encoders.remote._is_this_machine", lambda host: False)
    server.keys.clear()
    with pytest.raises(HdilrError, match="only to an address that you give"):
        Retriever.open(tmp_path).search("parcel")
    assert not server.keys


def test_passing_failures_are_retried_and_a_lasting_one_is_resumed(server, tmp_path):
    texts = [f"parcel number {n}" for n in range(400)]
    options = {"encoder": "vectors", "encoder_url": server.url}
    passing = [(429, "slow down"), (503, "busy")]
    server.refusal = lambda _: (
        passing.pop() if passing else (500, "down") if len(server.texts) > 270 else None
    )
    with pytest.raises(HdilrError, match=r"the encoder vectors failed.*500"):
        Retriever.build(texts, tmp_path, **options)
    server.refusal, server.texts = lambda _: None, []
    index = Retriever.open(tmp_path)
    index.learn()
    assert len(set(server.texts) & set(texts)) == 400 - 256
    assert index.info()["encoder_url"] == server.url and not index.info()["unfinished_encoding"]


def test_a_text_that_is_too_long_is_cut_and_a_blank_one_is_not_sent(server, models):
    too_long = (400, {"error": "input is too large to process"})
    server.refusal = lambda texts: too_long if max(map(len, texts)) > 500 or "" in texts else None
    index = Retriever.build([*TEXTS, "parcel " * 200], **models)
    assert len(index.search("parcel")) >= 3 and not index.search("")
    assert set(TEXTS) < set(server.texts) and 375 <= max(map(len, server.texts)) <= 500


def test_another_model_behind_the_address_is_refused(server, models, monkeypatch):
    index = Retriever.build(TEXTS, **models)
    assert index.search("parcel")
    server.salt = 12345
    monkeypatch.setattr("indexer.encoders.remote._TRUSTED_SECONDS", 0)
    with pytest.raises(HdilrError, match="not the one that the index was built with"):
        index.search("parcel")


@pytest.mark.parametrize("failure", [(500, "down"), (200, {"results": []}), (200, [])])
def test_a_failure_is_an_error_also_for_the_servers_client(server, failure):
    index = Retriever.build(TEXTS, reranker="scores", reranker_url=server.url)
    with TestClient(create_app(index), base_url="http://localhost") as client:
        assert client.post("/search", json={"query": "parcel"}).json()["hits"][0]["id"] == "2"
        server.refusal = lambda texts: failure
        answer = client.post("/search", json={"query": "refund"})
    assert answer.status_code == 503 and "reranker" in answer.text and "127" not in answer.text
