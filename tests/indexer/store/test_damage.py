"""Damaged indexes, newer ones, and folders that are no index."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from benchmarks.crashes import state
from indexer.store import files
from indexer.store.manifest import FORMAT
from indexer.store.sql import Tables
from indexer.store.store import Store
from retriever import InputError, Retriever, StorageError


def problems(path):
    with Retriever(Store(path)) as search:
        return search.check()


def flipped(content, place, bit=0):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]


def immutable_files(index):
    found = sorted(path for path in index.iterdir() if files.is_ours(path.name))
    assert {path.name.split("-")[0] for path in found} == {"model", "segment", "factors", "live"}
    return found


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rows(index):
    with closing(sqlite3.connect(index / "index.sqlite")) as connection:
        tables = ("manifest", "documents", "fields", "files", "supervision")
        return [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


def test_check_names_the_file_with_a_flipped_byte(index):
    for path in immutable_files(index):
        sound = path.read_bytes()
        for place in (0, 9, len(sound) // 2, len(sound) - 1):
            path.write_bytes(flipped(sound, place))
            (problem,) = problems(index)
            assert path.name in problem
        path.write_bytes(sound)
    assert problems(index) == []


def test_check_names_every_damaged_file_and_exits_1(index, hdilr):
    assert hdilr("check", "--index", index)[:2] == (0, f"{index} is sound\n")
    first, second, *_ = immutable_files(index)
    first.unlink()
    second.write_bytes(b"")
    database = index / "index.sqlite"
    database.write_bytes(database.read_bytes().replace(b"word1 word2 ", b"word1 word3 ", 1))
    code, _, said = hdilr("check", "--index", index)
    assert code == 1
    assert all(path.name in said for path in (first, second, database))


def test_a_flipped_byte_in_sqlite_is_named_unless_nothing_depends_on_it(index):
    path, rng, named = index / "index.sqlite", random.Random(0), 0
    sound, before = path.read_bytes(), (state(index), rows(index))
    used = [place for place, byte in enumerate(sound) if byte]
    starts = [page + offset for page in range(0, len(sound), 16_384) for offset in range(12)]
    first_page = [place for place in used if place < 16_384]
    places = [*range(100), *starts, *rng.sample(first_page, 100), *rng.sample(used, 200)]
    for place in places:
        for side_file in index.glob("index.sqlite-*"):
            side_file.unlink()
        path.write_bytes(flipped(sound, place, rng.randrange(8)))
        if found := problems(index):
            assert "index.sqlite" in found[-1], place
            named += 1
        else:
            assert (state(index), rows(index)) == before, place
    assert named > len(places) / 2


@pytest.mark.parametrize("share", [None, 0, 0.001, 0.5, 0.9, 0.9999])
def test_a_missing_or_cut_off_file_is_named_on_opening_and_by_check(index, hdilr, share):
    with Retriever.open(index) as opened, opened.store.reading() as commit:
        unused = commit.manifest.previous["model_file"]["name"]  # Only undoing needs it.
    for path in (*(p for p in immutable_files(index) if p.name != unused), index / "index.sqlite"):
        sound = path.read_bytes()
        if share is None:
            path.unlink()
        else:
            path.write_bytes(sound[: int(share * len(sound))])
        with pytest.raises(StorageError, match=path.name):
            Retriever.open(index)
        for command in (["query", "word1"], ["check"], ["remove", "d1"]):
            code, _, said = hdilr(*command, "--index", index)
            assert (code, path.name in said, said.count("\n")) == (1, True, 1)
        path.write_bytes(sound)
        assert problems(index) == []  # so the refused write deleted nothing


@pytest.mark.parametrize(("kind", "array"), [("model", b"frequencies"), ("segment", b"lengths")])
def test_a_file_that_lacks_an_array_is_named_on_opening(index, kind, array):
    for path in index.glob(f"{kind}-*.pack"):
        path.write_bytes(path.read_bytes().replace(b'"%s"' % array, b'"%s"' % array.upper()))
    with pytest.raises(StorageError, match=rf"{kind}-\w+\.pack is damaged"):
        Retriever.open(index)


def test_a_garbled_row_is_an_error_that_names_the_file(index):
    path = index / "index.sqlite"
    path.write_bytes(path.read_bytes().replace(b'{"part"', b'["part"'))
    with pytest.raises(StorageError, match=r"index\.sqlite is damaged"):
        Retriever.open(index).get("d1")
    assert Retriever.build(["repaired"], index).check() == []


@pytest.mark.parametrize("damage", ["files", "manifest"])
def test_rebuilding_repairs_an_index_and_keeps_its_feedback(index, damage):
    if damage == "files":
        files.delete(immutable_files(index))
    else:
        path = index / "index.sqlite"
        path.write_bytes(path.read_bytes().replace(b'"commit"', b'"c\xffmmit"'))
    assert problems(index)
    search = Retriever.build([{"id": "d1", "text": "word1"}], index)
    assert search.check() == []
    assert search.feedback() == {"word1": {"d1": 1}}


def test_a_newer_format_is_refused_and_left_as_it_is(index, hdilr):
    with closing(sqlite3.connect(index / "index.sqlite")) as connection, connection:
        Tables(connection).put_manifest(json.dumps({"format": FORMAT + 1, "unheard of": 1}))
    before = contents(index)
    for command in (["query", "x"], ["info"], ["check"], ["index", "docs"], ["sync"], ["learn"]):
        code, _, said = hdilr(*command, "--index", index)
        assert (code, f"format {FORMAT + 1}, newer" in said) == (1, True)
    assert contents(index) == before


@pytest.mark.parametrize(
    "names",
    [
        ["notes.txt"],
        [".bashrc"],
        ["writer.lock", "notes.txt"],
        ["index.sqlite"],
        ["empty index.sqlite", "notes.txt"],
        ["another's index.sqlite"],
    ],
)
def test_a_folder_that_is_no_index_is_never_written_in(tmp_path, hdilr, names):
    (folder := tmp_path / "mine").mkdir()
    (tmp_path / "a.txt").write_text("some words")
    for name in names:
        path = folder / name.split()[-1]
        if name.startswith("another's"):
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("CREATE TABLE documents (precious)")
        else:
            path.write_text("" if name.startswith("empty") else "precious")
    before = contents(folder)
    for command in (["index", "a.txt"], ["add", "a.txt"], ["remove", "a"], ["learn"], ["info"]):
        for path in (folder, *folder.iterdir()):
            code, _, said = hdilr(*command, "--index", path)
            assert (code, str(folder) in said) == (1, True)
    assert contents(folder) == before


def test_the_users_own_files_beside_an_index_survive_a_rebuild(tmp_path):
    (tmp_path / ".gitignore").write_text("*")
    Retriever.build(["apples"], tmp_path)
    (tmp_path / "model-notes.pack").write_text("mine")
    Retriever.build(["pears"], tmp_path).close()
    assert {".gitignore", "model-notes.pack"} <= contents(tmp_path).keys()


def test_a_first_build_that_fails_leaves_no_folder(tmp_path):
    with pytest.raises(InputError):
        Retriever.build(["?"], tmp_path / "index")
    assert not (tmp_path / "index").exists()


def test_the_index_shrinks_with_its_documents_and_info_gives_its_size(tmp_path):
    noise = random.Random(0).randbytes  # which does not compress
    texts = [f"word{n} " * 2000 + noise(8000).hex() for n in range(100)]
    search = Retriever.build(texts, tmp_path, method="bm25")
    before = search.info()["bytes"]
    search.remove(search.ids()[1:])
    after = search.info()["bytes"]
    search.close()
    (tmp_path / ".gitignore").unlink()
    assert after == sum(map(len, contents(tmp_path).values())) < before / 5


def damage_to(index, kind):
    path = index / "index.sqlite"
    content = path.read_bytes()
    if kind == "segment":
        next(index.glob("segment-*")).unlink()
    elif kind == "header":
        path.write_bytes(bytes(4096) + content[4096:])
    elif kind in ("fields", "schema"):
        with closing(sqlite3.connect(path)) as connection, connection:
            if kind == "fields":
                connection.execute("DELETE FROM fields WHERE text = '1'")
            else:
                connection.execute("CREATE TABLE structure (garbled)")
    elif kind == "cut off":
        path.write_bytes(content[:-20_000])
    else:
        page = content.index(b"filler 100 ") // 16_384 * 16_384
        path.write_bytes(content[:page] + b"\xff" * 16_384 + content[page + 16_384 :])


@pytest.mark.parametrize("kind", ["segment", "header", "fields", "schema", "cut off", "page"])
def test_indexing_over_damage_keeps_what_was_added_by_a_program(index, hdilr, kind):
    with Retriever.open(index) as search:
        search.add({"id": f"f{n}", "text": f"filler {n} " * 50} for n in range(300))
        before = {document.id: document for document in search.documents()}
    damage_to(index, kind)
    code, _, said = hdilr("index", "docs", "--index", index)
    assert (code, "damaged" in said) == (0, True)
    with Retriever.open(index) as search:
        assert (search.check(), search.feedback()) == ([], {"word1": {"d1": 1}})
        after = {document.id: document for document in search.documents()}
    assert all(before[id] == document for id, document in after.items())
    assert len(before) - len(after) <= (70 if kind in ("cut off", "page") else 0)
    assert ("f299" in after) == (kind != "cut off")
    assert bool(list(index.glob("damaged-*/index.sqlite"))) == (kind != "segment")
    assert hdilr("index", "docs", "--index", index, "--fresh").code == 0
    assert Retriever.open(index).ids() == ["long.txt"]


def test_a_program_that_rebuilds_over_damage_finds_the_old_documents_in_a_file(index):
    expected = Retriever.open(index).get("d7")
    damage_to(index, "segment")
    search = Retriever.build([{"id": "new", "text": "apples"}], index)
    assert search.ids() == ["new"]
    assert len(search.add(next(index.glob("rescued-*.jsonl"))).added) == 69
    assert search.get("d7") == expected
