"""The ranking in two local Solr nodes: against the local index, and against Solr's own BM25.

python benchmarks/solr.py --data $DATA [agreement] [cost]
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np

from corpora.records import Document
from corpora.sources import Fields, Skipped, list_files, read_file
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever
from retriever.engines.solr.client import Client
from retriever.engines.solr.cluster import LocalCluster
from retriever.evaluation import evaluate
from retriever.integrations.solr import SolrRetriever, publish

LEAST_SHARED, MOST_LOST = 0.98, 0.005
SHARDS, REPLICAS, SAMPLED = 2, 2, 4  # one document in SAMPLED is learned from
QUERIES, QUERY_WORDS, WARM_ROUNDS, ROUNDS = 300, 6, 4, 3


class Bench:
    def __init__(self, cluster: LocalCluster, scratch: Path) -> None:
        self.cluster, self.url, self.scratch = cluster, cluster.urls[0], scratch

    def serve(self, local: Retriever, name: str, replicas: int = 1) -> SolrRetriever:
        publish(local, self.url, name, shards=SHARDS, replicas=replicas)
        local.save_model(self.scratch / name)
        return SolrRetriever(self.url, name, self.scratch / name)

    def timed(self, work: Callable[[], object]) -> np.ndarray:
        """The seconds that it takes: by the clock, of our CPU, and of both nodes' CPU."""
        before = self._clocks()
        work()
        return self._clocks() - before

    def bytes_in(self, name: str) -> int:
        return sum(f.stat().st_size for f in self.cluster.folder.glob(f"*/{name}_*/data/index*/*"))

    def _clocks(self) -> np.ndarray:
        systems = [Client(url).get("admin/info/system")["system"] for url in self.cluster.urls]
        solr = sum(system["processCpuTime"] for system in systems) / 1e9
        return np.array([time.perf_counter(), time.process_time(), solr])


class Stock:
    """The peer: Solr's default configuration, English analysis and BM25, with stored text."""

    def __init__(self, url: str) -> None:
        self.client = Client(url)
        layout = {"numShards": SHARDS, "replicationFactor": REPLICAS, "waitForFinalState": "true"}
        self.client.administer("collections", "CREATE", name="stock", **layout)

    def add(self, documents: list[Document]) -> None:
        rows = [{"id": d.id, "body_txt_en": f"{d.title} {d.text}"} for d in documents]
        for start in range(0, len(rows), 5000):
            self.client.update("stock", json.dumps(rows[start : start + 5000]).encode())
        self.client.update("stock", b'{"commit":{}}')

    def search(self, text: str) -> object:
        asked = {"q": "{!dismax qf=body_txt_en mm=1 cache=false v=$text}", "text": text.lower()}
        return self.client.read("stock/select", asked | {"fl": "*,score", "minExactCount": 10})


def documents_in(folder: Path) -> list[Document]:
    (file,) = list_files([folder / "corpus.jsonl.gz"], skipped=Skipped())
    return list(read_file(file, Fields(), Skipped()))


