import random
import subprocess
import sys
from datetime import UTC, date, datetime
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from starlette.testclient import TestClient

from indexer.model.presets import PRESETS
from retriever import Retriever, UsageError
from retriever.query.filters import parse_where
from retriever.server.application import create_app

pytestmark = pytest.mark.usefixtures("no_refits")

FIELDS = {
    "a": {"year": 2019, "Tag": "red", "day": "2024-01-31", "price": 10.5, "open": True},
    "b": {"year": "2020", "tag": ["red", "blue"], "day": "2024-01-31T23:59:59Z", "price": "10.50"},
    "c": {"year": 2021.0, "tag": "Smith, J.", "day": date(2024, 2, 1), "open": "FALSE"},
    "d": {"year": "2022.0", "day": "2024-01-31T20:00:00-05:00", "by": {"name": "Zoe\u0308"}},
    "e": {"year": "unknown", "code": "007", "version": "3.10", "price": -2, "url": "a?b=c"},
    "f": {"year": None, "code": 7, "version": "3.1", "by": [{"name": "Al"}], "tag": [["deep"]]},
}


@pytest.fixture(scope="module")
def small():
    documents = [{"id": id, "text": "common"} | fields for id, fields in FIELDS.items()]
    return Retriever.build(documents, method="bm25")


def passing(search, where):
    return "".join(sorted(hit.id for hit in search.search("common", where=where)))


@pytest.mark.parametrize(
    "clauses, ids",
    [
        ("year=2020", "b"),
        ("tag~=*e*d", "ab"),
        ('{"year": null}', "f"),
        ('{"by": {"!=": null}}', "df"),
        ('{"$or": [{"code": 7}, {"open": true}]};year=2019', "a"),
        ("YEAR == 2021", "c"),
        ("year=2022", "d"),
        ("year=2019.0", "a"),
        ("year=2019,2021, unknown", "ace"),
        ("year=2019;year=2020", "ab"),
        ("year>=2020", "bcd"),
        ("year>2020", "cd"),
        ("year<2020", "a"),
        ("year>2019;year<=2021", "bc"),
        ("year=2020..2021", "bc"),
        ("year=2021..", "cd"),
        ("year=..2019", "a"),
        ("year=2021..2020", ""),
        ("price=-5..0", "e"),
        ("price=10.5..10.5", "ab"),
        ("tag=red", "ab"),
        ("tag=red;year>2019", "b"),
        ("tag=Smith, J.", "c"),
        ("tag=deep", "f"),
        ("tag!=red", "cdef"),
        ("tag != blue,deep", "acde"),
        ("tag!=blue;tag!=deep", "acde"),
        ("year!=2021;year>2019", "bd"),
        ("day!=2024-01-31", "cdef"),
        ("open=true", "a"),
        ("open=False", "c"),
        ("code=007", "e"),
        ("code=7", "f"),
        ("version=3.10", "e"),
        ("url=a?b=c", "e"),
        ("by.name=Zoë,Al", "df"),
        ("day=2024-01-31", "ab"),
        ("day=2024-02-01T01:00:00+00:00", "d"),
        ("day<=2024-01-31", "ab"),
        ("day>2024-01-31", "cd"),
        ("day=2024-01-31T12:00..2024-02-01", "bcd"),
        ("tag=' OR 1=1 --", ""),
        ("tag=\udcff", ""),
    ],
)
def test_the_command_lines_forms(small, clauses, ids):
    assert passing(small, parse_where(clauses.split(";"))) == ids


@pytest.mark.parametrize(
    "where, ids",
    [
        ({}, "abcdef"),
        ({"year": 2020}, "b"),
        ({"year": np.float32(2020)}, "b"),
        ({"year": {2019, np.int64(2021)}}, "ac"),
        ({"year": range(2020, 2023)}, "bcd"),
        ({"year": []}, ""),
        ({"year": {"!=": []}}, "abcdef"),
        ({"year": {"!=": 2020, "<": 2022}}, "ac"),
        ({"year": {">=": 2020, "<": "2022"}}, "bc"),
        ({"price": 10.5}, "ab"),
        ({"open": np.True_}, "a"),
        ({"day": date(2024, 2, 1)}, "cd"),
        ({"day": np.datetime64("2024-01-31")}, "ab"),
        ({"day": {">": datetime(2024, 2, 1, tzinfo=UTC)}}, "d"),
    ],
)
def test_the_librarys_forms(small, where, ids):
    assert passing(small, where) == ids


