"""When a search gives nothing, the message names the true cause."""

from dataclasses import replace

import pytest

from indexer.model.presets import PRESETS
from retriever import Retriever, StorageError

pytestmark = pytest.mark.usefixtures("no_refits")

RECORDS = [
    {"id": "a", "text": "red apple", "kind": "fruit"},
    {"id": "b", "text": "red car", "kind": "toy"},
    {"id": "c", "text": "plumber", "kind": "trade"},
]


def test_an_empty_filter_is_not_blamed():
    note = Retriever.build(RECORDS).search("+apple +car", syntax=True, where={}).note
    assert note.startswith("No document meets all the conditions")


@pytest.mark.parametrize("where", [None, {}, {"kind": "toy"}])
def test_a_word_that_is_new_to_lsa_asks_for_learn_under_any_filter(where):
    index = Retriever.build(RECORDS, method="lsa")
    index.add([{"id": "d", "text": "narwhal", "kind": "toy"}])
    assert "Run `learn`" in index.search("narwhal", where=where).note
    assert "'kind' is 'none'" in index.search("apple", where={"kind": "none"}).note


def test_a_document_with_no_like_does_not_blame_a_filter():
    hits = Retriever.build(RECORDS, method="bm25").similar("c")
    assert (hits, hits.note) == ([], "No other document is like this one.")


def test_a_signal_of_a_later_version_asks_for_an_upgrade_and_learn_mends_it(tmp_path, monkeypatch):
    weights = {**PRESETS["auto"].signal_weights, "moon phase": 1.0}
    with monkeypatch.context() as later:
        later.setitem(PRESETS, "auto", replace(PRESETS["auto"], signal_weights=weights))
        Retriever.build(RECORDS, tmp_path / "index").close()
    index = Retriever.open(tmp_path / "index")
    with pytest.raises(StorageError, match=r"'moon phase'.*upgrade hdilr"):
        index.search("apple")
    index.learn()
    assert index.search("apple")[0].id == "a"
