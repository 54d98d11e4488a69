"""`typos`, `syntax` and `corrected` on the command line, over HTTP and in MCP."""

import json

import pytest
from mcp import Client

from retriever import Retriever
from retriever.server.mcp import create_server


@pytest.fixture
def query(hdilr, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("Use a database with Peewee")
    (tmp_path / "notes" / "b.txt").write_text("Back up the database on a couch")
    (tmp_path / "synonyms.txt").write_text("couch, sofa")
    assert hdilr("index", "notes", "--synonyms", "synonyms.txt").code == 0
    return lambda *arguments: hdilr("query", *arguments)


def ids(done):
    return [hit["id"] for hit in json.loads(done.out)]


def test_the_command_says_what_it_searched_for(query):
    done = query("pewee")
    assert done.err.startswith("Searched for: peewee")
    assert "**Peewee**" in done.out
    assert ids(query("pewee", "--json"))[0] == "a.txt"
    done = query("pewee", "--no-typos")
    assert (done.code, done.out) == (0, "")
    assert done.err == "No hits. No document holds 'pewee', and the correction of slips is off.\n"
    assert "**couch**" in query("sofa").out


def test_the_command_says_in_one_line_when_plain_text_looks_like_syntax(query):
    plain, read = query("database -peewee", "--json"), query("-s", "database -peewee", "--json")
    assert (ids(plain)[0], ids(read)) == ("a.txt", ["b.txt"])
    assert len(plain.err.splitlines()) == 1
    assert "--syntax" in plain.err
    assert read.err == query("back-up (database)").err == ""


def test_bad_syntax_is_one_line_that_points_at_the_place(query):
    done = query("-s", 'database "back up')
    assert (done.code, done.out, len(done.err.splitlines())) == (1, "", 1)
    assert 'character 10 of the query (database ▶"back up)' in done.err


def test_a_batch_takes_both_options(query, hdilr, tmp_path):
    (tmp_path / "queries.tsv").write_text("1\tdatabse -peewee\n")
    assert [line.split()[2] for line in hdilr("batch", "queries.tsv", "-s").out.splitlines()] == [
        "b.txt"
    ]
    assert hdilr("batch", "queries.tsv", "-s", "--no-typos").out == ""


async def test_an_assistant_gets_both_options_and_the_corrected_text():
    index = Retriever.build([{"id": "a", "text": "red apple"}, {"id": "b", "text": "green apple"}])
    async with Client(create_server(index)) as client:
        found = await client.call_tool("search", {"query": "appel -red", "syntax": True})
        exact = await client.call_tool("search", {"query": "appel", "typos": False})
        broken = await client.call_tool("search", {"query": "(apple", "syntax": True})
    assert [hit["id"] for hit in found.structured_content["hits"]] == ["b"]
    assert found.structured_content["corrected"] == "apple -red"
    assert "'appel'" in exact.structured_content["note"]
    assert broken.is_error
    assert "never closed" in broken.content[0].text
