"""Write a release's archive: indexes, saved models, published collections, and their answers.

Run it once for each release, with that release first on the path, and with engines that hold
nothing else. It uses only what every release has, and what the format's number says that it has.

    PYTHONPATH=RELEASE python tests/releases/write.py FORMAT solr=URL opensearch=URL postgres=DSN
"""

import base64
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from dataclasses import asdict, is_dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from zlib import crc32

import numpy as np
import urllib3

from retriever import Retriever

HERE = Path(__file__).parent
SAMPLE = HERE.parents[1] / "corpora" / "sample"
GIVEN = SAMPLE.with_name("sample-judgments")
QUERIES = (
    "my parcel is late",
    "gift card",
    "the screen flickers when the battery is low",
    "I forgot my password and the recovery codes, and now my account is locked",
    "zeppelin refund",
)
CANDIDATES = ["Refunds for a late parcel", "A cracked screen", "Refunds take five days"]
STREAMED = {"id": "streamed", "text": "Airship rides are booked at the desk.", "folder": "rides"}
FACTS = ("documents", "sources", "fields", "method", "factors", "language", "stemmer", "split")
FACTS += ("encoder", "labels", "supervision", "learning", "drift")
LATER_FACTS = ("passages", "include", "exclude", "encoding", "weights", "boosts", "synonyms")
RETRIEVERS = {"solr": "Solr", "opensearch": "OpenSearch", "postgres": "Postgres"}


def embed(texts):
    """A sum of random word vectors."""
    rows = np.zeros((len(texts), 16))
    for row, text in zip(rows, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            row += np.random.default_rng(crc32(word.encode())).normal(size=16)
    return rows


def answers(index, **options):
    found = {query: index.search(query, 6, **options) for query in QUERIES}
    found["filtered"] = index.search("card", 6, where={"folder": "billing"}, **options)
    return {query: [[hit.id, hit.score] for hit in hits] for query, hits in found.items()}


def contents(index, format):
    """All that a user can read back, as JSON values."""
    facts = index.info()
    held = {
        "info": {name: facts[name] for name in FACTS + LATER_FACTS * (format > 1)},
        "documents": [
            [d.id, d.title, f"{crc32(d.text.encode()):x}", d.metadata] for d in index.documents()
        ],
        "feedback": index.feedback(),
    }
    if format > 1:
        held |= {"marks": index.marks(), "pins": index.pins()}
    return json.loads(json.dumps(held, default=lambda v: asdict(v) if is_dataclass(v) else str(v)))


def records(halves=False):
    """Halves of each text make the classes large enough to learn from."""
    whole = [
        {"id": d.id, "title": d.title, "text": d.text, "sold": n % 7, **d.metadata}
        for n, d in enumerate(Retriever.build(SAMPLE, method="bm25").documents())
    ]
    return whole + [
        record | {"id": f"{half}/{record['id']}", "title": "", "text": " ".join(words[half::2])}
        for record in whole
        for words in [record["text"].split()]
        for half in range(2 * halves)
    ]


def judgments():
    """Rewordings make the sample's judgments worth keeping."""
    lines = map(json.loads, (GIVEN / "queries.jsonl").read_text().splitlines())
    queries, qrels = {line["_id"]: line["text"] for line in lines}, {}
    for row in (GIVEN / "qrels.tsv").read_text().splitlines()[1:]:
        query, id, grade = row.split("\t")
        qrels.setdefault(query, {})[id] = int(grade)
    return {
        "queries": queries | {f"{id}+": f"{text} today" for id, text in queries.items()},
        "qrels": qrels | {f"{id}+": grades for id, grades in qrels.items()},
    }


def change(index, **vectors):
    """This leaves a second segment, and a mask of removed rows."""
    index.add([{"id": "gift", "text": "Gift cards never expire.", "folder": "billing"}], **vectors)
    index.remove("billing/vat.md")
    return index


def cases(format, folder):
    """Each name with its index, in the order in which they are built."""

    def build(name, source, **options):
        return Retriever.build(source, folder / name / "index", **options)

    for method in ("bm25", "tfidf", "lsa"):
        yield method, change(build(method, records(), method=method))
    for method in ("hdilr", "hdlr"):
        yield method, change(build(method, records(), method=method, labels="folder"))
    yield "labelled", change(build("labelled", records(halves=True), labels="folder"))
    yield "split", change(build("split", records(halves=True), split=10, compress=True, rank=6))

    scripts = [{"id": "katakana", "text": "コンピューター"}, {"id": "traditional", "text": "電腦"}]
    yield "scripts", build("scripts", records() + scripts, method="lsa", rank=46)

    source = shutil.copytree(SAMPLE, Path(tempfile.gettempdir(), "hdilr-release"))
    chapters = (f"## {record['title']}\n\n{record['text']}" for record in records()[:20])
    (source / "handbook.md").write_text("# Handbook\n\n" + "\n\n".join(chapters))
    options = {"weight": {"title": 5}, "synonyms": ["zeppelin, airship"], "exclude": "*.tmp"}
    yield "untaught", change(build("untaught", source, **options if format > 1 else {}))
    shutil.rmtree(source)

    index = build("taught", records(), **{"boost": "sold"} if format > 1 else {})
    index.add_feedback("my parcel is late", "shipping/express.md", True)
    index.add_feedback("my parcel is late", "shipping/lost-parcel.md", False)
    if format > 1:
        index.add_feedback("gift card", "billing/discounts.md", True, grade=3, start=0)
        index.pin("zeppelin refund", "hardware/warranty.md")
        index.hide("Gift cards", "billing/declined-card.md")
        log_a_search(index)
    index.learn(**judgments(), pairs=GIVEN / "pairs.csv", clicks=GIVEN / "clicks.jsonl")
    index.add_feedback("gift card", "accounts/hacked.md", True)  # which is not learned yet
    assert index.info()["learning"]["queries"]["used"]
    yield "taught", change(index)

    index = build("emptied", ["one text"])
    index.remove("0")
    yield "emptied", index
    if format == 1:
        return
    hindi = [{"id": "hindi", "text": "हिन्दी भाषा"}]
    yield "hindi", build("hindi", records() + hindi, method="lsa", rank=46)
    vectors = embed([f"{record['title']} {record['text']}" for record in records()])
    index = build("vectors", records(), vectors=vectors, **judgments())
    yield "vectors", change(index, vectors=embed(["gift cards"]))
    yield "encoder", change(build("encoder", records(), encoder=embed, **judgments()))
    filler = [{"id": f"filler{n}", "text": f"filler{n % 5} " * 3000} for n in range(50)]
    yield "compressed", change(build("compressed", records() + filler, method="bm25"))
    with tarfile.open(HERE / "1.tar.xz") as archive:
        members = [member for member in archive if member.name.startswith("taught/index")]
        archive.extractall(folder / "relearned", members, filter="data")
    (folder / "relearned" / "taught" / "index").rename(folder / "relearned" / "index")
    (folder / "relearned" / "taught").rmdir()
    index = Retriever.open(folder / "relearned" / "index")
    index.learn(method="bm25")  # so that the way back leads to a model of format 1
    yield "relearned", index


def log_a_search(index):
    from indexer.store import search_log

    time, hits = "2026-01-01T00:00:00Z", ["hardware/wifi.md", "hardware/bluetooth.md"]
    search = search_log.LoggedSearch("first", time, "no signal", hits)
    with index.store.changing() as tables:
        search_log.append(tables, [search, search_log.LoggedEvent("first", time, "click", hits[1])])
        tables.commit()


def recording_proxy(url, writes):
    """A server that passes requests on to the engine, and keeps those that may change it."""
    origin, prefix = re.fullmatch(r"(\w+://[^/]+)(.*)", url).groups()

    class Handler(BaseHTTPRequestHandler):
        def pass_on(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            kind = {"Content-Type": self.headers.get("Content-Type", "application/json")}
            reply = urllib3.request(
                self.command, origin + self.path, body=body, headers=kind, timeout=600
            )
            if reply.status < 300 and not re.search(r"/select|_search|_count", self.path):
                path = self.path.removeprefix(prefix)
                writes.append([self.command, path, kind, base64.b64encode(body).decode()])
            self.send_response(reply.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply.data)))
            self.end_headers()
            self.wfile.write(reply.data)

        do_GET = do_POST = do_PUT = do_DELETE = pass_on

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}{prefix}"


