"""Against two real OpenSearch nodes, with the local index as the oracle.

These tests share one cluster, which is why they share one file.
"""

import re
import shutil
from functools import partial

import numpy as np
import pytest

from corpora.records import Impression
from retriever import Document, InputError, Retriever, SavedModel, StorageError, UsageError
from retriever.engines.opensearch import scrolling
from retriever.engines.opensearch.rest_client import RestClient
from retriever.integrations import opensearch
from retriever.integrations.opensearch import OpenSearchRetriever, publish
from tests.retriever.backends.conformance import QUERIES, SAMPLE, assert_same
from tests.retriever.backends.engine_conformance import (
    Engine,
    EngineConformance,
    serving,
    while_publishing,
)
from tests.retriever.backends.servers import NO_OPENSEARCH, OpenSearch

pytestmark = pytest.mark.skipif(not shutil.which("opensearch"), reason=NO_OPENSEARCH)

SHOWN = "billing/vat.md", "billing/refunds.md"


@pytest.fixture(scope="module")
def cluster():
    # These nodes do not live long enough to repay Java's optimising compiler.
    with OpenSearch(java_options="-XX:TieredStopAtLevel=1") as running:
        yield running


@pytest.fixture(scope="module")
def engine(cluster):
    url = cluster.urls[0]
    return Engine(
        "opensearch",
        url,
        "http://localhost:9200",
        lambda local, name: publish(local, url, name, shards=2, replicas=1 + (name == "taught")),
        partial(OpenSearchRetriever, url),
        lambda alias: sorted(cluster.call("GET", f"{alias}_hdilr_*/_alias")),
    )


@pytest.fixture(scope="module")
def serve(engine, tmp_path_factory):
    return serving(engine, tmp_path_factory)


@pytest.fixture(scope="module", autouse=True)
def existing(cluster):
    """Somebody's own index and click log, which the manual's example reads too."""
    cluster.call("PUT", "articles", {"settings": {"number_of_shards": 2, "number_of_replicas": 0}})
    for document in Retriever.build(SAMPLE, method="bm25").documents():
        source = {"title": document.title, "body": document.text, **document.metadata}
        cluster.call("PUT", f"articles/_doc/{document.id.replace('/', '%2F')}", source)
    search = {"query_id": "1", "user_query": "money back", "query_response_hit_ids": SHOWN}
    cluster.call("POST", "ubi_queries/_doc", search)
    click = {"action_name": "click", "event_attributes": {"object": {"object_id": SHOWN[1]}}}
    cluster.call("POST", "ubi_events/_doc", click | {"query_id": "1"})
    cluster.call("POST", "_refresh")
    cluster.call("PUT", "articles,ubi_*/_settings", {"index.blocks.write": True})


class TestOpenSearch(EngineConformance):
    def test_a_search_takes_no_more_requests_than_its_steps(self, taught, monkeypatch):
        """Terms, feedback, and the sums, which bring the documents."""
        sent, search = [], RestClient.search
        monkeypatch.setattr(RestClient, "search", lambda *call: sent.append(call) or search(*call))
        assert taught[1].search("late parcel")
        assert len(sent) == 3


def test_a_search_scores_only_the_nearest_lists_whatever_is_published_or_added(
    engine, serve, no_refits, monkeypatch
):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(60, 16))
    vectors = centres[np.arange(6000) % 60] + rng.normal(size=(6000, 16)) / 4
    records = [
        {"id": str(n), "text": f"w{n % 7} box", "is_far": bool(vector @ centres[0] < 0.5)}
        for n, vector in enumerate(vectors)
    ]
    local = Retriever.build(records, vectors=vectors, rank=1)
    served, sent, search = serve(local, "listed"), [], RestClient.search
    monkeypatch.setattr(RestClient, "search", lambda *call: sent.append(call) or search(*call))

    def assert_exact(vector, **options):
        expected = local.search("zebra", vector=vector, exact=True, **options)
        assert_same(served.search("zebra", vector=vector, **options), expected)

    assert_exact(centres[0])
    assert 0 < len(re.findall(r"'list\d+'", str(sent))) < 110  # of 600
    assert_exact(centres[0], where={"is_far": True})
    local.remove([str(n) for n in range(1000)])
    engine.publish(local, "listed")  # with the same model, and other lists
    assert_exact(centres[1])
    served.add([{"id": "new", "text": "box"}], vectors=-centres[:1])
    assert served.search("zebra", vector=-centres[0])[0].id == "new"
    assert served.info()["passages"] == 5001
    crowd = -centres[0] + rng.normal(size=(3000, 16)) / 4  # far more than their lists held
    crowd[-1] = vector = -centres[0] + centres[1] / 8
    served.add([{"id": f"n{n}", "text": "box"} for n in range(3000)], vectors=crowd)
    assert served.search("zebra", vector=vector)[0].id == "n2999"


