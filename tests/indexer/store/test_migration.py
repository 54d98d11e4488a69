"""What a release stored opens whole. `tests/releases/` has what each of them wrote."""

import json
import logging
import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from indexer.model.presets import SHIPPED_WEIGHTS
from indexer.store import files, search_log
from indexer.store.manifest import FORMAT
from indexer.store.store import Store
from retriever import InputError, Retriever, SavedModel, StorageError, UsageError
from tests.indexer.encoders.test_encoder import TABLE, write_graph
from tests.indexer.store.test_sharing import process, unprivileged
from tests.releases import RELEASES, recorded, unpacked
from tests.releases.write import CANDIDATES, answers, contents, embed

CASES = [(format, case) for format in (1, 2) for case in recorded(format, "expected.json")]
REBUILT = ("manifest", "fields", "pins")  # tables


def expected(format, case):
    return recorded(format, "expected.json")[case]


def rows(index):
    """Every table that a migration has no reason to touch."""
    with closing(sqlite3.connect(index / "index.sqlite")) as database:
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: database.execute(f"SELECT * FROM {name}").fetchall()
            for (name,) in names
            if name not in REBUILT
        }


def stored_format(index):
    with closing(sqlite3.connect(index / "index.sqlite")) as database:
        return json.loads(database.execute("SELECT body FROM manifest").fetchone()[0])["format"]


def assert_whole(index, format, case, **options):
    """Today's weights may reorder the hits, but what was best is still among the first few."""
    assert contents(index, format) == expected(format, case)["contents"]
    for query, hits in answers(index, **options).items():
        if before := expected(format, case)["answers"][query]:
            assert before[0][0] in [id for id, _ in hits], query


@pytest.mark.parametrize(("format", "case"), CASES)
def test_an_index_opens_whole_and_takes_changes(format, case, tmp_path, caplog):
    path = unpacked(format, case, tmp_path) / "index"
    before, vector = rows(path), {"vector": embed(["parcel"])[0]} if case == "vectors" else {}
    with Retriever.open(path, encoder=embed if case == "encoder" else None) as index:
        assert f"from format {format} to {FORMAT}" in caplog.text
        assert (index.info()["format"], index.check()) == (FORMAT, [])
        assert before.items() <= rows(path).items()
        assert_whole(index, format, case, **vector)
        vectors = {"vectors": [vector["vector"]]} if vector else {}
        index.add([{"id": "newer", "text": "airship rides", "folder": "shipping"}], **vectors)
        index.learn(method="auto")
        assert "newer" in [hit.id for hit in index.search("airship rides", 3, **vector)]
        assert index.check() == []
    caplog.clear()
    Retriever.open(path).close()
    assert "Migrating" not in caplog.text


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("method", ["bm25", "tfidf", "hdilr", "hdlr"])
def test_a_method_that_is_a_formula_gives_the_scores_that_it_gave(format, method, tmp_path):
    query = "my parcel is late"
    with Retriever.open(unpacked(format, method, tmp_path) / "index") as index:
        found = answers(index)[query]
    before = expected(format, method)["answers"][query]
    assert found == [[id, pytest.approx(score, rel=0.02)] for id, score in before]


def test_only_weights_that_judgments_chose_outlast_format_2(tmp_path):
    def weights(case):
        with Retriever.open(unpacked(2, case, tmp_path / case) / "index") as index:
            return index.model.config.signal_weights

    assert SHIPPED_WEIGHTS["words"].items() <= weights("labelled").items()
    assert weights("taught")["spelling"] != SHIPPED_WEIGHTS["words"]["spelling"]


@pytest.mark.parametrize("format", [1, 2])
def test_what_was_taught_still_applies_and_nothing_more(format, tmp_path):
    with Retriever.open(unpacked(format, "taught", tmp_path) / "index") as index:
        ids = [hit.id for hit in index.search("My parcel is late?", 5)]
        assert "shipping/express.md" in ids[:2] and "shipping/lost-parcel.md" not in ids
        (hit,) = index.search("money back soon", 1, explain=True)  # like a judged query
        assert hit.explanation["judged"].score > 0
        assert "accounts/hacked.md" not in [hit.id for hit in index.search("gift card", 3)]


