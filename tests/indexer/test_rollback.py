from pathlib import Path

import pytest

from retriever import Retriever, StorageError, UsageError

SAMPLE = Path(__file__).resolve().parents[2] / "corpora" / "sample"


@pytest.fixture
def index(tmp_path):
    with Retriever.build(SAMPLE, tmp_path / "index") as built:
        yield built


def ranking(index, query="card payment"):
    hits = index.search(query)
    assert hits
    return [(hit.id, pytest.approx(hit.score, abs=1e-4)) for hit in hits]


def learn_a_low_hit(index):
    low = index.search("card payment")[6].id
    index.add_feedback("card payment", low, True)
    index.learn()
    assert index.search("card payment")[0].id == low


def test_undoing_restores_the_ranking_and_keeps_the_feedback(index):
    before = ranking(index)
    learn_a_low_hit(index)
    with Retriever.open(index.store.folder) as reopened:
        reopened.undo_learning()
    assert ranking(index) == before
    assert len(index.marks()) == 1
    assert index.check() == []
    assert len(list(index.store.folder.glob("model-*"))) == 1
    with pytest.raises(UsageError, match="no earlier model"):
        index.undo_learning()


def test_the_documents_are_those_of_now(index, tmp_path):
    learn_a_low_hit(index)
    gone = index.search("card payment")[1].id
    index.remove(gone)
    index.add([{"id": "new", "text": "A zebra made a card payment."}])
    index.backup(tmp_path / "copy")
    with Retriever.open(tmp_path / "copy") as copy:
        copy.undo_learning()
        assert copy.search("zebra")[0].id == "new"
        assert gone not in dict(ranking(copy))
        assert (copy.info()["learning"], copy.check()) == ({}, [])


def test_a_change_of_method_and_weights_is_undone_too(index):
    before = ranking(index)
    index.learn(method="bm25", weight={"title": 9})
    index.undo_learning()
    assert (index.info()["method"], ranking(index)) == ("auto", before)


def test_the_way_back_follows_rows_that_move_and_outlasts_added_texts(tmp_path):
    (table := tmp_path / "rows.csv").write_text("text\nred shoes\nblue shoes\ngreen hat\n")
    taught = {"queries": {"q": "sneakers"}, "qrels": {"q": {"rows.csv#2": 1}}}
    with Retriever.build(table, tmp_path / "index", **taught) as index:
        index.add_feedback("cap", "rows.csv#3", True)
        index.learn()
        table.write_text("text\nblue shoes\ngreen hat\n")
        index.sync(), index.add(["a yellow scarf"])
        index.undo_learning()
        assert (index.search("sneakers")[0].text, index.search("cap")) == ("blue shoes", [])
        assert index.check() == []


def test_a_damaged_earlier_model_stops_only_the_way_back(index):
    [earlier] = index.store.folder.glob("model-*")
    learn_a_low_hit(index)
    learned = ranking(index)
    earlier.write_bytes(earlier.read_bytes()[:-1])
    with Retriever.open(index.store.folder) as reopened:
        with pytest.raises(StorageError, match=earlier.name):
            reopened.undo_learning()
        assert (ranking(reopened), earlier.name in reopened.check()[0]) == (learned, True)
        reopened.learn()
        assert reopened.check() == []


def test_forgetting_keeps_no_model_that_remembers(index):
    learn_a_low_hit(index)
    index.learn(forget=True)
    assert len(list(index.store.folder.glob("model-*"))) == 1


def test_learning_nothing_new_keeps_the_way_back(index):
    before = ranking(index)
    learn_a_low_hit(index)
    index.learn(), index.learn()
    index.undo_learning()
    assert ranking(index) == before
