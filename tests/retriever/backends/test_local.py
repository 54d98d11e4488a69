"""The local backend, read back from the disk."""

import pytest

from retriever import Retriever
from tests.retriever.backends.conformance import Conformance


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    def serve(local, name):
        local.backup(folder := tmp_path_factory.mktemp(name))
        return Retriever.open(folder)

    return serve


class TestLocal(Conformance):
    pass