def published(index, model, engine, address, name):
    """What makes the collection again, with a document that was streamed to it, and its answers."""
    module, writes = import_module(f"retriever.integrations.{engine}"), []
    url = address if engine == "postgres" else recording_proxy(address, writes)
    module.publish(index, url, name)
    served = getattr(module, f"{RETRIEVERS[engine]}Retriever")(url, name, model)
    served.add([STREAMED])
    if engine == "postgres":
        command = "pg_dump", "--inserts", "--no-owner", f"--schema={name}", address
        lines = subprocess.check_output(command, text=True).splitlines()
        writes = "\n".join(line for line in lines if not line.startswith(("\\", "--", "SET ")))
    return {"writes": writes[:], "answers": answers(served)}


def write(format, engines):
    from retriever import SavedModel

    with tempfile.TemporaryDirectory() as scratch:
        folder, expected = Path(scratch), {}
        for name, index in cases(format, folder):
            index.save_model(model := folder / name / "saved.model")
            options = {"vector": embed(["parcel"])[0]} if name == "vectors" else {}
            expected[name] = {"contents": contents(index, format)}
            expected[name]["answers"] = answers(index, **options)
            if name not in ("vectors", "encoder"):
                hits = SavedModel.load(model).rerank("refund late parcel", CANDIDATES)
                expected[name]["reranked"] = [hit.id for hit in hits]
            for engine, address in engines.items() if name.endswith("taught") else ():
                record = published(index, model, engine, address, f"release{format}_{name}")
                (folder / f"{name}.{engine}.json").write_text(json.dumps(record))
            index.close()
            (folder / name / "index" / "writer.lock").unlink(missing_ok=True)
        (folder / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(HERE / f"{format}.tar.xz", "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)


if __name__ == "__main__":
    write(int(sys.argv[1]), dict(engine.split("=", 1) for engine in sys.argv[2:]))
