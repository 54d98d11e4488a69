import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

JSON = {"Content-Type": "application/json"}


def search(connection, headers=()):
    connection.request("POST", "/search", b'{"query": "zebra"}', JSON | dict(headers))
    response = connection.getresponse()
    return response.status, response.read()


@pytest.fixture
def connection(shared):
    with closing(HTTPConnection(shared.url.removeprefix("http://"), timeout=60)) as opened:
        yield opened


def test_a_client_that_offers_http_2_is_answered_in_http_1(connection):
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk",
    }
    for _ in range(2):
        status, body = search(connection, offer)
        assert status == 200
        assert b"zebra" in body


@pytest.mark.parametrize("earlier", [0, 1])
def test_long_headers_are_taken_and_endless_ones_refused(connection, earlier):
    for _ in range(earlier):
        assert search(connection)[0] == 200
    assert search(connection, {"Cookie": "a" * 40_000})[0] == 200
    connection.sock.sendall(b"POST /search HTTP/1.1\r\nCookie: " + b"a" * 66_000)
    assert connection.sock.recv(12) == b"HTTP/1.1 400"


def test_an_address_over_the_limit_is_refused_as_the_description_says(shared, connection):
    assert search(connection)[0] == 200
    connection.request("GET", "/suggest?query=" + "%F0%9F%A6%93" * 5_500)
    response = connection.getresponse()
    assert (response.status, response.headers["Content-Type"]) == (400, "application/json")
    assert "over 64 KiB" in json.loads(response.read())["detail"]
    for operations in shared.http.get("/openapi.json").json()["paths"].values():
        assert all("400" in operation["responses"] for operation in operations.values())


def test_what_is_not_http_gets_an_error_in_json(connection):
    connection.connect()
    connection.sock.sendall(b"hello\n\n")
    with connection.sock.makefile("rb") as answer:
        head, _, body = answer.read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400")
    assert "not HTTP" in json.loads(body)["detail"]
