import re
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from retriever import MissingExtraError
from retriever.commands import serve

ROOT = Path(__file__).resolve().parents[3]
ADAPTERS = {
    "langchain": "langchain_core",
    "llamaindex": "llama_index.core",
    "haystack": "haystack",
    "pyterrier": "pyterrier",
}


@pytest.mark.parametrize(("extra", "framework"), ADAPTERS.items())
def test_an_adapter_names_its_missing_extra(monkeypatch, extra, framework):
    monkeypatch.setitem(sys.modules, framework, None)
    monkeypatch.delitem(sys.modules, f"retriever.integrations.{extra}", raising=False)
    with pytest.raises(MissingExtraError, match=rf"\[{extra}\]"):
        import_module(f"retriever.integrations.{extra}")


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [(serve.serve, "fastapi", "server"), (serve.mcp, "mcp", "mcp")],
)
def test_a_command_names_its_missing_extra(monkeypatch, command, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"\[{extra}\]"):
        command()


def test_the_core_neither_requires_nor_imports_a_framework(sample_folder):
    frameworks = "fastapi|starlette|uvicorn|mcp|langchain|llama|haystack|pyterrier"
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert not [name for name in required if re.match(frameworks, name)]
    query = ["cli.py", "query", "refund", "--index", sample_folder]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *query], cwd=ROOT, capture_output=True, text=True
    )
    assert "refunds.md" in done.stdout
    assert not re.search(rf"\| +({frameworks})", done.stderr)
