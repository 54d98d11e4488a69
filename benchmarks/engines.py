"""Each engine: a published index, and reranking, beside each one's own text search.

python benchmarks/engines.py --data $DATA --engines postgres opensearch \\
    --serve gcide gcidex10 scifact:taught --rerank cranfield scifact:taught scifact:clicks

SET/10 is every tenth document of a set without judgments, and SETx10 is ten times the set.
SET:taught learns from the set's training judgments. SET:clicks learns from clicks that are
simulated from those judgments, on the first pages of the engine's own search. With `--nodes 2`,
Solr and OpenSearch have a shard on each of two nodes.
"""

import argparse
import gzip
import json
import random
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import psutil
import psycopg
from ir_measures import iter_calc, nDCG
from psycopg.rows import dict_row

from benchmarks.quality_sets import simulated_clicks
from benchmarks.speed_inputs import tenfold
from corpora.records import Impression
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever, SavedModel
from retriever.engines.opensearch.rest_client import RestClient
from retriever.engines.solr.client import Client
from retriever.engines.solr.cluster import LocalCluster
from retriever.integrations import opensearch, postgres, solr
from tests.retriever.backends.servers import OpenSearch, Postgres, free_port

LEAST_SHARED, MOST_TIMES_ITS_OWN, MOST_CLIENT_MS = 0.98, 5, 5
QUERY_WORDS, RERANKED, WARMING_SECONDS, A_TURN = 6, 100, 30, 50
SEARCHES = 20  # simulated for each training query
A_TENTH = {"part": 3}

Search = Callable[[str], list[str]]


class Task(NamedTuple):
    name: str
    records: list[dict]
    queries: dict[str, str]
    qrels: dict[str, dict[str, int]]
    teaching: dict[str, Any]

    def ndcg(self, rankings: list[list[str]]) -> float:
        return float(self.each_ndcg(rankings).mean())

    def each_ndcg(self, rankings: list[list[str]]) -> np.ndarray:
        run = {
            query: {id: -float(rank) for rank, id in enumerate(ids)}
            for query, ids in zip(self.queries, rankings, strict=True)
        }
        found = {m.query_id: m.value for m in iter_calc([nDCG @ 10], self.qrels, run)}
        return np.array([found.get(query, 0.0) for query in self.queries])


