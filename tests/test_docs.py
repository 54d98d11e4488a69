"""Every `sh` and `python` block of a page runs, in order, in a scratch copy of the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from retriever import Retriever

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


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


@named([page for page in PAGES if BLOCK.search(page.read_text("utf-8"))])
def test_the_examples_run(page, tmp_path, env):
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
    blocks = re.findall(r"^```console\n(.*?)^```", (ROOT / "docs" / name).read_text(), re.M | re.S)
    return [re.findall(r"^\$ (?!pip )(.*(?:\n    .*)*)", block, re.M) for block in blocks]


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
