"""PostgreSQL and OpenSearch: a published index, and reranking, beside each one's own text search.

python benchmarks/engines.py --data $DATA --engines postgres opensearch \\
    --serve homedepot gcide scifact:taught --rerank scifact:taught cranfield
"""

import argparse
import gzip
import json
import random
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import psutil
import psycopg
from psycopg.rows import dict_row

from corpora.judgments import read_qrels
from corpora.queries import read_queries
from retriever import Retriever, SavedModel
from retriever.backends.opensearch.rest_client import RestClient
from retriever.evaluation import evaluate
from retriever.integrations import opensearch, postgres
from tests.retriever.backends.servers import OpenSearch, Postgres

LEAST_SHARED = 0.98
QUERY_WORDS, RERANKED, WARMING = 6, 100, 30
A_TENTH = {"part": 3}


class Task(NamedTuple):
    name: str
    records: list[dict]
    queries: dict[str, str]
    qrels: dict[str, dict[str, int]]
    teaching: dict[str, Any]

    def ndcg(self, rankings: list[list[str]]) -> float:
        run = {
            query: {id: -float(rank) for rank, id in enumerate(ids)}
            for query, ids in zip(self.queries, rankings, strict=True)
        }
        means = evaluate(qrels=self.qrels, runs={"run": run}, measures="nDCG@10").means
        return means["run"]["nDCG@10"]


def read_task(data: Path, name: str, most_queries: int) -> Task:
    """A set without judgments gets queries of a few random words, each judged by its source."""
    folder, rng, teaching = data / name.removesuffix(":taught"), random.Random(0), {}
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        records = [
            {"id": row["_id"], "title": row.get("title", ""), "text": row["text"], "part": n % 10}
            for n, row in enumerate(map(json.loads, lines))
        ]
    if (folder / "queries.jsonl").exists():
        texts = read_queries(folder / "queries.jsonl")
        qrels = read_qrels(folder / "qrels" / "test.tsv")
    else:
        sampled = rng.sample(records, 5 * most_queries)
        words = {r["id"]: [w for w in r["text"].split() if w.isalpha()] for r in sampled}
        texts = {
            id: " ".join(rng.sample(w, QUERY_WORDS)) for id, w in words.items() if w[QUERY_WORDS:]
        }
        qrels = {id: {id: 1} for id in texts}
    if name.endswith(":taught"):  # A verdict decides its own query, so no test query is taught.
        tested = {texts[id].casefold() for id in qrels}
        train = read_qrels(folder / "qrels" / "train.tsv")
        train = {id: grades for id, grades in train.items() if texts[id].casefold() not in tested}
        teaching = {"queries": texts, "qrels": train}
    asked = rng.sample(sorted(qrels), min(most_queries, len(qrels)))
    queries = {id: texts[id] for id in asked}
    return Task(name, records, queries, {id: qrels[id] for id in asked}, teaching)


class PostgresBench:
    """The peer: an English tsvector under GIN, matching any word, ordered by `ts_rank`."""

    module, retriever, id_field = postgres, postgres.PostgresRetriever, "id"

    def __init__(self, stack: ExitStack) -> None:
        self.server = stack.enter_context(
            Postgres("shared_buffers=1GB", "maintenance_work_mem=1GB", "autovacuum=off")
        )
        self.address = self.server.dsn
        self.connection = psycopg.connect(self.address, autocommit=True, row_factory=dict_row)

    def load(self, records: list[dict]) -> None:
        self.connection.execute(
            "DROP TABLE IF EXISTS own; CREATE TABLE own (id text, title text, text text, words "
            "tsvector GENERATED ALWAYS AS (to_tsvector('english', title || ' ' || text)) STORED)"
        )
        with self.connection.cursor().copy("COPY own (id, title, text) FROM STDIN") as copy:
            for record in records:
                copy.write_row([record["id"], record["title"], record["text"]])
        self.connection.execute("CREATE INDEX ON own USING gin (words); ANALYZE own")

    def search(self, text: str, k: int) -> list[dict]:
        return self.connection.execute(
            "SELECT id, title, text FROM own, "
            "CAST(replace(plainto_tsquery('english', %s)::text, '&', '|') AS tsquery) AS query "
            "WHERE words @@ query ORDER BY ts_rank(words, query, 1) DESC LIMIT %s",
            [text, k],
        ).fetchall()

    def own_documents(self) -> Any:
        return postgres.read_documents(self.address, "own", ["id", "title", "text"])

    def bytes_in(self, name: str) -> int:
        return self.connection.execute(
            "SELECT sum(pg_total_relation_size(oid))::bigint AS size FROM pg_class "
            "WHERE relkind = 'r' AND %s::text IN (relname, relnamespace::regnamespace::text)",
            [name],
        ).fetchone()["size"]


