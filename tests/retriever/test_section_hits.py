"""A long document gives one hit, which says where its best section is, by every way in."""

import json

import docx
import pytest
from fastapi.testclient import TestClient
from mcp import Client

from retriever import Retriever
from retriever.server.application import create_app
from retriever.server.mcp import create_server

MANUAL = """\
# Pump manual

This manual covers the pump.

## Installing

Bolt the pump to the floor.

## Care

### Replacing the *seal* {#seal}

Drain the pump, and lift out the **gasket**.

```sh
pump --drain

pump --open
```
"""
PLACE = {"line": 9, "heading": "Replacing the seal", "anchor": "seal"}


@pytest.fixture(scope="module")
def manuals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manuals")
    (folder / "pump.md").write_text(MANUAL)
    (folder / "note.md").write_text("# Note\n\nOrder a hose.\n")
    page = "<h1>Fan</h1><p>It blows.</p><h2 id=oil>Oiling</h2><p>Oil the bearing.</p>"
    (folder / "fan.html").write_text(page)
    word = docx.Document()
    for heading, text in (("Lamp", "It shines."), ("New bulbs", "Unscrew the filament.")):
        word.add_heading(heading)
        word.add_paragraph(text)
    word.save(folder / "lamp.docx")
    return folder


@pytest.fixture(scope="module")
def search(manuals, tmp_path_factory):
    with Retriever.build(manuals, tmp_path_factory.mktemp("sections") / "index") as search:
        yield search


def test_a_document_gives_one_hit_with_its_whole_text(search):
    (hit,) = [hit for hit in search.search("pump gasket") if hit.id == "pump.md"]
    assert hit.text == search.get("pump.md").text
    assert {name: getattr(hit.location, name) for name in PLACE} == PLACE
    section = hit.text[hit.location.start : hit.location.end]
    assert section.startswith("## Care") and section.endswith("pump --open\n```")


@pytest.mark.parametrize(
    ("query", "wanted", "heading"),
    [("bearing", "fan.html", "Oiling"), ("filament", "lamp.docx", "New bulbs")],
)
def test_html_and_word_have_sections_too(search, query, wanted, heading):
    hit = search.search(query)[0]
    assert (hit.id, hit.location.heading) == (wanted, heading)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("split", [None, 12])
def test_a_hits_lines_cite_it_in_its_file(tmp_path, newline, split):
    (tmp_path / "pump.md").write_text(f"\ufeff{MANUAL}", newline=newline)
    where = Retriever.build(tmp_path, split=split).search("gasket")[0].location
    cited = MANUAL.split("\n")[where.line - 1 : where.end_line]
    assert "Drain the pump, and lift out the **gasket**." in cited
    assert cited[0].startswith(("#", "Drain")) and cited[-1].endswith(("```", "**."))


def test_a_short_document_has_no_location(search):
    assert search.search("hose")[0].location is None


def test_an_added_document_has_sections(manuals):
    search = Retriever.build(manuals / "note.md")
    search.add(manuals / "pump.md")
    assert search.search("gasket")[0].location.anchor == "seal"


def test_a_split_passage_keeps_its_heading_with_its_text(manuals):
    hits = Retriever.build(manuals / "pump.md", split=20).search("pump", 100)
    assert len(hits) > 1
    assert not any(hit.text.splitlines()[-1].startswith("#") for hit in hits)
    assert [hit.location.anchor for hit in hits if "gasket" in hit.text] == ["seal"]


def test_the_command_line_shows_the_section_without_its_markup(manuals, hdilr):
    hdilr("index", manuals)
    first, second = hdilr("query", "gasket", "-k", 1).out.splitlines()
    assert "Pump manual › Replacing the seal  pump.md#seal, line 9" in first
    assert second.strip() == "Drain the pump, and lift out the **gasket**. pump --drain pump --open"
    hit = json.loads(hdilr("query", "gasket", "--json").out)[0]
    assert PLACE.items() <= hit["location"].items()
    assert "out the gasket." in hit["snippet"]


def test_http_gives_the_section(search):
    with TestClient(create_app(search), base_url="http://127.0.0.1") as http:
        hit = http.post("/search", json={"query": "gasket"}).json()["hits"][0]
    assert PLACE.items() <= hit["location"].items()
    assert [hit["snippet"][start:end] for start, end in hit["marks"]] == ["gasket"]


async def test_mcp_gives_the_section_and_can_read_from_it(search):
    async with Client(create_server(search)) as client:
        hit = (await client.call_tool("search", {"query": "gasket"})).structured_content["hits"][0]
        read = await client.call_tool("fetch", {"id": hit["id"], "start": hit["location"]["start"]})
    assert PLACE.items() <= hit["location"].items()
    assert read.structured_content["text"].startswith("## Care")
