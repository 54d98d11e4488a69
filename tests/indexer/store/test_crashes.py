"""A quick subset of benchmarks/crashes.py, and disks that fill up."""

import errno
import os
import shutil
import subprocess
import sys
from itertools import count

import pytest

from benchmarks import crashes
from benchmarks.crashes import DONE, REFUSED, WRITES, Scene, Writer, leftovers, state
from indexer.store import files
from indexer.store.sql import Tables
from retriever import Retriever, StorageError

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the writers are forked"),
    pytest.mark.usefixtures("forkable"),
]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a small disk takes root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leaving):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))


@pytest.mark.parametrize("write", WRITES)
def test_a_killed_write_leaves_the_old_or_the_new_commit(tmp_path, write):
    assert crashes.kills(Scene(tmp_path / "scene", write, 40), 4, seed=0)["stopped"] == 4


@pytest.mark.parametrize("fault", crashes.FAULTS)
def test_a_commit_that_fails_to_sync_is_whole_even_if_the_log_is_replayed(tmp_path, fault):
    if not shutil.which("strace"):
        pytest.skip("strace injects the faults")
    try:
        tally = crashes.faults(Scene(tmp_path / "scene", "add", 40), fault, ("fsync", "fdatasync"))
    except PermissionError:
        pytest.skip("strace may not attach here")
    assert tally["stopped"] >= 4


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), KeyboardInterrupt()])
def test_a_write_that_fails_at_any_step_leaves_nothing(tmp_path, monkeypatch, write, error):
    scene = Scene(tmp_path / "scene", write, 40)
    for step in count(1):
        calls = count(1)

        def failing(function, calls=calls, step=step):
            def call(*arguments):
                result = function(*arguments)
                if next(calls) == step:
                    raise error
                return result

            return call

        scene.reset()
        with monkeypatch.context() as patch:
            patch.setattr(files, "write_synced", failing(files.write_synced))
            patch.setattr(Tables, "put_manifest", failing(Tables.put_manifest))
            try:
                scene.run()
                break
            except StorageError as refusal:
                assert "Input/output error; the index is as it was" in str(refusal)
            except KeyboardInterrupt:
                pass
        assert state(scene.path) == scene.old
        assert not leftovers(scene.path)
        assert scene.path.exists() == (write != "first index")
    assert step > 2
    assert scene.verify(DONE) == "new"


@pytest.mark.parametrize("write", WRITES)
def test_a_full_disk_refuses_the_write_and_the_index_is_still_searched(tmp_path, small_disk, write):
    scene = Scene(tmp_path / "scene", write, 40, path=small_disk / "index")
    for room in count(0, 24_576):
        scene.reset()
        fill(small_disk, room)
        try:
            scene.run()
            break
        except StorageError as error:
            assert "space" in str(error)
        assert state(scene.path) == scene.old
        assert not leftovers(scene.path)
        (small_disk / "filler").unlink()
        scene.verify(REFUSED)
    assert room
    assert state(scene.path) == scene.new


def test_a_commit_that_is_still_in_the_log_is_read_on_a_full_disk(tmp_path, small_disk, index):
    with Retriever.open(index) as search:
        search.add(["only in the log"])
        subprocess.run(["cp", "-r", index, small_disk], check=True)
    (small_disk / "index" / "index.sqlite-shm").unlink()
    fill(small_disk, 0)
    with Retriever.open(small_disk / "index") as search:
        assert search.search("log")[0].text == "only in the log"
        (small_disk / "filler").unlink()
        assert search.add(["room again"]).added


def test_a_killed_write_gives_up_its_room_to_the_next(tmp_path, small_disk):
    scene = Scene(tmp_path / "scene", "add", 40, path=small_disk / "index")
    scene.reset()
    fill(small_disk, 65_536)
    (small_disk / "filler").rename(scene.path / f"segment-{'0' * 16}.pack")
    scene.run()
    assert scene.verify(DONE) == "new"


@pytest.mark.parametrize("write", ["first index", "add", "learn"])
def test_a_limit_on_file_size_refuses_the_write(tmp_path, write):
    import resource

    scene = Scene(tmp_path / "scene", write, 40)
    for size in count(0, 24_576):
        scene.reset()
        writer = Writer(scene, lambda n=size: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)))
        writer.start()
        scene.verify(ending := writer.ending())
        if ending == DONE:
            break
    assert size


def test_files_reach_the_disk_before_the_commit_names_them(index, monkeypatch):
    synced, fsync, put_manifest = set(), os.fsync, Tables.put_manifest
    before = set(index.iterdir())

    def recording(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def naming(tables, body):
        new = [path for path in set(index.iterdir()) - before if files.is_ours(path.name)]
        assert new
        assert {path.stat().st_ino for path in (index, *new)} <= synced
        return put_manifest(tables, body)

    monkeypatch.setattr(os, "fsync", recording)
    monkeypatch.setattr(Tables, "put_manifest", naming)
    assert Retriever.open(index).add(["one more"]).added
