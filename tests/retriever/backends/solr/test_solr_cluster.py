"""Against two real Solr nodes, with the local index as the oracle.

These tests share one cluster, which is why they share one file.
"""

import doctest
import json
import logging
import random
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from corpora.judgments import read_qrels
from corpora.notes import progress
from corpora.queries import read_queries
from retriever import Document, InputError, Retriever, StorageError, UsageError
from retriever.backends.remote import http_client, updates
from retriever.backends.solr.client import Client
from retriever.backends.solr.cluster import NO_SOLR, LocalCluster
from retriever.commands.app import main
from retriever.evaluation import evaluate
from retriever.integrations.solr import SolrRetriever, publish
from tests.retriever.backends.conformance import (
    QUERIES,
    SAMPLE,
    TEACHING,
    Conformance,
    assert_same,
    assert_same_answers,
    long_document,
)
from tests.retriever.encoders.test_own_vectors import DOCUMENTS, another, embed

pytestmark = pytest.mark.skipif(not shutil.which("solr"), reason=NO_SOLR)


def free_port():
    """Below the range that the system gives to clients, with the two others that Solr takes."""
    for port in random.sample(range(20_000, 30_000), 100):
        with suppress(OSError), ExitStack() as held:
            for offset in (0, 1, 1000):
                held.enter_context(socket.create_server(("127.0.0.1", port + offset)))
            return port
    raise AssertionError("no free port")


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        # These nodes do not live long enough to repay Java's optimising compiler.
        patch.setenv("GC_TUNE", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
        with LocalCluster(free_port()) as running:
            yield running


@pytest.fixture(scope="module")
def serve(cluster, tmp_path_factory):
    """Publish on two shards, and open the collection with nothing but the saved model."""

    def serve(local, name):
        publish(local, cluster.urls[0], name, shards=2, replicas=2 if name == "taught" else 1)
        local.save_model(model := tmp_path_factory.mktemp("solr") / "model")
        return SolrRetriever(cluster.urls[0], name, model)

    return serve


def test_what_a_catalogue_cannot_have_in_solr_is_refused_by_name(serve, caplog):
    local = Retriever.build(["red shoe", "blue shoe"], method="bm25")
    local.pin("shoe", "1")
    served = serve(local, "catalogue")
    assert "Pinned and hidden documents are not published" in caplog.text
    for name, value in (("sort", "price"), ("facets", "brand"), ("count", True)):
        with pytest.raises(UsageError, match=f"--{name} needs a local index"):
            served.search("shoe", **{name: value})
    with pytest.raises(UsageError, match="no text"):
        served.search("", where={"brand": "a"})
    with pytest.raises(UsageError, match="suggest"):
        served.suggest("sh")


def versions(cluster, alias):
    names = Client(cluster.urls[0]).get("admin/collections", action="LIST")["collections"]
    return sorted(name for name in names if name.startswith(f"{alias}_"))


@contextmanager
def while_publishing(action):
    """Act when a batch has been sent."""
    handler, level = logging.Handler(), progress.level
    handler.emit = lambda record: record.msg.startswith("Publishing") and action()
    progress.addHandler(handler)
    progress.setLevel(logging.INFO)
    try:
        yield
    finally:
        progress.removeHandler(handler)
        progress.setLevel(level)


class TestSolr(Conformance):
    def test_a_search_takes_no_more_requests_than_its_steps(self, taught, monkeypatch):
        """Terms, feedback, the sums, and the documents."""
        paths, read = [], Client.read
        monkeypatch.setattr(Client, "read", lambda *call: paths.append(call[1]) or read(*call))
        for text in ("late parcel", "reset password"):
            paths.clear()
            assert taught[1].search(text)
            assert paths == ["taught/select"] * 3 + ["taught/get"]


def test_the_users_encoder_and_vectors_serve_in_solr(cluster, tmp_path):
    local = Retriever.build(DOCUMENTS, tmp_path / "index", encoder=embed)
    publish(local, cluster.urls[0], "encoded")
    where = (cluster.urls[0], "encoded", tmp_path / "index")
    solr, without = SolrRetriever(*where, encoder=embed), SolrRetriever(*where)
    assert_same(solr.search("puppy", 1), local.search("puppy", 1))
    assert without.search("puppy", vector=embed(["puppy"]))[0].id == "dog"
    new = [{"id": "one", "text": "first"}, {"id": "two", "text": "second"}]
    with pytest.raises(InputError, match="number of vectors"):
        without.add(new, vectors=embed(["storm"]))
    assert without.add(new, vectors=embed(["storm", "desert"])).added == 2
    assert solr.search("desert")[0].id == "two"
    with pytest.raises(InputError, match="another vector"):
        SolrRetriever(*where, encoder=another)


def test_the_widest_factors_fit(cluster, serve):
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(3000)]
    texts = [" ".join(rng.choice(words, 12)) for _ in range(1100)]
    local = Retriever.build(texts, method="lsa", rank=1030)
    assert local.info()["factors"]["lsa"] > 1024  # which was once Solr's limit
    assert_same(serve(local, "wide").search(texts[0], 1), local.search(texts[0], 1))


