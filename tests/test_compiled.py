"""Nothing runs uncompiled, or stale, in silence."""

import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from indexer.kernels import KERNELS, ROOT

PACKAGES = ("corpora", "indexer", "retriever")


def test_every_file_that_is_written_for_cython_runs_compiled():
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    written = [p for p in sources if re.search(rb"(?m)^(import|from) cython\b", p.read_bytes())]
    assert sorted(path.relative_to(ROOT).as_posix()[:-3] for path in written) == sorted(KERNELS)
    for kernel in KERNELS:
        assert import_module(kernel.replace("/", ".")).__file__.endswith(EXTENSION_SUFFIXES[0])


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ("indexer/index/postings.py", "indexer/index/postings.py"),
        ("indexer/arrays/pointers.pxd", "indexer/arrays/pointers.pxd"),
        (f"indexer/index/edits{EXTENSION_SUFFIXES[0]}", "indexer/index/edits.py"),
    ],
)
def test_an_edited_or_uncompiled_kernel_is_refused(tmp_path, changed, named):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package)
    shutil.copy(ROOT / "cli.py", tmp_path)
    if changed == named:
        (tmp_path / changed).write_bytes((ROOT / changed).read_bytes() + b"\n# An edit.\n")
    else:
        (tmp_path / changed).unlink()
    command = [sys.executable, "cli.py", "index", "corpora/sample"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert named in line and "run `pip install .`" in line
