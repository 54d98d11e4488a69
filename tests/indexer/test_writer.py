"""Adding, removing and syncing: which documents change, and under which ids."""

import json
import os
import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import pytest

from corpora.records import Heading
from indexer.store.stored_supervision import stored_labels
from retriever import Document, InputError, Retriever, UsageError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content=None):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = "".join(json.dumps({"id": id, "text": t}) + "\n" for id, t in content.items())
    path.write_text(content or f"words about {name}")
    return path


def build(*sources, **options):
    return Retriever.build([Path(s) for s in sources], "index", **{"method": "bm25"} | options)


def changed(changes):
    return {kind: sorted(ids) for kind, ids in vars(changes).items() if ids}


def assert_as_fresh(search, *sources):
    fresh = Retriever.build([Path(source) for source in sources], method="bm25")
    assert {d.id: d for d in search.documents()} == {d.id: d for d in fresh.documents()}
    assert search.check() == []


@pytest.mark.parametrize("method", ["auto", "bm25", "tfidf", "hdilr"])
def test_a_new_word_is_searchable_at_once(method):
    documents = [{"text": f"fruit{n % 2} word{n}", "kind": n % 2} for n in range(12)]
    search = Retriever.build(documents, method=method, labels="kind" if method == "hdilr" else None)
    search.add({"id": "new", "text": "zymurgy"})
    assert search.search("zymurgy")[0].id == "new"
    search.remove("new")
    assert search.search("zymurgy") == []


def test_a_text_without_an_id_never_replaces_a_document():
    search = Retriever.build([{"id": 2, "text": "apples"}, "pears"], method="bm25")
    changes = search.add(["plums", {"id": 4, "text": "figs"}, *["dates"] * 600])
    assert len(set(changes.added)) == 602
    assert [search.get(id).text for id in "24"] == ["apples", "figs"]


def test_only_a_real_change_replaces_a_document():
    search = Retriever.build([{"id": "a", "text": "apples", "ripe": 1}], method="bm25")
    assert not search.add({"ripe": 1, "text": "apples", "id": "a"})
    assert search.add({"id": "a", "text": "apples", "ripe": True}).replaced == ["a"]
    assert search.search("apples", where={"ripe": True})
    assert search.check() == []


@pytest.mark.parametrize("path", [None, "index"])
def test_documents_may_be_fed_from_the_index_itself(path):
    search = Retriever.build([f"word{n}" for n in range(600)], path, method="bm25")
    changes = search.add(Document(d.id, f"{d.text} edited") for d in search.documents())
    assert len(changes.replaced) == len(search.search("edited", 1000)) == 600


@pytest.mark.parametrize("error", [sqlite3.OperationalError("no such table"), OSError("no route")])
def test_a_failure_of_the_callers_own_source_is_not_blamed_on_the_index(error):
    def rows():
        yield "pears"
        raise error

    search = Retriever.build(["apples"], "index", method="bm25")
    with pytest.raises(InputError, match=f"cannot read the documents: {error}"):
        search.add(rows())
    assert search.ids() == ["0"]


def test_paths_may_come_from_any_iterable():
    write("docs/a.txt"), write("docs/b.txt")
    search = Retriever.build(Path("docs").glob("*.txt"), method="bm25")
    assert sorted(search.ids()) == ["a.txt", "b.txt"]
    with pytest.raises(InputError, match="mixes paths"):
        search.add([Path("docs"), "a text"])


@pytest.mark.parametrize("sources", [["docs"], ["docs", "notes"], ["docs", "docs/sub"]])
@pytest.mark.parametrize("given", ["docs/sub/deep/new.txt", "docs/sub/deep", "docs/sub", "docs"])
def test_add_gives_a_file_the_id_and_folder_that_index_would(sources, given):
    write("docs/a.txt"), write("docs/sub/b.txt"), write("notes/a.txt")
    search = build(*sources)
    write("docs/sub/deep/new.txt")
    lead = "docs/" if "notes" in sources else ""
    assert changed(search.add(given)) == {"added": [f"{lead}sub/deep/new.txt"]}
    assert search.get(f"{lead}sub/deep/new.txt").metadata == {"folder": "sub"}
    assert_as_fresh(search, *sources)
    assert not search.sync()
    shutil.rmtree("docs/sub")
    assert len(search.sync().removed) == 2
    assert_as_fresh(search, *(source for source in sources if Path(source).exists()))


def test_ids_do_not_depend_on_the_working_folder_or_on_links(tmp_path, monkeypatch):
    write("docs/a.txt"), write("elsewhere/b.txt")
    Path("alias").symlink_to("docs")
    Path("docs/linked").symlink_to(tmp_path / "elsewhere")
    search = build("docs")
    assert not search.add("alias")
    assert search.add("docs/linked").added == ["linked/b.txt"]
    write("docs/sub/new.txt")
    monkeypatch.chdir("docs/sub")
    assert search.add("new.txt").added == ["sub/new.txt"]
    assert not search.sync()


