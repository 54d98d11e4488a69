"""One index among several processes, threads and users."""

import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.crashes import state
from indexer.store.store import Store
from retriever import BusyError, Retriever, StorageError

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the other processes are forked"),
    pytest.mark.usefixtures("forkable"),
]

_opened = {}


def process(**options):
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), **options)


def edition(number):
    return [
        {"id": f"d{n}", "text": f"common edition{number} word{n}", "edition": number}
        for n in range(10 + number % 5)
    ]


def write_editions(search, path, count):
    """Each commit holds all of one edition, and nothing of another."""
    search = search or Retriever.open(path)
    for number in range(1, count):
        if number % 5:
            search.add(edition(number))
        elif path:
            Retriever.build(edition(number), path, rank=3).close()
        else:
            return
        if number % 7 == 0:
            search.learn()
        if path and number % 3 == 0:
            search.close()


def edition_seen(search):
    hits = search.search("common", 100, where={"edition": {">=": 0}})
    number = hits[0].metadata["edition"]
    assert sorted(hit.text for hit in hits) == sorted(d["text"] for d in edition(number))
    return number


@pytest.mark.parametrize("reopening", [False, True])
def test_a_search_during_writes_sees_only_whole_commits(tmp_path, reopening):
    search, seen = Retriever.build(edition(0), tmp_path, rank=3), []
    with process() as other:
        writing = other.submit(write_editions, None, tmp_path, 30)
        while not writing.done():
            if reopening:
                search.close()
                assert search.check() == []
            seen.append(edition_seen(search))
        writing.result()
    assert seen == sorted(seen)
    assert len(set(seen)) > 5
    assert edition_seen(search) == 29


@pytest.mark.parametrize("on_disk", [False, True])
def test_threads_search_while_one_of_them_writes(tmp_path, on_disk):
    path = tmp_path if on_disk else None
    search = Retriever.build(edition(0), path, rank=3)
    with ThreadPoolExecutor(4) as threads:
        writing = threads.submit(write_editions, search, path, 8)

        def read(_):
            while not writing.done():
                edition_seen(search)
            return edition_seen(search)

        assert set(threads.map(read, range(3))) == {7 if on_disk else 4}
        writing.result()


def test_a_reader_keeps_its_commit_while_the_index_is_rebuilt(index):
    with Store(index).reading() as (tables, manifest, snapshot):
        Retriever.build(["other documents"], index)
        assert len(tables.ids()) == manifest.documents == 70
        assert set(snapshot.passages().ids) == set(tables.ids())


def test_a_read_that_failed_halfway_does_not_pin_its_commit(index):
    store = Store(index)
    with pytest.raises(ZeroDivisionError), store.reading() as commit:
        unfinished = commit.tables.documents()
        next(unfinished)[0] / 0
    Retriever.open(index).remove("d1")
    assert Retriever(store).get("d1") is None


def test_an_open_index_follows_its_folder_through_deletion_and_rebuilding(index):
    search = Retriever.open(index)
    search.add(["leaves a log"])
    shutil.rmtree(index)
    with Retriever.build(["other documents"], index):
        assert search.ids() == ["0"]
    shutil.rmtree(index)
    with pytest.raises(StorageError, match="there is no index"):
        search.ids()


def attempt(path, method, *arguments):
    if path not in _opened:
        _opened[path] = Retriever.open(path)
    return getattr(_opened[path], method)(*arguments)


def test_a_second_writer_is_told_who_holds_the_index(index, hdilr):
    holder = f"held by `add` (process {os.getpid()} on "
    with process() as other:
        other.submit(int).result()

        def documents():
            yield "the lock is taken after this one"
            for command in (
                ["index", "docs"],
                ["add", "docs"],
                ["remove", "d1"],
                ["sync"],
                ["learn"],
            ):
                code, _, said = hdilr(*command, "--index", index)
                assert (code, holder in said) == (1, True)
            refusal = other.submit(attempt, index, "remove", "d1").exception()
            assert isinstance(refusal, BusyError) and holder in str(refusal)
            assert other.submit(attempt, index, "search", "word1").result()
            yield "from the first writer"

        assert Retriever.open(index).add(documents()).added
        assert other.submit(attempt, index, "remove", "d1").result().removed == ["d1"]


def test_a_forked_child_may_use_the_index_that_its_parent_had_open(index):
    _opened[index] = search = Retriever.open(index)
    with process() as child:
        child.submit(attempt, index, "add", ["first"]).result()
        search.close()  # with inherited connections, this would delete the child's log
        child.submit(attempt, index, "add", ["second"]).result()
        assert [d.text for d in search.documents()][-2:] == ["first", "second"]


