import json

import pytest

from corpora.records import Impression
from corpora.supervision.clicks import read_clicks
from indexer.model.supervision import Supervision
from indexer.store import search_log
from indexer.store.search_log import LoggedEvent, LoggedSearch, QueryCounts
from indexer.store.stored_supervision import stored_supervision
from retriever import Retriever

NOW = "2026-01-02T03:04:05Z"


@pytest.fixture
def index(tmp_path):
    (tmp_path / "source").mkdir()
    for name, text in {"a": "red shoes", "b": "blue shoes", "c": "green hat"}.items():
        (tmp_path / "source" / f"{name}.txt").write_text(text)
    with Retriever.build(tmp_path / "source", tmp_path / "index") as built:
        yield built


def search(query_id, text, hits="ab", offset=0):
    return LoggedSearch(query_id, NOW, text, [f"{name}.txt" for name in hits], offset)


def click(query_id, name, action="click"):
    return LoggedEvent(query_id, NOW, action, f"{name}.txt")


def append(index, *entries):
    with index.store.changing() as tables:
        search_log.append(tables, entries)
        tables.commit()


def read(index, reader, *given):
    with index.store.reading() as commit:
        return reader(commit.tables, *given)


def exported(index):
    return read(index, lambda tables: "".join(search_log.ubi_lines(tables)))


def test_the_report_counts_searches_by_how_they_ended(index):
    append(index, search("1", "Shoes"), search("2", " shoes"), search("3", "shoes"))
    append(index, click("1", "b"), click("1", "b", "purchase"), search("4", "socks", ""))
    shoes, socks = QueryCounts("shoes", 3, 0, 2), QueryCounts("socks", 1, 1, 0)
    assert read(index, search_log.report, 10) == (4, 1, [shoes, socks], [socks], [shoes])
    assert index.check() == []


def test_typing_leaves_one_search_and_a_later_page_extends_it(index):
    append(index, search("1", "sh", "c"), search("1", "shoes", "a"), search("1", "shoes", "b", 1))
    append(index, search("1", "shoes", "c", 7), search("2", "hat", "c", 10), click("1", "b"))
    append(index, search("1", "something else", "c"))
    assert read(index, search_log.impressions) == [
        Impression("shoes", ("a.txt", "b.txt"), ("b.txt",))
    ]
    assert read(index, search_log.report, 10).searches == 1


def test_a_click_on_what_was_not_shown_is_dropped(index):
    append(index, search("1", "shoes"), click("1", "c"), click("unknown", "a"))
    assert read(index, search_log.clicked_ids) == set()
    assert read(index, search_log.impressions) == []


def test_a_sorted_search_is_reported_but_teaches_nothing(index):
    append(index, search("1", "shoes")._replace(is_sorted=True), click("1", "a"))
    assert read(index, search_log.report, 10).with_click == 1
    assert read(index, search_log.impressions) == []


def test_the_oldest_searches_go_with_their_clicks(index, monkeypatch):
    monkeypatch.setattr(search_log, "MOST_SEARCHES", 2)
    append(index, search("1", "old"), click("1", "a"))
    append(index, search("2", "new " * 1000), search("3", "newest\ud800"))
    counts = read(index, search_log.query_counts)
    assert [(each.query[:6], len(each.query) <= 500) for each in counts] == [
        ("newest", True),
        ("new ne", True),
    ]
    assert read(index, search_log.clicked_ids) == set()


def test_an_export_reads_back_as_the_same_clicks_and_counts_once(index, tmp_path):
    append(index, search("1", "shoes"), click("1", "b", "add_to_cart"), search("2", "shoes"))
    (file := tmp_path / "log.jsonl").write_text(exported(index))
    assert json.loads(file.read_text().splitlines()[1]) == {
        "query_id": "1",
        "user_query": "shoes",
        "timestamp": NOW,
        "action_name": "add_to_cart",
        "event_attributes": {"object": {"object_id": "b.txt"}, "position": {"ordinal": 2}},
    }
    assert read_clicks(file) == read(index, search_log.impressions)
    index.learn(clicks=file)
    assert len(read(index, stored_supervision, Supervision()).clicks) == 2


def test_clicks_follow_a_renamed_file(index, tmp_path):
    append(index, search("1", "shoes"), click("1", "b"))
    (tmp_path / "source" / "b.txt").rename(tmp_path / "source" / "z.txt")
    index.sync()
    assert read(index, search_log.impressions) == [
        Impression("shoes", ("a.txt", "z.txt"), ("z.txt",))
    ]
    assert index.check() == []


def test_erasing_leaves_no_trace_in_the_files(index):
    def traces():
        return sum(b"embarrassing" in file.read_bytes() for file in index.store.folder.iterdir())

    append(index, *(search(str(n), f"embarrassing {n}") for n in range(2000)), click("1", "a"))
    assert traces()
    with Retriever.open(index.store.folder) as other:  # This keeps SQLite's own log from going.
        assert search_log.erase(index.store) == 2000
        assert (traces(), exported(other)) == (0, "")


def test_forgetting_drops_the_log_too(index):
    append(index, search("1", "shoes"), click("1", "b"))
    index.learn(forget=True)
    assert exported(index) == ""