def test_an_added_folder_is_followed_and_its_name_leads_its_ids():
    write("docs/a.txt"), write("extra/a.txt")
    search = build("docs")
    assert search.add("extra").added == ["extra/a.txt"]
    assert search.add(write("extra/sub/b.txt")).added == ["extra/sub/b.txt"]
    assert not search.add("extra/sub")
    write("extra/c.txt"), Path("extra/a.txt").unlink()
    assert changed(search.sync()) == {"added": ["extra/c.txt"], "removed": ["extra/a.txt"]}


def test_adding_the_folder_above_a_source_repeats_no_document():
    write("top/docs/a.txt"), write("top/b.txt")
    search = build("top/docs")
    assert changed(search.add("top")) == {"added": ["top/b.txt"]}
    shutil.rmtree("top/docs")
    assert changed(search.sync()) == {"removed": ["a.txt"]}


def test_a_file_added_from_outside_the_sources_may_then_be_deleted():
    search = build(write("docs/a.txt").parent)
    search.add(write("monday.jsonl", {"m": "apples"}))
    search.add(["pears"])
    Path("monday.jsonl").unlink()
    assert not search.sync()
    assert len(search.ids()) == 3


@pytest.mark.parametrize("sources", [["docs"], ["docs", "notes"]])
def test_sync_follows_new_edited_renamed_moved_and_deleted_files(sources):
    for name in ("same", "edited", "touched", "renamed", "moved", "deleted"):
        write(f"docs/{name}.txt")
    write("notes/same.txt")
    search = build(*sources)
    write("docs/new.txt"), write("docs/touched.txt"), write("docs/edited.txt", "other words")
    Path("docs/renamed.txt").rename("docs/name.txt")
    os.renames("docs/moved.txt", "docs/sub/moved.txt")
    Path("docs/deleted.txt").unlink()
    lead = "docs/" if sources[1:] else ""
    assert changed(search.sync()) == {
        "added": [f"{lead}{name}.txt" for name in ("name", "new", "sub/moved")],
        "replaced": [f"{lead}edited.txt"],
        "removed": [f"{lead}{name}.txt" for name in ("deleted", "moved", "renamed")],
    }
    assert_as_fresh(search, *sources)
    assert not search.sync()


def test_sync_sees_an_edit_that_keeps_the_size_and_the_date():
    path = write("docs/a.txt", "apples")
    search, status = build("docs"), path.stat()
    path.write_text("grapes")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert search.sync().replaced == ["a.txt"]


def test_sync_follows_records_from_file_to_file():
    write("docs/one.jsonl", {"a": "apples", "b": "pears", "c": "plums"})
    search = build("docs")
    write("docs/one.jsonl", {"a": "apples"}), write("docs/two.jsonl", {"b": "pears"})
    assert changed(search.sync()) == {"removed": ["c"]}
    Path("docs/two.jsonl").rename("docs/three.jsonl")
    assert not search.sync()
    Path("docs/three.jsonl").unlink()
    assert changed(search.sync()) == {"removed": ["b"]}


def test_sync_removes_the_records_that_a_file_lost_before_it_was_added_again():
    search = build(write("export.jsonl", {"a": "apples", "b": "pears"}))
    assert changed(search.add(write("export.jsonl", {"a": "figs"}))) == {"replaced": ["a"]}
    assert changed(search.sync()) == {"removed": ["b"]}


def test_sync_refuses_a_copy_that_repeats_ids_as_index_does():
    search = build(write("docs/one.jsonl", {"a": "apples"}).parent)
    shutil.copy("docs/one.jsonl", "docs/copy.jsonl")
    with pytest.raises(InputError, match=r"used twice.*one\.jsonl, line 1.*copy\.jsonl, line 1"):
        search.sync()
    Path("docs/copy.jsonl").unlink()
    assert not search.sync()


def test_a_removed_document_returns_only_when_its_file_changes():
    write("docs/a.txt"), write("docs/b.txt")
    search = build("docs")
    search.remove("a.txt")
    assert not search.sync()
    write("docs/a.txt", "other words")
    assert search.sync().added == ["a.txt"]


def test_what_cannot_be_read_keeps_its_documents(monkeypatch, caplog):
    write("docs/a.txt"), write("docs/locked/b.txt"), write("docs/c.txt")
    search = build("docs")
    write("docs/a.txt", "other words")

    def refusing(function, name):  # permissions would not stop root
        def call(path, *arguments, **options):
            if str(path).endswith(name):
                raise PermissionError(13, "Permission denied")
            return function(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refusing(Path.open, "a.txt"))
        patch.setattr(os, "scandir", refusing(os.scandir, "locked"))
        assert not search.sync()
    assert "skipped 2" in caplog.text
    assert changed(search.sync()) == {"replaced": ["a.txt"]}


def test_a_source_that_is_out_of_reach_keeps_its_documents(caplog):
    write("docs/a.txt"), write("disk/b.txt"), write("c.txt")
    search = build("docs", "disk", "c.txt")
    Path("disk").rename("unmounted"), Path("c.txt").unlink()
    assert changed(search.sync()) == {"removed": ["c.txt"]}
    assert "disk is gone" in caplog.text
    Path("docs").rename("moved")
    with pytest.raises(InputError, match="docs is gone"):
        search.sync()
    assert len(search.ids()) == 2


