"""An index in each stored format must open, whole, in every later version.

Each folder of `formats/` was written once, by `python -m tests.indexer.store.test_formats N`
in the first version with format N, and is never written again.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from indexer.store.manifest import FORMAT
from retriever import Retriever, SavedModel

FORMATS = Path(__file__).with_name("formats")
QUERIES = ("money back", "parcel late", "gift card", "screen flickers")


def answers(index):
    found = {query: index.search(query, 5) for query in QUERIES}
    found["filtered"] = index.search("card", where={"year": {">=": 2020}})
    return {query: [[hit.id, hit.score] for hit in hits] for query, hits in found.items()}


@pytest.mark.parametrize("kind", ["auto", "hdilr"])
@pytest.mark.parametrize("version", range(1, FORMAT))
def test_a_stored_index_opens_whole_and_takes_changes(version, kind, tmp_path):
    stored = FORMATS / str(version)
    expected = json.loads((stored / f"{kind}.json").read_text())
    with Retriever.open(shutil.copytree(stored / kind, tmp_path / "index")) as index:
        assert index.check() == []
        del expected["info"]["passages"]
        assert {key: index.info()[key] for key in expected["info"]} == expected["info"]
        assert index.feedback() == {"parcel late": {"shipping/express.md": 1}}
        for query, hits in answers(index).items():
            assert expected["answers"][query][0][0] in [id for id, _ in hits], query
        index.add([{"id": "newer", "text": "zeppelin rides"}])
        index.learn()
        assert index.search("zeppelin")[0].id == "newer"


@pytest.mark.parametrize("version", range(1, FORMAT))
def test_a_saved_model_loads(version):
    model = SavedModel.load(FORMATS / str(version) / "saved.model")
    assert model.rerank("refund", ["a late parcel", "refunds"])[0].id == "refunds"


def write(folder):
    """From records, so that no path of the writing machine is stored."""
    sample = Path(__file__).parents[3] / "corpora" / "sample"
    given = sample.with_name("sample-judgments")
    records = [
        {"id": d.id, "title": d.title, "text": d.text, **d.metadata}
        for d in Retriever.build(sample).documents()
    ]
    # Copies make enough passages to compress, and rewordings make the judgments worth keeping.
    records += [record | {"id": f"old/{record['id']}"} for record in records[::2]]
    queries, qrels = read_queries(given / "queries.jsonl"), read_qrels(given / "qrels.tsv")
    taught = {
        "queries": queries | {f"{id}+": f"{text} today" for id, text in queries.items()},
        "qrels": qrels | {f"{id}+": grades for id, grades in qrels.items()},
        "labels": "folder",
        "pairs": given / "pairs.csv",
        "clicks": given / "clicks.jsonl",
    }
    for kind, options in {"auto": {"split": 10, "compress": True, "rank": 6}, "hdilr": {}}.items():
        with Retriever.build(records, folder / kind, **options) as index:
            index.add_feedback("parcel late", "shipping/express.md", True)
            index.learn(method=kind, **taught)
            index.add([{"id": "gift", "text": "Gift cards never expire.", "year": 2026}])
            index.remove("billing/vat.md")
            info = {
                key: index.info()[key]
                for key in ("documents", "passages", "supervision", "factors")
            }
            expected = {"info": info, "answers": answers(index)}
            (folder / f"{kind}.json").write_text(json.dumps(expected) + "\n")
            if kind == "auto":
                index.save_model(folder / "saved.model")
        (folder / kind / "writer.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    write(FORMATS / sys.argv[1])
