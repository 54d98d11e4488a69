"""Under a tenant's filter, nothing that a caller sees comes from a document outside it.

The oracle is an index that holds the tenant's documents alone.
"""

import json
import random
from dataclasses import asdict

import pytest
from mcp import Client
from starlette.testclient import TestClient

from retriever import HdilrError, Retriever
from retriever.server.access import Access
from retriever.server.application import create_app
from retriever.server.mcp import create_server

A = {"tenant": "a"}
SHARED = ["paper", "late", "web", "socket", "haus", "vertrag", "the", "run"]
# The other tenant's words are near to these, share their stems or prefixes, or join them.
OWN = ["printer", "jammed", "toner", "running", "invoice", "mietvertrag", "DataBase"]
SECRET = ["prince", "printers", "zephyrion", "tuner", "WebSocket", "hausvertrag", "runner", "jams"]
OPTIONS = [
    {},
    {"explain": True},
    {"facets": ["colour", "salary", "nothing"]},
    {"sort": "size", "count": True},
    {"sort": "salary"},
    {"prefix": True},
    {"prefix": True, "facets": "colour", "facet_query": "v", "refine": {"salary": 1}},
    {"prefix": True, "count": True, "distinct": "salary"},
    {"where": A | {"colour": "vermilion"}},
    {"where": A | {"salary": 1}},
    {"where": A | {"size": {">": 1}}, "count": True},
    {"where": {"tenant": "c"}},
    {"where": A | {"$or": [{"salary": None}, {"colour": {"glob": "ver*"}}]}, "count": True},
]


def tenants(seed):
    rng = random.Random(seed)

    def record(id, words, **fields):
        text = " ".join(rng.choices(words + SHARED, k=rng.randint(2, 9)))
        return {"id": id, "title": rng.choice(words), "text": text, **fields}

    own = [record(f"a{n}", OWN, colour=rng.choice(["red", "blue"]), size=n, **A) for n in range(9)]
    secret = {"tenant": "bravo", "colour": "vermilion", "salary": 1}
    others = [record(f"hush{n}", SECRET, size=n or "enormous", **secret) for n in range(30)]
    many = " ".join(
        f"pr{a}{b}{c}q" for a in "bcdfghjklmn" for b in "bcdfghjklm" for c in "aeiouyrstv"
    )
    return own, [*others, {"id": "hush", "text": many, **secret}]


def typed(seed, count):
    rng = random.Random(seed)

    def word():
        whole = rng.choice(SHARED + OWN + SECRET).lower()
        at = rng.randrange(1, len(whole))
        slips = whole[:at] + whole[at + 1 :], whole[:at] + "x" + whole[at:], whole + "paper"
        return rng.choice([whole, whole[:3], whole[:-1], f"{whole[:at]}*", *slips])

    drawn = [" ".join(word() for _ in range(rng.randint(1, 2))) for _ in range(count)]
    return ["zep", "prin", "pr*", "web socket", "vertrag", "copier", "", *drawn]


def assert_no_secret(seen, *asked):
    seen, asked = (json.dumps(each, default=str).lower() for each in (seen, asked))
    for secret in [*SECRET, "hush", "bravo", "vermilion", "salary", "enormous"]:
        assert secret.lower() not in seen or secret.lower() in asked


def outcome(index, text, options, caplog):
    caplog.clear()
    try:
        hits = index.search(text, 50, syntax="*" in text, **{"where": A} | options)
    except HdilrError as error:
        return {"error": str(error)}, []
    told = {"corrected": hits.corrected, "total": hits.total, "facets": hits.facets}
    told |= {"offered": (hits.suggested, hits.completed), "ranges": hits.ranges}
    told |= {"marked": (hits.marked_text, sorted(hits.marked_terms)), "log": caplog.messages}
    return told, [hits.note, *map(asdict, hits)]


@pytest.mark.parametrize(
    "seed, settings",
    [(0, {}), (1, {"language": "de"}), (2, {"method": "bm25"}), (3, {"method": "lsa", "rank": 4})],
)
def test_a_tenant_is_told_what_it_would_be_told_alone(seed, settings, caplog, tmp_path):
    (tmp_path / "synonyms.txt").write_text("copier, printer, zephyrion\n")
    settings = settings | {"synonyms": tmp_path / "synonyms.txt"}
    own, others = tenants(seed)
    alone = Retriever.build(own, **settings)
    shared = Retriever.build(others + own[:6], **settings)
    shared.add(own[6:])
    for number, text in enumerate(typed(seed, 120)):
        shared.search(text, where={"tenant": "bravo"})  # Nothing that this remembers may cross.
        shared.search(text)
        options = OPTIONS[number % len(OPTIONS)] if number > 6 else {}
        (told, hits), (expected, alones) = (
            outcome(index, text, options, caplog) for index in (shared, alone)
        )
        assert told == expected, (text, options)
        assert_no_secret([told, hits], text, options)
        if len(hits) == len(alones) == 1 and "method" not in settings:
            assert hits == alones
        if not options:
            assert told["corrected"] == alone.search(text, syntax="*" in text).corrected
        assert sorted(shared.suggest(text, 50, where=A)) == sorted(alone.suggest(text, 50))


def test_a_slip_is_completed_with_the_tenants_own_word():
    texts = [("a", "printer"), ("bravo", "prince " * 9), ("bravo", "zephyrion")]
    index = Retriever.build([{"tenant": tenant, "text": text} for tenant, text in texts])
    assert [hit.text for hit in index.search("prin", where=A)] == ["printer"]
    assert index.search("zep", where=A).corrected is None
    assert index.search("zep").corrected == "zephyrion"


def test_similar_tells_no_word_of_a_document_outside_the_filter():
    own, others = tenants(0)
    index = Retriever.build(own + others)
    for document in others:
        hits = index.similar(document["id"], where=A, explain=True)
        assert_no_secret([vars(hits), *map(asdict, hits)])
        assert not any(part.stems for hit in hits for part in hit.explanation.values())
    assert index.similar("a0", where=A, explain=True)[0].explanation["terms"].stems


async def test_http_and_mcp_tell_no_more_than_the_library(tmp_path):
    own, others = tenants(4)
    index = Retriever.build(own + others, tmp_path / "index")
    with TestClient(create_app(index, Access()), base_url="http://localhost") as http:
        async with Client(create_server(index)) as mcp:
            for number, text in enumerate(typed(4, 45)):
                asked = {"query": text, "where": A, "syntax": "*" in text}
                asked |= OPTIONS[number % len(OPTIONS)] if number > 6 else {}
                answer = http.post("/search", json=asked)
                assert answer.status_code in (200, 400), answer.text
                suggested = http.post("/suggest", json={"query": text, "where": A})
                for name in ("explain", "prefix", "refine", "facet_query"):  # MCP has none.
                    asked.pop(name, None)
                called = await mcp.call_tool("search", asked)
                assert called.is_error == (answer.status_code != 200)
                assert_no_secret([answer.json(), suggested.json(), called.model_dump()], asked)
