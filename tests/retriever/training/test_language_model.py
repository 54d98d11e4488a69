"""`write-queries` and `judge`, against a mock server on loopback."""

import json
import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score

from indexer.store import search_log
from retriever import Retriever


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        data = json.loads(body["messages"][1]["content"])
        self.server.asked.append(data)
        self.server.keys.add(self.headers["Authorization"])
        self.server.form = body.get("response_format")
        reply = self.server.reply(data)
        status, text = reply if isinstance(reply, tuple) else (200, reply)
        if status == 200:
            text = json.dumps({"choices": [{"message": {"content": text}}]})
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def llm(hdilr, sample, monkeypatch):
    monkeypatch.setattr("indexer.encoders.endpoint._BACKOFF", 0)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.asked, server.keys = f"http://127.0.0.1:{server.server_port}/v1", [], set()
    server.reply = lambda data: json.dumps({"queries": [f"zebra {data['title']}"]})
    options = "--llm", server.url, "--model", "mock", "--out", "out.jsonl"
    server.run = lambda *words: hdilr(*words, *options)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    hdilr("index", shutil.copytree(sample, "docs"))
    yield server
    server.shutdown()
    server.server_close()


def records():
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_it_resumes_after_a_kill_and_later_asks_only_about_what_changed(llm, hdilr):
    assert "44 requests" in llm.run("write-queries", "--dry-run").err
    assert not llm.asked and not Path("out.jsonl").exists()
    llm.run("write-queries", "--budget", 12)
    assert len(llm.asked) == 12 and len({r["_id"].split("/")[0] for r in records()}) > 2
    Path("out.jsonl").write_bytes(Path("out.jsonl").read_bytes()[:-9])
    assert llm.run("write-queries").code == 0
    assert (len(llm.asked), len({record["_id"] for record in records()})) == (45, 44)

    Path("docs/billing/vat.md").rename("docs/tax.md")
    Path("docs/billing/refunds.md").write_text("# Refunds\n\nThere are none.")
    Path("real.txt").write_text("where is my stuff\n")
    hdilr("sync")
    llm.run("write-queries", "--examples", "real.txt")
    (last,) = llm.asked[45:]
    assert "There are none." in last["passage"] and last["real_searches"] == ["where is my stuff"]
    assert "for 44 of 44 passages" in hdilr("learn", "--written", "out.jsonl").err
    assert "held out" in hdilr("evaluate").out


def test_a_budget_reaches_every_document_before_it_returns_to_a_long_one(llm, hdilr):
    Path("docs/long.md").write_text("".join(f"# P{n}\n\n{'word ' * 99}\n\n" for n in range(50)))
    hdilr("sync")
    llm.run("write-queries", "--budget", 45)
    assert len({record["_id"] for record in records()}) == 45