def test_sync_needs_files():
    with pytest.raises(UsageError, match="not built from files"):
        Retriever.build(["apples"], method="bm25").sync()


def test_an_index_within_its_source_is_not_read():
    write("a.txt")
    search = build(".")
    assert not search.sync()
    assert search.ids() == ["a.txt"]


def test_info_says_when_learning_again_would_pay():
    search = Retriever.build(
        [{"text": f"word{n} word{n + 1}", "kind": n % 2} for n in range(20)],
        method="hdilr",
        labels="kind",
    )
    search.add(["apples", "pears", "plums"])
    assert (search.info()["drift"], search.info()["learn_again"]) == (0.15, False)
    search.remove("0")
    assert search.info()["learn_again"]
    search.learn()
    assert (search.info()["drift"], search.info()["learn_again"]) == (0, False)


def test_a_rebuild_keeps_every_kind_of_supervision_for_the_next_learn():
    documents = [f"topic{n % 4} word{n}" for n in range(20)]
    supervision = {
        "queries": {"q": "Topic1"},
        "qrels": {"q": {"1": 1, "5": 1}},
        "pairs": [("0", "4", True), ("0", "1", False)],
        "clicks": [("topic2", ["6", "2"], ["2"])] * 2,
    }
    search = Retriever.build(documents, "index", **supervision)
    search.add_feedback("topic3", "3", relevant=True)
    stored = {"judgments": 2, "pairs": 2, "clicks": 2, "feedback": 1}
    with pytest.raises(InputError):
        Retriever.build([], "index")
    Retriever.build(documents, "index", **supervision)  # given twice, it is stored once
    Retriever.build(documents[:3], "index", method="bm25")  # its documents may come back
    Retriever.build(documents, "index")
    assert search.info()["supervision"] == stored
    search.learn()
    assert set(search.model.taught) >= {"topic1", "topic3"}
    search.learn(forget=True)
    assert search.info()["supervision"] == {}


def test_spellings_of_a_label_are_one_class(caplog):
    labels = ["Billing", "billing ", "café", "cafe\u0301", ["Billing", "café"], None]
    search = Retriever.build([{"text": "apples", "Kind": k} for k in labels], method="bm25")
    classes = [("billing",), ("billing",), ("café",), ("café",), ("billing", "café")]
    with search.store.reading() as commit:
        assert list(stored_labels(commit.tables, "kind").values()) == classes
    assert "'Billing' and 'billing' count as one class" in caplog.text


def test_sync_remembers_the_globs_and_the_encoding(hdilr):
    write("docs/a.txt"), write("docs/b.md"), write("docs/drafts/c.txt")
    options = ["--include", "*.txt", "--exclude", "drafts/", "--encoding", "koi8-r"]
    assert hdilr("index", "docs", "--method", "bm25", *options).code == 0
    write("docs/d.md"), write("docs/drafts/e.txt")
    Path("docs/f.txt").write_bytes("да".encode("koi8-r"))
    search = Retriever.open(".hdilr")
    assert changed(search.sync()) == {"added": ["f.txt"]}
    assert (search.ids(), search.get("f.txt").text) == (["a.txt", "f.txt"], "да")
    assert hdilr("index", "docs", "--encoding", "klingon").code == 2


def test_a_documents_structure_is_stored_and_a_changed_anchor_replaces_it():
    parts = {"blocks": ((6, 10),), "fields": (("body", 0, 10),)}
    document = Document("a", "Setup make", headings=(Heading(0, 1, "Setup", "setup"),), **parts)
    search = Retriever.build([document, Document("b", "plain")], "index", method="bm25")
    stored = search.get("a")
    assert (stored.headings, stored.blocks, stored.fields) == (document.headings, *parts.values())
    assert not search.add(document)
    assert search.add(replace(document, headings=(Heading(0, 1, "Setup", "top"),))).replaced
    assert search.get("a").headings[0].anchor == "top"
    assert Retriever.build(["other words"], "index").get("0").headings == ()
    with pytest.raises(InputError, match="not within its text"):
        search.add(replace(document, blocks=((6, 99),)))
    assert search.check() == []


@pytest.mark.parametrize("method", ["lsa", "hdlr", "auto"])
def test_a_new_word_is_found_or_the_user_is_told_to_learn(method, caplog):
    documents = [{"text": f"fruit{n % 2} word{n}", "kind": n % 2} for n in range(12)]
    search = Retriever.build(documents, method=method, labels="kind" if method == "hdlr" else None)
    search.add({"text": "fruit0 word1", "kind": 0})
    assert "`learn`" not in caplog.text
    search.add({"id": "new", "text": "zebra", "kind": 1})
    assert ("such as 'zebra'. Run `learn`" in caplog.text) == (not search.search("zebra"))
    search.learn()
    assert search.search("zebra")