@pytest.mark.parametrize(
    "clauses",
    [
        "year",
        "=1",
        "year=",
        "!=red",
        "year!=1..2",
        "tag=a;tag!=b",
        "year>soon",
        "year=1;year>1",
        "year>=1;year=0..5",
    ],
)
def test_a_clause_that_makes_no_sense_is_refused(small, clauses):
    with pytest.raises(UsageError):
        passing(small, parse_where(clauses.split(";")))


@pytest.mark.parametrize(
    "test",
    [
        {">": None},
        {"glob": 1},
        {},
        {"$gt": 1},
        {">": float("nan")},
        {">": 1, "<": "2024-01-31"},
        [[1]],
        b"red",
    ],
)
def test_a_test_that_makes_no_sense_is_refused_by_its_fields_name(small, test):
    with pytest.raises(UsageError, match="'year'"):
        passing(small, {"year": test})


@pytest.mark.parametrize(
    "where, note",
    [
        ({"yaer": 2020}, "No document has the field 'yaer'."),
        ({"tag": "RED"}, "No document's 'tag' is 'RED'. A facet on it lists"),
        ({"tag": {">": 1}}, "leaves out the values of 'tag' that cannot be compared"),
    ],
)
def test_a_filter_that_nothing_meets_says_so(small, caplog, where, note):
    assert passing(small, where) == ""
    assert note in caplog.text


def test_the_title_is_filtered_by_either_name_unless_its_own_metadata_has_that_name():
    books = [{"id": id, "name": id.upper(), "text": "common"} for id in "abc"]
    search = Retriever.build(books, title_field="name", method="bm25")
    assert passing(search, {"title": "A"}) == passing(search, {"Name": "A"}) == "a"
    assert passing(search, {"title": {"!=": "A"}}) == "bc"
    with pytest.raises(UsageError, match="is the title"):
        passing(search, {"title": {">": 1}})
    search.add({"id": "d", "name": "D", "title": "A", "text": "common"})
    assert (passing(search, {"title": "A"}), passing(search, {"name": "A"})) == ("ad", "a")


def test_one_of_several_searched_fields_is_filtered_and_comes_back():
    shoes = [{"id": brand[0], "brand": brand, "blurb": "common"} for brand in ("asics", "brooks")]
    search = Retriever.build(shoes, text_field=["brand", "blurb"])
    [hit] = search.search("common", where={"brand": "brooks"})
    assert hit.metadata["brand"] == "brooks"
    assert search.search("asics")[0].id == "a"


@pytest.fixture(scope="module")
def large():
    """Two needles, which match the query worse than thousands of other documents do."""
    rng, words = random.Random(0), [f"w{n}" for n in range(400)]
    documents = [
        {
            "id": f"d{n}",
            "text": " ".join([*rng.choices(words[n % 4 :: 4], k=8), *["w0", "w4"] * (n % 4 == 0)]),
            "kind": n % 4,
            "number": n,
        }
        for n in range(10_000)
    ]
    for number in (1234, 8767):
        documents[number] |= {"text": f"w0 w4 {documents[number]['text']}", "needle": True}
    return documents


