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
