"""Rerank tantivy's top 100 on scifact's test queries, untaught and taught by the training split.

python benchmarks/rerank.py --data $DATA
"""

import argparse
import gzip
import json
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import ir_measures
import numpy as np
import tantivy
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from corpora.records import Document, Qrels, Queries, Run
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever, SavedModel

DEPTH = 100
LEAST_GAIN = 0.10


def tantivy_run(documents: list[Document], queries: Queries) -> Run:
    """BM25 with English stems and stop words, which its default analyser lacks."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw")
    schema.add_text_field("text", tokenizer_name="stems")
    index = tantivy.Index(schema.build())
    analyzer = (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(tantivy.Filter.lowercase())
        .filter(tantivy.Filter.custom_stopword(sorted(ENGLISH_STOP_WORDS)))
        .filter(tantivy.Filter.stemmer("english"))
    )
    index.register_tokenizer("stems", analyzer.build())
    writer = index.writer(num_threads=1)
    for each in documents:
        writer.add_document(tantivy.Document(id=each.id, text=f"{each.title} {each.text}"))
    writer.commit()
    index.reload()
    searcher, run = index.searcher(), {}
    for id, text in queries.items():
        query = index.parse_query(" ".join(re.findall(r"[^\W_]+", text.lower())), ["text"])
        run[id] = {searcher.doc(at)["id"][0]: s for s, at in searcher.search(query, DEPTH).hits}
    return run


def ndcg(run: Run, qrels: Qrels) -> np.ndarray:
    found = {
        m.query_id: m.value for m in ir_measures.iter_calc([ir_measures.nDCG @ 10], qrels, run)
    }
    return np.array([found.get(query, 0.0) for query in qrels])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the collections' folder")
    folder = parser.parse_args().data / "scifact"
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        documents = [Document(r["_id"], r["text"], r["title"]) for r in map(json.loads, lines)]
    texts = read_queries(folder / "queries.jsonl")
    train, test = (read_qrels(folder / "qrels" / f"{split}.tsv") for split in ("train", "test"))
    queries = {id: texts[id] for id in test}
    # A stored verdict decides its own query, so no test query's text may be trained on.
    asked = {text.casefold() for text in queries.values()}
    kept = {id: grades for id, grades in train.items() if texts[id].casefold() not in asked}
    judged = {id for grades in kept.values() for id in grades}
    cold = np.array([judged.isdisjoint(grades) for grades in test.values()])
    print(f"Taught by {len(kept)} of {len(train)} training queries.")
    print(f"Of {len(test)} test queries, {cold.sum()} are cold: no answer was ever judged.\n")

    first = tantivy_run(documents, queries)
    before = ndcg(first, test)
    print("| ranking | nDCG@10 | gain ± standard error | cold queries | CPU ms a query |")
    print("|---|---|---|---|---|")
    print(f"| tantivy | {before.mean():.3f} | | {before[cold].mean():.3f} | |")

    def gain(name: str, ranker: Retriever | SavedModel) -> float:
        by_id = {d.id: d.id if isinstance(ranker, Retriever) else d for d in documents}
        ranker.rerank("cell", list(by_id.values())[:DEPTH])  # to warm up
        start = time.process_time()
        run = {
            query: {h.id: h.score for h in ranker.rerank(queries[query], map(by_id.get, found))}
            for query, found in first.items()
        }
        each = 1000 * (time.process_time() - start) / len(run)
        after = ndcg(run, test)
        gains = after - before
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        print(
            f"| {name} | {after.mean():.3f} | {gains.mean():+.3f} ± {error:.3f} "
            f"| {after[cold].mean():.3f} | {each:.1f} |"
        )
        return gains.mean()

    gain("untaught index, by id", Retriever.build(documents))
    taught = Retriever.build(documents, queries=texts, qrels=kept)
    with tempfile.TemporaryDirectory() as scratch:
        taught.save_model(Path(scratch) / "model")
        gains = [
            gain("taught index, by id", taught),
            gain("its saved model, by text", SavedModel.load(Path(scratch) / "model")),
        ]
    return int(min(gains) < LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(main())
