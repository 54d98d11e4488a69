"""PISA's mean milliseconds for ten ids, in one batch. It runs in an environment of its own.

python features_pisa.py CORPUS FOLDER QUERIES
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from pyterrier_pisa import PisaIndex

corpus, folder, queries = sys.argv[1:]
if not (index := PisaIndex(folder, text_field="text")).built():
    with Path(corpus).open(encoding="utf-8") as lines:
        records = map(json.loads, lines)
        index.index({"docno": r["_id"], "text": f"{r['title']} {r['text']}"} for r in records)
search, texts = index.bm25(num_results=10), json.loads(queries)
batch = pd.DataFrame({"qid": list(map(str, range(len(texts)))), "query": texts})
search(batch[:1])
start = time.perf_counter()
search(batch)
print(1000 * (time.perf_counter() - start) / len(texts))