class OpenSearchBench:
    """The peer: BM25 with the English analyser, on title and text together, in one shard."""

    module, retriever, id_field = opensearch, opensearch.OpenSearchRetriever, "_id"

    def __init__(self, stack: ExitStack) -> None:
        self.server = stack.enter_context(OpenSearch(nodes=1))
        self.address = self.server.urls[0]
        self.client = RestClient(self.address)

    def load(self, records: list[dict]) -> None:
        copied = {"type": "text", "index": False, "copy_to": "words"}
        fields = {"title": copied, "text": copied, "words": {"type": "text", "analyzer": "english"}}
        self.server.call("DELETE", "own")
        definition = {"settings": {"number_of_replicas": 0}, "mappings": {"properties": fields}}
        self.server.call("PUT", "own", definition)
        pairs = (
            ({"index": {"_id": r["id"]}}, {"title": r["title"], "text": r["text"]}) for r in records
        )
        lines = (
            f"{json.dumps(action)}\n{json.dumps(source)}\n".encode() for action, source in pairs
        )
        deque(self.client.bulk("own/_bulk", lines), maxlen=0)
        self.server.call("POST", "own/_refresh")

    def search(self, text: str, k: int) -> list[dict]:
        body = {"query": {"match": {"words": text}}, "size": k, "track_total_hits": False}
        return self.client.search("own", body)["hits"]

    def own_documents(self) -> Any:
        return opensearch.read_documents(self.address, "own")

    def bytes_in(self, name: str) -> int:
        self.server.call("POST", f"{name}/_flush")
        statistics = self.server.call("GET", f"{name}/_stats/store")
        return statistics["_all"]["primaries"]["store"]["size_in_bytes"]


Bench = PostgresBench | OpenSearchBench
BENCHES = {"postgres": PostgresBench, "opensearch": OpenSearchBench}


def timed(bench: Bench, work: Callable[[], Any], count: int) -> tuple[Any, str]:
    """The result, and the CPU milliseconds for each of `count`, in the client and the engine."""

    def clocks() -> np.ndarray:
        engine = 0.0
        for root in (psutil.Process(process.pid) for process in bench.server.processes):
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    engine += sum(process.cpu_times()[:4])
        return np.array([time.process_time(), engine])

    before, result = clocks(), work()
    return result, "{:.2f} + {:.2f}".format(*(clocks() - before) * 1000 / count)


def searched(bench: Bench, task: Task, search: Callable[[str], list[str]]) -> tuple[list, str]:
    texts = list(task.queries.values())
    deque(map(search, texts[:WARMING]), maxlen=0)
    return timed(bench, lambda: list(map(search, texts)), len(texts))


def serve(bench: Bench, task: Task, local: Retriever, model: Path) -> bool:
    """It prints a row for the published index, and one for the engine's own search."""
    size = len(task.records)

    def top_ten(index: Any, where: dict | None = None) -> Callable[[str], list[str]]:
        return lambda text: [hit.id for hit in index.search(text, where=where)]

    _, loading = timed(bench, lambda: bench.module.publish(local, bench.address, "served"), size)
    with bench.retriever(bench.address, "served", model) as served:
        shares = []
        for where in (A_TENTH, None):
            found, searching = searched(bench, task, top_ten(served, where))
            expected = list(map(top_ten(local, where), task.queries.values()))
            both = sum(len(set(a) & set(b)) for a, b in zip(found, expected, strict=True))
            shares.append(both / sum(map(len, expected)))
    print(
        f"  published: nDCG@10 {task.ndcg(found):.3f} (local {task.ndcg(expected):.3f}); top 10 "
        f"shared {shares[1]:.1%}, filtered {shares[0]:.1%}; a search {searching}; loading "
        f"{loading}; {bench.bytes_in('served') / size:,.0f} bytes"
    )
    _, loading = timed(bench, lambda: bench.load(task.records), size)
    found, searching = searched(bench, task, lambda text: ids_of(bench, bench.search(text, 10)))
    print(
        f"  its own:   nDCG@10 {task.ndcg(found):.3f}; a search {searching}; loading {loading}; "
        f"{bench.bytes_in('own') / size:,.0f} bytes"
    )
    return min(shares) >= LEAST_SHARED


def rerank(bench: Bench, task: Task, path: Path) -> None:
    """Learn from the engine's own documents, and reorder its own hits with the saved model."""
    bench.load(task.records)
    Retriever.build(bench.own_documents(), **task.teaching).save_model(path)
    model = SavedModel.load(path)
    hits = {text: bench.search(text, RERANKED) for text in task.queries.values()}
    found, cost = searched(
        bench, task, lambda text: ids_of(bench, bench.module.rerank(model, text, hits[text]))
    )
    before = task.ndcg([ids_of(bench, hits[text]) for text in task.queries.values()])
    print(f"  nDCG@10 {before:.3f}, reranked {task.ndcg(found):.3f}; reranking {cost}")


def ids_of(bench: Bench, hits: list[dict]) -> list[str]:
    return [hit[bench.id_field] for hit in hits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the collections' folder")
    parser.add_argument("--engines", nargs="+", choices=BENCHES, default=list(BENCHES))
    parser.add_argument("--serve", nargs="+", default=[], metavar="SET[:taught]")
    parser.add_argument("--rerank", nargs="+", default=[], metavar="SET[:taught]")
    parser.add_argument("--queries", type=int, default=300, help="the most to sample from a set")
    given, met = parser.parse_args(), True
    print("Times are CPU ms, client + engine, for a search or a document. Bytes are a document's.")
    with ExitStack() as stack:
        model = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model"
        benches = {name: BENCHES[name](stack) for name in given.engines}
        for name in given.serve:
            task = read_task(given.data, name, given.queries)
            local = Retriever.build(task.records, **task.teaching)
            local.save_model(model)
            for engine, bench in benches.items():
                print(f"{name} in {engine}: {len(task.records):,} documents")
                met &= serve(bench, task, local, model)
        for name in given.rerank:
            task = read_task(given.data, name, given.queries)
            for engine, bench in benches.items():
                print(f"{name}, reranking {engine}'s top {RERANKED}: {len(task.queries)} queries")
                rerank(bench, task, model)
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
