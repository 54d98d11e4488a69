"""Each of hdilr's interfaces, and tantivy, as functions by the name of the feature that they use.

A search takes a text, `rerank` a text and some documents, and `add` one record.
"""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import speed_inputs
from serving import ROOT, command, serving
from speed_systems import K, Tantivy

from indexer.analysis.languages import stop_words as english_stop_words
from retriever import Retriever

Features = dict[str, Callable[..., Any]]

TAG = 3  # of ten
# The keywords of each kind of search, and the same for the command line.
SEARCHES = {
    "words": ({}, []),
    "phrase": ({"syntax": True}, ["--syntax"]),
    "prefix": ({"prefix": True}, ["--prefix"]),
    "filter": ({"where": {"tag": TAG}}, ["--where", f"tag={TAG}"]),
    "facets": ({"facets": "tag"}, ["--facets", "tag"]),
    "sort": ({"sort": "price"}, ["--sort", "price"]),
}


@contextmanager
def library(folder: Path) -> Iterator[Features]:
    with Retriever.open(folder) as index:

        def snippets(text: str) -> list:
            hits = index.search(text)
            return [index.snippet(hits, hit.text) for hit in hits]

        yield {name: partial(index.search, **own) for name, (own, _) in SEARCHES.items()} | {
            "snippets": snippets,
            "rerank": lambda text, some: index.rerank(text, [each["_id"] for each in some]),
            "add": lambda record: index.add([record]),
            "sync": index.sync,
            "learn": index.learn,
        }


@contextmanager
def command_line(folder: Path) -> Iterator[Features]:
    def run(*arguments: Any) -> None:
        """A write that is refused because another holds the index is made again."""
        whole = command(ROOT, arguments[0], "--index", folder, *arguments[1:])
        while (done := subprocess.run(**whole, capture_output=True, text=True)).returncode:
            if "try again" not in done.stderr:
                raise RuntimeError(done.stderr)

    def written(name: str, text: str) -> Path:
        folder.with_name(name).write_text(text)
        return folder.with_name(name)

    def rerank(text: str, some: list[dict]) -> None:
        lines = (f"q Q0 {each['_id']} {n} {-n} other\n" for n, each in enumerate(some, 1))
        queries = written("queries.jsonl", json.dumps({"_id": "q", "text": text}))
        run("rerank", written("other.run", "".join(lines)), "--queries", queries)

    yield {name: partial(run, "query", *own, "--") for name, (_, own) in SEARCHES.items()} | {
        "rerank": rerank,
        "add": lambda record: run("add", written("added.jsonl", json.dumps(record))),
        "sync": partial(run, "sync"),
        "learn": partial(run, "learn"),
    }


@contextmanager
def http(folder: Path) -> Iterator[Features]:
    with serving(folder) as server, closing(HTTPConnection("127.0.0.1", server.port)) as kept:

        def post(path: str, query: str, **more: Any) -> None:
            body = json.dumps({"query": query} | more).encode()
            kept.request("POST", path, body, {"Content-Type": "application/json"})
            if "hits" not in (answer := json.load(kept.getresponse())):
                raise RuntimeError(answer)

        def add(record: dict) -> None:
            server.ask("/documents", {"documents": [{"id": record["_id"], "text": record["text"]}]})

        yield {name: partial(post, "/search", **own) for name, (own, _) in SEARCHES.items()} | {
            "rerank": lambda text, some: post("/rerank", text, candidates=[e["_id"] for e in some]),
            "add": add,
            "learn": partial(server.ask, "/learn", {}),
        }


@contextmanager
def mcp(folder: Path) -> Iterator[Features]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(**command(ROOT, "mcp", "--index", folder), **pipes) as process:

        def send(**message: Any) -> None:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)

        def call(method: str, **parameters: Any) -> None:
            send(id=1, method=method, params=parameters)
            if (result := json.loads(process.stdout.readline())["result"]).get("isError"):
                raise RuntimeError(result)

        def search(text: str, **more: Any) -> None:
            call("tools/call", name="search", arguments={"query": text} | more)

        client = {"name": "benchmark", "version": "1"}
        call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield {n: partial(search, **own) for n, (own, _) in SEARCHES.items() if n != "prefix"}


@contextmanager
def langchain(folder: Path) -> Iterator[Features]:
    from langchain_core.documents import Document

    from retriever.integrations.langchain import HdilrReranker, HdilrVectorStore

    store = HdilrVectorStore(embedding=None, path=folder)
    reranker = HdilrReranker(model=store.index)
    with store.index:
        yield {
            "words": partial(store.similarity_search, k=K),
            "filter": partial(store.similarity_search, k=K, filter={"tag": TAG}),
            "rerank": lambda text, some: reranker.compress_documents(
                [Document(each["text"], id=each["_id"]) for each in some], text
            ),
            "add": lambda record: store.add_texts([record["text"]], ids=[record["_id"]]),
        }


