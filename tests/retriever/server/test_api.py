import json
import subprocess

import pytest

from indexer.encoders import load_encoder
from retriever import InputError, Retriever
from retriever.server import problems


@pytest.fixture
def http(shared):
    return shared.http


@pytest.fixture
def library(shared):
    with Retriever.open(shared.folder) as index:
        yield index


def answered(response):
    assert response.status_code == 200, response.text
    return [(hit["id"], pytest.approx(hit["score"])) for hit in response.json()["hits"]]


def ranking(hits):
    assert hits
    return [(hit.id, hit.score) for hit in hits]


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("get my money back", {}),
        ("card", {"k": 2, "exact": True}),
        ("change", {"where": {"folder": ["accounts", "shipping"]}}),
        ("zebra", {"where": {"year": {">=": 2020}}}),
    ],
)
def test_search_gives_the_librarys_ranking(http, library, query, options):
    response = http.post("/search", json={"query": query, **options})
    assert answered(response) == ranking(library.search(query, **options))


def test_similar_gives_the_librarys_ranking(http, library):
    response = http.post("/similar", json={"id": "billing/refunds.md", "k": 5})
    assert answered(response) == ranking(library.similar("billing/refunds.md", 5))


def test_rerank_takes_ids_texts_and_records(http, library):
    candidates = ["hardware/wifi.md", "a refund is due", {"id": "x", "text": "late refund"}]
    response = http.post("/rerank", json={"query": "refund", "candidates": candidates})
    assert answered(response) == ranking(library.rerank("refund", candidates))


def test_a_hit_has_marks_its_text_and_its_reasons_when_asked(http, library):
    asked = {"query": "money", "k": 1}
    [plain] = http.post("/search", json=asked).json()["hits"]
    assert set(plain) == {"id", "score", "confidence", "title", "snippet", "marks", "metadata"}
    assert {plain["snippet"][start:end] for start, end in plain["marks"]} == {"money"}
    assert not plain["snippet"].lstrip("# ").startswith(plain["title"])

    [hit] = http.post("/search", json=asked | {"explain": True, "with_text": True}).json()["hits"]
    assert hit["text"] == library.get(hit["id"]).text
    parts = hit["explanation"]
    assert sum(part["score"] for part in parts.values()) == pytest.approx(hit["score"], abs=1e-5)
    assert (list(parts["terms"]["stems"]), parts["terms"]["words"]) == (["monei"], ["money"])


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"query": "qqqxz"}, "No document holds"),
        ({"query": "card", "where": {"folder": "biling"}}, "'folder' is 'biling'"),
        ({"query": "card", "where": {"foldr": "billing"}}, "no document has the field 'foldr'"),
    ],
)
def test_an_empty_answer_says_why(http, asked, reason):
    answer = http.post("/search", json=asked).json()
    assert answer["hits"] == []
    assert reason.lower() in answer["note"].lower()


@pytest.mark.parametrize("id", ["a/../b c?&#%20\nü", "..", "007"])
def test_a_document_is_added_replaced_fetched_and_removed(http, id):
    document = {"id": id, "text": "a quokka", "title": "Pets", "metadata": {"id": [1, None]}}
    assert http.post("/documents", json={"documents": [document]}).json()["added"] == [id]
    document["text"] = "two quokkas"
    assert http.post("/documents", json={"documents": [document]}).json()["replaced"] == [id]
    assert http.get("/documents", params={"id": id}).json() == document
    assert answered(http.post("/search", json={"query": "quokka"}))[0][0] == id

    assert http.delete("/documents", params={"id": [id, "absent"]}).status_code == 404
    assert http.delete("/documents", params={"id": id}).json()["removed"] == [id]
    assert http.get("/documents", params={"id": id}).status_code == 404


def test_another_programs_commit_is_seen_without_a_restart(http, library):
    before = http.get("/health").json()
    library.add([{"id": "outside", "text": "a wombat"}])
    assert answered(http.post("/search", json={"query": "wombat"}))[0][0] == "outside"
    after = http.get("/health").json()
    assert (after["commit"], after["documents"]) == (before["commit"] + 1, before["documents"] + 1)


def test_feedback_is_listed_exported_and_withdrawn(http, library, cli, shared, tmp_path):
    for id, relevant in (("old", True), ("new", False)):
        verdict = {"query": "Zebra  crossing", "id": id, "relevant": relevant}
        assert http.post("/feedback", json=verdict).status_code == 204
    assert library.feedback() == {"zebra crossing": {"old": 1, "new": 0}}
    assert len(http.get("/feedback", params={"query": "ZEBRA crossing"}).json()["verdicts"]) == 2
    assert http.get("/feedback", params={"query": "zebra"}).json() == {"verdicts": []}

    export = ["export", "--index", shared.folder, "--qrels", "qrels", "--queries", "queries"]
    subprocess.run([*cli, *export], cwd=tmp_path, check=True)
    for name in ("qrels", "queries"):
        assert http.get(f"/feedback/{name}").text == (tmp_path / name).read_text()

    http.delete("/feedback", params={"query": "Zebra crossing", "id": "old"})
    assert library.feedback() == {"zebra crossing": {"new": 0}}


