"""A mark on a passage stays with that passage when its document is edited."""

import pytest

from retriever import Retriever

pytestmark = pytest.mark.usefixtures("no_refits")

QUERY = "upkeep"
PARTS = {
    name: f"## {name}\n\nThe {name.lower()} needs upkeep every {when}, so plan for it in time.\n\n"
    for name, when in [("Pump", "week"), ("Valve", "month"), ("Hose", "year"), ("Tank", "day")]
}


def write(folder, *names):
    (folder / "manual.md").write_text("".join(PARTS[name] for name in names))


def start_of(index, name):
    return index.get("manual.md").text.index(f"## {name}")


def best_heading(index):
    return index.search(QUERY)[0].location.heading


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/other.txt").write_text("Opening hours")
    write(tmp_path / "docs", "Pump", "Valve", "Hose")
    return tmp_path / "docs"


@pytest.fixture(params=[None, 20], ids=["sections", "split"])
def index(request, folder):
    index = Retriever.build(folder, folder.parent / "index", split=request.param)
    index.add_feedback(QUERY, "manual.md", True, start=start_of(index, "Valve"))
    index.learn()
    return index


@pytest.mark.parametrize("order", [("Tank", "Pump", "Valve", "Hose"), ("Valve", "Hose", "Pump")])
def test_a_mark_follows_its_passage_before_and_after_learning(index, folder, order):
    write(folder, *order)
    index.sync()
    assert index.marks() == [(QUERY, "manual.md", 1, start_of(index, "Valve"))]
    assert best_heading(index) == "Valve"
    index.learn()
    assert best_heading(index) == "Valve"


def test_a_mark_follows_its_passage_through_a_rebuild(index, folder):
    write(folder, "Hose", "Tank", "Pump", "Valve")
    rebuilt = Retriever.build(folder, folder.parent / "index")
    assert rebuilt.marks() == [(QUERY, "manual.md", 1, start_of(rebuilt, "Valve"))]


def test_a_mark_on_a_deleted_passage_is_set_aside_and_counted(index, folder, caplog):
    index.add_feedback("watering", "manual.md", True, start=start_of(index, "Hose"))
    index.learn()
    write(folder, "Hose", "Tank", "Pump")
    index.sync()
    assert "1 of the marked passages is set aside" in caplog.text
    assert index.info()["unmatched"] == {"feedback": 1}
    assert not any("verdict" in hit.explanation for hit in index.search(QUERY, explain=True))
    assert index.search("watering")[0].location.heading == "Hose"


def test_a_mark_is_kept_when_its_file_goes_and_returns_unchanged(index, folder):
    before = index.marks()
    (folder / "manual.md").unlink()
    index.sync()
    write(folder, "Pump", "Valve", "Hose")
    index.sync()
    assert index.marks() == before
