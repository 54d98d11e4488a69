import os
import signal
import subprocess

import pytest

from corpora.errors import UsageError
from retriever.server.access import Access
from retriever.server.guard import LARGEST_BODY

JSON = {"Content-Type": "application/json"}
VERDICT = {"query": "zebra", "id": "old", "relevant": True}


def test_it_listens_on_this_machine_alone_by_default(shared):
    assert shared.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(UsageError, match="HDILR_TOKEN"):
        Access().check(host)
    Access(token="secret").check(host)


def test_a_token_must_fit_in_a_header():
    with pytest.raises(UsageError, match="ASCII"):
        Access(token="pass wörd").check("127.0.0.1")


def test_the_command_refuses_an_open_address_and_a_taken_port(cli, shared):
    def serve(*options):
        command, environment = [*cli, "serve", "--index", shared.folder], {"HDILR_TOKEN": ""}
        done = subprocess.run(
            [*command, "--port", shared.url.rpartition(":")[2], *options],
            capture_output=True,
            text=True,
            timeout=120,
            env=os.environ | environment,
        )
        [line] = done.stderr.splitlines()
        return done.returncode, line

    status, line = serve("--host", "0.0.0.0")
    assert (status, "set a long random token" in line) == (2, True)
    status, line = serve()
    assert (status, "already in use" in line) == (1, True)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),  # as through a tunnel
        ("[::1]:8000", 200),
        ("other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("localhost:80@other.example", 403),
    ],
)
def test_only_this_machines_names_are_answered(shared, host, status):
    for path in ("/", "/health"):
        assert shared.http.get(path, headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_site_can_neither_read_nor_write(shared, headers):
    for response in (
        shared.http.get("/documents?id=old", headers=headers),
        shared.http.post("/feedback", json=VERDICT, headers=headers),
        shared.http.post("/learn", headers=headers),
        shared.http.options("/search", headers=headers),
    ):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert shared.http.get("/health", headers={"Origin": shared.url}).json()["verdicts"] == 0


def test_a_form_is_not_taken_for_json(shared):
    response = shared.http.post("/search", data={"query": "card"})
    assert response.status_code == 415
    assert "application/json" in response.json()["detail"]


@pytest.mark.parametrize("declared", [True, False])
def test_an_oversized_body_is_refused(shared, declared):
    body = b" " * (LARGEST_BODY + 1)
    response = shared.http.post("/search", content=body if declared else iter([body]), headers=JSON)
    assert response.status_code == 413
    assert "16 MiB" in response.json()["detail"]


def test_a_token_guards_every_route_but_the_pages_own(serve, folder):
    served = serve(folder, token="right")
    description = served.http.get("/openapi.json").json()
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            assert operation["security"]
            for sent in (b"", b"Bearer", b"Bearer wrong", b"Basic right", b"Bearer r\xefght"):
                response = served.http.request(method, path, headers={"Authorization": sent})
                assert response.status_code == 401
    assert served.http.get("/").status_code == 200
    allowed = {"Authorization": "Bearer right", "Host": "search.example"}
    assert served.http.post("/feedback", json=VERDICT, headers=allowed).status_code == 204

    served.process.send_signal(signal.SIGINT)
    served.process.wait(30)
    assert len(served.log.read_text().split("Serving")[1].splitlines()) == 1  # and no traceback
