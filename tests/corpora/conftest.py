import io

import pytest

from corpora.fields import Fields
from corpora.folders import list_files
from corpora.skipped import Skipped
from corpora.sources import read_file


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def skipped():
    return Skipped()


@pytest.fixture
def read(skipped):
    def read(*sources, **fields):
        files = list_files(sources, skipped=skipped)
        return [doc for file in files for doc in read_file(file, Fields(**fields), skipped)]

    return read


@pytest.fixture
def pipe(monkeypatch):
    def pipe(text):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return "-"

    return pipe