def test_fields_lists_values_and_their_kind(http):
    fields = {field["name"]: field for field in http.get("/fields").json()["fields"]}
    assert fields["folder"]["values"]["billing"] == 11
    assert [fields[name]["kind"] for name in ("folder", "year", "seen")] == [
        "text",
        "number",
        "date",
    ]


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("path", "body", "status", "reason"),
    [
        ("/search", {}, 422, "query: field required"),
        ("/search", {"query": "a", "k": 0}, 422, "k: input should be greater"),
        ("/search", {"query": "a", "k": 1001}, 422, "1000"),
        ("/search", {"query": "a" * 10_001}, 422, "at most 10000 characters"),
        ("/search", {"query": "a", "filter": {}}, 422, "filter: extra inputs"),
        ("/search", {"query": "a", "where": {"year": {"~": 1}}}, 422, "where.year: give a value"),
        ("/search", {"query": "a", "where": {"year": {">": "soon"}}}, 422, "a number or a date"),
        ("/search", {"query": "\ud800"}, 422, "valid string"),
        ("/search", {"query": "a", "\ud800": 1}, 422, "valid string"),
        ("/search", b'{"query": "a', 422, "not JSON"),
        ("/search", b'{"query": "\xff"}', 400, "parsing the body"),
        pytest.param("/search", b"[" * 100_000, 400, "parsing the body", id="deep"),
        ("/similar", {"id": "absent"}, 404, "no document 'absent'"),
        ("/rerank", {"query": "a", "candidates": [{"id": "a"}]}, 422, "candidates.0.text"),
        ("/rerank", {"query": "a", "candidates": [None]}, 422, "give an id, a text"),
        ("/rerank", {"query": "a", "candidates": ["a"] * 1001}, 422, "at most 1000"),
        ("/documents", {"documents": [{"id": " ", "text": "a"}]}, 422, "the id is empty"),
        ("/documents", {"documents": [{"id": 1, "text": "a"}] * 2}, 422, "'1' is used 2 times"),
        (
            "/documents",
            {"documents": [{"id": "a", "text": "a", "metadata": nested(200)}]},
            422,
            "nested deeper",
        ),
        ("/feedback", {"query": " ", "id": "old", "relevant": True}, 422, "needs the query"),
        ("/feedback", {"query": "a", "id": "absent", "relevant": True}, 404, "no document"),
    ],
)
def test_a_bad_request_is_told_why(http, path, body, status, reason):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = http.post(path, content=content, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert reason in response.json()["detail"]


def test_a_files_name_is_only_ever_text(http, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("xylophone")
    name = str(secret)
    for documents in (name, [name]):
        assert http.post("/documents", json={"documents": documents}).status_code == 422
    for response in (
        http.post("/documents", json={"documents": [{"id": name, "text": name}]}),
        http.post("/rerank", json={"query": "a", "candidates": [name + " ", name]}),
        http.get("/documents", params={"id": name}),
    ):
        assert response.status_code == 200
        assert "xylophone" not in response.text
    assert http.post("/search", json={"query": "xylophone"}).json()["hits"] == []
    assert http.get(name).status_code == 404


def test_no_answer_holds_a_path_of_the_server(serve, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "long.txt").write_text("Parcels are tracked daily. " * 40)
    Retriever.build(tmp_path / "source", tmp_path / "index", split=30).close()
    served = serve(tmp_path / "index")
    found = served.http.post("/search", json={"query": "parcel"})
    place = {"start", "end", "line", "start_line", "end_line", "heading", "anchor"}
    assert set(found.json()["hits"][0]["location"]) == place
    answers = [found, served.http.get("/health"), served.http.get("/documents?id=long.txt")]

    served.folder.rename(tmp_path / "moved")
    broken = [served.http.get("/health"), served.http.post("/learn")]
    assert [response.status_code for response in broken] == [503, 503]
    assert all(str(tmp_path) not in response.text for response in answers + broken)
    assert f"there is no index at {served.folder}" in served.log.read_text()

    (tmp_path / "moved").rename(served.folder)
    assert served.http.get("/health").status_code == 200


def test_a_broken_encoders_folder_is_not_told(tmp_path):
    with pytest.raises(InputError, match=tmp_path.name) as raised:
        load_encoder(tmp_path)
    status, detail = problems.told(raised.value)
    assert (status, tmp_path.name in detail) == (503, False)


def test_a_search_takes_typos_and_syntax_and_says_what_it_searched_for(http, library):
    response = http.post("/search", json={"query": "pasword -reset", "syntax": True})
    assert answered(response) == ranking(library.search("pasword -reset", syntax=True))
    assert response.json()["corrected"] == "password -reset"
    exact = http.post("/search", json={"query": "pasword", "typos": False}).json()
    assert (exact["hits"], exact.get("corrected")) == ([], None)
    broken = http.post("/search", json={"query": '"reset password', "syntax": True})
    assert 400 <= broken.status_code < 500
    assert "at character 1 of the query" in broken.text
