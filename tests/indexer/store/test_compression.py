"""Stored text is compressed once there is enough of it, and nothing else shows that."""

import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import astuple

import pytest

from corpora.records import Document, Heading
from indexer.store.database import PAGE
from indexer.store.documents import WORTH_COMPRESSING, RecentRecords, TextCodec
from retriever import Retriever, StorageError

ODD = Document(
    "odd",
    "Über\0 ÿ 漢字 🙂\nzeppelin",
    "a\0title ÿ",
    {"year": 2020, "tags": ["é", "b"]},
    pages=(0, 7),
    headings=(Heading(0, 1, "Über", "uber"),),
    blocks=((2, 5),),
    fields=(("body", 0, 9),),
)


def filler(count=1300):
    rng, words = random.Random(0), [f"word{n}" for n in range(300)]
    return [Document(f"f{n}", " ".join(rng.choices(words, k=120))) for n in range(count)]


def stored_types(path):
    with closing(sqlite3.connect(path / "index.sqlite")) as connection:
        return {kind for (kind,) in connection.execute("SELECT typeof(text) FROM documents")}


def everything(index):
    """With the structure, which comparing documents would leave out."""
    return {d.id: (d, d.origin, d.headings, d.blocks, d.fields) for d in index.documents()}


def without_origin(document):
    return astuple(document)[:5] + astuple(document)[6:]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("compressed")
    Retriever.build([ODD, *filler()], path, method="bm25").close()
    return path


@pytest.fixture
def compressed(built, tmp_path):
    return shutil.copytree(built, tmp_path / "index")


def test_documents_come_back_whole_from_a_smaller_file(compressed):
    given = [ODD, *filler()]
    with Retriever.open(compressed) as index:
        assert list(map(without_origin, index.documents())) == list(map(without_origin, given))
        assert index.get("f7").origin == "item 8"
        assert index.search("zeppelin", where={"year": 2020})[0].text == ODD.text
        assert index.check() == []
    assert stored_types(compressed) == {"blob"}
    assert (compressed / "index.sqlite").stat().st_size < 0.7 * sum(len(d.text) for d in given)


def test_an_open_index_follows_as_the_text_grows_is_changed_and_is_replaced(tmp_path):
    reader = Retriever.build([ODD], tmp_path, method="bm25")
    before = everything(reader)["odd"]
    assert stored_types(tmp_path) == {"text"}
    with Retriever.open(tmp_path) as writer:
        writer.add(filler())
        assert stored_types(tmp_path) == {"blob"}
        assert everything(reader)["odd"] == before
        changes = writer.add([ODD, Document("f1", "airship")])
        writer.remove("f2")
    assert (changes.replaced, reader.get("f1").text, reader.get("f2")) == (["f1"], "airship", None)
    assert (everything(reader)["odd"], reader.check()) == (before, [])
    Retriever.build(["apples"], tmp_path, method="bm25").close()
    assert (stored_types(tmp_path), reader.get("0").text) == ({"text"}, "apples")


def test_compressing_does_not_give_a_damaged_row_a_good_checksum(tmp_path):
    Retriever.build(["apples"], tmp_path, method="bm25").close()
    path = tmp_path / "index.sqlite"
    path.write_bytes(path.read_bytes().replace(b"apples", b"applez"))
    with Retriever.open(tmp_path) as index, pytest.raises(StorageError, match="is damaged"):
        index.add(filler())


def test_an_index_in_memory_is_backed_up_with_its_dictionary(tmp_path):
    index = Retriever.build([ODD, *filler()], method="bm25")
    index.backup(tmp_path)
    with Retriever.open(tmp_path) as saved:
        assert (everything(saved), stored_types(tmp_path)) == (everything(index), {"blob"})


def test_feedback_follows_a_compressed_document_that_is_renamed_in_two_writes(compressed):
    with Retriever.open(compressed) as index:
        index.add_feedback("word1", "f5", relevant=True)
        text = index.get("f5").text
        index.remove("f5")
        index.add(Document("moved", text))
        assert index.feedback() == {"word1": {"moved": 1}}


