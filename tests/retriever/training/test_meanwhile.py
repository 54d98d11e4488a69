"""Writes that come while `learn` trains neither wait for it nor get lost."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from retriever import Retriever, build

CLI = Path(build.__file__).parent.parent / "cli.py"
REFUNDS, VAT = "billing/refunds.md", "billing/vat.md"


@pytest.fixture
def meanwhile(monkeypatch):
    """Has another thread do the work, and finish it, before the next training can end."""
    trained = build.trained

    def arrange(work):
        def interrupted(*arguments):
            monkeypatch.setattr(build, "trained", trained)
            ThreadPoolExecutor(1).submit(work).result(timeout=60)
            return trained(*arguments)

        monkeypatch.setattr(build, "trained", interrupted)

    return arrange


@pytest.fixture
def folder(sample, tmp_path):
    return shutil.copytree(sample, tmp_path / "docs")


@pytest.mark.parametrize("is_stored", [True, False])
def test_what_is_added_replaced_and_removed_is_in_the_commit(
    sample, tmp_path, meanwhile, is_stored
):
    index = Retriever.build(sample, tmp_path / "index" if is_stored else None)

    def write():
        index.add([{"id": "new", "text": "a numbat"}, {"id": VAT, "text": "a quokka"}])
        index.add([{"id": f"brief{n}", "text": "a wombat"} for n in range(20)])  # This refits.
        index.remove([REFUNDS, *(f"brief{n}" for n in range(20))])

    meanwhile(write)
    index.learn(written={"hardware/wifi.md": ["zebra"]})
    firsts = [index.search(word)[0].id for word in ("numbat", "quokka", "zebra")]
    assert firsts == ["new", VAT, "hardware/wifi.md"]
    assert not index.search("wombat", typos=False)
    texts = [(hit.id, hit.text) for hit in index.search("refund vat") if hit.id in (REFUNDS, VAT)]
    assert texts == [(VAT, "a quokka")]
    assert index.info()["documents"] == len(index.ids()) == 44 and index.check() == []
    if is_stored:
        index.undo_learning()
        assert index.search("numbat")[0].id == "new" and not index.search("zebra", typos=False)


def test_stored_and_given_judgments_follow_a_rename(folder, tmp_path, meanwhile):
    index = Retriever.build(folder, tmp_path / "index")
    index.add_feedback("okapi", VAT, True)

    def rename():
        for old, new in ((VAT, "between.md"), ("between.md", "tax.md"), (REFUNDS, "money.md")):
            (folder / old).rename(folder / new)
            index.sync()

    meanwhile(rename)
    index.learn(queries={"q": "zebra"}, qrels={"q": {REFUNDS: 1}})
    for _ in range(2):
        assert [index.search(word)[0].id for word in ("okapi", "zebra")] == ["tax.md", "money.md"]
        index.learn()


def test_a_new_encoder_also_encodes_what_was_added(sample, meanwhile):
    def encode(texts):
        return np.array([[1.0, 9.0 * ("numbat" in t or "marsupial" in t)] for t in texts])

    index = Retriever.build(sample)
    meanwhile(lambda: index.add({"id": "new", "text": "a numbat"}))
    index.learn(encoder=encode)
    assert index.search("marsupial", typos=False)[0].id == "new"


def test_another_process_may_write_but_not_learn(folder, tmp_path, meanwhile):
    index, done = Retriever.build(folder, tmp_path / "index"), []
    commands = [
        [sys.executable, CLI, *words, "--index", tmp_path / "index"]
        for words in (["remove", VAT], ["index", folder])
    ]
    meanwhile(lambda: done.extend(subprocess.run(c, capture_output=True) for c in commands))
    index.learn()
    assert [each.returncode for each in done] == [0, 1] and b"held by `learn`" in done[1].stderr
    assert VAT not in index.ids() and index.check() == []


def test_a_reranker_is_weighed_though_its_documents_go(sample, meanwhile):
    index = Retriever.build(sample, reranker=lambda _, texts: [0.0] * len(texts))
    documents = list(index.documents())
    meanwhile(lambda: index.remove(VAT))
    report = index.learn(
        written={d.id: [d.text[:50]] for d in documents},
        queries={d.id: d.title for d in documents},
        qrels={d.id: {d.id: 1} for d in documents},
    )
    assert report["written"]["held_out"] == 44 and VAT not in index.ids()


def test_an_index_that_has_grown_meanwhile_is_refitted(sample, meanwhile):
    index = Retriever.build(sample)
    meanwhile(lambda: index.add([{"id": f"new{n}", "text": "a wombat"} for n in range(20)]))
    index.learn(written={VAT: ["zebra"]})
    assert index.info()["drift"] == 0 and index.search("zebra")[0].id == VAT