@pytest.mark.parametrize("compress", [False, True], ids=["flat", "compressed"])
@pytest.mark.parametrize("method", PRESETS)
def test_a_filter_applies_within_both_stages(large, method, compress):
    labels = "kind" if PRESETS[method].supervision == "required" else None
    search = Retriever.build(large, method=method, labels=labels, rank=16, compress=compress)
    query, needles = "w0 w4", {"d1234", "d8767"}
    assert needles.isdisjoint(hit.id for hit in search.search(query, 200))
    where = {"needle": True}
    assert {hit.id for hit in search.search(query, 5, where=where)} == needles
    assert {hit.id for hit in search.search_many([query], 5, where=where)[0]} == needles
    assert set(search.run({"q": query}, 5, where=where)["q"]) == needles
    assert {hit.id for hit in search.similar("d0", 5, where=where)} == needles

    # More rows than stage 1 asks for, so that FAISS does the filtering.
    for where in ({"number": {">=": 9000}}, {"kind": [1, 2], "number": {"<": 5000}}):
        hits, exact = (search.search("w1 w5", where=where, exact=e) for e in (False, True))
        assert len(hits) == 10
        assert all(hit.metadata["number"] >= 9000 for hit in hits) == ("kind" not in where)
        assert len({h.id for h in hits} & {h.id for h in exact}) >= (7 if compress else 10)

    search.remove("d1234")
    search.add({"id": "late", "text": query, "needle": True})
    assert {hit.id for hit in search.search(query, 5, where={"needle": True})} == {"d8767", "late"}


@pytest.mark.parametrize(
    "values, clause, passed, unread",
    [
        (["35.25", "1,200.00", "8.75"], "v>10", [0, 1], 0),
        (["35.25", "1,200", "12,34,567"], "v>1000", [1, 2], 0),
        (["35,25", "1.200", "8,75", "1 200,5"], "v>10", [0, 1, 3], 0),
        (["950", "1,200", "n/a", "20ish?"], "v>10", [0], 3),
        (["13/04/2024", "01/05/2024", "2024-03-01"], "v>=2024-04-01", [0, 1], 0),
        (["4/13/2024 1:05 PM", "01/05/2024"], "v>2024-04-13T13:00", [0], 0),
        (["13.04.2024", "2024/4/13", "14.04.2024"], "v=2024-04-13", [0, 1], 0),
        (["01/05/2024", "02/02/2024"], "v>=2024-01-01", [1], 1),
        (["13/04/2024", "04/13/2024", "01/05/2024"], "v>=2024-01-01", [0, 1], 1),
        ([2**53, 2**53 + 1, 2**53 + 2], f"v>{2**53}", [1, 2], 0),
        ([2**63 - 1, str(2**63), 10**400], f"v>={2**63}", [1, 2], 0),
        ([2**63 - 1, 2**63], f"v={2**63}", [1], 0),
        ([-(2**60) - 1, -(2**60), "0e99999999999999999999"], f"v<{-(2**60)}", [0], 0),
    ],
)
def test_values_in_other_notations_are_compared_or_noted(caplog, values, clause, passed, unread):
    search = Retriever.build([{"text": "common", "v": value} for value in values], method="bm25")
    for _ in range(2):  # The second search finds the filter remembered.
        caplog.clear()
        assert passing(search, parse_where([clause])) == "".join(map(str, passed))
        assert "leaves out the values" in caplog.text if unread else not caplog.text
    assert search.check() == []


def test_a_value_is_missing_if_it_is_absent_null_or_empty():
    values = ["ann", None, "", [], "long " * 500, {"name": "Bo"}, 0, False]
    records = [{"text": "common", "owner": value} for value in values] + [{"text": "common"}]
    search = Retriever.build(records, method="bm25")
    assert passing(search, {"owner": None}) == "1238"
    assert passing(search, {"owner": {"!=": None}}) == "04567"
    assert passing(search, {"owner": ["ann", None]}) == "01238"
    search.remove(["4", "5"])
    assert search.check() == []


def test_boolean_filters_agree_with_pythons_own_logic():
    rng = random.Random(0)
    records = [{n: rng.randrange(3) for n in "xyz" if rng.random() < 0.8} for _ in range(10)]
    search = Retriever.build([record | {"text": "common"} for record in records], method="bm25")

    def drawn(depth):
        kind = rng.choice(["$and", "$or", "$not", *"xyz"] if depth else "xyz")
        if kind in "xyz":
            value = rng.choice([0, 1, 2, None])
            return {kind: value}, {n for n, r in enumerate(records) if r.get(kind) == value}
        if kind == "$not":
            where, met = drawn(depth - 1)
            return {kind: where}, set(range(10)) - met
        parts = [drawn(depth - 1) for _ in range(rng.randrange(4))]
        join = all if kind == "$and" else any
        met = {n for n in range(10) if join(n in each for _, each in parts)}
        return {kind: [where for where, _ in parts]}, met

    for where, met in (drawn(4) for _ in range(200)):
        assert passing(search, where) == "".join(map(str, sorted(met))), where


