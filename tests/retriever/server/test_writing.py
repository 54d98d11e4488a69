import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest

from corpora.errors import BusyError
from indexer.store import lock
from retriever import Document, Retriever
from retriever.server import problems, writing


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ids(http, query):
    return [hit["id"] for hit in http.post("/search", json={"query": query}).json()["hits"]]


def test_while_it_learns_searches_feedback_and_writes_go_on(shared):
    http, query = shared.http, "card payment"
    low = ids(http, query)[-1]
    with ThreadPoolExecutor(51) as pool:
        # Learning cannot end while this is held, so what answers meanwhile did not wait for it.
        with lock.held(shared.folder, "test", lock.LEARNER):
            learning = pool.submit(http.post, "/learn")
            wait_until(lambda: http.get("/health").json()["learning"])
            bodies = [{"documents": [{"id": f"n{n}", "text": "a numbat"}]} for n in range(50)]
            adds = [pool.submit(http.post, "/documents", json=body) for body in bodies]
            verdict = {"query": query, "id": low, "relevant": True}
            assert http.post("/feedback", json=verdict).status_code == 204
            for _ in range(20):
                assert ids(http, query)[-1] == low
            assert [add.result().json()["added"] for add in adds] == [[f"n{n}"] for n in range(50)]
            assert not learning.done()
        assert "summary" in learning.result().json()["learning"]["queries"]
    assert ids(http, query)[0] == low


def test_a_write_gives_up_on_an_outside_writer_without_naming_it(folder, monkeypatch):
    monkeypatch.setattr(writing, "PATIENCE", 0.3)
    index = Retriever.open(folder)
    with lock.held(folder, "sync"), pytest.raises(BusyError) as raised:
        asyncio.run(writing.Writer(index).add([Document("a", "text")]))
    status, detail = problems.told(raised.value)
    assert status == 409
    assert str(folder) not in detail


def test_an_emptied_index_is_served_and_says_why_it_cannot_learn(serve, folder):
    with Retriever.open(folder) as index:
        index.remove(index.ids())
    http = serve(folder).http
    assert ids(http, "card") == []
    response = http.post("/learn")
    assert response.status_code == 422
    assert "no documents to learn from" in response.json()["detail"]


def test_acknowledged_feedback_survives_a_kill_during_learning(serve, folder):
    served, acknowledged = serve(folder), []

    def judge(client):
        for number in count():
            verdict = {"query": f"zebra {client} {number}", "id": "old", "relevant": True}
            served.http.post("/feedback", json=verdict).raise_for_status()
            acknowledged.append(verdict["query"])

    with ThreadPoolExecutor(5) as pool:
        clients = [pool.submit(judge, client) for client in range(4)]
        try:
            wait_until(lambda: len(acknowledged) > 20)
            pool.submit(served.http.post, "/learn")
            wait_until((folder / "learner.holder").exists)
        finally:
            served.process.kill()
    assert all(isinstance(client.exception(), httpx.TransportError) for client in clients)

    again = serve(folder).http
    assert {v["query"] for v in again.get("/feedback").json()["verdicts"]} >= set(acknowledged)
    assert again.delete("/documents?id=new").status_code == 200  # the learner let go of the index
    assert Retriever.open(folder).check() == []
