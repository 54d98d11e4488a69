import pytest


def search(served, **body):
    return served.http.post("/search", json=body).raise_for_status().json()


def ids(answer):
    return [hit["id"] for hit in answer["hits"]]


def test_a_search_pages_sorts_and_counts(shared):
    answer = search(shared, query="zebra", sort="-year", offset=1, k=1, facets=["year"])
    assert ids(answer) == ["old"]
    assert (answer["total"], answer["facets"]) == (3, {"year": {"2019": 1, "2024": 1}})
    assert search(shared, query="zebra").keys().isdisjoint({"total", "facets"})


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/search", {"query": "refund to my card"}),
        ("/similar", {"id": "billing/refunds.md"}),
        ("/rerank", {"query": "refund", "candidates": ["old", "billing/refunds.md"]}),
    ],
)
def test_min_confidence_drops_the_hits_below_it(shared, route, body):
    hits = shared.http.post(route, json=body).json()["hits"]
    least = (hits[0]["confidence"] + hits[-1]["confidence"]) / 2
    kept = shared.http.post(route, json=body | {"min_confidence": least}).json()["hits"]
    assert kept == [hit for hit in hits if hit["confidence"] >= least] != hits
    assert shared.http.post(route, json=body | {"min_confidence": 30}).status_code == 422


def test_a_filter_alone_lists_documents(shared):
    answer = search(shared, where={"year": {">": 2000, "!=": [2019]}}, count=True)
    assert (ids(answer), answer["total"]) == (["new"], 1)
    limited = search(shared, query="", facets="folder", facet_limit=2)
    assert len(limited["facets"]["folder"]) == 2


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"offset": -1}, "offset"),
        ({"sort": "prize"}, "no document has the field 'prize'"),
        ({"sort": "year", "explain": True}, "explain"),
        ({"facets": [""]}, "facets"),
    ],
)
def test_an_option_that_cannot_be_met_is_refused_by_name(shared, body, detail):
    response = shared.http.post("/search", json={"query": "zebra"} | body)
    assert response.status_code == 422
    assert detail in response.json()["detail"]


def test_suggestions_complete_the_last_word_within_a_filter(shared):
    found = shared.http.get("/suggest", params={"query": "zebra cr"}).json()
    assert found == {"suggestions": ["zebra crossing"], "ids": [None]}
    filtered = {"query": "zebra ", "where": {"year": 2024}}
    found = shared.http.post("/suggest", json=filtered).json()
    assert found == {"suggestions": ["zebra herd"], "ids": [None]}


def test_a_pin_applies_at_once_is_listed_and_can_be_taken_back(shared):
    http, before = shared.http, ids(search(shared, query="herd"))
    assert http.post("/pins", json={"query": "Herds", "id": "billing/vat.md"}).status_code == 204
    http.post("/pins", json={"query": "herd", "id": "new", "hidden": True})
    answer = search(shared, query="herd")
    assert (ids(answer)[0], answer["hits"][0]["pinned"]) == ("billing/vat.md", True)
    assert "new" not in ids(answer)
    listed = http.get("/pins", params={"query": "the herd"}).json()["pins"]
    assert listed[1] == {"query": "herd", "id": "new", "hidden": True, "title": ""}
    for pin in listed:
        assert http.delete("/pins", params={"query": "herd", "id": pin["id"]}).status_code == 204
    assert ids(search(shared, query="herd")) == before
    assert http.post("/pins", json={"query": "herd", "id": "nowhere"}).status_code == 404


def test_the_search_token_may_suggest_but_not_pin(serve, folder):
    http = serve(folder, "secret", ["--search-token", "public"]).http
    headers = {"Authorization": "Bearer public"}
    assert http.get("/suggest?query=zeb", headers=headers).json()["suggestions"] == ["zebra"]
    assert http.post("/pins", json={"query": "a", "id": "new"}, headers=headers).status_code == 403