@pytest.fixture
def public(index):
    """The index, where another user can reach it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield shutil.copytree(index, Path(folder) / "index")


def unprivileged():
    if os.getuid() == 0:
        os.setuid(65534)


def test_a_read_only_index_is_searched_and_refuses_writes(public):
    before, names = state(public), sorted(public.iterdir())
    for path in (*names, public):
        path.chmod(0o555)
    with process(initializer=unprivileged) as reader:
        assert reader.submit(state, public).result() == before
        for call in (("add", ["new"]), ("learn",), ("add_feedback", "word1", "d2", True)):
            refusal = reader.submit(attempt, public, *call).exception()
            assert isinstance(refusal, StorageError) and "permission" in str(refusal).lower()
        assert reader.submit(attempt, public, "search", "word1").result()
    assert sorted(public.iterdir()) == names


@pytest.mark.parametrize("writer_stays", [False, True])
def test_a_user_who_may_only_read_sees_the_owners_commits(public, writer_stays):
    if os.getuid():
        pytest.skip("being two users takes root")
    with process(initializer=unprivileged) as reader:
        assert not reader.submit(attempt, public, "search", "fresh").result()
        for number in range(1, 4):
            search = Retriever.open(public)
            search.add([f"fresh {number}"])
            if not writer_stays:
                search.close()
            hits = reader.submit(attempt, public, "search", "fresh", 100).result()
            assert sum("fresh" in hit.text for hit in hits) == number


def read_until(path):
    with Retriever.open(path).store.reading():
        _opened["barrier"].wait(20)
        _opened["barrier"].wait(20)


def test_a_read_without_locks_is_refused_if_the_owner_rewrote_the_file_meanwhile(public):
    if os.getuid():
        pytest.skip("being two users takes root")
    barrier = _opened["barrier"] = multiprocessing.get_context("fork").Barrier(2)
    with process(initializer=unprivileged) as reader:
        reading = reader.submit(read_until, public)
        barrier.wait(20)
        with Retriever.open(public) as owner:
            owner.add(["fresh"])
        barrier.wait(20)
        assert isinstance(reading.exception(), BusyError)
        assert reader.submit(attempt, public, "search", "fresh").result()


def test_an_index_in_memory_can_be_read_within_a_read():
    search = Retriever.build(["apples", "pears"], method="bm25")
    with search.searching() as searcher:
        assert search.model is searcher.model
        with pytest.raises(BusyError, match="read and written at once"):
            search.add_feedback("apples", "0", True)
        assert searcher.backend.get("1").text == "pears"
    assert search.add(["plums"]).added == ["2"]


def test_reading_an_index_in_memory_during_its_write_is_refused_and_undoes_nothing():
    search = Retriever.build(["apples"], method="bm25")
    with search.store.changing() as tables:
        tables.put_pin("pear", "0", "pears", hidden=False)
        with pytest.raises(BusyError, match="read and written at once"):
            search.ids()
        tables.commit()
    assert [pin.query for pin in search.pins()] == ["pears"]


@pytest.mark.parametrize("pinner", ["itself", "itself, in memory", "another process"])
def test_each_call_sees_the_latest_pins(tmp_path, pinner):
    path = None if "memory" in pinner else tmp_path
    search = Retriever.build(["red apples", "pears", "plums"], path, method="bm25")

    def seen():
        ids = [hit.id for hit in search.search("apples")]
        assert list(search.run({"q": "apples"})["q"]) == ids
        return ids

    with process() as other:
        other.submit(int).result()  # The fork closes this process's connections.
        assert seen() == ["0"]
        for method, id, expected in [
            ("pin", "1", ["1", "0"]),
            ("hide", "0", ["1"]),
            ("unpin", "1", []),
            ("unpin", "0", ["0"]),
        ]:
            if pinner == "another process":
                other.submit(attempt, path, method, "apples", id).result()
            else:
                getattr(search, method)("apples", id)
            assert seen() == expected


def test_a_read_that_needs_no_tables_sees_every_commit_pin_and_swap(index, tmp_path):
    store = Store(index)

    def seen():
        for _ in range(2):  # The second time, nothing has changed.
            with store.reading(needs_tables=False) as (tables, _, snapshot):
                yield snapshot.size, sum(map(len, tables.pins_by_wording.values()))

    with process() as other:
        other.submit(int).result()
        ((size, _),) = set(seen())
        other.submit(attempt, index, "add", ["apples"]).result()
        assert set(seen()) == {(size + 1, 0)}
        other.submit(attempt, index, "pin", "apples", "d1").result()
        assert Retriever(store).get("d1")
        assert set(seen()) == {(size + 1, 1)}
        Retriever(store).pin("apples", "d2")
        assert set(seen()) == {(size + 1, 2)}
    index.rename(tmp_path / "old")
    Retriever.build(["pears"], index).close()
    assert set(seen()) == {(1, 0)}
