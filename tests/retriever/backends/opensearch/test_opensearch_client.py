"""What a real cluster cannot be made to do on cue, a scripted server does here."""

import base64
import shutil
import ssl
import subprocess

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
    for name in ("USER", "PASSWORD", "TOKEN", "API_KEY", "CA_FILE"):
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


def test_a_scroll_that_is_turned_away_asks_again(server):
    server.script = [page("ab", 4), (429, "Too Many Requests"), page("cd", 4), page(total=4)]
    assert [record["_id"] for record in read_documents(server.url, "c")] == list("abcd")


@pytest.mark.parametrize(
    "answer, cause",
    [
        ((413, {"Message": "Request size exceeded 10485760 bytes"}), "larger than.*10485760"),
        ((429, "429 Too Many Requests /c/_bulk"), "too many requests; try again"),
    ],
)
def test_a_gateways_refusal_names_its_cause(server, answer, cause):
    server.script = [answer]
    with pytest.raises(StorageError, match=cause):
        RestClient(server.url).search("c", {})


def test_an_api_key_is_sent_and_never_shown(server, monkeypatch):
    monkeypatch.setenv("HDILR_OPENSEARCH_API_KEY", "a2V5")
    server.script = [(400, {"error": {"type": "bad", "reason": "a2V5"}})]
    with pytest.raises(StorageError, match=r"bad: \*\*\*"):
        RestClient(server.url).search("c", {})
    assert server.seen == ["ApiKey a2V5"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl to make a certificate")
def test_a_private_certificate_is_trusted_once_it_is_named(server, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    command = [*making.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http:", "https:")
    with pytest.raises(StorageError, match="HDILR_OPENSEARCH_CA_FILE"):
        RestClient(url).search("c", {})
    monkeypatch.setenv("HDILR_OPENSEARCH_CA_FILE", str(certificate))
    assert RestClient(url).search("c", {})["hits"] == []