def test_what_solr_cannot_do_is_refused(taught):
    _, solr = taught
    for option in ("exact", "explain"):
        with pytest.raises(UsageError, match=f"--{option} needs a local index"):
            solr.search("parcel", **{option: True})
    assert solr.search("parcel", 10_000)
    with pytest.raises(UsageError, match="from 1 to 10,000"):
        solr.search("parcel", 10_001)
    days = (np.datetime64("2022-01-01") + np.arange(1000)).astype(str).tolist()
    assert solr.search("parcel", where={"date": days[1:]})
    with pytest.raises(UsageError, match="give a range"):
        solr.search("parcel", where={"date": days})


def test_replacing_a_split_document_leaves_none_of_its_old_passages(serve, articles):
    local = Retriever.build([*articles, long := long_document()], split=12)
    solr = serve(local, "replaced")
    before, held = solr.info()["passages"], len(local.search("parcel", 10_000))
    assert held > 150
    assert solr.add([{"id": "long", "text": "A short parcel note."}]) == (0, 1, 0)
    assert [hit.text for hit in solr.search("parcel", 500) if hit.id == "long"] == [
        "A short parcel note."
    ]
    solr.add([long])
    assert solr.info()["passages"] == before
    solr.remove("long")
    assert "long" not in {hit.id for hit in solr.search("parcel", 500)}


def test_streamed_documents_score_as_they_would_locally(serve, articles, monkeypatch, caplog):
    """`hdilr` uses no live statistics and no neighbours, so the two can be compared exactly."""
    monkeypatch.setattr(updates, "_BATCH_DOCUMENTS", 7)
    monkeypatch.setattr(http_client, "_BATCH_BYTES", 4000)
    local = Retriever.build(articles[::2], method="hdilr", labels="folder")
    solr = serve(local, "streamed")
    rest = [*articles[1::2], Document(articles[0].id, "A new text about a lost parcel.")]
    assert solr.add(iter(rest)) == (len(rest) - 1, 1, 0)
    assert solr.remove([articles[1].id, articles[2].id]).removed == 2
    local.add(rest)
    local.remove([articles[1].id, articles[2].id])
    assert_same_answers(solr, local)

    with pytest.raises(InputError, match="'absent'; nothing was removed"):
        solr.remove([articles[3].id, "absent"])
    with pytest.raises(InputError, match="used twice"):
        solr.add([Document("x", "one"), Document("x", "two")])
    with pytest.raises(InputError, match="has no id"):
        solr.add(["a bare text"])
    with pytest.raises(InputError, match="longer than Solr's 32,766 bytes"):
        solr.add([Document("x", "one"), Document("y" * 40_000, "two")])
    assert solr.info()["documents"] == len(articles) - 2 and solr.get("x") is None

    # The index now has segments and removed rows. The streamed documents outlive any publish.
    serve(local, "streamed")
    assert_same_answers(serve(local, "streamed"), local)
    assert caplog.text.count(f"holds {len(rest) - 1} documents that were added straight") == 2


def test_an_interrupted_publish_leaves_the_old_collection_serving(cluster, serve, tmp_path):
    url, old = cluster.urls[0], Retriever.build(["old parcel"], method="bm25")
    new = Retriever.build(["new parcel", "another"], tmp_path / "new", method="bm25")
    solr = serve(old, "site")
    (first,) = versions(cluster, "site")

    def interrupt():
        raise KeyboardInterrupt

    with while_publishing(interrupt), pytest.raises(KeyboardInterrupt):
        publish(new, url, "site")
    assert versions(cluster, "site") == [first]

    def lose_a_document():
        Client(url).update(versions(cluster, "site")[-1], b'{"delete":{"query":"*:*"}}')

    with (
        while_publishing(lose_a_document),
        pytest.raises(StorageError, match="0 passages of the 2"),
    ):
        publish(new, url, "site")

    killed = (
        "import os, sys; from corpora.notes import progress\n"
        "from retriever.commands.app import main\n"
        "progress.info = lambda text, *_: text.startswith('Publishing') and os._exit(9)\n"
        "main(sys.argv[1:])"
    )
    arguments = ["publish", "solr", url, "--collection", "site", "--index", tmp_path / "new"]
    ended = subprocess.run([sys.executable, "-c", killed, *arguments], cwd=SAMPLE.parent.parent)
    assert ended.returncode == 9 and len(versions(cluster, "site")) == 2
    assert [hit.text for hit in solr.search("parcel")] == ["old parcel"]

    # A whole publish clears what the killed one left, and keeps the collection that it replaces.
    last = publish(new, url, "site")
    assert versions(cluster, "site") == [first, last]
    assert SolrRetriever(url, "site", tmp_path / "new").search("parcel")[0].text == "new parcel"
    for use in (solr.search, solr.remove, lambda text: solr.add([Document("x", text)])):
        with pytest.raises(StorageError, match="not published with this model"):
            use("parcel")


