import asyncio
import threading

import pytest

from retriever import Retriever
from retriever.server import reading, schemas
from retriever.server.search_route import Searches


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


async def test_slow_searches_do_not_hold_up_the_others(monkeypatch):
    index, release = Retriever.build(["quick", "slow"]), threading.Event()

    def answer(index, asked):
        assert asked.query == "quick" or release.wait(60)
        return {"hits": []}

    monkeypatch.setattr(reading, "search_as_json", answer)
    searches = Searches(index, None, threads=4)
    slow = [asyncio.ensure_future(searches.answer(schemas.Search(query="slow"))) for _ in range(3)]
    await asyncio.gather(*[searches.answer(schemas.Search(query="quick")) for _ in range(100)])
    assert not any(each.done() for each in slow)
    release.set()
    assert [response.status_code for response in await asyncio.gather(*slow)] == [200] * 3