@pytest.mark.parametrize("format", [1, 2])
def test_scripts_are_folded_only_once_the_model_knows_the_folded_terms(format, tmp_path):
    with Retriever.open(unpacked(format, "scripts", tmp_path) / "index") as index:
        found = [index.search(text)[0].id for text in ("コンピューター", "電腦")]
        index.learn()
        found += [index.search(text)[0].id for text in ("こんぴゅーたー", "电脑")]
        index.pin("コンピューター", "traditional")
        index.undo_learning()
        assert index.search("コンピューター")[0].pinned
    assert found == ["katakana", "traditional"] * 2
    with Retriever.open(unpacked(format, "bm25", tmp_path) / "index") as index:
        index.add([{"id": "katakana", "text": "コンピューター"}])  # This model knew none.
        assert index.search("こんぴゅーたー")[0].id == "katakana"


def test_hindi_keeps_the_terms_that_a_model_learned_and_published(tmp_path):
    folder = unpacked(2, "hindi", tmp_path)
    model = SavedModel.load(folder / "saved.model").model
    assert all(model.vocabulary.find(term) >= 0 for term in model.analyzer.terms("हिन्दी"))
    with Retriever.open(folder / "index") as index:
        assert index.search("हिन्दी", typos=False)[0].id == "hindi"
        index.learn()
        assert index.search("हिंदी", typos=False)[0].id == "hindi"


def test_pins_and_the_log_still_apply(tmp_path):
    with Retriever.open(unpacked(2, "taught", tmp_path) / "index") as index:
        assert index.search("Zeppelin refunds")[0].id == "hardware/warranty.md"
        assert "billing/declined-card.md" not in [hit.id for hit in index.search("gift card", 50)]
        with index.store.reading() as commit:
            (logged,) = search_log.impressions(commit.tables)
        assert (logged.query, logged.clicked) == ("no signal", ("hardware/bluetooth.md",))


@pytest.mark.parametrize(("case", "was_taught"), [("taught", False), ("relearned", True)])
def test_the_last_learning_can_still_be_undone(case, was_taught, tmp_path):
    with Retriever.open(unpacked(2, case, tmp_path) / "index") as index:
        index.undo_learning()
        assert (index.info()["method"], index.check()) == ("auto", [])
        assert bool(index.info()["learning"]) == was_taught
        ids = [hit.id for hit in index.search("my parcel is late", 2)]
        assert ("shipping/express.md" in ids) == was_taught


@pytest.mark.parametrize("case", ["vectors", "encoder"])
def test_the_vectors_and_the_teaching_are_kept_with_no_encoder_at_hand(case, tmp_path):
    with Retriever.open(unpacked(2, case, tmp_path) / "index") as index:
        assert index.info()["learning"] == expected(2, case)["contents"]["info"]["learning"]
        document = index.get("hardware/wifi.md")
        (vector,) = embed([f"{document.title} {document.text}"])
        with index.store.reading() as commit:
            passages = commit.snapshot.passages()
        stored = passages.encodings[passages.ids.index(document.id)]
        np.testing.assert_allclose(stored, vector / np.linalg.norm(vector), atol=1e-3)


def test_building_again_over_an_old_index_encodes_nothing_twice(tmp_path, untested_encoder):
    path, encoded = unpacked(2, "encoder", tmp_path) / "index", []
    with Retriever.open(shutil.copytree(path, tmp_path / "copy")) as copy:
        documents = list(copy.documents())
    Retriever.build(documents, path, encoder=lambda texts: encoded.extend(texts) or embed(texts))
    assert len(encoded) < 4


