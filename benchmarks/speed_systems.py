"""hdilr and its peers, each as `build(corpus, folder)` and `load(folder) -> ways to search`.

The peers get hdilr's stop words from a file beside the index, so that none pays to import hdilr.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

K = 10
STOP_WORDS_FILE = "stop-words.txt"
_LARGEST_K = 100_000

# By name, functions of one text. "ids" gives the ten best ids, and "hits" those with their texts.
# "phrase" gives the ten best ids for a phrase, and "matches" the ids of all that have it.
Ways = dict[str, Callable[[str], list]]


def _read(corpus: Path) -> Iterator[dict]:
    with corpus.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def _stop_words(folder: Path) -> list[str]:
    return folder.with_name(STOP_WORDS_FILE).read_text().split()


class Hdilr:
    """With its defaults, and so with typo tolerance and, for `auto`, the last stage."""

    def __init__(self, method: str) -> None:
        self.method = method

    def build(self, corpus: Path, folder: Path) -> None:
        from retriever import Retriever

        Retriever.build(corpus, folder, method=self.method).close()

    def load(self, folder: Path) -> Ways:
        from retriever import Retriever

        index = Retriever.open(folder)

        def ids(text: str, k: int = K, **options: Any) -> list[str]:
            return list(index.run({"": text}, k, **options)[""])

        def with_snippets(text: str) -> list:
            hits = index.search(text, K)
            return [index.snippet(hits, hit.text) for hit in hits]

        return {
            "ids": ids,
            "hits": lambda text: index.search(text, K),
            "snippets": with_snippets,
            "phrase": lambda text: ids(f'"{text}"', syntax=True),
            "matches": lambda text: ids(f'"{text}"', _LARGEST_K, syntax=True),
        }


class Bm25s:
    """With hdilr's stemmer and stop words. It stores neither positions nor texts."""

    def build(self, corpus: Path, folder: Path) -> None:
        import bm25s

        ids, texts = [], []
        for record in _read(corpus):
            ids.append(record["_id"])
            texts.append(f"{record['title']} {record['text']}")
        index = bm25s.BM25(backend="numba")
        index.index(self._tokenizer(folder)(texts, return_ids=True), show_progress=False)
        index.save(folder, show_progress=False)
        (folder / "ids.json").write_text(json.dumps(ids))

    def load(self, folder: Path) -> Ways:
        import bm25s

        ids, tokenize = json.loads((folder / "ids.json").read_text()), self._tokenizer(folder)
        index = bm25s.BM25.load(folder, show_progress=False)
        rarest = [next(word for word in reversed(index.vocab_dict) if word)]

        def best(text: str) -> list[str]:
            (words,) = tokenize([text], return_ids=False)
            # Its numba backend needs at least one known word.
            known = [word for word in words if word and word in index.vocab_dict] or rarest
            rows, _ = index.retrieve([known], k=K, n_threads=1, show_progress=False)
            return [ids[row] for row in rows[0].tolist()]

        return {"ids": best}

    def _tokenizer(self, folder: Path) -> Callable:
        import bm25s
        import Stemmer

        options = {"stopwords": _stop_words(folder), "stemmer": Stemmer.Stemmer("porter")}
        return lambda texts, **more: bm25s.tokenize(texts, show_progress=False, **options, **more)


class Tantivy:
    """With hdilr's work: it stores the texts, and indexes every word with its positions.

    As in hdilr, stop words count only in a phrase, or in a query that has no other words.
    """

    def build(self, corpus: Path, folder: Path) -> None:
        import tantivy

        folder.mkdir()
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("id", stored=True, tokenizer_name="raw")
        schema.add_integer_field("row", fast=True)
        schema.add_text_field("text", stored=True, tokenizer_name="stems", index_option="position")
        writer = self._ready(tantivy.Index(schema.build(), str(folder))).writer(500_000_000, 1)
        ids = []
        for row, record in enumerate(_read(corpus)):
            # No phrase runs on from one of a field's values into the next.
            texts = [record["title"], record["text"]]
            writer.add_document(tantivy.Document(id=record["_id"], row=row, text=texts))
            ids.append(record["_id"])
        writer.commit()
        writer.wait_merging_threads()
        # Ids from its store would cost it the unpacking of texts that nobody asked for.
        folder.with_suffix(".ids").write_text(json.dumps(ids))

    def load(self, folder: Path) -> Ways:
        import tantivy

        index = self._ready(tantivy.Index.open(str(folder)))
        searcher, stop_words = index.searcher(), set(_stop_words(folder))
        ids = json.loads(folder.with_suffix(".ids").read_text())

        def any_word(text: str) -> Any:
            words = re.findall(r"[^\W_]+", text.lower())
            kept = [word for word in words if len(word) > 1 and word not in stop_words] or words
            return index.parse_query_lenient(" ".join(kept), ["text"])[0]

        def phrase(text: str) -> Any:
            return index.parse_query(f'"{text}"', ["text"])

        def best(query: Any, k: int = K) -> list:
            return [address for _, address in searcher.search(query, k, count=False).hits]

        def ids_at(addresses: list) -> list[str]:
            return [ids[row] for row in searcher.fast_field_values("row", addresses)]

        def with_snippets(text: str) -> list:
            query = any_word(text)
            snippets = tantivy.SnippetGenerator.create(searcher, query, index.schema, "text")
            return [snippets.snippet_from_doc(searcher.doc(at)) for at in best(query)]

        return {
            "ids": lambda text: ids_at(best(any_word(text))),
            "hits": lambda text: [searcher.doc(at).to_dict() for at in best(any_word(text))],
            "snippets": with_snippets,
            "phrase": lambda text: ids_at(best(phrase(text))),
            "matches": lambda text: ids_at(best(phrase(text), searcher.num_docs)),
        }

    def _ready(self, index: Any) -> Any:
        from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

        analyzer = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
        index.register_tokenizer("stems", analyzer.filter(Filter.stemmer("english")).build())
        return index


SYSTEMS = {
    "auto": Hdilr("auto"),
    "bm25": Hdilr("bm25"),
    "lsa": Hdilr("lsa"),
    "bm25s": Bm25s(),
    "tantivy": Tantivy(),
}
