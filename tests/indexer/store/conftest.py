import pytest
from threadpoolctl import threadpool_limits

from benchmarks.crashes import records
from retriever import Retriever


@pytest.fixture
def index(tmp_path):
    """A closed index with every kind of file and of row."""
    path, source = tmp_path / "index", tmp_path / "docs"
    source.mkdir()
    (source / "long.txt").write_text("word1 word2 " * 3000)
    with Retriever.build(source, path, rank=4) as search:
        search.add(records(0, range(60)))
        search.learn()
        search.add(records(1, range(60, 70)))
        search.remove("d0")
        search.add_feedback("word1", "d1", relevant=True)
    return path


@pytest.fixture
def forkable():
    """OpenMP's threads do not survive a fork."""
    Retriever.build(records(0, range(40))).search("word1")
    with threadpool_limits(1):
        yield
