import asyncio
import json
import multiprocessing
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from retriever import Retriever
from retriever.server import reading, schemas
from retriever.server.search_workers import SearchWorkers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

SEARCHES = [
    {"query": "zebra", "explain": True},
    {"query": "refnud", "facets": "folder"},
    {"query": "zeppelin"},
    {"query": "zebra", "sort": "no such field"},
    {"query": "pass", "prefix": True, "with_text": True},
]


def at_once(served, searches):
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda body: served.http.post("/search", json=body), searches)
        return [(answer.status_code, answer.json()) for answer in answers]


def readers(folder):
    """The processes that have the index's files mapped."""
    found = set()
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with suppress(OSError):
            found |= {maps.parent.name} if str(folder) in maps.read_text() else set()
    return found


def until(condition, meanwhile=lambda: time.sleep(0.05)):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        meanwhile()


@pytest.fixture
def busy(serve, folder):
    served = serve(folder, options=["--workers", "2", "--log"])
    at_once(served, SEARCHES[:1])
    assert len(readers(folder)) == 1
    slow = [{"query": "refund", "k": 44, "explain": True, "log": False}] * 64
    until(lambda: len(readers(folder)) == 3, lambda: at_once(served, slow))
    return served


def test_workers_answer_as_the_server_does_and_see_each_commit(busy):
    searches = [each | {"query_id": "a"} for each in SEARCHES]
    alone = [at_once(busy, [each])[0] for each in searches]
    assert {status for status, _ in alone} == {200, 422}
    assert at_once(busy, searches * 20) == alone * 20
    busy.http.post("/documents", json={"documents": [{"id": "z", "text": "zeppelin"}]})
    answers = [answer for _, answer in at_once(busy, [{"query": "zeppelin"}] * 50)]
    assert {answer["hits"][0]["id"] for answer in answers} == {"z"}
    logged = [json.loads(line) for line in busy.http.get("/log").text.splitlines()]
    hit_ids = {each["query_id"]: each["query_response_hit_ids"] for each in logged}
    assert all(hit_ids[answer["query_id"]][0] == "z" for answer in answers)


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_workers_end_with_the_server(busy, stop):
    busy.process.send_signal(getattr(signal, stop))
    busy.process.wait(60)
    until(lambda: not readers(busy.folder))
    assert "Traceback" not in busy.log.read_text()


async def test_a_worker_that_fails_or_dies_gives_its_searches_back_and_is_replaced(folder):
    index, body = Retriever.open(folder), b'{"query": "zebra"}'
    workers, before = SearchWorkers(index, 1, 2), set(multiprocessing.active_children())
    for _ in range(2):
        async with asyncio.timeout(120):
            while not workers.ready:
                workers.start()
                await asyncio.sleep(0.05)
        expected = reading.encoded_search(index, schemas.Search(query="zebra"))
        assert await workers.search(body) == expected
        assert await workers.search(b'{"query": "zebra", "sort": "no such field"}') is None
        [process] = set(multiprocessing.active_children()) - before
        process.kill()
        assert await asyncio.gather(*[workers.search(body) for _ in range(5)]) == [None] * 5
