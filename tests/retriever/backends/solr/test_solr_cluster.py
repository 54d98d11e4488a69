"""Against two real Solr nodes, with the local index as the oracle.

These tests share one cluster, which is why they share one file.
"""

import shutil
from functools import partial

import numpy as np
import pytest

from retriever import Document, InputError, Retriever, StorageError, UsageError
from retriever.engines.solr.client import Client
from retriever.engines.solr.cluster import NO_SOLR, LocalCluster
from retriever.integrations.solr import SolrRetriever, publish
from tests.retriever.backends.conformance import (
    QUERIES,
    assert_same,
)
from tests.retriever.backends.engine_conformance import (
    Engine,
    EngineConformance,
    serving,
    while_publishing,
)
from tests.retriever.backends.servers import free_port

pytestmark = pytest.mark.skipif(not shutil.which("solr"), reason=NO_SOLR)


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        # These nodes do not live long enough to repay Java's optimising compiler.
        patch.setenv("GC_TUNE", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
        with LocalCluster(free_port([0, 1, 1000])) as running:
            yield running


@pytest.fixture(scope="module")
def engine(cluster):
    url = cluster.urls[0]
    return Engine(
        "solr",
        url,
        "http://127.0.0.1:8983/solr",
        lambda local, name: publish(local, url, name, shards=2, replicas=1 + (name == "taught")),
        partial(SolrRetriever, url),
        partial(versions, cluster),
    )


@pytest.fixture(scope="module")
def serve(engine, tmp_path_factory):
    return serving(engine, tmp_path_factory)


def test_what_a_catalogue_cannot_have_in_solr_is_refused_by_name(serve):
    local = Retriever.build(["red shoe", "blue shoe"], method="bm25")
    served = serve(local, "catalogue")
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


class TestSolr(EngineConformance):
    def test_a_search_takes_no_more_requests_than_its_steps(self, taught, monkeypatch):
        """Terms, feedback, and the sums, which bring the documents. Verdicts may bring others."""
        paths, read = [], Client.read
        monkeypatch.setattr(Client, "read", lambda *call: paths.append(call[1]) or read(*call))
        steps = ["taught/select"] * 3
        assert taught[1].search("late parcel") and paths == steps
        paths.clear()
        assert taught[1].search("reset password") and len(paths) <= len(steps) + 3

    @pytest.mark.parametrize("method", ["auto", "hdilr", "hdlr"])
    def test_on_scifact_it_keeps_the_local_top_ten(self, data, serve, method):
        self.assert_keeps_the_top_ten_on_scifact(data, serve, method, is_taught=True)


def test_the_widest_factors_fit(cluster, serve):
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(3000)]
    texts = [" ".join(rng.choice(words, 12)) for _ in range(1100)]
    local = Retriever.build(texts, method="lsa", rank=1030)
    assert local.info()["factors"]["lsa"] > 1024  # which was once Solr's limit
    assert_same(serve(local, "wide").search(texts[0], 1), local.search(texts[0], 1))


def test_an_id_that_is_too_long_is_refused_and_nothing_is_added(taught):
    with pytest.raises(InputError, match="longer than Solr's 32,766 bytes"):
        taught[1].add([Document("x", "one"), Document("y" * 40_000, "two")])
    assert taught[1].get("x") is None


def test_a_version_that_lacks_passages_is_not_served(cluster):
    def lose_the_documents():
        Client(cluster.urls[0]).update(versions(cluster, "short")[0], b'{"delete":{"query":"*:*"}}')

    with while_publishing(lose_the_documents), pytest.raises(StorageError, match="0 passages of"):
        publish(Retriever.build(["parcel"], method="bm25"), cluster.urls[0], "short")
    assert not versions(cluster, "short")


def test_a_name_that_hdilr_did_not_make_is_refused(cluster, taught):
    url, (real,) = cluster.urls[0], versions(cluster, "taught")
    Client(url).administer("collections", "CREATEALIAS", name="theirs", collections=real)
    for name in ("theirs", real):
        with pytest.raises(UsageError, match="hdilr did not make"):
            publish(taught[0], url, name)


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
