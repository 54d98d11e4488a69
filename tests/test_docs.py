"""The manual's examples run, in a scratch copy of the checkout.

The engines' tests run the `pycon` blocks, and .ci/run the README's `make` and `pip` commands. The
benchmarks need outside data, and are not run.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from retriever import Retriever
from retriever.engines.solr.cluster import NO_SOLR, LocalCluster
from tests.retriever.backends.servers import free_port

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CONSOLE = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Their examples need a server, a search engine or a language model, and have tests of their own.
OWN_TESTS = ("server.md", "http.md", "engines.md", "teaching.md", "evaluation.md")


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def env(tmp_path):
    """It also makes `tmp_path` the scratch copy."""
    shutil.copy(ROOT / "cli.py", tmp_path)
    for folder in ("sample", "sample-judgments"):
        shutil.copytree(ROOT / "corpora" / folder, tmp_path / "corpora" / folder)
    env = {name: value for name, value in os.environ.items() if not name.startswith("HDILR_")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    return env | {"PYTHONPATH": str(ROOT), "HAYSTACK_TELEMETRY_ENABLED": "False"}


@pytest.mark.slow
@named([page for page in PAGES if BLOCK.search(page.read_text("utf-8"))])
def test_the_sh_and_python_blocks_run_in_order(page, tmp_path, env):
    # Python blocks that follow one another are one program.
    steps = []
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if steps and language == steps[-1][0] == "python":
            steps[-1][1] += code
        else:
            steps.append([language, code])
    for language, code in steps:
        runner = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*runner, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def consoles(name):
    """The commands of each `console` block of a page."""
    found = CONSOLE.findall((ROOT / "docs" / name).read_text("utf-8"))
    return [re.findall(r"^\$ (?!pip )(.*(?:\n    .*)*)", block, re.M) for block in found]


def run_console(commands, folder, env):
    """A command whose output the page shows must print that, where ... stands for anything."""
    for command, shown in (each.partition("\n")[::2] for each in commands):
        if command.startswith("export "):
            env = env | dict(setting.split("=") for setting in command.split()[1:])
            continue
        done = subprocess.run(
            ["bash", "-euc", command], cwd=folder, env=env, capture_output=True, text=True
        )
        if re.search("cannot download|sentence_transformers is not installed", done.stderr):
            pytest.skip(done.stderr)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        for part in shown.split("..."):
            assert part.strip() in done.stdout, done.stdout


def blocks(*names):
    """Each `console` block of these pages, as its commands with their output, but no benchmark."""
    found = []
    for name in names:
        text = (ROOT / "docs" / name).read_text("utf-8").replace("\\\n", "")
        for number, block in enumerate(CONSOLE.findall(text), 1):
            commands = [c for c in re.split(r"(?m)^\$ ", block)[1:] if not c.startswith("pip ")]
            if "benchmarks/" not in block:
                assert commands, f"a console block of {name} has no command after a $"
                found.append(pytest.param(commands, id=f"{name}-{number}"))
    return found


class Models(BaseHTTPRequestHandler):
    """It stands in for an encoder and a reranker at an address."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/embeddings":
            rows = ([text.count(letter) + 1 for letter in "etaoinshr"] for text in body["input"])
            reply = {"data": [{"index": n, "embedding": row} for n, row in enumerate(rows)]}
        else:
            places = range(len(body["documents"]))
            reply = {"results": [{"index": n, "relevance_score": 0.5} for n in places]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    "commands", blocks(*(page.name for page in PAGES[1:] if page.name not in OWN_TESTS))
)
def test_the_console_blocks_run(commands, tmp_path, env):
    with ThreadingHTTPServer(("127.0.0.1", 0), Models) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            run_console([re.sub(r"https?://[^/\s]+", address, c) for c in commands], tmp_path, env)
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("solr"), reason=NO_SOLR)
def test_the_commands_for_an_engine_run_in_order(tmp_path, env, monkeypatch):
    commands = [command for block in blocks("engines.md") for command in block.values[0]]
    (tmp_path / "corpus.jsonl.gz").write_bytes(gzip.compress(b'{"_id": "a", "text": "A drone."}'))
    monkeypatch.setenv("GC_TUNE", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")  # to start sooner
    with LocalCluster(free_port([0, 1, 1000])) as cluster:
        run_console([re.sub(r"https?://\S+", cluster.urls[0], c) for c in commands], tmp_path, env)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="the examples use curl")
@pytest.mark.parametrize("number", range(len(consoles("server.md"))))
def test_each_way_to_serve_starts_in_a_new_shell_and_answers(number, tmp_path, env):
    Retriever.build(tmp_path / "corpora" / "sample", tmp_path / ".hdilr").close()
    commands, (writing, clicking) = consoles("server.md")[number], consoles("http.md")
    is_public = any("--search-token" in command for command in commands)
    commands += clicking if is_public else writing if number == 0 else []
    script = ['curl() { command curl --fail --silent --show-error "$@"; }']
    for command in commands:
        if " serve" in command:  # on loopback, at any free port
            command = command.replace("0.0.0.0", "127.0.0.1") + " --port 0 >out 2>log &"
            command += " trap 'kill $!; cat log >&2' EXIT"
            command += "\nuntil grep -qs Serving log; do kill -0 $!; sleep 0.1; done"
            command += "\naddress=$(grep -o '127.0.0.1:[0-9]*' log)"
        script.append(command.replace("localhost:8000", "$address"))
    runner = ["bash", "-eu", "-c", "\n".join(script)]
    done = subprocess.run(
        runner, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr


@named(PAGES)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_contents_page_lists_every_page():
    listed = re.findall(r"\]\((\w+\.md)\)", (ROOT / "docs" / "README.md").read_text("utf-8"))
    assert {*listed, "README.md"} == {page.name for page in PAGES}


def test_the_readme_shows_the_hits_that_the_demo_gives_and_bm25_misses():
    readme = (ROOT / "README.md").read_text("utf-8")
    command, query, k = re.search(r'(query "(.*)" -k (\d+))', readme).groups()
    assert command in (ROOT / "Makefile").read_text("utf-8")

    sample = ROOT / "corpora" / "sample"
    hits = Retriever.build(sample).search(query, int(k))
    lines = [f" {rank}. {hit.title}  {hit.id}\n" for rank, hit in enumerate(hits, 1)]
    assert f"Searched for: {hits.corrected}\n{''.join(lines)}```" in readme
    assert not Retriever.build(sample, method="bm25").search(query, typos=False)
