"""Rankings that the first release gave, for every method, and the indexes that it stored.

`python tests/retriever/test_golden.py` wrote `golden/` once, with that release on the path.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import pytest

from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever
from retriever.engines.solr.schema import Schema

GOLDEN = Path(__file__).with_name("golden")
SAMPLE = Path(__file__).parents[2] / "corpora" / "sample"
CASES = ("bm25", "tfidf", "lsa", "hdilr", "hdlr", "auto", "auto-labels", "auto-judged")
QUERIES = (
    "money back",
    "my parcel is late",
    "gift card",
    "the screen flickers when the battery is low",
    "I forgot my password and the recovery codes, and now my account is locked",
    "zeppelin refund",
)


def judgments():
    """Rewordings make the sample's judgments worth keeping."""
    folder = SAMPLE.with_name("sample-judgments")
    queries, qrels = read_queries(folder / "queries.jsonl"), read_qrels(folder / "qrels.tsv")
    return {
        "queries": queries | {f"{id}+": f"{text} today" for id, text in queries.items()},
        "qrels": qrels | {f"{id}+": grades for id, grades in qrels.items()},
    }


def build(case, path):
    """From records, so that no path of the writing machine is stored."""
    records = [
        {"id": d.id, "title": d.title, "text": d.text, **d.metadata}
        for d in Retriever.build(SAMPLE, method="bm25").documents()
    ]
    # Halves of each text make the classes large enough to learn from.
    records += [
        record | {"id": f"{half}/{record['id']}", "title": "", "text": " ".join(words[half::2])}
        for record in records
        for words in [record["text"].split()]
        for half in range(2)
    ]
    options = {"method": case.partition("-")[0]}
    if case in ("hdilr", "hdlr", "auto-labels"):
        options["labels"] = "folder"
    if case == "auto-judged":
        options |= judgments()
    return Retriever.build(records, path, **options)


def rankings(index):
    def scored(hits):
        return [[hit.id, round(hit.score, 5)] for hit in hits]

    found = {query: scored(index.search(query, 6)) for query in QUERIES}
    found["judged"] = scored(index.search(judgments()["queries"]["q1"], 6))
    found["filtered"] = scored(index.search("card", 6, where={"folder": "billing"}))
    found["similar"] = scored(index.similar("billing/refunds.md", 6))
    candidates = ["billing/refunds.md", "shipping/returns.md", "Refunds for a late parcel"]
    found["reranked"] = scored(index.rerank("refund late parcel", candidates))
    return found


def change(index):
    """Enough additions for segments to merge."""
    for number in range(30):
        index.add([{"id": f"gift{number}", "title": "Gift cards", "text": "money " * number}])
    index.remove(["billing/vat.md", "gift3"])


def unpacked(case, folder):
    with tarfile.open(GOLDEN / "indexes.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / case


def assert_golden(index, case, moment):
    expected = json.loads((GOLDEN / "rankings.json").read_text())[case][moment]
    assert rankings(index) == {
        query: [[id, pytest.approx(score, abs=2e-4)] for id, score in hits]
        for query, hits in expected.items()
    }


@pytest.mark.parametrize("case", CASES)
def test_an_index_of_the_first_release_ranks_as_it_did_also_after_changes(case, tmp_path):
    with Retriever.open(unpacked(case, tmp_path)) as index:
        assert_golden(index, case, "built")
        change(index)
        assert_golden(index, case, "changed")
        assert index.info()["format"] == 1
        assert index.check() == []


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


def write():
    recorded = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        tarfile.open(GOLDEN / "indexes.tar.xz", "w:xz") as archive,
    ):
        for case in CASES:
            with build(case, Path(scratch, case)) as index:
                assert all(outcome["used"] for outcome in index.info()["learning"].values()), case
                recorded[case] = {"built": rankings(index)}
            archive.add(Path(scratch, case), case)
            change(index)
            recorded[case]["changed"] = rankings(index)
    (GOLDEN / "rankings.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    write()