@pytest.mark.parametrize(("format", "case"), CASES)
def test_a_saved_model_is_converted(format, case, tmp_path):
    path = unpacked(format, case, tmp_path) / "saved.model"
    if "reranked" in (before := expected(format, case)):
        hits = SavedModel.load(path).rerank("refund late parcel", CANDIDATES)
        assert hits[0].id == before["reranked"][0]
    else:
        hits = SavedModel.load(path, encoder=embed).rerank("refund late parcel", CANDIDATES)
        assert hits[0].id == CANDIDATES[0]


@pytest.fixture
def with_encoder(tmp_path, monkeypatch):
    """An index of format 1, whose encoder lies in the working folder."""
    monkeypatch.chdir(shutil.copytree(RELEASES / "1-encoder", tmp_path / "old"))
    return tmp_path / "old" / "index"


def assert_finds_by_its_encoder(index):
    for query, hits in json.loads((RELEASES / "1-encoder" / "answers.json").read_text()).items():
        assert hits[0][0] in [hit.id for hit in index.search(query, 5)]


def test_format_1_keeps_the_float_weights_that_made_its_vectors(with_encoder):
    write_graph(Path("tiny-encoder/model_quantized.onnx"), -TABLE)
    with Retriever.open(with_encoder) as index:
        assert index.model.encoder_identity.weights == "model.onnx"
        assert_finds_by_its_encoder(index)
        index.learn()
        assert_finds_by_its_encoder(index)


@pytest.mark.parametrize("table", [None, -TABLE, TABLE[:, :3].copy()])
def test_format_1_keeps_its_vectors_until_its_encoder_is_back(with_encoder, table, caplog):
    shutil.move("tiny-encoder", "away")
    if table is not None:
        write_graph(shutil.copytree("away", Path("tiny-encoder")) / "model.onnx", table)
    with Retriever.open(with_encoder) as index:
        assert "`learn --encoder`" in caplog.text
        with pytest.raises(UsageError, match="give the model that made them"):
            index.search("red")
        if table is not None:
            with pytest.raises(InputError, match="is not the one"):
                index.learn(encoder="tiny-encoder")
        index.learn(encoder="away")
        assert_finds_by_its_encoder(index)


KILLED = """
import os, signal, sys
from indexer.store import files, sql
from retriever import Retriever

def then_die(function):
    def call(*arguments):
        global left
        result = function(*arguments)
        if not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return call

left = int(sys.argv[2])
files.write_synced = then_die(files.write_synced)
for name in ("rebuild_fields", "put_manifest", "commit"):
    setattr(sql.Tables, name, then_die(getattr(sql.Tables, name)))
Retriever.open(sys.argv[1])
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="there is no SIGKILL here")
def test_a_kill_at_any_step_leaves_the_old_index_until_the_commit(tmp_path):
    path = unpacked(2, "taught", tmp_path) / "index"
    before, old_files = rows(path), {file: file.read_bytes() for file in path.glob("*-*.*")}
    for step in range(1, 20):
        ended = subprocess.run([sys.executable, "-c", KILLED, path, str(step)], capture_output=True)
        assert ended.returncode == -signal.SIGKILL, ended.stderr
        if stored_format(path) == FORMAT:
            break
        assert rows(path) == before
        assert {file: file.read_bytes() for file in old_files} == old_files
        assert Retriever(Store(path)).check() == []
    assert step > 5
    with Retriever.open(path) as index:
        assert_whole(index, 2, "taught")
        assert index.check() == []


def test_of_several_processes_that_open_it_at_once_one_migrates_it(tmp_path):
    path = unpacked(2, "taught", tmp_path) / "index"
    program = """if True:
        import logging, sys
        from retriever import Retriever
        logging.basicConfig()
        import indexer.store.old_models, faiss, scipy.sparse
        print(flush=True), input()
        print(Retriever.open(sys.argv[1]).info()["commit"])
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", program, path]
    openers = [subprocess.Popen(command, text=True, **pipes) for _ in range(3)]
    for opener in openers:
        opener.stdout.readline()
    for opener in openers:
        print(file=opener.stdin, flush=True)
    commits, notes = zip(*(opener.communicate() for opener in openers), strict=True)
    assert [opener.returncode for opener in openers] == [0, 0, 0], notes
    assert len(set(commits)) == 1 and "".join(notes).count("Migrating") == 1
    with Retriever.open(path) as index:
        assert_whole(index, 2, "taught")


