"""What a real cluster cannot be made to do on cue, a scripted server does here."""

import base64
import socket

import pytest

from retriever import Retriever, StorageError, UsageError
from retriever.commands.app import main
from retriever.engines.remote import http_client
from retriever.engines.solr.client import Client
from retriever.engines.solr.cluster import LocalCluster
from retriever.integrations.solr import SolrRetriever, publish
from tests.retriever.backends.scripted import scripted_server

USER, PASSWORD, TOKEN = "HDILR_SOLR_USER", "HDILR_SOLR_PASSWORD", "HDILR_SOLR_TOKEN"
FINE = 200, {"response": {"numFound": 0, "docs": []}}
BUSY = 503, {"error": {"msg": "busy"}}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    for name in (USER, PASSWORD, TOKEN):
        monkeypatch.delenv(name, raising=False)
    taken = []
    monkeypatch.setattr(http_client, "sleep", taken.append)
    return taken


@pytest.fixture
def server():
    with scripted_server("/solr", FINE) as served:
        yield served


@pytest.fixture
def dead():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/solr"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solr") / "index"
    Retriever.build(["reset your password", "track a parcel"], folder, method="bm25").close()
    return folder


def test_a_write_outlasts_a_passing_failure(server):
    server.script = [BUSY, BUSY, FINE]
    Client(server.url).update("c", b"[]")
    assert len(server.seen) == 3


def test_retries_are_bounded(server, pauses):
    server.script = [BUSY]
    with pytest.raises(StorageError, match="HTTP 503: busy"):
        Client(server.url).update("c", b"[]")
    assert len(server.seen) == 7
    assert pauses == [0.5, 1, 2, 4, 8, 16]


@pytest.mark.parametrize("status", [302, 400, 401, 403, 404, 413])
def test_a_refusal_or_a_redirect_is_final(server, status):
    server.script = [(status, "<html>"), FINE]
    with pytest.raises(StorageError, match=f"HTTP {status}"):
        Client(server.url).update("c", b"[]")
    assert len(server.seen) == 1


def test_creating_a_collection_is_not_repeated(server):
    server.script = [BUSY, FINE]
    with pytest.raises(StorageError, match="busy"):
        Client(server.url).administer("collections", "CREATE")


def running(version):
    return 200, {"responseHeader": {}, "lucene": {"solr-spec-version": version}}


@pytest.mark.parametrize("version", ["8.11.2", "9.8.1"])
def test_an_old_server_is_refused_before_anything_is_sent(server, index, version):
    server.script = [running(version), FINE]
    with pytest.raises(StorageError, match=f"needs Solr 9.9 or later, and .* runs {version}"):
        publish(Retriever.open(index), server.url, "c")
    assert len(server.seen) == 1


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("system", [running("9.10.0"), running("10.0.0-SNAPSHOT"), (403, "no")])
def test_a_failed_create_shows_its_cause(server, index, system, status):
    cause = "Error CREATEing SolrCore: " + "at some.Class " * 60 + "Caused by: no such similarity"
    failed = {
        "responseHeader": {},
        "failure": {"127.0.0.1:8983_solr": cause},
        "error": {"msg": "Underlying core creation failed while creating collection"},
    }
    server.script = [system, FINE, FINE, FINE, (status, failed), FINE]
    with pytest.raises(StorageError, match=r"Error CREATEing .* Caused by: no such similarity$"):
        publish(Retriever.open(index), server.url, "c")


def test_the_next_node_answers_for_a_dead_one_at_once(server, dead, pauses):
    assert Client(f"{dead},{server.url}").read("c/select", {}) == FINE[1]
    assert not any(pauses)


def test_a_dead_node_is_named(dead):
    with pytest.raises(StorageError, match=f"cannot reach Solr at {dead}: Connection refused"):
        Client(dead).read("c/select", {})


def test_an_answer_marked_partial_is_refused(server):
    server.script = [(200, FINE[1] | {"responseHeader": {"partialResults": True}})]
    with pytest.raises(StorageError, match="only part of the answer"):
        Client(server.url).read("c/select", {})


@pytest.mark.parametrize("answer", ["<html>", {"hello": 1}, [1]])
def test_a_server_that_is_not_solr_gets_a_clear_error(server, index, answer):
    server.script = [(200, answer)]
    with pytest.raises(StorageError, match="not as Solr does"):
        SolrRetriever(server.url, "c", index)
    with pytest.raises(StorageError, match="not as Solr does"):
        publish(Retriever.open(index), server.url, "c")


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize("basic", [True, False])
def test_credentials_are_sent_and_never_shown(server, index, monkeypatch, capsys, basic, status):
    if basic:
        monkeypatch.setenv(USER, "ann")
        monkeypatch.setenv(PASSWORD, "s3crét")
        header = "Basic " + base64.b64encode("ann:s3crét".encode()).decode()
    else:
        monkeypatch.setenv(TOKEN, "s3cr.token")
        header = "Bearer s3cr.token"
    server.script = [(status, {"error": {"msg": f"you sent {header}" + basic * ", or s3crét"}})]
    with pytest.raises(SystemExit) as ended:
        main(["publish", "solr", server.url, "--collection", "c", "--index", str(index)])
    shown = "".join(capsys.readouterr())
    assert ended.value.code == 1 and f"HTTP {status}" in shown
    assert set(server.seen) == {header}
    assert "s3cr" not in shown and header.split()[1] not in shown


def test_a_password_in_the_url_is_refused_and_not_repeated(server):
    with pytest.raises(UsageError, match=PASSWORD) as refusal:
        Client(server.url.replace("//", "//ann:s3c,ret@"))
    assert "s3c" not in str(refusal.value)


@pytest.mark.parametrize("url", ["", "localhost:8983", "ftp://x", "http://", "http://x:port"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(UsageError, match="must look like"):
        Client(url)


@pytest.mark.parametrize("name", ["", "a/b", "../admin", "a,b", "a b", "a?x=1", "x" * 101])
def test_a_name_that_is_not_one_is_refused_before_any_request(server, index, name):
    with pytest.raises(UsageError, match="collection's name"):
        SolrRetriever(server.url, name, index)
    with pytest.raises(UsageError, match="collection's name"):
        publish(Retriever.open(index), server.url, name)
    assert not server.seen


def test_without_a_model_the_error_says_where_to_name_one(server, tmp_path):
    with pytest.raises(StorageError, match=r"no index or saved model .* --index"):
        SolrRetriever(server.url, "c", tmp_path / "absent")


def test_without_solr_the_cluster_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StorageError, match="conda-forge's apache-solr"):
        LocalCluster(20_000)
