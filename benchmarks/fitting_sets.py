"""The collections that the shipped weights are fitted on, and their candidates' signals."""

import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.quality_sets import answers, documents_in
from corpora.formats.markdown import markdown_document
from corpora.records import Document
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Retriever
from retriever.query.request import Request
from retriever.ranking.first_stage import first_stage
from retriever.ranking.head import head_of
from retriever.ranking.signals import as_matrix, signals_of
from retriever.training.own_weights import CandidateLists

# Like collections are left out together, so that none is scored by weights from its twin.
FAMILIES = {
    "classic abstracts": ("cranfield", "cisi", "medline", "cacm", "npl"),
    "biomedical abstracts": ("scifact", "nfcorpus"),
    "code": ("cosqa",),
    "questions": ("wikiqa",),
    "arguments": ("perspectrum",),
    "FAQ": ("stackfaq",),
    "products": ("homedepot",),
    "translated questions": ("xquad_de", "xquad_zh"),
    "names": ("zerozero",),
    "manuals": ("fastapi_docs", "material_docs"),
    "questions over long pages": ("awsdocs",),
    "tools": ("bfcl",),
    "legal questions": ("stard",),
}
_MOST_TRAINING_QUERIES = 400
_MADE_QUERIES = 50  # of each kind, from each collection
_REMEMBERED_WORDS = 5


class Judged(NamedTuple):
    """A query's text, and the grades of its answers."""

    text: str
    grades: dict[str, int]


class Collection(NamedTuple):
    documents: list[Document]
    options: dict[str, Any]  # for `Retriever.build`
    queries: dict[str, list[Judged]]  # "test", "train", "titles", "remembered" and "scattered"


def read_documents(folder: Path) -> tuple[list[Document], dict[str, Any]]:
    """And the options that they are indexed with."""
    about = folder / "about.json"
    options = json.loads(about.read_text()) if about.exists() else {}
    documents = documents_in(folder)
    if options.pop("folder", False):  # each record is a Markdown file
        documents = [markdown_document(each.text, each.id, each.id) for each in documents]
    return documents, options


def judged_queries(folder: Path, split: str) -> list[Judged]:
    texts, path = read_queries(folder / "queries.jsonl"), folder / "qrels" / f"{split}.tsv"
    qrels = read_qrels(path) if path.exists() else {}
    return [Judged(texts[query], grades) for query, grades in qrels.items() if answers(grades)]


def read_collection(folder: Path) -> Collection:
    (documents, options), rng = read_documents(folder), random.Random(0)

    def some(queries: list[Judged], most: int) -> list[Judged]:
        return rng.sample(queries, min(most, len(queries)))

    queries = {
        "test": judged_queries(folder, "test"),
        "train": some(judged_queries(folder, "train"), _MOST_TRAINING_QUERIES),
        "titles": some(title_queries(documents), _MADE_QUERIES),
        "remembered": some(_remembered_queries(documents, rng, 200), _MADE_QUERIES),
        "scattered": some(_remembered_queries(documents, rng, None), _MADE_QUERIES),
    }
    return Collection(documents, options, queries)


def title_queries(documents: list[Document]) -> list[Judged]:
    """Each title, which every document of that title answers."""
    holders: dict[str, dict[str, int]] = defaultdict(dict)
    for document in documents:
        holders[document.title.lower()][document.id] = 1
    return [Judged(title, grades) for title, grades in holders.items() if title.strip()]


def _remembered_queries(
    documents: list[Document], rng: random.Random, among: int | None
) -> list[Judged]:
    """A few of a document's first words, or of all of them, which that document answers."""
    queries = []
    for document in rng.sample(documents, min(len(documents), 10 * _MADE_QUERIES)):
        words = [word for word in document.text.split()[:among] if word.isalpha() and len(word) > 3]
        if len(words) >= _REMEMBERED_WORDS:
            queries.append(Judged(" ".join(rng.sample(words, _REMEMBERED_WORDS)), {document.id: 1}))
    return queries


def candidate_lists(index: Retriever, queries: list[Judged], names: list[str]) -> CandidateLists:
    """What the last stage is given for each query, in the first stage's order."""
    depth = index.model.config.last_stage_depth
    signals = np.zeros((len(queries), depth, len(names)), np.float32)
    gains, present = np.zeros(signals.shape[:2], np.float32), np.zeros(signals.shape[:2], bool)
    with index.searching() as searcher:
        for number, (text, grades) in enumerate(queries):
            request = Request(k=depth)
            plan = searcher.plan(searcher.prepare(text, request))
            head = head_of(first_stage(searcher.backend, plan, request))
            ids = head.evidence.ids()
            signals[number, : len(ids)] = as_matrix(signals_of(head), names)
            gains[number, : len(ids)] = [max(grades.get(id, 0), 0) for id in ids]
            present[number, : len(ids)] = True
    return CandidateLists(signals, gains, present)
