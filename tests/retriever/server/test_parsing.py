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