@pytest.mark.parametrize(
    ("reply", "searches"),
    [
        ('<think>["no"]</think>Sure!\n```json\n{"queries": ["a b", "a  b"]}\n```', ["a b"]),
        ('["a\\u001b\\nb", "\\ud800c"]', ["a b", "c"]),
        ('{"_id": "other", "queries": ["a", 3, {"b": 1}]}', ["a"]),
        ('Here:\n1. "a b"\n2) c', ["a b", "c"]),
        ('{"queries": []}', []),
        ("I cannot help with that.", None),
        ('{"queries": ["cut sho', None),
        ("[" * 100_000, None),
        (None, None),
        ((400, "too long"), None),
        ((500, "broken"), None),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_reply_is_read_only_as_searches_and_a_bad_one_costs_one_passage(llm, reply, searches):
    llm.reply = lambda data: reply if data == llm.asked[0] else '["fine"]'
    done = llm.run("write-queries", "--budget", 3, "--parallel", 1)
    assert done.code == 0 and f"bad: {int(searches is None)}" in done.err
    expected = [["fine"]] * 2 if searches is None else [searches, ["fine"], ["fine"]]
    assert [record["queries"] for record in records()] == expected
    assert all(Path("docs", record["_id"]).exists() for record in records())


def test_a_schema_is_sent_until_the_server_refuses_it(llm):
    llm.run("write-queries", "--budget", 1)
    assert llm.form["json_schema"]["schema"]["required"] == ["queries"]
    llm.reply = lambda _: (400, "no such setting") if llm.form else '["fine"]'
    assert "bad: 0" in llm.run("write-queries", "--budget", 3, "--parallel", 1).err
    assert (len(llm.asked), len(records())) == (5, 4)


def test_a_busy_server_is_asked_again(llm):
    llm.reply = lambda _: {1: (429, ""), 2: (503, "")}.get(len(llm.asked), '["fine"]')
    assert llm.run("write-queries", "--budget", 1).code == 0 and len(records()) == 1


@pytest.mark.parametrize("status", [401, 404, 307])
def test_a_refusal_stops_it_and_never_shows_the_key(llm, monkeypatch, status):
    monkeypatch.setenv("HDILR_LLM_API_KEY", "sesame")
    llm.reply = lambda _: (status, "sesame is wrong")
    done = llm.run("write-queries")
    assert done.code == 1 and f"answered {status}" in done.err and "sesame" not in done.err
    assert llm.keys == {"Bearer sesame"} and not records()


def test_a_server_that_has_stopped_is_one_error(llm):
    llm.shutdown(), llm.server_close()
    done = llm.run("write-queries")
    assert done.code == 1 and "no answer from" in done.err


@pytest.mark.parametrize("content", ["my notes", '{"_id": "a", "text": "a document"}\n'])
def test_another_file_is_left_alone(llm, content):
    Path("out.jsonl").write_text(content)
    assert llm.run("write-queries").code == 1
    assert Path("out.jsonl").read_text() == content and not llm.asked


def test_grades_are_model_labelled_wherever_they_go(llm, hdilr, sample):
    queries, qrels = (
        sample.with_name("sample-judgments") / n for n in ("queries.jsonl", "qrels.tsv")
    )
    llm.reply = lambda data: json.dumps({"grade": len(data["title"]) % 3})
    llm.run("judge", queries, "-k", 2, "--budget", 20)
    assert 0 < len(llm.asked) <= 20
    done = llm.run("judge", queries, "-k", 2, "--qrels", qrels)
    grades = {(r["query_id"], r["doc_id"]): r["grade"] for r in records()}
    assert len(llm.asked) == len(records()) == len(grades)
    rows = [line.split("\t") for line in qrels.read_text().splitlines()[1:]]
    assert f"on {sum((int(g) > 0) == (grades[q, d] > 0) for q, d, g in rows)} of" in done.out

    assert "24 model-labelled queries" in hdilr("evaluate", "--qrels", "out.jsonl").out
    os.mkfifo("pipe")
    threading.Thread(
        target=Path("pipe").write_bytes, args=[Path("out.jsonl").read_bytes()], daemon=True
    ).start()
    learned = hdilr("learn", "--qrels", "pipe").err
    assert "model-labelled" in learned and "Your marks" not in learned
    assert Retriever.open(".hdilr").info()["supervision"] == {"model-labelled": len(grades)}


def test_agreement_is_cohens_kappa(llm):
    documents = list(Retriever.open(".hdilr").documents())
    people, model = [n % 2 for n in range(44)], [int(n % 4 == 1 or n < 6) for n in range(44)]
    by_title = {d.title: grade for d, grade in zip(documents, model, strict=True)}
    llm.reply = lambda data: str(by_title[data["title"]])
    Path("real.txt").write_text("refund\n")
    Path("human").write_text(
        "".join(f"1 0 {d.id} {g}\n" for d, g in zip(documents, people, strict=True))
    )
    done = llm.run("judge", "real.txt", "--qrels", "human")
    assert f"kappa is {cohen_kappa_score(people, model):.2f}" in done.out


def test_it_grades_the_logged_searches(llm):
    assert "logged no search" in llm.run("judge").err
    with Retriever.open(".hdilr").store.changing() as tables:
        search = search_log.LoggedSearch("1", "2024-01-01T00:00:00Z", "Late parcel", [])
        search_log.append(tables, [search])
        tables.commit()
    llm.reply = lambda _: '{"grade": 2}'
    assert llm.run("judge", "-k", 1).code == 0
    assert {record["query"] for record in records()} == {"late parcel"}


def test_the_guides_commands_run(llm, hdilr, sample, request):
    shutil.copytree(sample, "corpora/sample")
    shutil.copytree(sample.with_name("sample-judgments"), ".", dirs_exist_ok=True)
    llm.reply = lambda data: json.dumps({"grade": 1, "queries": [f"about {data['title']}"]})
    for page in ("teaching.md", "evaluation.md"):
        text = (request.config.rootpath / "docs" / page).read_text()
        for line in re.findall(r"^\$ python cli.py (.*)", text, re.MULTILINE):
            done = hdilr(*line.replace("http://localhost:11434/v1", llm.url).split())
            assert done.code == 0, done.err
    assert "written searches, held out" in Path("report.html").read_text()
    assert "model-labelled queries" in done.out
