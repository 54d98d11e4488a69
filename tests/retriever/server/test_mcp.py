import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters

from retriever import Retriever
from retriever.server.mcp import create_server


def ranking(result):
    return [
        (h["id"], pytest.approx(h["score"], abs=1e-5)) for h in result.structured_content["hits"]
    ]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_lists_and_calls_the_tools_over_stdio(cli, original, mode):
    library = Retriever.open(original)
    command = StdioServerParameters(command=cli[0], args=[cli[1], "mcp", "--index", str(original)])
    async with Client(command, mode=mode) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["search", "similar", "fetch"]
        assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
        assert "'folder'" in client.instructions

        options = {"k": 3, "where": {"folder": "billing"}}
        found = await client.call_tool("search", {"query": "change my card", **options})
        expected = library.search("change my card", **options)
        assert ranking(found) == [(hit.id, hit.score) for hit in expected]

        unsure = {"query": "change a flat tyre on my tractor", "min_confidence": 0.5}
        refused = (await client.call_tool("search", unsure)).structured_content
        assert not refused["hits"] and "confidence" in refused["note"]
        confidence = found.structured_content["hits"][0]["confidence"]
        assert confidence == pytest.approx(expected[0].confidence, abs=1e-5)

        listing = {"query": "", "sort": "-year", "offset": 1, "k": 1, "facets": ["year"]}
        listed = (await client.call_tool("search", listing)).structured_content
        assert [hit["id"] for hit in listed["hits"]] == ["old"]
        assert listed["facets"] == {"year": {"2019": 1, "2024": 1}}

        best = expected[0].id
        alike = await client.call_tool("similar", {"id": best})
        assert ranking(alike) == [(hit.id, hit.score) for hit in library.similar(best)]

        fetched = (await client.call_tool("fetch", {"id": best})).structured_content
        assert (fetched["text"], fetched["next_start"]) == (expected[0].text, None)


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("fetch", {"id": __file__}, "has no document"),
        ("similar", {"id": "absent"}, "has no document"),
        ("search", {"query": "card", "filter": {"folder": "billing"}}, "no argument 'filter'"),
        ("similar", {"id": "billing/vat.md", "top_k": 1}, "it takes 'id', 'k', 'where'"),
        ("fetch", {"id": "billing/vat.md", "offset": 9}, "no argument 'offset'"),
        ("search", {"query": "card", "k": 101}, "100"),
        ("search", {"query": "card", "where": {"year": {">": "soon"}}}, "a number or a date"),
    ],
)
async def test_a_bad_call_is_told_why(original, tool, arguments, reason):
    async with Client(create_server(Retriever.open(original))) as client:
        result = await client.call_tool(tool, arguments)
    assert result.is_error
    assert reason in result.content[0].text


async def test_a_long_document_comes_in_stretches_and_its_path_in_none(tmp_path):
    text = "Parcels are tracked daily. " * 2000 + "Zebras graze."
    (tmp_path / "long.txt").write_text(text)
    async with Client(create_server(Retriever.build(tmp_path, split=100))) as client:
        found = await client.call_tool("search", {"query": "zebra", "k": 1})
        assert str(tmp_path) not in found.content[0].text
        assert "Zebras" in text[found.structured_content["hits"][0]["location"]["start"] :]
        stretches, start = [], 0
        while start is not None:
            answer = await client.call_tool("fetch", {"id": "long.txt", "start": start})
            stretches.append(answer.structured_content["text"])
            start = answer.structured_content["next_start"]
    assert (len(stretches), "".join(stretches)) == (3, text)


async def call(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).structured_content


async def test_an_agent_reads_a_definition_by_its_lines_and_is_told_when_it_is_stale(tmp_path):
    (file := tmp_path / "cart.py").write_text("import a\n\ndef total():\n    return 1\n\nmain()\n")
    async with Client(create_server(Retriever.build(tmp_path))) as client:
        (hit,) = (await call(client, "search", query="total"))["hits"]
        lines = {name: hit["location"][name] for name in ("start_line", "end_line")}
        fetched = await call(client, "fetch", id="cart.py", **lines)
        assert (fetched["text"], fetched["next_start"]) == ("def total():\n    return 1\n", None)
        assert not (hit["stale"] or fetched["stale"] or fetched["note"])
        last = await call(client, "fetch", id="cart.py", start_line=6, end_line=99)
        assert (last["text"], last["start_line"], last["end_line"]) == ("main()\n", 6, 6)
        past = await client.call_tool("fetch", {"id": "cart.py", "start_line": 7})
        assert past.is_error and "which is 6" in past.content[0].text

        file.write_text("def total():\n    return 2\n")
        found = await call(client, "search", query="total")
        assert found["hits"][0]["stale"] and "old text" in found["note"]
        assert (await call(client, "fetch", id="cart.py"))["stale"]


async def test_with_watch_an_agent_gets_the_new_text(cli, tmp_path):
    (file := tmp_path / "cart.py").write_text("def total(): return 1")
    Retriever.build(tmp_path, index := tmp_path / ".hdilr").close()
    arguments = [cli[1], "mcp", "--watch", "--index", str(index)]
    async with Client(StdioServerParameters(command=cli[0], args=arguments)) as client:
        file.write_text("def total(): return 2")
        for _ in range(1200):
            if (fetched := await call(client, "fetch", id="cart.py"))["text"].endswith("2"):
                break
            assert fetched["stale"]
            await asyncio.sleep(0.05)
        assert (fetched["text"], fetched["stale"]) == ("def total(): return 2", False)


async def test_hits_stay_small_whatever_a_record_holds():
    record = {"id": "a", "title": "zebra " * 9000, "text": "zebra", "year": 1, "blob": "x" * 90_000}
    async with Client(create_server(Retriever.build([record]))) as client:
        result = await client.call_tool("search", {"query": "zebra"})
    assert len(result.content[0].text) < 2000
    assert result.structured_content["hits"][0]["metadata"]["year"] == 1


async def test_boolean_filters_and_patterns_reach_every_interface(hdilr, serve, folder):
    where = {"$or": [{"path": {"glob": "billing/v*"}}, {"year": 2019}], "$not": {"extension": "x"}}
    expected, served = {"billing/vat.md", "old"}, serve(folder)
    async with Client(create_server(Retriever.open(folder))) as client:
        by_mcp = (await call(client, "search", query="", where=where))["hits"]
    by_http = served.http.post("/search", json={"query": "", "where": where}).json()["hits"]
    by_command = hdilr("query", "--where", json.dumps(where), "--json", "--index", folder).out
    for hits in (by_mcp, by_http, json.loads(by_command)):
        assert {hit["id"] for hit in hits} == expected
    removal = served.http.delete("/documents", params={"where": json.dumps(where)})
    assert set(removal.json()["removed"]) == expected
    assert "removed 1;" in hdilr("remove", "--where", "path~=*/wifi.*", "--index", folder).err