def agreement(bench: Bench, data: Path) -> bool:
    folder, met = data / "scifact", True
    documents, queries = documents_in(folder), read_queries(folder / "queries.jsonl")
    qrels = read_qrels(folder / "qrels" / "test.tsv", queries)
    asked = {query: queries[query] for query in qrels}
    teaching = {"queries": queries, "qrels": folder / "qrels" / "train.tsv"}

    def ndcg(run: dict) -> float:
        return evaluate(qrels=qrels, runs={"run": run}, measures="nDCG@10").means["run"]["nDCG@10"]

    print(f"scifact: {len(documents):,} documents, {len(asked)} test queries")
    print("method  top 10 shared  local nDCG@10  Solr nDCG@10  largest score gap  bytes a document")
    for method in ("auto", "hdilr", "hdlr"):
        local = Retriever.build(documents, method=method, **teaching)
        ours, theirs = local.run(asked, 10), bench.serve(local, method).run(asked, 10)
        gaps = [abs(s - theirs[q][d]) for q in asked for d, s in ours[q].items() if d in theirs[q]]
        shared = len(gaps) / sum(map(len, ours.values()))
        met &= shared >= LEAST_SHARED and ndcg(ours) - ndcg(theirs) <= MOST_LOST
        print(
            f"{method:6}{shared:15.2%}{ndcg(ours):15.4f}{ndcg(theirs):14.4f}{max(gaps):19.0e}"
            f"{bench.bytes_in(method) / len(documents):18,.0f}"
        )
    streamed = bench.serve(Retriever.build(documents[::SAMPLED]), "sampled")
    streamed.add(document for n, document in enumerate(documents) if n % SAMPLED)
    print(
        f"untaught auto, nDCG@10: {ndcg(Retriever.build(documents).run(asked, 10)):.4f} learned "
        f"from all, {ndcg(streamed.run(asked, 10)):.4f} from 1 in {SAMPLED} with the rest streamed"
    )
    return met


def cost(bench: Bench, data: Path) -> bool:
    documents, rng = documents_in(data / "gcide"), random.Random(0)
    rest = [document for n, document in enumerate(documents) if n % SAMPLED]
    local = Retriever.build(documents[::SAMPLED])
    small, whole = (bench.serve(local, name, REPLICAS) for name in ("small", "whole"))
    stock = Stock(bench.url)
    stock.add(documents[::SAMPLED])
    text_bytes = np.mean([len(f"{d.title}{d.text}".encode()) for d in documents])
    print(
        f"gcide: {len(documents):,} documents of {text_bytes:.0f} bytes, factors "
        f"{local.info()['factors']}, {SHARDS} shards, {REPLICAS} replicas"
    )
    print(f"adding {len(rest):,}, in ms a document (clock, client CPU, Solr CPU a replica):")
    for name, system in (("whole", whole), ("stock", stock)):
        each = bench.timed(lambda s=system: s.add(rest)) * 1000 / len(rest) / [1, 1, REPLICAS]
        print(f"  {name:6}{each.round(3)}")

    words = ([w for w in d.text.split() if w.isalpha()] for d in rng.sample(documents, 5 * QUERIES))
    texts = [" ".join(rng.sample(some, QUERY_WORDS)) for some in words if some[QUERY_WORDS:]]
    texts = texts[:QUERIES]
    systems = {"small": small, "whole": whole, "stock": stock}
    rounds = [
        [bench.timed(lambda s=s: list(map(s.search, texts))) for s in systems.values()]
        for _ in range(WARM_ROUNDS + ROUNDS)
    ]
    best = np.min(rounds[WARM_ROUNDS:], axis=0) * 1000 / len(texts)
    print(f"{len(texts)} searches in turn, in ms each (clock, client CPU, Solr CPU):")
    for name, each in zip(systems, best, strict=True):
        print(f"  {name:6}{each.round(1)}, Solr CPU {each[2] / best[-1][2]:.1f} times stock's")
    sizes = [bench.bytes_in(name) / REPLICAS / len(documents) for name in ("whole", "stock")]
    print(f"bytes a document: {sizes[0]:,.0f}, {sizes[0] / sizes[1]:.1f} times {sizes[1]:,.0f}")

    before = whole.search_many(texts)
    bench.cluster.stop(1)
    same = sum(a == b for a, b in zip(before, whole.search_many(texts), strict=True))
    print(f"with a node stopped, {same} of {len(texts)} searches give the same hits and scores")
    return same == len(texts)


def main() -> None:
    parts = {"agreement": agreement, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="agreement, cost, or by default both")
    parser.add_argument("--data", type=Path, required=True, help="holds scifact and gcide")
    parser.add_argument("--port", type=int, default=18_983)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    with LocalCluster(given.port) as cluster, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(cluster, Path(scratch))
        met = [run(bench, given.data) for n, run in parts.items() if n in (given.parts or parts)]
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
