import asyncio
import threading

import pytest

from retriever import Retriever
from retriever.server import reading, schemas
from retriever.server.search_threads import SearchThreads


@pytest.mark.parametrize(
    "options",
    [{}, {"explain": True, "with_text": True}, {"facets": "year"}, {"where": {"year": 1800}}],
)
def test_an_answer_is_sent_as_its_schema_would_send_it(shared, options):
    for query in ("zebra", "refnud", "zeppelin"):
        sent = shared.http.post("/search", json={"query": query} | options).json()
        assert sent == schemas.Hits(**sent).model_dump(mode="json", exclude_none=True)
        assert bool(sent["hits"]) != ("note" in sent)


def test_a_location_is_sent_without_its_file_or_empty_fields(tmp_path):
    (tmp_path / "long.md").write_text("# One\n\n" + "filler " * 900 + "\n\n# Two\n\nzebra " * 30)
    with Retriever.build(tmp_path) as index:
        [hit] = reading.search_as_json(index, schemas.Search(query="zebra"))["hits"]
    assert hit["location"] == schemas.Passage(**hit["location"]).model_dump(exclude_none=True)


async def test_slow_searches_do_not_hold_up_the_others():
    threads, release = SearchThreads(4), threading.Event()
    slow = [threads.run(lambda: release.wait(60)) for _ in range(3)]
    quick = await asyncio.gather(*[threads.run(lambda n=n: n) for n in range(100)])
    assert quick == list(range(100))
    assert not any(each.done() for each in slow)
    release.set()
    assert await asyncio.gather(*slow) == [True] * 3


async def test_a_finished_search_does_not_wait_for_a_slow_one_behind_it():
    threads, release = SearchThreads(1), threading.Event()
    quick, slow = threads.run(lambda: "quick"), threads.run(lambda: release.wait(60))
    last = threads.run(lambda: "last")
    assert await quick == "quick"
    await asyncio.sleep(0.05)
    assert not last.done()  # There is no thread to spare.
    release.set()
    assert (await slow, await last) == (True, "last")


async def test_a_search_that_fails_or_is_cancelled_leaves_the_rest_alone():
    threads = SearchThreads(2)
    failing, cancelled, last = (threads.run(work) for work in (lambda: 1 / 0, list, lambda: 7))
    cancelled.cancel()
    with pytest.raises(ZeroDivisionError):
        await failing
    assert await last == 7
