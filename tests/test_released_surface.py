"""What the last release offered keeps working. Additions pass, and removals fail.

`released_surface.json` was recorded by running this file with commit 5343155 first on the path:
`PYTHONPATH=RELEASE python tests/test_released_surface.py > tests/released_surface.json`.
"""

import asyncio
import inspect
import json
import os
import re
import tempfile
from importlib import import_module
from pathlib import Path

import pytest
import typer

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

ROOT = Path(__file__).resolve().parent.parent
DOCUMENTED = {
    "retriever": "BusyError Document HdilrError Hit Hits InputError MissingExtraError Retriever "
    "SavedModel StorageError UsageError",
    "retriever.evaluation": "Evaluation evaluate",
    "retriever.integrations.haystack": "HdilrReranker HdilrRetriever",
    "retriever.integrations.langchain": "HdilrReranker HdilrRetriever",
    "retriever.integrations.llamaindex": "HdilrReranker HdilrRetriever",
    "retriever.integrations.opensearch": "OpenSearchRetriever publish read_clicks read_documents "
    "rerank",
    "retriever.integrations.postgres": "PostgresRetriever publish read_clicks read_documents "
    "rerank",
    "retriever.integrations.pyterrier": "HdilrReranker HdilrRetriever",
    "retriever.integrations.solr": "SolrRetriever publish",
    "indexer": "HDILR HDLR",
    "corpora.svmlight": "read_svmlight",
}
# Users get these from functions.
NEVER_CONSTRUCTED = ("Evaluation", "Hits", "Retriever", "SavedModel")
OURS = ("corpora", "indexer", "retriever")


def parameters(name, function):
    """Each parameter, with the place of a positional one, and whether it may be left out."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        yield f"{name}({parameter.name})"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name} at {place})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name} optional)"


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.partition(".")[0] in OURS]
    yield from (
        f"{name} is a {base.__name__}" for base in kind.__mro__ if issubclass(base, Exception)
    )
    for base in ours:
        for member in {*vars(base), *vars(base).get("__annotations__", ())}:
            constructs = member == "__init__" and kind.__name__ not in NEVER_CONSTRUCTED
            if member.startswith("_") and not constructs:
                continue
            yield f"{name}.{member}"
            if inspect.isroutine(value := getattr(kind, member, None)) and callable(value):
                yield from parameters(f"{name}.{member}", value)


def library():
    for module, names in DOCUMENTED.items():
        for name in names.split():
            value, path = getattr(import_module(module), name), f"{module}.{name}"
            yield path
            yield from (members if inspect.isclass(value) else parameters)(path, value)


def commands():
    def flags(name, command):
        yield name
        for option in command.params:
            yield from (
                f"{name} {flag}"
                for flag in (*option.opts, *option.secondary_opts)
                if flag[0] == "-"
            )
        for word, below in getattr(command, "commands", {}).items():
            yield from flags(f"{name} {word}", below)

    from retriever.commands.registry import app

    return flags("hdilr", typer.main.get_command(app))


def fields(name, schema, whole):
    """The paths of a JSON schema's fields, whatever its definitions are called."""
    if reference := schema.get("$ref"):
        schema = whole
        for step in reference.split("/")[1:]:
            schema = schema[step]
    for part in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from fields(name, part, whole)
    for field, part in schema.get("properties", {}).items():
        yield f"{name}.{field}"
        yield from fields(f"{name}.{field}", part, whole)


def routes(index):
    from retriever.server.application import create_app

    whole = create_app(index).app.openapi()
    for path, verbs in whole["paths"].items():
        for verb, route in verbs.items():
            name = f"{verb.upper()} {path}"
            yield name
            yield from (f"{name}?{parameter['name']}" for parameter in route.get("parameters", ()))
            bodies = {
                "request": route.get("requestBody", {}),
                "200": route["responses"].get("200", {}),
            }
            for side, body in bodies.items():
                for content in body.get("content", {}).values():
                    yield from fields(f"{name} {side}", content["schema"], whole)


def tools(index):
    from retriever.server.mcp import create_server

    for tool in asyncio.run(create_server(index).list_tools()):
        yield from fields(f"{tool.name} input", tool.input_schema, tool.input_schema)
        yield from fields(f"{tool.name} output", tool.output_schema, tool.output_schema)


def info_keys(index):
    facts = index.info()
    yield from facts
    for kind, outcome in facts["learning"].items():
        yield from (f"learning.{kind}.{key}" for key in ("used", "summary") if key in outcome)


def surface(folder):
    from retriever import Retriever

    given = ROOT / "corpora" / "sample-judgments"
    taught = {"queries": given / "queries.jsonl", "qrels": given / "qrels.tsv", "labels": "folder"}
    with Retriever.build(ROOT / "corpora" / "sample", Path(folder, "index"), **taught) as index:
        parts = {
            "library": library(),
            "commands": commands(),
            "routes": routes(index),
            "tools": tools(index),
            "info": info_keys(index),
        }
        return {part: sorted(set(entries)) for part, entries in parts.items()}


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return surface(tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("part", ["library", "commands", "routes", "tools", "info"])
def test_nothing_that_was_released_is_gone(today, part):
    released = json.loads(Path(__file__).with_name("released_surface.json").read_text())[part]
    assert released
    assert sorted(set(released) - set(today[part])) == []


def record():
    """Print the surface of the release on the path, less the members that its docs do not show."""
    release = Path(import_module("retriever").__file__).parents[1]
    pages = [release / "README.md", *release.glob("docs/*.md")]
    pages.remove(release / "docs" / "architecture.md")  # which is not for users
    code = re.findall(r"```.*?```|`.*?`", "".join(map(Path.read_text, pages)), re.DOTALL)
    shown = {"__init__", *re.findall(r"\w+", " ".join([*code, *DOCUMENTED.values()]))}
    with tempfile.TemporaryDirectory() as scratch:
        parts = surface(scratch)
    parts["library"] = [
        entry
        for entry in parts["library"]
        if re.match(r"[\w.]*\.(\w+)", entry)[1] in shown
        and not entry.endswith("Retriever.model")  # The docs show only an argument of that name.
    ]
    print(json.dumps(parts, indent=0))


if __name__ == "__main__":
    record()
