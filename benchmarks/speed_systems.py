"""hdilr and its peers, each as `build(corpus, folder)` and `load(folder) -> search`.

`speed.py` runs each step in a process of its own:

    python speed_systems.py SYSTEM build CORPUS FOLDER
    python speed_systems.py SYSTEM query QUERIES FOLDER
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Search = Callable[[list[str]], list[list[str]]]  # texts in, the ten best ids for each out

K = 10
RANK = 128  # that of `auto`
REPEATS = 3


def _read(corpus: Path) -> Iterator[tuple[str, str]]:
    with corpus.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            yield record["_id"], f"{record['title']} {record['text']}"


class Hdilr:
    def __init__(self, method: str) -> None:
        self.method = method

    def build(self, corpus: Path, folder: Path) -> None:
        from retriever import Retriever

        Retriever.build(corpus, folder, method=self.method).close()

    def load(self, folder: Path) -> Search:
        from retriever import Retriever

        index = Retriever.open(folder)
        return lambda texts: list(map(list, index.run(dict(enumerate(texts)), K).values()))


class Bm25s:
    """With the stemmer and stop words that hdilr uses, so that both walk the same postings."""

    def build(self, corpus: Path, folder: Path) -> None:
        import bm25s

        ids, texts = zip(*_read(corpus), strict=True)
        index = bm25s.BM25(backend="numba")
        index.index(self.tokenizer()(list(texts), return_ids=True), show_progress=False)
        index.save(folder, show_progress=False)
        (folder / "ids.json").write_text(json.dumps(ids))

    def load(self, folder: Path) -> Search:
        ids, best = json.loads((folder / "ids.json").read_text()), self.ranker(folder)
        return lambda texts: [[ids[row] for row in rows] for rows in best(texts, K)[0].tolist()]

    def ranker(self, folder: Path) -> Callable:
        import bm25s

        index, tokenize = bm25s.BM25.load(folder, show_progress=False), self.tokenizer()
        options = {"n_threads": 1, "show_progress": False}
        rarest = [next(word for word in reversed(index.vocab_dict) if word)]

        def best(texts: list[str], k: int) -> tuple:
            # Its numba backend needs at least one known word.
            words = tokenize(texts, return_ids=False)
            known = [[w for w in some if w and w in index.vocab_dict] or rarest for some in words]
            return index.retrieve(known, k=k, **options)

        return best

    def tokenizer(self) -> Callable:
        import bm25s
        import Stemmer

        options = {"stopwords": _stop_words(), "stemmer": Stemmer.Stemmer("porter")}
        return lambda texts, **more: bm25s.tokenize(texts, show_progress=False, **options, **more)


class Tantivy:
    """It stores only the ids, where hdilr also stores the texts."""

    def build(self, corpus: Path, folder: Path) -> None:
        import tantivy

        folder.mkdir()
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("id", stored=True, tokenizer_name="raw")
        schema.add_text_field("text", tokenizer_name="stems", index_option="freq")
        writer = self._ready(tantivy.Index(schema.build(), str(folder))).writer(500_000_000, 1)
        for id, text in _read(corpus):
            writer.add_document(tantivy.Document(id=id, text=text))
        writer.commit()
        writer.wait_merging_threads()

    def load(self, folder: Path) -> Search:
        import tantivy

        index = self._ready(tantivy.Index.open(str(folder)))
        searcher = index.searcher()

        def best(text: str) -> list[str]:
            words = " ".join(re.findall(r"[^\W_]+", text.lower()))
            query, _ = index.parse_query_lenient(words, ["text"])
            return [searcher.doc(at)["id"][0] for _, at in searcher.search(query, K, False).hits]

        return lambda texts: list(map(best, texts))

    def _ready(self, index):
        from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

        analyzer = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
        analyzer = analyzer.filter(Filter.custom_stopword(_stop_words()))
        index.register_tokenizer("stems", analyzer.filter(Filter.stemmer("english")).build())
        return index


class Hybrid:
    """What a user would assemble: bm25s, scikit-learn's LSA and a flat FAISS index."""

    def build(self, corpus: Path, folder: Path) -> None:
        import faiss
        import numpy as np
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.preprocessing import normalize

        Bm25s().build(corpus, folder)
        weighting = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32)
        svd = TruncatedSVD(RANK, random_state=0)
        factors = svd.fit_transform(weighting.fit_transform(text for _, text in _read(corpus)))
        index = faiss.IndexFlatIP(RANK)
        index.add(normalize(factors))
        faiss.write_index(index, str(folder / "factors.faiss"))
        words = weighting.get_feature_names_out().astype(str)
        np.savez(
            folder / "lsa.npz", basis=svd.components_.T.copy(), idf=weighting.idf_, words=words
        )

    def load(self, folder: Path) -> Search:
        import faiss
        import numpy as np
        from sklearn.feature_extraction.text import TfidfVectorizer

        ids, by_terms = json.loads((folder / "ids.json").read_text()), Bm25s().ranker(folder)
        saved, index = np.load(folder / "lsa.npz"), faiss.read_index(str(folder / "factors.faiss"))
        weighting = TfidfVectorizer(sublinear_tf=True, dtype=np.float32, vocabulary=saved["words"])
        weighting.idf_, basis = saved["idf"], saved["basis"]

        def search(texts: list[str]) -> list[list[str]]:
            vectors = weighting.transform(texts) @ basis
            faiss.normalize_L2(vectors)
            found = []
            for rows, scores, cosines, near in zip(
                *by_terms(texts, 100), *index.search(vectors, 100), strict=True
            ):
                totals = dict(zip(near.tolist(), (0.6 * cosines).tolist(), strict=True))
                for row, score in zip(
                    rows.tolist(), (scores / (scores[0] or 1)).tolist(), strict=True
                ):
                    totals[row] = totals.get(row, 0.0) + score
                found.append([ids[row] for row in sorted(totals, key=totals.get, reverse=True)[:K]])
            return found

        return search


def _stop_words() -> list[str]:
    """From a file, so that no peer pays for importing hdilr."""
    return (Path(sys.argv[4]).parent / "stop-words.txt").read_text().split()


SYSTEMS = {
    "auto": Hdilr("auto"),
    "bm25": Hdilr("bm25"),
    "bm25s": Bm25s(),
    "tantivy": Tantivy(),
    "hybrid": Hybrid(),
}


def _seconds(work: Callable[[], object]) -> float:
    """The best of a few tries; the first also warms the caches."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _time_queries(search: Search, queries: dict[str, list[str]]) -> dict[str, float]:
    """Seconds a query: asked one by one, for each length, and then all in one call."""
    seconds = {
        length: _seconds(lambda texts=texts: [search([text]) for text in texts]) / len(texts)
        for length, texts in queries.items()
    }
    every = [text for texts in queries.values() for text in texts]
    return seconds | {"batch": _seconds(lambda: search(every)) / len(every)}


if __name__ == "__main__":
    name, step, given, place = sys.argv[1:]
    if step == "build":
        SYSTEMS[name].build(Path(given), Path(place))
    else:
        asked = json.loads(Path(given).read_text())
        print(json.dumps(_time_queries(SYSTEMS[name].load(Path(place)), asked)))
