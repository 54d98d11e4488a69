"""Judgments and feedback stay with their content when ids change."""

import random
import shutil
from pathlib import Path

import pytest

from retriever import Retriever

ROWS = ["red apples", "green pears", "ripe plums", "dry figs", "sweet dates"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def table(rows, header="text"):
    return write("d/rows.csv", "\n".join([header, *rows]) + "\n").parent


def folder():
    for row in ROWS:
        write(f"d/{row.split()[1]}.txt", row)
    return Path("d")


def marked(search, query="dessert"):
    """The texts that are marked for a query, with None for a mark that matches nothing."""
    return [(document := search.get(id)) and document.text for id in search.feedback()[query]]


@pytest.mark.parametrize("write_by", ["sync", "add", "index"])
@pytest.mark.parametrize("rows", [ROWS[1:], ["new limes", *ROWS], ROWS[2:] + ROWS[:2]])
def test_a_mark_follows_a_row_that_has_no_id(rows, write_by):
    search = Retriever.build(table(ROWS), "index")
    search.add_feedback("dessert", "rows.csv#3", True)
    search.learn()
    table(rows)
    if write_by == "index":
        Retriever.build("d", "index")
    else:
        search.sync() if write_by == "sync" else search.add("d")
        assert search.search("dessert")[0].text == "ripe plums"
    assert marked(search) == ["ripe plums"]
    search.learn()
    assert search.search("dessert")[0].text == "ripe plums"
    assert (search.info()["unmatched"], search.check()) == ({}, [])


def test_a_mark_on_a_deleted_row_is_set_aside_until_the_row_returns(caplog):
    search = Retriever.build(table(ROWS), "index")
    search.add_feedback("dessert", "rows.csv#3", True)
    search.learn()
    table(ROWS[:2] + ROWS[3:])
    search.sync()
    assert "on 1 document are set aside" in caplog.text
    assert (marked(search), search.search("dessert")) == ([None], [])
    table(ROWS[2:])
    search.sync()
    assert search.feedback() == {"dessert": {"rows.csv#1": 1}}
    assert search.search("dessert")[0].text == "ripe plums"


def test_marks_never_land_on_other_rows_whatever_happens_to_the_table():
    rng, rows = random.Random(0), [f"fruit{n % 4} crate,{n}" for n in range(12)]
    search = Retriever.build(table(rows, "text,lot"), "index", method="bm25")
    for lot in range(12):
        search.add_feedback(f"lot {lot}", f"rows.csv#{lot + 1}", True)
    for _ in range(15):
        kept = rng.sample(rows, 12)[: rng.choice([11, 12])]
        table(kept, "text,lot")
        search.sync()
        found = {query: search.get(*ids) for query, ids in search.feedback().items()}
        found = {query: document.metadata["lot"] for query, document in found.items() if document}
        assert found == {f"lot {lot}": lot for lot in (row.split(",")[1] for row in kept)}


def test_a_row_keeps_its_mark_when_its_price_changes_or_other_columns_are_searched():
    search = Retriever.build(table([f"{row},1" for row in ROWS], "text,price"), "index")
    search.add_feedback("dessert", "rows.csv#3", True)
    table([f"{row},2" for row in ROWS[1:]], "text,price")
    search.sync()
    assert marked(search) == ["ripe plums"]
    Retriever.build("d", "index", text_field=["text", "price"])
    assert marked(search) == ["ripe plums\n\n2"]


def test_a_mark_follows_a_text_that_is_numbered_by_its_place():
    search = Retriever.build(ROWS, "index")
    search.add_feedback("dessert", "2", True)
    Retriever.build(ROWS[1:], "index")
    assert search.feedback() == {"dessert": {"1": 1}}


@pytest.mark.parametrize("way", ["at once", "added first", "removed first", "a second source"])
def test_every_kind_of_supervision_follows_a_renamed_file(way):
    search = Retriever.build(
        folder(),
        "index",
        queries={"q": "jam"},
        qrels={"q": {"plums.txt": 1}},
        pairs=[("plums.txt", "figs.txt", True), ("plums.txt", "pears.txt", False)],
        clicks=[("tart", ["apples.txt", "plums.txt"], ["plums.txt"])] * 2,
    )
    search.add_feedback("dessert", "plums.txt", True)
    stored, new = search.info()["supervision"], "stone/damsons.txt"
    if way == "a second source":
        Retriever.build([Path("d"), write("e/other.txt", "other words").parent], "index")
        new = "d/plums.txt"
    else:
        Path("d/plums.txt").unlink()
        if way == "removed first":
            search.sync()
        write(f"d/{new}", "ripe plums")
        if way == "added first":
            search.add(f"d/{new}")
        search.sync()
    assert (search.info()["supervision"], search.info()["unmatched"]) == (stored, {})
    search.learn()
    assert [search.search(query)[0].id for query in ("jam", "dessert")] == [new, new]


def test_an_edited_file_keeps_its_marks_when_a_second_source_changes_its_id():
    search = Retriever.build(folder(), "index")
    search.add_feedback("dessert", "plums.txt", True)
    write("d/plums.txt", "very ripe plums"), write("e/plums.txt", "a namesake")
    Retriever.build([Path("e"), Path("d")], "index")
    assert search.feedback() == {"dessert": {"d/plums.txt": 1}}


def test_an_edited_file_keeps_its_marks_and_swapped_files_swap_them():
    search = Retriever.build(folder(), "index")
    search.add_feedback("dessert", "plums.txt", True)
    search.add_feedback("dessert", "figs.txt", False)
    write("d/plums.txt", "very ripe plums")
    search.sync()
    write("d/plums.txt", "dry figs"), write("d/figs.txt", "very ripe plums")
    search.sync()
    assert search.feedback() == {"dessert": {"figs.txt": 1, "plums.txt": 0}}


def test_what_matches_nothing_is_counted_by_sync_learn_and_info(hdilr):
    search = Retriever.build(
        folder(),
        ".hdilr",
        queries={"q": "jam"},
        qrels={"q": {"plums.txt": 1, "figs.txt": 1}},
        pairs=[("plums.txt", "figs.txt", True), ("dates.txt", "figs.txt", True)],
        clicks=[("tart", ["apples.txt", "plums.txt"], ["plums.txt"])] * 2,
    )
    search.add_feedback("dessert", "plums.txt", True)
    Path("d/plums.txt").unlink()
    for command in ("sync", "learn", "info"):
        code, out, said = hdilr(command)
        assert code == 0
        assert "no document (1 judgments, 1 feedback, 1 pairs, 2 clicks)" in out + said


def test_sync_warns_of_an_emptied_folder_and_brings_it_back(caplog):
    search = Retriever.build(folder(), "index")
    search.add_feedback("dessert", "plums.txt", True)
    search.learn()
    Path("d/figs.txt").unlink()
    search.sync()
    assert "lost most" not in caplog.text
    shutil.rmtree("d"), Path("d").mkdir()
    assert len(search.sync().removed) == 4
    assert "lost most" in caplog.text and "run `sync` again" in caplog.text
    folder()
    search.sync()
    assert search.search("dessert")[0].id == "plums.txt"


def test_sync_warns_when_a_table_has_lost_most_of_its_rows(caplog):
    search = Retriever.build(table(ROWS), "index")
    table(ROWS[:1])
    search.sync()
    assert "lost most of their documents" in caplog.text


@pytest.mark.parametrize("together", [False, True])
def test_two_added_files_of_one_name_are_both_kept(together, caplog):
    search = Retriever.build(folder(), "index", method="bm25")
    files = [write("x/report.txt", "first"), write("y/report.txt", "second")]
    for given in [files] if together else files:
        search.add(given)
    assert [search.get(id).text for id in ("report.txt", "y/report.txt")] == ["first", "second"]
    assert "y/report.txt gets 'y/report.txt'" in caplog.text
    assert search.add(write("y/report.txt", "edited")).replaced == ["y/report.txt"]
    assert search.add(write("x/report.txt", "edited too")).replaced == ["report.txt"]
    assert search.add(write("x/plums.txt", "a namesake")).added == ["x/plums.txt"]
    assert "displaced" not in caplog.text


def test_rows_of_two_tables_of_one_name_are_all_kept():
    search = Retriever.build(folder(), "index", method="bm25")
    search.add(write("x/t.csv", "text\none row\n"))
    assert search.add(write("y/t.csv", "text\nanother row\n")).added == ["y/t.csv#1"]


@pytest.mark.parametrize("way", ["deleted", "synced", "folders"])
def test_a_displaced_file_is_named_and_its_marks_do_not_pass_on(way, caplog):
    search = Retriever.build(folder(), "index", method="bm25")
    first, second = write("x/new/report.txt", "first"), write("y/new/report.txt", "second")
    (id,) = search.add(first.parent if way == "folders" else first).added
    search.add_feedback("dessert", id, True)
    if way == "synced":
        write("d/report.txt", "second")
        search.sync()
    else:
        first.unlink()
        search.add(second.parent if way == "folders" else second)
    assert f"displaced {id!r} from x/new/report.txt" in caplog.text
    assert marked(search) == [None]