def test_another_model_or_name_is_refused(cluster, taught, articles, tmp_path):
    url, other = cluster.urls[0], Retriever.build(articles, tmp_path / "other")
    with pytest.raises(StorageError, match="'taught' was not published with this model"):
        SolrRetriever(url, "taught", tmp_path / "other")
    with pytest.raises(StorageError, match="there is no collection 'absent'"):
        SolrRetriever(url, "absent", tmp_path / "other")
    (real,) = versions(cluster, "taught")
    Client(url).administer("collections", "CREATEALIAS", name="theirs", collections=real)
    for name in ("theirs", real):
        with pytest.raises(UsageError, match="hdilr did not make"):
            publish(other, url, name)


def test_the_commands_reach_solr(cluster, tmp_path, capsys, monkeypatch):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert not ended.value.code, err
        return out or err

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HDILR_INDEX", raising=False)
    shutil.copytree(SAMPLE, "docs")
    solr = "--solr", cluster.urls[1], "--collection", "docs"
    run("index", "docs")
    assert "Published 44 documents" in run("publish", "solr", *solr[1:], "--shards", 2)
    judged = "--queries", TEACHING["queries"], "--qrels", TEACHING["qrels"], "--json"
    means = json.loads(run("evaluate", *judged, *solr))
    assert means["auto"] == pytest.approx(json.loads(run("evaluate", *judged))["auto"], abs=0.002)

    Path("docs/shipping/drones.md").write_text("# Drones\n\nA drone drops the parcel.")
    assert "Added 1, replaced 0, removed 0; the collection holds 45" in run(
        "add", "docs/shipping/drones.md", *solr
    )
    assert "No hits" in run("query", "drone")
    run("export", "--model", "model")
    shutil.rmtree(".hdilr")
    solr += "--index", "model"
    hits = json.loads(run("query", "drone", "--where", "folder=shipping", "--json", *solr))
    assert hits[0]["id"] == "shipping/drones.md"
    assert "**parcel**" in run("query", "--like", "shipping/drones.md", *solr)
    assert run("batch", TEACHING["queries"], *solr).startswith("q1 Q0 billing/")
    assert "removed 1; the collection holds 44" in run("remove", "shipping/drones.md", *solr)


def test_the_manuals_example_runs(cluster, tmp_path, monkeypatch):
    page = (SAMPLE.parent.parent / "docs" / "solr.md").read_text("utf-8")
    example = page.split("```pycon\n")[1].split("```")[0]
    example = example.replace("http://127.0.0.1:8983/solr", cluster.urls[0])
    shutil.copytree(SAMPLE, tmp_path / "corpora" / "sample")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(example, {}, "solr.md", None, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried and not failed


@pytest.mark.parametrize("method", ["auto", "hdilr", "hdlr"])
def test_on_scifact_solr_keeps_the_local_top_ten(data, serve, method):
    folder = data / "scifact"
    queries = read_queries(folder / "queries.jsonl")
    qrels = read_qrels(folder / "qrels" / "test.tsv", queries)
    local = Retriever.build(
        folder / "corpus.jsonl.gz", method=method, queries=queries, qrels=folder / "qrels/train.tsv"
    )
    asked = {query: queries[query] for query in qrels}
    runs = {"local": local.run(asked, 10), "solr": serve(local, f"scifact-{method}").run(asked, 10)}
    shared = sum(len(runs["local"][q].keys() & runs["solr"][q].keys()) for q in asked)
    assert shared >= 0.98 * 10 * len(asked)
    means = evaluate(qrels=qrels, runs=runs, measures=["nDCG@10"]).means
    assert means["solr"]["nDCG@10"] >= means["local"]["nDCG@10"] - 0.005


def test_a_port_in_use_is_refused(cluster):
    port = int(cluster.urls[0].split(":")[2].removesuffix("/solr"))
    with pytest.raises(UsageError, match=f"port {port} is in use"), LocalCluster(port):
        pass


def test_a_stopped_node_changes_nothing_with_replicas_and_is_an_error_without(
    cluster, serve, taught, articles, tmp_path
):
    """Last in the file, so that no time goes on starting the node again."""
    local, _ = taught
    local.save_model(tmp_path / "model")
    copied = SolrRetriever(",".join(reversed(cluster.urls)), "taught", tmp_path / "model")
    single = serve(Retriever.build(articles), "single")
    before = copied.search_many(QUERIES.values())
    assert single.search("parcel")
    cluster.stop(1)
    assert copied.search_many(QUERIES.values()) == before
    with pytest.raises(StorageError, match="a shard has no live replica"):
        single.search("parcel")
    with pytest.raises(StorageError, match="a shard has no live replica"):
        [single.get(article.id) for article in articles]
