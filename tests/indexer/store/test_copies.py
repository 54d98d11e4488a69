"""Copies of an open index: of its folder, by `backup`, by pickling, and by forking."""

import copy
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.crashes import records, state
from indexer.store import database, files
from indexer.store.backup import backup
from retriever import Retriever, StorageError, UsageError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the other processes are forked")


def in_a_child(work):
    """The child's exit code, or None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    return code


@pytest.fixture
def other(index):
    """Call a method in another process, which opens the index and closes it again.

    It starts first, since a fork closes this process's connections and would hide the fault.
    """

    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield lambda *call: pool.apply(open_and_call, (index, *call))


def open_and_call(index, method, *arguments):
    database._WRITER_WAITS = 50
    with Retriever.open(index) as search:
        return getattr(search, method)(*arguments)


@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "without descriptor locks"])
def test_copying_an_open_index_loses_no_later_write(index, other, tmp_path, monkeypatch, guarded):
    if not guarded:
        monkeypatch.delattr("fcntl.F_OFD_SETLK")
    with Retriever.open(index) as search:
        shutil.copytree(index, tmp_path / "copy")
        assert other("search", "word1")
        search.add({"id": "first", "text": "apples"})
        other("add", {"id": "second", "text": "pears"})
        search.add_feedback("pears", "second", True)
    with Retriever.open(index) as search:
        assert search.check() == []
        assert search.ids()[-2:] == ["first", "second"]
        assert search.feedback()["pears"] == {"second": 1}
    assert not list(index.glob("index.sqlite-*"))
    assert state(tmp_path / "copy")


def test_a_copy_made_during_a_write_lets_no_second_writer_in(index, other, tmp_path):
    def documents():
        yield from ("first", "second")
        shutil.copytree(index, tmp_path / "copy")
        with pytest.raises(StorageError, match="being written"):
            other("add_feedback", "word2", "d2", True)

    with Retriever.open(index) as search:
        assert len(search.add(documents()).added) == 2
        assert search.check() == []


def test_a_write_after_the_log_was_deleted_is_seen_by_others(index, other):
    with Retriever.open(index) as search:
        files.delete(index.glob("index.sqlite-*"))
        search.add({"id": "late", "text": "apples"})
        assert other("get", "late")


def test_nothing_is_cleaned_up_under_a_manifest_that_is_out_of_date(index):
    earlier = (index / "index.sqlite").read_bytes()
    with Retriever.open(index) as search:
        search.learn()
    latest = (index / "index.sqlite").read_bytes()
    (index / "index.sqlite").write_bytes(earlier)
    with pytest.raises(StorageError, match="is missing"):
        search.add(["apples"])
    search.close()
    (index / "index.sqlite").write_bytes(latest)
    assert search.check() == []


def test_a_backup_is_the_same_index_and_takes_writes(index, tmp_path):
    with Retriever.open(index) as search:
        search.add(["only in the log so far"])
        backup(search.store, tmp_path / "new" / "backup")
    assert state(tmp_path / "new" / "backup") == state(index)
    assert Retriever.open(tmp_path / "new" / "backup").add(["more"]).added


def test_the_backup_command_makes_an_index_that_can_be_searched(index, hdilr):
    assert hdilr("backup", "saved", "--index", index).code == 0
    assert "long.txt" in hdilr("query", "word1", "--index", "saved").out
    assert hdilr("backup", "saved", "--index", index).code == 2


def test_each_backup_made_during_writes_is_one_whole_commit(index, other, tmp_path):
    search, sizes = Retriever.open(index), []
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(
            lambda: [other("add", records(n, range(100 + 5 * n, 105 + 5 * n))) for n in range(12)]
        )
        while not writing.done():
            backup(search.store, tmp_path / "backup")
            sizes.append(len(state(tmp_path / "backup")[3]))
            shutil.rmtree(tmp_path / "backup")
        writing.result()
    assert sizes == sorted(sizes) and {size % 5 for size in sizes} == {0}


def test_an_index_in_memory_can_be_backed_up_again_and_again(tmp_path):
    search = Retriever.build(records(0, range(40)), rank=4)
    for name in ("first", "second"):
        search.add({"id": name, "text": name})
        backup(search.store, tmp_path / name)
        with Retriever.open(tmp_path / name) as saved:
            assert saved.check() == []
            assert saved.search(name) == search.search(name)


def test_a_backup_overwrites_nothing_and_copies_no_damage(index, tmp_path):
    search = Retriever.open(index)
    for used in (index, tmp_path, index / "index.sqlite"):
        with pytest.raises(UsageError, match="new or empty folder"):
            backup(search.store, used)
    with next(index.glob("live-*")).open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"x")
    with pytest.raises(StorageError, match=r"live-.*fails its checksum"):
        backup(search.store, tmp_path / "backup")
    assert not (tmp_path / "backup").exists()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))])
def test_a_pickled_or_copied_index_reopens_by_its_path(index, clone):
    search = Retriever.open(index)
    twin = clone(search)
    search.add({"id": "late", "text": "apples"})
    assert twin.search("apples")[0].id == "late"


def test_an_index_in_memory_is_copied_apart_and_refuses_to_be_pickled():
    search = Retriever.build(["apples"], method="bm25")
    twin = copy.deepcopy(search)
    twin.add(["pears"])
    assert (search.ids(), twin.ids(), twin.search("apples")[0].id) == (["0"], ["0", "1"], "0")
    with pytest.raises(UsageError, match="build it with a path"):
        pickle.dumps(search)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_child_forked_while_threads_search_gets_hits(tmp_path, on_disk):
    search = Retriever.build(records(0, range(200)), tmp_path if on_disk else None, rank=4)
    expected, stop = search.search("word1", where={"part": 1}), threading.Event()

    def searching():
        while not stop.is_set():
            search.search("word2 word3", where={"part": 2})

    def child():
        assert search.search("word1", where={"part": 1}) == expected

    with ThreadPoolExecutor(2) as threads:
        running = [threads.submit(searching) for _ in range(2)]
        try:
            assert all(in_a_child(child) == 0 for _ in range(15))
            with search.store.reading():
                assert in_a_child(lambda: None) == 0
        finally:
            stop.set()
        assert [thread.result() for thread in running] == [None, None]


def test_a_child_forked_after_openmp_has_started_gets_hits():
    script = """
import os, signal
from benchmarks.crashes import records
from retriever import Retriever
search = Retriever.build(records(0, range(12_000)), method="lsa", rank=8)
expected = search.search("word1")
if not os.fork():
    signal.alarm(30)
    os._exit(search.search("word1") != expected)
assert os.wait()[1] == 0
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=root, check=True)