@contextmanager
def llamaindex(folder: Path) -> Iterator[Features]:
    from llama_index.core import vector_stores as kinds
    from llama_index.core.schema import NodeWithScore, TextNode

    from retriever.integrations.llamaindex import HdilrReranker, HdilrVectorStore

    store = HdilrVectorStore(path=folder)
    reranker = HdilrReranker(model=store.client)
    tagged = kinds.MetadataFilters(filters=[kinds.MetadataFilter(key="tag", value=TAG)])

    def search(text: str, **more: Any) -> None:
        store.query(kinds.VectorStoreQuery(query_str=text, similarity_top_k=K, **more))

    def node(record: dict) -> TextNode:
        return TextNode(id_=record["_id"], text=record["text"])

    with store.client:
        yield {
            "words": search,
            "filter": partial(search, filters=tagged),
            "rerank": lambda text, some: reranker.postprocess_nodes(
                [NodeWithScore(node=node(each)) for each in some], query_str=text
            ),
            "add": lambda record: store.add([node(record)]),
        }


@contextmanager
def haystack(folder: Path) -> Iterator[Features]:
    os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
    from haystack import Document

    from retriever.integrations.haystack import HdilrDocumentStore, HdilrReranker, HdilrRetriever

    store = HdilrDocumentStore(path=folder)
    finder, reranker = HdilrRetriever(store, top_k=K), HdilrReranker(store.index)
    tagged = {"field": "meta.tag", "operator": "==", "value": TAG}

    def document(record: dict) -> Document:
        return Document(id=record["_id"], content=record["text"])

    with store.index:
        yield {
            "words": finder.run,
            "filter": partial(finder.run, filters=tagged),
            "rerank": lambda text, some: reranker.run(text, list(map(document, some))),
            "add": lambda record: store.write_documents([document(record)]),
        }


INTERFACES = {"library": library, "command": command_line, "HTTP": http, "MCP": mcp}
INTERFACES |= {"LangChain": langchain, "LlamaIndex": llamaindex, "Haystack": haystack}


class TantivyWithFields(Tantivy):
    """Like hdilr, it gives whole hits, and counts and sorts the documents with all the words."""

    def build(self, corpus: Path, folder: Path) -> None:
        import tantivy

        folder.mkdir()
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("id", stored=True, tokenizer_name="raw")
        schema.add_text_field("text", stored=True, tokenizer_name="stems", index_option="position")
        schema.add_text_field("tag", stored=True, fast=True, tokenizer_name="raw")
        schema.add_unsigned_field("price", stored=True, fast=True)
        self._write(self._ready(tantivy.Index(schema.build(), str(folder))), corpus)
        folder.with_suffix(".ids").write_text("[]")

    def _write(self, index: Any, records: Path | list[dict]) -> None:
        import tantivy

        writer = index.writer(500_000_000, 1)
        for each in speed_inputs.records(records) if isinstance(records, Path) else records:
            texts = [each["title"], each["text"]]
            document = tantivy.Document(id=each["_id"], text=texts, tag=str(each["tag"]))
            document.add_unsigned("price", each["price"])
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()

    @contextmanager
    def features(self, folder: Path) -> Iterator[Features]:
        import tantivy

        ways, index = self.load(folder), self._ready(tantivy.Index.open(str(folder)))
        searcher, stop_words = index.searcher(), set(english_stop_words("en"))

        def words(text: str, joiner: str = " ") -> str:
            every = "".join(c if c.isalnum() else " " for c in text.lower()).split()
            return joiner.join([w for w in every if len(w) > 1 and w not in stop_words] or every)

        def parsed(query: str) -> Any:
            return index.parse_query_lenient(query, ["text"])[0]

        def hits(query: Any, **more: Any) -> list[dict]:
            found = searcher.search(query, K, count=False, **more).hits
            return [searcher.doc(at).to_dict() for _, at in found]

        def prefix(text: str) -> list[dict]:
            whole, _, start = text.rpartition(" ")
            last = tantivy.Query.regex_query(index.schema, "text", f"{words(start, '')}.*")
            parts = [(tantivy.Occur.Should, part) for part in (parsed(words(whole)), last)]
            return hits(tantivy.Query.boolean_query(parts))

        def facets(text: str) -> Any:
            by_tag = {"tags": {"terms": {"field": "tag"}}}
            return ways["hits"](text), searcher.aggregate(parsed(words(text, " AND ")), by_tag)

        yield {
            "words": ways["hits"],
            "phrase": lambda text: hits(parsed(text)),
            "prefix": prefix,
            "filter": lambda text: hits(parsed(f"+({words(text)}) +tag:{TAG}")),
            "facets": facets,
            "sort": lambda text: hits(parsed(words(text, " AND ")), order_by_field="price"),
            "snippets": ways["snippets"],
            "add": lambda record: self._write(index, [record]),
        }
