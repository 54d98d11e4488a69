"""An index of the first release, for every method, and the rankings that it gave then."""

import json
import tarfile
from pathlib import Path

import pytest

from corpora.supervision.queries import read_queries
from indexer.store.manifest import FORMAT
from retriever import Retriever
from retriever.engines.solr.schema import Schema

GOLDEN = Path(__file__).with_name("golden")
JUDGED = Path(__file__).parents[2] / "corpora" / "sample-judgments" / "queries.jsonl"
CASES = ("bm25", "tfidf", "lsa", "hdilr", "hdlr", "auto", "auto-labels", "auto-judged")
QUERIES = (
    "money back",
    "my parcel is late",
    "gift card",
    "the screen flickers when the battery is low",
    "I forgot my password and the recovery codes, and now my account is locked",
    "zeppelin refund",
)


def rankings(index):
    def scored(hits):
        return [[hit.id, round(hit.score, 5)] for hit in hits]

    found = {query: scored(index.search(query, 6)) for query in QUERIES}
    found["judged"] = scored(index.search(read_queries(JUDGED)["q1"], 6))
    found["filtered"] = scored(index.search("card", 6, where={"folder": "billing"}))
    found["similar"] = scored(index.similar("billing/refunds.md", 6))
    candidates = ["billing/refunds.md", "shipping/returns.md", "Refunds for a late parcel"]
    found["reranked"] = scored(index.rerank("refund late parcel", candidates))
    return found


def unpacked(case, folder):
    with tarfile.open(GOLDEN / "indexes.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / case


@pytest.mark.parametrize("case", CASES)
def test_a_migrated_index_still_finds_what_it_found(case, tmp_path):
    expected = json.loads((GOLDEN / "rankings.json").read_text())[case]["built"]
    with Retriever.open(unpacked(case, tmp_path)) as index:
        assert (index.info()["format"], index.check()) == (FORMAT, [])
        for query, hits in rankings(index).items():
            assert expected[query][0][0] in [id for id, _ in hits], query


@pytest.mark.parametrize(
    ("case", "fingerprint"),
    list(
        {
            "bm25": "37dac97a95134535",
            "hdilr": "3effc33f7287c9f0",
            "auto-labels": "6a74d5f2f297d1cf",
            "auto-judged": "681318d2726ee176",
        }.items()
    ),
)
def test_a_model_of_the_first_release_still_names_its_solr_collection(case, fingerprint, tmp_path):
    with Retriever.open(unpacked(case, tmp_path)) as index:
        assert Schema(index.model).fingerprint == fingerprint
