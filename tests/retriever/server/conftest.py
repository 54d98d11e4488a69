import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from retriever import Retriever

ROOT = Path(__file__).resolve().parents[3]

RECORDS = [
    {
        "id": '<b>"markup"</b>/../?&#',
        "title": "<script>window.hacked = 1</script>",
        "text": "😀😀 <img src=x onerror='window.hacked = 1'> zebra &amp; <b>bold</b>",
        "<i>tag</i>": "<u>value</u>",
    },
    {"id": "old", "text": "A zebra crossing was painted.", "year": 2019, "seen": "2019-05-01"},
    {"id": "new", "text": "The zebra herd has moved.", "year": 2024, "seen": "2024-05-01"},
]


class Served(NamedTuple):
    url: str
    http: httpx.Client
    process: subprocess.Popen
    folder: Path
    log: Path


@pytest.fixture(scope="session")
def cli():
    return [sys.executable, str(ROOT / "cli.py")]


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """The sample and a few records, never changed."""
    folder = tmp_path_factory.mktemp("original") / "index"
    with Retriever.build(ROOT / "corpora" / "sample", folder) as index:
        index.add(RECORDS)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "index")


@pytest.fixture(scope="session")
def serving(cli, tmp_path_factory):
    """Runs `serve` on a free port of its own."""

    @contextmanager
    def start(folder, token="", options=()):
        log = tmp_path_factory.mktemp("server") / "log"
        with log.open("w") as errors:
            process = subprocess.Popen(
                [*cli, "serve", "--index", folder, "--port", "0", *options],
                stderr=errors,
                env=os.environ | {"HDILR_TOKEN": token, "HDILR_SEARCH_TOKEN": ""},
            )
        try:
            while not (address := re.search(r"http://\S+(?=\n)", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            with httpx.Client(base_url=address[0], timeout=120, trust_env=False) as http:
                yield Served(address[0], http, process, folder, log)
        finally:
            process.kill()
            process.wait()

    return start


@pytest.fixture(scope="module")
def shared(serving, original, tmp_path_factory):
    """One server for a module's tests."""
    with serving(shutil.copytree(original, tmp_path_factory.mktemp("shared") / "index")) as served:
        yield served


@pytest.fixture
def serve(serving):
    with ExitStack() as stack:
        yield lambda *given, **named: stack.enter_context(serving(*given, **named))
