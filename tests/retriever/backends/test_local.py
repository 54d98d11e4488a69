"""The local backend, read back from the disk, with compiled kernels and with their plain twins."""

import pytest

from retriever import Retriever
from tests.retriever.backends.conformance import Conformance


@pytest.fixture(scope="module", params=[True, False], ids=["compiled", "plain"])
def serve(request, tmp_path_factory):
    def serve(local, name):
        local.backup(folder := tmp_path_factory.mktemp(name))
        return Retriever(Retriever.open(folder).store, compiled=request.param)

    return serve


class TestLocal(Conformance):
    pass
