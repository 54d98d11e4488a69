import os
import random
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent
Result = namedtuple("Result", "code out err")

# A test is slow if it needs an engine, a public collection or a downloaded model, or lies in one of
# the files that start a browser, or kill or fork many processes.
SLOW_FIXTURES = {"engine", "data", "minilm"}
SLOW_FILES = {
    "indexer/index/test_damaged_arrays.py",
    "indexer/store/test_copies.py",
    "indexer/store/test_crashes.py",
    "indexer/store/test_real_files.py",
    "indexer/store/test_sharing.py",
    "retriever/backends/opensearch/test_opensearch_cluster.py",
    "retriever/backends/postgres/test_postgres_server.py",
    "retriever/backends/solr/test_solr_cluster.py",
    "retriever/encoders/test_sentence_transformers.py",
    "retriever/server/test_openapi.py",
    "retriever/server/test_page.py",
}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m chooses among them
def pytest_collection_modifyitems(items):
    files = {ROOT / "tests" / name for name in SLOW_FILES}
    for item in items:
        if item.path in files or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The folder of public collections, which are not part of the project."""
    folder = Path(os.environ.get("HDILR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public collections are absent; set HDILR_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def sample():
    """The project's own sample corpus; its judgments lie beside it."""
    return ROOT / "corpora" / "sample"


@pytest.fixture(scope="module")
def no_refits():
    """Let a small index keep its segments, removed rows and old model, as a large one does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("indexer.write.models.REFIT_SHARE", 1e9)
        yield


@pytest.fixture
def untested_encoder(monkeypatch):
    """For counts of encoded passages: the encoder's own test would add its halves of some."""
    monkeypatch.setattr("indexer.write.trust._FEWEST", 1e9)


@pytest.fixture
def hdilr(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, in a scratch folder."""
    from retriever.commands.app import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HDILR_INDEX", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Result(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def topics():
    """Make a corpus in which queries use other words than the documents that answer them.

    Topic t has words of its own in documents ("d3w7") and in queries ("q3w1"), among shared ones.
    """

    def make(topics=12, each=8, queries_each=6, seed=0):
        rng = random.Random(seed)

        def words(kind, topic, own, vocabulary, shared):
            chosen = [f"{kind}{topic}w{rng.randrange(vocabulary)}" for _ in range(own)]
            return " ".join(chosen + [f"s0w{rng.randrange(60)}" for _ in range(shared)])

        documents = [
            {"id": f"{t}-{n}", "text": words("d", t, 3, 15, 12), "label": f"topic {t}"}
            for t in range(topics)
            for n in range(each)
        ]
        asked = [(t, n) for t in range(topics) for n in range(queries_each)]
        queries = {f"q{t}-{n}": words("q", t, 3, 4, 2) for t, n in asked}
        qrels = {f"q{t}-{n}": {f"{t}-{d}": 1 for d in range(each)} for t, n in asked}
        return SimpleNamespace(documents=documents, queries=queries, qrels=qrels)

    return make