def read_only_use(path, format):
    with Retriever.open(path) as index:
        assert_whole(index, format, "taught")
        assert_whole(pickle.loads(pickle.dumps(index)), format, "taught")
        assert (index.check(), index.info()["path"]) == ([], str(path))
        for write in (lambda: index.add(["new"]), index.learn, lambda: index.pin("a", "gift")):
            with pytest.raises(StorageError, match="permissions"):
                write()
        with tempfile.TemporaryDirectory() as folder:
            index.backup(folder)
            assert_whole(Retriever.open(folder), format, "taught")


@pytest.mark.skipif(sys.platform != "linux", reason="the reader is forked")
@pytest.mark.usefixtures("forkable")
@pytest.mark.parametrize("format", [1, 2])
def test_a_read_only_index_is_migrated_in_memory_and_refuses_writes(format, tmp_path):
    with Retriever.open(unpacked(format, "taught", tmp_path) / "index") as warm:
        assert_whole(warm, format, "taught")  # The other user may be unable to import anything.
        warm.backup(tmp_path / "backup")
    with tempfile.TemporaryDirectory() as folder:
        path = unpacked(format, "taught", Path(folder)) / "index"
        before = {file: file.read_bytes() for file in path.iterdir()}
        for each in (*before, path, path.parent, Path(folder)):
            each.chmod(0o555)
        with process(initializer=unprivileged) as reader:
            reader.submit(read_only_use, path, format).result()
        assert {file: file.read_bytes() for file in path.iterdir()} == before


def test_on_a_full_disk_it_is_migrated_in_memory(tmp_path, monkeypatch):
    def write_synced(*_):
        raise OSError(28, os.strerror(28))

    path = unpacked(2, "taught", tmp_path) / "index"
    monkeypatch.setattr(files, "write_synced", write_synced)
    with Retriever.open(path) as index:
        assert_whole(index, 2, "taught")
        with pytest.raises(StorageError, match="No space"):
            index.add(["new"])
    assert stored_format(path) == 2


@pytest.mark.parametrize("damaged", ["model-*", "segment-*"])
def test_damage_is_not_given_new_checksums_and_can_be_built_over(damaged, tmp_path, hdilr):
    path = unpacked(2, "vectors", tmp_path) / "index"
    file = max(path.glob(damaged), key=lambda each: each.stat().st_size)
    held = bytearray(file.read_bytes())
    held[-100] ^= 1
    file.write_bytes(held)
    with pytest.raises(StorageError, match="checksum"):
        Retriever.open(path)
    assert stored_format(path) == 2 and hdilr("check", "--index", path).code == 1
    assert Retriever.build(["a new text"], path, encoder=embed).check() == []


def test_the_command_line_says_so_and_check_changes_nothing(tmp_path, hdilr):
    path = unpacked(1, "untaught", tmp_path) / "index"
    assert hdilr("check", "--index", path).code == 0 and stored_format(path) == 1
    code, out, err = hdilr("query", "late parcel", "--json", "--index", path)
    assert code == 0 and json.loads(out)
    assert "Migrating" in err and "`learn`" in err


def test_progress_is_shown(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "hdilr.progress"):
        Retriever.open(unpacked(2, "bm25", tmp_path) / "index").close()
    assert "Reading documents" in caplog.text


def test_a_refit_keeps_the_classes_of_format_1(tmp_path):
    with Retriever.open(unpacked(1, "labelled", tmp_path) / "index") as index:

        def place():
            space = next(space for space in index.model.spaces if space.kind == "class-means")
            return space.mapped(space.rows(index.model.vocabulary.find_all(["refund", "parcel"])))

        before = place()
        index.add([{"id": f"new{n}", "text": f"airship {n}"} for n in range(70)])
        assert index.info()["drift"] == 0 and index.search("airship")[0].id.startswith("new")
        assert before.any() and place() == pytest.approx(before)
