import json
import os
import shutil
import subprocess
import time

import pytest

from retriever import Retriever, UsageError
from retriever.watching import watching


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def texts(index):
    return {document.id: document.text for document in index.documents()}


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "a.txt").write_text("zebra")
    (folder / "b.txt").write_text("zebra herd")
    return folder


@pytest.mark.parametrize("others", [0, 9])
def test_a_changed_or_deleted_file_is_stale_and_a_touched_one_is_not(project, others):
    for number in range(others):
        (project / f"{number}.txt").write_text("filler")
    (project / "c.txt").write_text("zebra foal")
    index = Retriever.build(project)
    index.add([{"id": "record", "text": "zebra"}])
    ids = [*texts(index), "absent"]
    assert not index.stale(ids)
    (project / "a.txt").write_text("okapi")
    (project / "b.txt").unlink()
    os.utime(project / "c.txt", (1, 1))
    assert index.stale(ids) == {"a.txt", "b.txt"}
    index.sync()
    assert not index.stale(ids)
    (project / "d.txt").write_text("gnu")
    index.sync()
    (project / "d.txt").write_text("gnu calf")
    assert index.stale(["d.txt"]) == {"d.txt"}


def test_the_command_line_says_which_hits_are_stale(hdilr, project):
    hdilr("index", project)
    assert not hdilr("query", "zebra").err
    (project / "a.txt").write_text("okapi")
    _, out, err = hdilr("query", "zebra", "--json")
    assert {hit["id"]: hit.get("stale") for hit in json.loads(out)} == {
        "a.txt": True,
        "b.txt": None,
    }
    assert "'a.txt'" in err and "`sync`" in err


def test_watching_follows_saves_and_rests_between_them(project, monkeypatch):
    (project / ".gitignore").write_text("build/\n")
    index, syncs = Retriever.build(project, project / ".hdilr"), []
    sync = index.sync
    monkeypatch.setattr(index, "sync", lambda **given: syncs.append(1) or sync(**given))
    (project / "b.txt").unlink()  # before the watch
    with watching(index):
        wait_until(lambda: texts(index) == {"a.txt": "zebra"})
        (project / ".a.swp").write_text("okapi")  # as an editor saves
        (project / ".a.swp").replace(project / "a.txt")
        (project / "new").mkdir()
        (project / "new" / "c.txt").write_text("tapir")
        wait_until(lambda: texts(index) == {"a.txt": "okapi", "new/c.txt": "tapir"})
        time.sleep(1)
        syncs.clear()
        (project / "build").mkdir()
        (project / "build" / "out.txt").write_text("ignored")
        index.add_feedback("okapi", "a.txt", True)
        time.sleep(1)
        assert not syncs


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_watching_survives_a_branch_switch(project):
    def git(*arguments):
        who = "-c", "user.name=A", "-c", "user.email=a@example.org"
        subprocess.run(["git", *who, *arguments], cwd=project, check=True, capture_output=True)

    git("init", "-b", "old"), git("add", "."), git("commit", "-m", "Old")
    old = texts(Retriever.build(project))
    git("checkout", "-b", "new")
    (project / "package").mkdir()
    for number in range(30):
        (project / "package" / f"{number}.py").write_text(f"def step{number}(): pass")
    git("add", "."), git("commit", "-m", "New")
    (project / "package" / "__pycache__").mkdir()  # So git leaves the folder behind.
    (project / "package" / "__pycache__" / "0.pyc").write_bytes(b"\0")
    new = texts(index := Retriever.build(project))
    with watching(index):
        for branch, expected in (("old", old), ("new", new), ("old", old)):
            git("checkout", branch)
            wait_until(lambda expected=expected: texts(index) == expected)


def test_watching_outlasts_a_source_that_goes_and_comes_back(project, tmp_path, caplog):
    (file := tmp_path / "one.jsonl").write_text('{"id": "one", "text": "zebra"}')
    index = Retriever.build([project, file])
    with watching(index):
        file.write_text('{"id": "one", "text": "okapi"}')
        wait_until(lambda: texts(index)["one"] == "okapi")
        project.rename(tmp_path / "away")
        wait_until(lambda: "is gone" in caplog.text)
        (tmp_path / "away").rename(project)
        (project / "a.txt").write_text("tapir")
        wait_until(lambda: texts(index)["a.txt"] == "tapir")


def test_an_index_with_no_files_cannot_be_watched():
    with pytest.raises(UsageError, match="nothing to watch"), watching(Retriever.build(["zebra"])):
        pass
