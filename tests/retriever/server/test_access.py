"""A public server: the search token, allowed origins, the rate limit and the log."""

import json
import shutil
import signal
import subprocess
import time

import pytest

from corpora.errors import UsageError
from retriever import Retriever
from retriever.server.access import SEARCH_ROUTES, Access, as_origin
from retriever.server.rate_limit import RateLimit

SITE = "https://shop.example"
OWNER, VISITOR = {"Authorization": "Bearer secret"}, {"Authorization": "Bearer public"}


@pytest.fixture(scope="module")
def public(serving, original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("public") / "index")
    options = ["--search-token", "public", "--allow-origin", f"{SITE}/", "--log"]
    options += ["--rate-limit", "120", "--proxy", "127.0.0.1"]
    with serving(folder, "secret", options) as served:
        yield served


@pytest.fixture
def http(public):
    assert public.http.delete("/log", headers=OWNER).status_code == 204
    return public.http


def search(http, query, headers=VISITOR, **options):
    response = http.post("/search", json={"query": query, **options}, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


def click(http, answer, place, headers=VISITOR):
    event = {
        "query_id": answer["query_id"],
        "action_name": "click",
        "client_id": "someone in particular",
        "event_attributes": {"object": {"object_id": answer["hits"][place]["id"]}},
    }
    assert http.post("/events", json=event, headers=headers).status_code == 202


def test_the_search_token_and_another_site_can_only_search_and_click(http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = {(method.upper(), path) for path in paths for method in paths[path]}
    assert routes > SEARCH_ROUTES
    for headers in (VISITOR, OWNER | {"Origin": SITE}):
        allowed = {r for r in routes if http.request(*r, headers=headers).status_code != 403}
        assert allowed == SEARCH_ROUTES
    about = http.get("/about", headers=VISITOR).json()
    assert about["search_only"] and "marks" not in about


def test_only_an_allowed_origin_may_read_the_answers(http):
    preflight = http.options("/search", headers={"Origin": SITE})
    assert preflight.status_code == 204
    assert "Authorization" in preflight.headers["access-control-allow-headers"]
    for token, status in ((VISITOR, 200), ({}, 401)):
        response = http.post("/search", json={"query": "card"}, headers=token | {"Origin": SITE})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (
            status,
            SITE,
        )
    for origin in ("http://shop.example", f"{SITE}.other.example", "null"):
        response = http.post(
            "/search", json={"query": "card"}, headers=VISITOR | {"Origin": origin}
        )
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers


def test_a_client_over_the_limit_is_told_how_long_to_wait(http):
    hasty = {"X-Forwarded-For": "192.0.2.1"}
    responses = (http.get("/about", headers=VISITOR | hasty) for _ in range(1000))
    passed, refusal = next((n, r) for n, r in enumerate(responses) if r.status_code != 200)
    assert (passed >= 120, refusal.status_code, refusal.headers["retry-after"]) == (True, 429, "1")
    assert "120 a minute" in refusal.json()["detail"]
    assert http.get("/about", headers=OWNER | hasty).status_code == 200
    assert http.get("/about", headers=VISITOR | {"X-Forwarded-For": "192.0.2.2"}).is_success


def test_requests_are_earned_back_and_an_ipv6_network_is_one_client():
    now = 0.0
    limit = RateLimit(2, lambda: now)
    assert [limit.take(f"2001:db8::{n}") for n in range(3)] == [0, 0, 30]
    assert limit.take("2001:db8:0:1::1") == 0
    now = 30.0
    assert [limit.take("2001:db8::9") for _ in range(2)] == [0, 30]


@pytest.mark.parametrize(
    ("address", "origin"),
    [
        ("HTTPS://Shop.Example:443/", SITE),
        ("http://[::1]:8080", "http://[::1]:8080"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_an_origin_is_spelt_as_a_browser_sends_it(address, origin):
    assert as_origin(address) == origin


@pytest.mark.parametrize(
    "address", ["*", "shop.example", f"{SITE}/docs", "https://*.example", "http://a:b"]
)
def test_what_is_no_origin_is_refused(address):
    with pytest.raises(UsageError, match="scheme and host"):
        as_origin(address)


@pytest.mark.parametrize("token", [None, "", "public"])
def test_a_search_token_needs_another_token_beside_it(token):
    with pytest.raises(UsageError, match="needs another"):
        Access(token=token, search_token="public").check("127.0.0.1")


def test_the_log_reports_searches_and_holds_nothing_of_who_asked(http, public, cli):
    headers = VISITOR | {"X-Forwarded-For": "192.0.2.7"}
    click(http, search(http, "Refund", headers), 0, headers)
    search(http, "refund")
    search(http, "qqqxz")
    assert "query_id" not in search(http, "parcel", log=False)
    report = http.get("/log/report", headers=OWNER).json()
    lists = [
        [each["query"] for each in report[name]] for name in ("commonest", "no_hits", "no_click")
    ]
    assert lists == [["refund", "qqqxz"], ["qqqxz"], ["refund"]]
    assert (report["searches"], report["with_click"]) == (3, 1)
    assert [each["query"] for each in http.get("/queue", headers=OWNER).json()["queries"]] == [
        "refund"
    ]
    exported = http.get("/log", headers=OWNER).text
    assert len(exported.splitlines()) == 4
    assert "192.0.2.7" not in exported and "someone" not in exported

    def log(*options):
        command = [*cli, "log", "--index", public.folder, *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert json.loads(log("--json")) == report
    assert "No hits\n      1  qqqxz" in log()
    log("--export", file := public.folder.with_name("log.jsonl"), "--erase")
    assert (file.read_text(), http.get("/log", headers=OWNER).text) == (exported, "")


def test_a_search_is_answered_and_later_logged_while_the_index_is_being_written(http, public):
    with Retriever.open(public.folder) as other, other.store.changing():
        click(http, search(http, "refund"), 0)
        time.sleep(1.5)  # The log's own write is now waiting for this one.
        search(http, "refund")
    report = http.get("/log/report", headers=OWNER).json()
    assert (report["searches"], report["with_click"]) == (2, 1)


def test_learning_uses_the_clicks_and_stopping_loses_none(http, public, original, tmp_path):
    twin = Retriever.open(shutil.copytree(original, tmp_path / "twin"))
    for document in list(twin.documents())[:30] * 2:
        answer = search(http, document.text[-60:], OWNER)
        click(http, answer, min(1, len(answer["hits"]) - 1), OWNER)
    (exported := tmp_path / "log.jsonl").write_text(http.get("/log", headers=OWNER).text)
    learned = http.post("/learn", headers=OWNER).json()["learning"]
    assert "30 searches" in learned["queries"]["summary"]
    assert learned == twin.learn(clicks=exported)

    search(http, "the very last search")
    public.process.send_signal(signal.SIGTERM)
    public.process.wait(30)
    with Retriever.open(public.folder) as index, index.store.reading() as commit:
        assert commit.tables.execute("SELECT count(*) FROM searches").fetchone() == (61,)


def test_there_is_no_log_unless_it_is_asked_for(shared):
    assert "query_id" not in search(shared.http, "refund", {})
    event = {
        "query_id": "1",
        "action_name": "click",
        "event_attributes": {"object": {"object_id": 1}},
    }
    assert "--log" in shared.http.post("/events", json=event).json()["detail"]
    assert shared.http.get("/log").text == ""
