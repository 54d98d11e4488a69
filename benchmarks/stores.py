"""Our LangChain store beside LangChain's FAISS store, with the same embeddings.

python benchmarks/stores.py quality --data $DATA
python benchmarks/stores.py speed --data $DATA
"""

import argparse
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import ir_measures
import numpy as np
from langchain_community.vectorstores import FAISS
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from quality_sets import documents_in, judged

from indexer.encoders import load_encoder
from retriever.integrations.langchain import HdilrVectorStore

SETS = ("cranfield", "cisi", "stackfaq", "bfcl")
WIDTH = 384


class Remembered(Embeddings):
    """A real model, which encodes each text once for all the stores."""

    def __init__(self, name: str) -> None:
        self._encoder, self._known = load_encoder(name), dict[str, list[float]]()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._encoder.encode(new).tolist(), strict=True))
        return [self._known[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


class MadeUp(Embeddings):
    """Sums of random vectors for a text's first words. They cost little, and mean little."""

    def __init__(self) -> None:
        self._table = np.random.default_rng(0).standard_normal((1 << 14, WIDTH), np.float32)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        rows = [zlib.crc32(word.encode()) % len(self._table) for word in text.split(None, 8)]
        vector = self._table[rows or [0]].sum(axis=0)
        return (vector / np.linalg.norm(vector)).tolist()


def chunks(folder: Path) -> list[Document]:
    return [
        Document(f"{each.title} {each.text}".strip(), id=each.id, metadata={"tenant": place % 10})
        for place, each in enumerate(documents_in(folder))
    ]


def quality(data: Path, model: str) -> None:
    embedding = Remembered(model)
    print("| nDCG@10 | FAISS | hdilr | hdilr, no embedding |\n|---|---|---|---|")
    for name in SETS:
        task, documents, cells = judged(data / name), chunks(data / name), []
        for kind, given in (
            (FAISS, embedding),
            (HdilrVectorStore, embedding),
            (HdilrVectorStore, None),
        ):
            store = kind.from_documents(documents, given)
            found = {id: store.similarity_search(task.queries[id], k=10) for id in task.test}
            run = {id: {d.id: -float(n) for n, d in enumerate(some)} for id, some in found.items()}
            cells.append(f"{(ir_measures.nDCG @ 10).calc_aggregate(task.test, run):.3f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def milliseconds(work: Callable, inputs: Iterable) -> list[float]:
    times = []
    for each in inputs:
        start = time.perf_counter()
        work(each)
        times.append(1000 * (time.perf_counter() - start))
    return times


def timed(make: Callable[[list], VectorStore], documents: list[Document], size: int) -> list[float]:
    stores, later = [], documents[size : size + 20]
    [build] = milliseconds(lambda some: stores.append(make(some)), [documents[:size]])
    store = stores[0]
    queries = [" ".join(d.page_content.split()[2:8]) for d in documents[: size : size // 100]]
    return [
        build,
        median(milliseconds(store.similarity_search, queries)),
        median(milliseconds(lambda q: store.similarity_search(q, filter={"tenant": 3}), queries)),
        median(milliseconds(lambda document: store.add_documents([document]), later)),
        median(milliseconds(lambda document: store.delete([document.id]), documents[:20])),
    ]


def speed(data: Path, sizes: list[int]) -> None:
    documents, embedding = chunks(data / "gcide"), MadeUp()
    print("| chunks | store | add all | search | with a filter | add one | delete one |")
    print("|---|---|---|---|---|---|---|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            makers = {
                "FAISS, in memory": lambda some: FAISS.from_documents(some, embedding),
                "hdilr, on disk": lambda some, path=folder: HdilrVectorStore.from_documents(
                    some, embedding, path=path
                ),
            }
            for name, make in makers.items():
                build, *rest = timed(make, documents, size)
                cells = " | ".join(f"{each:.2f} ms" for each in rest)
                print(f"| {size:,} | {name} | {build / 1000:.2f} s | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["quality", "speed"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000])
    arguments = parser.parse_args()
    if arguments.part == "quality":
        quality(arguments.data, arguments.model)
    else:
        speed(arguments.data, arguments.sizes)