def read_task(data: Path, name: str, most_queries: int) -> Task:
    """A set without judgments gets queries of a few random words, each judged by its source."""
    own_name, _, step = name.partition(":")[0].partition("/")
    folder, rng, teaching = data / own_name.removesuffix("x10"), random.Random(0), {}
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        rows = list(map(json.loads, islice(lines, 0, None, int(step or 1))))
    records = [
        {"id": row["_id"], "title": row.get("title", ""), "text": row["text"], "part": n % 10}
        for n, row in enumerate(tenfold(rows) if own_name.endswith("x10") else rows)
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
    if ":" in name:  # A verdict decides its own query, so no test query is taught.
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

    def __init__(self, stack: ExitStack, nodes: int) -> None:
        self.server = stack.enter_context(
            Postgres("shared_buffers=2GB", "maintenance_work_mem=2GB", "autovacuum=off")
        )
        self.address, self.options = self.server.dsn, {}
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

    def log(self, searches: list[Impression]) -> None:
        self.connection.execute(
            "DROP TABLE IF EXISTS log; CREATE TABLE log (query text, shown text[], clicked text[])"
        )
        with self.connection.cursor().copy("COPY log FROM STDIN") as copy:
            for query, shown, clicked in searches:
                copy.write_row([query, list(shown), list(clicked)])

    def own_clicks(self) -> list[Impression]:
        return postgres.read_clicks(self.address, "log")

    def bytes_in(self, name: str) -> int:
        return self.connection.execute(
            "SELECT sum(pg_total_relation_size(oid))::bigint AS size FROM pg_class "
            "WHERE relkind = 'r' AND %s::text IN (relname, relnamespace::regnamespace::text)",
            [name],
        ).fetchone()["size"]


class OpenSearchBench:
    """The peer: BM25 with the English analyser, on title and text together."""

    module, retriever, id_field = opensearch, opensearch.OpenSearchRetriever, "_id"

    def __init__(self, stack: ExitStack, nodes: int) -> None:
        self.server = stack.enter_context(OpenSearch(nodes))
        self.address, self.options = self.server.urls[0], {"shards": nodes}
        self.client = RestClient(self.address)

    def load(self, records: list[dict]) -> None:
        copied = {"type": "text", "index": False, "copy_to": "words"}
        fields = {"title": copied, "text": copied, "words": {"type": "text", "analyzer": "english"}}
        sources = {r["id"]: {"title": r["title"], "text": r["text"]} for r in records}
        self.fill("own", {"properties": fields}, sources)

    def log(self, searches: list[Impression]) -> None:
        """As User Behavior Insights does."""
        queries, events = {}, {}
        for number, (text, shown, clicked) in enumerate(searches):
            search = {"query_id": str(number)}
            queries[str(number)] = search | {"user_query": text, "query_response_hit_ids": shown}
            for id in clicked:
                click = {"action_name": "click", "event_attributes": {"object": {"object_id": id}}}
                events[str(len(events))] = search | click
        self.fill("ubi_queries", {"dynamic": False}, queries)
        self.fill("ubi_events", {"dynamic": False}, events)

    def fill(self, index: str, mappings: dict, sources: dict[str, dict]) -> None:
        self.server.call("DELETE", index)
        settings = {"number_of_shards": self.options["shards"], "number_of_replicas": 0}
        self.server.call("PUT", index, {"settings": settings, "mappings": mappings})
        lines = (
            f"{json.dumps({'index': {'_id': id}})}\n{json.dumps(source)}\n".encode()
            for id, source in sources.items()
        )
        deque(self.client.bulk(f"{index}/_bulk", lines), maxlen=0)
        self.server.call("POST", f"{index}/_refresh")

    def own_clicks(self) -> list[Impression]:
        return opensearch.read_clicks(self.address)

    def search(self, text: str, k: int) -> list[dict]:
        body = {"query": {"match": {"words": text}}, "size": k, "track_total_hits": False}
        return self.client.search("own", body)["hits"]

    def own_documents(self) -> Any:
        return opensearch.read_documents(self.address, "own")

    def bytes_in(self, name: str) -> int:
        self.server.call("POST", f"{name}/_flush")
        statistics = self.server.call("GET", f"{name}/_stats/store")
        return statistics["_all"]["primaries"]["store"]["size_in_bytes"]


class SolrBench:
    """The peer: Solr's default configuration, with English analysis and BM25."""

    module, retriever, id_field = solr, solr.SolrRetriever, "id"

    def __init__(self, stack: ExitStack, nodes: int) -> None:
        self.server = stack.enter_context(LocalCluster(free_port([0, 1, 1000])))
        if nodes == 1:
            self.server.stop(1)
        self.address, self.options = self.server.urls[0], {"shards": nodes}
        self.client = Client(self.address)
        layout = {"numShards": nodes, "waitForFinalState": "true"}
        self.client.administer("collections", "CREATE", name="own", **layout)

    def load(self, records: list[dict]) -> None:
        self.client.update("own", b'{"delete":{"query":"*:*"}}')
        rows = [{"id": r["id"], "body_txt_en": f"{r['title']} {r['text']}"} for r in records]
        for start in range(0, len(rows), 5000):
            self.client.update("own", json.dumps(rows[start : start + 5000]).encode())
        self.client.update("own", b'{"commit":{}}')

    def search(self, text: str, k: int) -> list[dict]:
        words = " ".join(re.findall(r"\w+", text.lower()))
        asked = {"q": "{!dismax qf=body_txt_en mm=1 cache=false v=$text}", "text": words}
        asked |= {"fl": "*,score", "rows": k, "minExactCount": k}
        return self.client.read("own/select", asked)["response"]["docs"]

    def bytes_in(self, name: str) -> int:
        aliases = self.client.get("admin/collections", action="LISTALIASES")["aliases"]
        files = self.server.folder.glob(f"*/{aliases.get(name, name)}_shard*/data/index*/*")
        return sum(file.stat().st_size for file in files)


Bench = PostgresBench | OpenSearchBench | SolrBench
BENCHES = {"postgres": PostgresBench, "opensearch": OpenSearchBench, "solr": SolrBench}


def timed(work: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    """The result, and the CPU seconds that it took in the client and in the engine."""

    def engine_clock() -> float:
        """The engine's processes are this one's only descendants. Java's compiler is left out."""
        seconds = 0.0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
                for thread in process.threads():
                    with suppress(OSError):
                        name = Path(f"/proc/{process.pid}/task/{thread.id}/comm").read_text()
                        seconds -= (thread.user_time + thread.system_time) * ("Compiler" in name)
        return seconds

    engine, client = engine_clock(), time.process_time()
    result = work()
    return result, np.array([time.process_time() - client, engine_clock() - engine])


def in_ms(seconds: np.ndarray) -> str:
    return "{:.2f} + {:.2f}".format(*seconds * 1000)


def warm_up(task: Task, search: Search) -> None:
    """With other texts than the queries, which fill no cache for them."""
    rng, end = random.Random(0), time.monotonic() + WARMING_SECONDS
    while time.monotonic() < end:
        words = list(filter(str.isalpha, rng.choice(task.records)["text"].split()))
        search(" ".join(words[-QUERY_WORDS:]) or "a")


def in_turns(task: Task, *searches: Search) -> list[tuple[list[list[str]], np.ndarray]]:
    """Each search's rankings and seconds. They take turns, so that other work slows them alike."""
    texts = list(task.queries.values())
    rankings, seconds = [[] for _ in searches], np.zeros((len(searches), 2))
    for start in range(0, len(texts), A_TURN):
        for place, search in enumerate(searches):
            found, spent = timed(partial(list, map(search, texts[start : start + A_TURN])))
            rankings[place] += found
            seconds[place] += spent
    return list(zip(rankings, seconds / len(texts), strict=True))


def shared(found: list[list[str]], expected: list[list[str]]) -> float:
    both = sum(len(set(a) & set(b)) for a, b in zip(found, expected, strict=True))
    return both / sum(map(len, expected))


def load(bench: Bench, task: Task, local: Retriever) -> None:
    publish = partial(bench.module.publish, local, bench.address, "served", **bench.options)
    for name, work in ("own", partial(bench.load, task.records)), ("served", publish):
        cost, size = timed(work)[1], len(task.records)
        # Measuring the size also flushes, which would otherwise be charged to the searches.
        print(f"  loading {name}: {in_ms(cost / size)}; {bench.bytes_in(name) / size:,.0f} bytes")


def serve(bench: Bench, task: Task, local: Retriever, model: Path) -> bool:
    """It prints rows for the published index, and one for the engine's own search."""

    def top_ten(index: Any, **options: Any) -> Search:
        return lambda text: [hit.id for hit in index.search(text, **options)]

    def own_top_ten(text: str) -> list[str]:
        return ids_of(bench, bench.search(text, 10))

    with bench.retriever(bench.address, "served", model) as served:
        searches = top_ten(served), top_ten(served, where=A_TENTH), own_top_ten
        for search in searches:
            warm_up(task, search)
        whole, filtered, own = in_turns(task, *searches)
    times_its_own = whole[1][1] / own[1][1]
    met = times_its_own <= MOST_TIMES_ITS_OWN and whole[1][0] * 1000 < MOST_CLIENT_MS
    for name, where, (found, cost) in ("published", None, whole), ("filtered", A_TENTH, filtered):
        expected, exact = (
            list(map(top_ten(local, where=where, exact=is_exact), task.queries.values()))
            for is_exact in (False, True)
        )
        met &= shared(found, expected) >= LEAST_SHARED
        quality = f"nDCG@10 {task.ndcg(found):.3f} (local {task.ndcg(expected):.3f}); "
        print(
            f"  {name}: {'' if where else quality}a search {in_ms(cost)}; shares "
            f"{shared(found, expected):.1%} of the local top 10 and {shared(found, exact):.1%} of "
            f"the exact one, of which the local has {shared(expected, exact):.1%}"
        )
    print(f"  its own: nDCG@10 {task.ndcg(own[0]):.3f}; a search {in_ms(own[1])}")
    print(f"  the engine takes {times_its_own:.1f} times as long as for its own")
    return met


def clicks_on_own_pages(bench: Bench, task: Task) -> list[Impression]:
    """Simulate clicks on the engine's first pages, log them in the engine, and read that log."""
    texts, qrels = task.teaching["queries"], task.teaching["qrels"]
    pages = {query: ids_of(bench, bench.search(texts[query], 10)) for query in qrels}
    shown = {query: grades for query, grades in qrels.items() if pages[query]}
    bench.log(list(simulated_clicks(pages, texts, shown, SEARCHES)))
    return bench.own_clicks()


def rerank(bench: Bench, task: Task, path: Path) -> None:
    """Learn from the engine's own documents, and reorder its own hits with the saved model."""
    bench.load(task.records)
    by_clicks = task.name.endswith(":clicks")
    teaching = {"clicks": clicks_on_own_pages(bench, task)} if by_clicks else task.teaching
    Retriever.build(bench.own_documents(), **teaching).save_model(path)
    model = SavedModel.load(path)
    hits = {text: bench.search(text, RERANKED) for text in task.queries.values()}
    ((found, cost),) = in_turns(
        task, lambda text: ids_of(bench, bench.module.rerank(model, text, hits[text]))
    )
    before = [ids_of(bench, hits[text]) for text in task.queries.values()]
    gains = task.each_ndcg(found) - task.each_ndcg(before)
    print(
        f"  nDCG@10 {task.ndcg(before):.3f}, reranked {task.ndcg(found):.3f}, a gain of "
        f"{gains.mean():+.3f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.3f}; "
        f"reranking {in_ms(cost)}"
    )


def ids_of(bench: Bench, hits: list[dict]) -> list[str]:
    return [hit[bench.id_field] for hit in hits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the collections' folder")
    parser.add_argument("--engines", nargs="+", choices=BENCHES, default=list(BENCHES))
    parser.add_argument("--serve", nargs="+", default=[], metavar="SET[:taught]")
    parser.add_argument("--rerank", nargs="+", default=[], metavar="SET[:taught|:clicks]")
    parser.add_argument("--queries", type=int, default=300, help="the most to sample from a set")
    parser.add_argument("--nodes", type=int, choices=[1, 2], default=1)
    given, met = parser.parse_args(), True
    print("Times are CPU ms, client + engine, for a search or a document. Bytes are a document's.")
    for engine in given.engines:
        with ExitStack() as stack:
            model = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model"
            bench = BENCHES[engine](stack, given.nodes)
            for name in given.serve:
                task = read_task(given.data, name, given.queries)
                local = Retriever.build(task.records, **task.teaching)
                local.save_model(model)
                print(f"{name} in {engine}: {len(task.records):,} documents")
                load(bench, task, local)
                met &= serve(bench, task, local, model)
            for name in given.rerank if engine != "solr" else ():
                task = read_task(given.data, name, given.queries)
                print(f"{name}, reranking {engine}'s top {RERANKED}: {len(task.queries)} queries")
                rerank(bench, task, model)
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