def test_a_name_that_is_taken_or_not_allowed_is_refused(cluster):
    local = Retriever.build(["parcel"], method="bm25")
    cluster.call("PUT", "articles/_alias/theirs")
    for name in ("articles", "theirs"):
        with pytest.raises(UsageError, match="hdilr did not make"):
            publish(local, cluster.urls[0], name)
    for name in ("Help", "_all"):
        with pytest.raises(UsageError, match="no capitals"):
            publish(local, cluster.urls[0], name)


def test_a_version_that_lacks_passages_is_not_served(cluster, engine):
    def lose_the_documents():
        cluster.call("POST", "short_hdilr_*/_refresh")
        cluster.call("POST", "short_hdilr_*/_delete_by_query", {"query": {"match_all": {}}})

    with while_publishing(lose_the_documents), pytest.raises(StorageError, match="0 passages of"):
        engine.publish(Retriever.build(["parcel"], method="bm25"), "short")
    assert not engine.versions("short")


def test_a_write_that_is_refused_is_an_error(cluster, serve):
    served = serve(Retriever.build(["parcel"], method="bm25"), "refusing")
    with pytest.raises(InputError, match="longer than OpenSearch's 32,766 bytes"):
        served.add([Document("y" * 40_000, "two")])
    cluster.call("PUT", "refusing/_settings", {"index.blocks.write": True})
    with pytest.raises(StorageError, match="cluster_block_exception"):
        served.add([Document("x", "one")])


def test_an_existing_index_teaches_a_model_that_reorders_its_hits(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(scrolling, "_AT_ONCE", 10)
    url = cluster.urls[0]
    clicks = opensearch.read_clicks(url)
    assert clicks == [Impression("money back", SHOWN, SHOWN[1:])]
    local = Retriever.build(opensearch.read_documents(url, "articles"), clicks=clicks)
    assert sorted(local.ids()) == sorted(Retriever.build(SAMPLE, method="bm25").ids())
    local.save_model(tmp_path / "model")
    model = SavedModel.load(tmp_path / "model")
    hits = cluster.call("POST", "articles/_search", {"size": 50})["hits"]["hits"]
    ordered = opensearch.rerank(model, "reset password", hits)
    assert ordered[0]["_id"] == "accounts/reset-password.md"
    assert sorted(map(id, ordered)) == sorted(map(id, hits))
    with pytest.raises(UsageError, match="its _source"):
        opensearch.rerank(model, "parcel", [{"_id": "1"}])


def test_an_existing_index_may_nest_its_fields_and_leave_some_out(cluster, caplog):
    url = cluster.urls[0]
    books = [{"name": "Hats"}, {"name": "Boots", "info": {"blurb": "a red shoe"}}, {"year": 1}]
    for number, book in enumerate(books):
        cluster.call("PUT", f"books/_doc/{number}?refresh=true", book)
    records = opensearch.read_documents(url, "books", ["name", "info.blurb"])
    local = Retriever.build(records, title_field="name", text_field="info.blurb")
    assert [local.get(id).text for id in "012"] == ["", "a red shoe", ""]
    hits = cluster.call("POST", "books/_search", {"sort": "_doc"})["hits"]["hits"]
    assert [hit["_id"] for hit in opensearch.rerank(local, "shoe", hits)] == ["1", "0", "2"]
    assert "None of the hits" not in caplog.text
    opensearch.rerank(local, "shoe", [hit | {"_source": {}} for hit in hits])
    assert "None of the hits has a title or a text" in caplog.text
    with pytest.raises(InputError, match="no document of 'books' has the field 'nope'"):
        list(opensearch.read_documents(url, "books", ["name", "nope"]))


def test_reading_takes_some_fields_of_some_documents_and_leaves_no_scroll_open(cluster):
    url, query = cluster.urls[0], {"ids": {"values": SHOWN}}
    records = opensearch.read_documents(url, "articles", ["folder"], query)
    assert sorted(records, key=str) == [{"_id": id, "folder": "billing"} for id in sorted(SHOWN)]
    nodes = cluster.call("GET", "_nodes/stats/indices/search")["nodes"].values()
    assert not any(node["indices"]["search"]["scroll_current"] for node in nodes)
    with pytest.raises(InputError, match="no index 'absent'"):
        list(opensearch.read_documents(url, "absent"))


def test_a_killed_node_changes_nothing_with_replicas_and_is_an_error_without(
    cluster, serve, taught, articles, tmp_path
):
    """Last in the file, so that no time goes on starting the node again."""
    taught[0].save_model(tmp_path / "model")
    copied = OpenSearchRetriever(",".join(reversed(cluster.urls)), "taught", tmp_path / "model")
    single = serve(Retriever.build(articles), "single")
    shards = cluster.call("GET", "_cat/shards/single,articles?format=json")
    assert len({(shard["index"], shard["node"]) for shard in shards}) == 4
    before = copied.search_many(QUERIES.values())
    cluster.kill(1)
    assert copied.search_many(QUERIES.values()) == before
    for use in (
        lambda: single.search("parcel"),
        lambda: single.get(articles[0].id),
        lambda: single.add(articles),
        lambda: list(opensearch.read_documents(cluster.urls[0], "articles")),
        single.info,
    ):
        with pytest.raises(StorageError, match="a shard has no live copy"):
            use()
