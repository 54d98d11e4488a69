"""Marks with grades and passages, the pool, the comparison, and the way back."""

import subprocess

import pytest
from starlette.testclient import TestClient

from retriever import Retriever
from retriever.server.application import create_app

QUERY = "card payment"


def ids(http, query=QUERY, **options):
    """As the page searches."""
    asked = {"query": query, "syntax": True, "prefix": True, "count": True, **options}
    return [hit["id"] for hit in http.post("/search", json=asked).json()["hits"]]


def mark(http, query, id, grade, **more):
    verdict = {"query": query, "id": id, "relevant": grade > 0, "grade": grade, **more}
    assert http.post("/feedback", json=verdict).status_code == 204


def test_the_pool_reaches_past_the_first_page_and_leaves_out_what_is_marked(shared):
    http, query = shared.http, "card parcel password"
    ranked = ids(http, query, k=100)
    mark(http, query, ranked[0], 1)
    pool = http.post("/pool", json={"query": query}).json()["hits"]
    assert len({hit["id"] for hit in pool} - {ranked[0]}) == 12
    assert [hit["rank"] for hit in pool if hit["source"] == "ranking"] == [2, 3, 4, 5, 6, 7]
    others = [hit for hit in pool if hit["source"] != "ranking"]
    assert {hit["source"] for hit in others} == {"words", "meaning", "similar"}
    assert not {hit["id"] for hit in others} & set(ranked[:10])
    http.delete("/feedback", params={"query": query, "id": ranked[0]})


def test_learning_is_compared_and_can_be_undone_by_another_process(serve, folder, cli):
    first = serve(folder)
    before = ids(first.http)
    mark(first.http, QUERY, before[5], 1)
    mark(first.http, QUERY, before[6], 2)
    assert first.http.get("/learn").json()["can_undo"] is False
    first.http.post("/learn")
    [changed] = first.http.get("/learn").json()["comparison"]["changed"]
    assert [hit["id"] for hit in changed["before"]] == before
    assert [hit["id"] for hit in changed["after"]] == ids(first.http)
    assert [(hit["id"], hit["grade"]) for hit in changed["after"][:2]] == [
        (before[6], 2),
        (before[5], 1),
    ]

    subprocess.run([*cli, "learn", "--undo", "--index", folder], check=True)
    assert ids(first.http) == before
    state = first.http.get("/learn").json()
    assert (state["comparison"], state["can_undo"]) == (None, False)
    assert "no earlier model" in first.http.post("/learn/undo").json()["detail"]


@pytest.mark.parametrize("query", ["daily parcels", '"tracked daily" parcles -zebra'])
def test_a_mark_on_a_passage_raises_that_passage_alone(tmp_path, query):
    documents = [{"id": f"short {n}", "text": f"Parcels are tracked daily, {n}."} for n in range(5)]
    documents.append({"id": "long", "text": "Parcels of many more kinds are tracked daily. " * 60})
    index = Retriever.build(documents, tmp_path / "index", split=30)

    def ranking():
        return [(hit.id, hit.location.start) for hit in index.search(query, 30, syntax=True)]

    before = ranking()
    with TestClient(create_app(index), "http://localhost") as http:
        start = [start for id, start in before if id == "long"][-1]
        mark(http, query, "long", 1, start=start)
        [stored] = http.get("/feedback?titles=true").json()["verdicts"]
        assert (stored["start"], stored["title"]) == (start, "")
        index.learn()
        assert ranking() == [("long", start), *(p for p in before if p != ("long", start))]
        http.delete("/feedback", params={"query": query, "id": "long", "start": start})
        assert index.marks() == []