@pytest.mark.parametrize(
    "texts",
    [
        ["a" * WORTH_COMPRESSING],
        ["same"] * (WORTH_COMPRESSING // 4),
        [random.Random(0).randbytes(WORTH_COMPRESSING).decode("latin-1")],
    ],
    ids=["one letter", "tiny copies", "noise"],
)
def test_any_text_gives_a_dictionary(texts):
    codec = TextCodec.train([text] for text in texts)
    record = ["origin", "{}", "[]", "", texts[0], "other"]
    assert TextCodec(codec.dictionary).decompress(codec.compress(record)) == record


def test_a_garbled_blob_is_an_error_that_names_the_file(compressed):
    with closing(sqlite3.connect(compressed / "index.sqlite")) as connection, connection:
        connection.execute("UPDATE documents SET text = substr(text, 1, 20) WHERE id = 'f1'")
    with Retriever.open(compressed) as index:
        with pytest.raises(StorageError, match=r"index\.sqlite is damaged"):
            index.get("f1")
        assert "a row of documents fails its checksum" in index.check()[0]


def overwrite_dictionary(path, copies):
    """Fill a page in the middle of each of so many copies with rubbish."""
    with closing(sqlite3.connect(path)) as connection:
        ((body,),) = connection.execute("SELECT DISTINCT body FROM dictionary")
    for _ in range(copies):
        content = path.read_bytes()
        page = content.index(body[20_000:20_200]) // PAGE * PAGE
        path.write_bytes(content[:page] + b"\xff" * PAGE + content[page + PAGE :])


def test_one_whole_copy_of_the_dictionary_is_enough_to_read(compressed):
    overwrite_dictionary(compressed / "index.sqlite", 1)
    with Retriever.open(compressed) as index:
        assert index.get("odd") == ODD
        assert "index.sqlite is damaged" in index.check()[0]


@pytest.mark.parametrize(("damage", "kept"), [("header", 1301), (1, 1301), (2, 0)])
def test_indexing_over_damage_saves_the_text_if_a_dictionary_is_left(
    compressed, tmp_path, damage, kept
):
    path = compressed / "index.sqlite"
    if damage == "header":
        path.write_bytes(bytes(4096) + path.read_bytes()[4096:])
    else:
        overwrite_dictionary(path, damage)
    (tmp_path / "new.txt").write_text("apples")
    with Retriever.build(tmp_path / "new.txt", compressed, method="bm25") as index:
        assert (len(index.ids()), index.check()) == (kept + 1, [])
        assert index.get("odd") == (ODD if kept else None)


@pytest.mark.parametrize("is_stored", [False, True], ids=["in memory", "stored"])
def test_a_hit_that_comes_again_is_its_own_and_up_to_date(tmp_path, is_stored):
    index = Retriever.build([ODD, *filler()], tmp_path / "index" if is_stored else None)
    first = index.search("zeppelin", 1)[0]
    first.metadata["tags"].append("the caller's")
    again = index.search("zeppelin", 1)[0]
    assert (again.text, again.metadata) == (ODD.text, ODD.metadata)
    writer = Retriever.open(tmp_path / "index") if is_stored else index
    writer.add([Document("odd", "a newer zeppelin", metadata={"year": 2021})])
    assert [(hit.text, hit.metadata) for hit in index.search("zeppelin", 1)] == [
        ("a newer zeppelin", {"year": 2021})
    ]


def test_recent_records_keep_what_is_used_within_their_budget():
    recent, record = RecentRecords(), ["x" * (1 << 20)]
    recent.put(-1, "too long", ["x" * (17 << 20)])
    for number in range(100):
        recent.put(number, str(number), record)
        assert recent.get(0) == ("0", record)
    assert recent.get(99) == ("99", record)
    assert not any(recent.get(number) for number in range(-1, 68) if number)