@pytest.mark.parametrize(
    "glob, passed",
    [
        ("src/**", "01"),
        ("src/", "01"),
        ("src/*", "0"),
        ("*.py", "013"),
        ("**/deep/?.[pq]y", "1"),
        (["*.md", "lib/**/*.py"], "23"),
        ("*a" * 40 + "b", ""),
    ],
)
def test_a_glob_matches_a_path(glob, passed):
    paths = ["src/a.py", "src/deep/b.py", "srcs/c.md", "lib/src/d.py", "a" * 999]
    search = Retriever.build([{"text": "common", "path": path} for path in paths], method="bm25")
    assert passing(search, {"path": {"glob": glob}}) == passed


@pytest.mark.parametrize(
    "wrap", [lambda x: {"$not": x}, lambda x: {"$or": [x]}, lambda x: {"year": x}, lambda x: [x]]
)
def test_a_filter_that_is_nested_very_deep_is_refused(small, wrap):
    deep = reduce(lambda part, _: wrap(part), range(5000), {"year": 1})
    for where in (deep, {"year": deep}, {"year": {">": deep}}, {"year": {"!=": deep}}):
        with pytest.raises(UsageError):
            small.search("common", where=where)
    with pytest.raises(UsageError, match="as JSON"):
        parse_where(['{"$not":' * 5000])


@pytest.fixture
def project(tmp_path):
    for name in ("src/a.py", "src/deep/B.MD", "notes.md", "../loose.txt"):
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("common")
    rows = '{"id": "row", "text": "common"}\n{"id": "own", "text": "common", "path": "mine"}\n'
    (tmp_path / "project/src/rows.jsonl").write_text(rows)
    search = Retriever.build(tmp_path / "project", tmp_path / "index", method="bm25")
    search.add(tmp_path / "loose.txt")
    search.add({"id": "record.md", "text": "common"})
    return search


@pytest.mark.parametrize(
    "where, ids",
    [
        ({"path": {"glob": "src/**"}}, {"src/a.py", "src/deep/B.MD", "row"}),
        ({"extension": ["md", "txt"]}, {"src/deep/B.MD", "notes.md", "loose.txt"}),
        ({"path": ["mine", "notes.md"]}, {"own", "notes.md"}),
        ({"extension": None}, {"record.md"}),
    ],
)
def test_files_are_filtered_and_removed_by_path_and_extension(project, where, ids):
    before = set(project.ids())
    assert {hit.id for hit in project.search("common", where=where)} == ids
    assert set(project.remove(where=where).removed) == ids
    assert set(project.ids()) == before - ids
    assert not project.remove(where=where).removed


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"where": {}},
        {"where": {"$and": []}},
        {"where": {"$not": {"$or": []}}},
        {"where": {"ownr": None}},
        {"where": {"foldr": {"!=": "src"}}},
        {"ids": ["row"], "where": {"folder": "src"}},
    ],
)
def test_a_slip_in_what_to_remove_removes_nothing(project, asked):
    with pytest.raises(UsageError):
        project.remove(**asked)
    assert len(project.ids()) == 7


def test_the_command_and_the_server_remove_by_a_filter(project):
    cli = [sys.executable, Path(__file__).parents[2] / "cli.py", "remove"]
    subprocess.run([*cli, "--where", "path~=*.py", "--index", project.store.folder], check=True)
    assert len(project.ids()) == 6 and project.get("src/a.py") is None
    with TestClient(create_app(project), base_url="http://localhost") as http:
        for refused in ({}, {"where": "null"}, {"where": "{"}, {"where": "{}", "id": "row"}):
            assert http.delete("/documents", params=refused).status_code == 422
        answer = http.delete("/documents", params={"where": '{"extension": "jsonl"}'})
        assert sorted(answer.json()["removed"]) == ["own", "row"]
