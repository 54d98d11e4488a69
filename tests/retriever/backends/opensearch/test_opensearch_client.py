"""What a real cluster cannot be made to do on cue, a scripted server does here."""

import base64

import pytest

from retriever import StorageError
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.remote import http_client
from retriever.integrations.opensearch import read_documents
from tests.retriever.backends.scripted import scripted_server


def page(ids=(), total=0, **changes):
    hits = {"total": {"value": total}, "hits": [{"_id": id, "_source": {}} for id in ids]}
    whole = {"timed_out": False, "_shards": {"total": 2, "successful": 2}, "_scroll_id": "s"}
    return 200, whole | {"hits": hits} | changes


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http_client, "sleep", lambda seconds: None)
    for name in ("USER", "PASSWORD", "TOKEN"):
        monkeypatch.delenv(f"HDILR_OPENSEARCH_{name}", raising=False)
    with scripted_server("", page()) as served:
        yield served


@pytest.mark.parametrize("lack", [{"timed_out": True}, {"_shards": {"total": 2, "successful": 1}}])
def test_part_of_an_answer_is_an_error(server, lack):
    server.script = [page(**lack)]
    with pytest.raises(StorageError, match="would be partial"):
        RestClient(server.url).search("c", {})


def test_a_batch_with_a_rejected_item_is_sent_again(server):
    rejected = {"index": {"status": 429, "error": {"type": "rejected", "reason": "busy"}}}
    items = [{"delete": {"status": 404}}, rejected]
    server.script = [(200, {"errors": True, "items": items}), (200, {"errors": False, "items": []})]
    assert list(RestClient(server.url).bulk("c/_bulk", [b"{}\n"])) == [1]
    assert len(server.seen) == 2


def test_a_scroll_never_skips_a_page(server):
    server.script = [page("ab", 4), (503, {"error": {"type": "busy"}}), page(total=4)]
    with pytest.raises(StorageError, match="HTTP 503: busy"):
        list(read_documents(server.url, "c"))
    server.script = [page("ab", 4), page(total=4)]
    with pytest.raises(StorageError, match="left out 2 documents"):
        list(read_documents(server.url, "c"))


@pytest.mark.parametrize("answer", ["<html>", {"hello": 1}, [1]])
def test_a_server_that_is_not_opensearch_gets_a_clear_error(server, answer):
    server.script = [(200, answer)]
    with pytest.raises(StorageError, match="not as OpenSearch does"):
        RestClient(server.url).search("c", {})


@pytest.mark.parametrize("status", [401, 403, 500])
def test_credentials_are_sent_and_never_shown(server, monkeypatch, status):
    monkeypatch.setenv("HDILR_OPENSEARCH_USER", "ann")
    monkeypatch.setenv("HDILR_OPENSEARCH_PASSWORD", "s3cret")
    pair = base64.b64encode(b"ann:s3cret").decode()
    server.script = [(status, {"error": {"type": "echo", "reason": f"{pair}, or s3cret"}})]
    with pytest.raises(StorageError, match=f"HTTP {status}") as refusal:
        RestClient(server.url).search("c", {})
    assert set(server.seen) == {f"Basic {pair}"}
    assert "s3cret" not in str(refusal.value) and pair not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--opensearch", "URL"], "--opensearch and --collection go together"),
        (["--collection", "c"], "--collection goes with"),
        (["--opensearch", "URL", "--solr", "URL"], "only one of --solr and --opensearch"),
    ],
)
def test_a_command_takes_one_engine_and_its_collection(server, hdilr, options, message):
    code, _, err = hdilr("query", "parcel", *(o.replace("URL", server.url) for o in options))
    assert code and message in err and not server.seen
