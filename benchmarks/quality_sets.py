"""The public collections as tasks: what is indexed, what teaches, and what is asked."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from corpora.fields import Fields
from corpora.folders import list_files
from corpora.records import Document, Impression, Qrels, Queries, Run
from corpora.skipped import Skipped
from corpora.sources import read_file
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries

JUDGED = ("cranfield", "cisi", "medline", "cacm", "npl", "scifact", "nfcorpus")
LABELLED = ("classic3", "banking77", "r52", "20newsgroups")


class Task(NamedTuple):
    documents: list[Document]
    queries: Queries
    splits: list[tuple[Qrels, Qrels]]  # what teaches, and what is scored

    @property
    def test(self) -> Qrels:
        return {query: grades for _, test in self.splits for query, grades in test.items()}

    @property
    def cold(self) -> Qrels:
        """The test queries none of whose answers was judged in training."""
        cold = {}
        for train, test in self.splits:
            seen = {id for grades in train.values() for id in answers(grades)}
            cold |= {query: grades for query, grades in test.items() if not seen & answers(grades)}
        return cold


def answers(grades: dict[str, int]) -> set[str]:
    return {id for id, grade in grades.items() if grade > 0}


def documents_in(folder: Path) -> list[Document]:
    (file,) = list_files([folder], skipped=Skipped())
    return list(read_file(file, Fields(), Skipped()))


def judged(folder: Path) -> Task:
    """The official training split if there is one, and otherwise three folds."""

    def qrels(name: str) -> Qrels:
        return {q: g for q, g in read_qrels(folder / "qrels" / name).items() if answers(g)}

    test = qrels("test.tsv")
    if (folder / "qrels" / "train.tsv").exists():
        splits = [(qrels("train.tsv"), test)]
    else:
        held = [{q: test[q] for q in list(test)[fold::3]} for fold in range(3)]
        splits = [({q: g for q, g in test.items() if q not in some}, some) for some in held]
    return Task(documents_in(folder), read_queries(folder / "queries.jsonl"), splits)


def half_cold(folder: Path, each: int, seed: int) -> Task:
    """From a labelled set: `each` documents a class are indexed, and others are the queries.

    Only half of the classes are ever judged, so half of the test queries are cold.
    """
    rng, members = random.Random(seed), defaultdict(list)
    for document in documents_in(folder):
        members[document.metadata["label"]].append(document)
    classes = [rng.sample(some, len(some)) for some in members.values() if len(some) >= each + 24]
    rng.shuffle(classes)
    indexed, queries, train, test = [], {}, {}, {}
    for number, some in enumerate(classes):
        indexed += some[:each]
        grades = {document.id: 1 for document in some[:each]}
        for place, document in enumerate(some[each : each + (24 if number % 2 else 12)]):
            queries[document.id] = document.title or document.text
            (test if place < 12 else train)[document.id] = grades
    return Task(indexed, queries, [(train, test)])


def halves(folder: Path) -> tuple[list[Document], list[Document], Queries]:
    """Half of the documents, 1,000 of the others, and five words each of up to 500 of the first."""
    documents, rng = documents_in(folder), random.Random(2008)
    rng.shuffle(documents)
    indexed, remembered = documents[: len(documents) // 2], {}
    for document in indexed[:500]:
        words = [word for word in document.text.split() if word.isalpha() and len(word) > 3]
        if len(words) >= 5:
            remembered[document.id] = " ".join(rng.sample(words, 5))
    return indexed, documents[len(indexed) :][:1000], remembered


def simulated_clicks(
    shown: Run, queries: Queries, qrels: Qrels, searches: int
) -> Iterator[Impression]:
    """Each result is looked at with chance 1/rank, and clicked if it is relevant.

    Wrong clicks, on irrelevant results that were looked at, then make up a tenth of all.
    """
    rng = random.Random(0)
    pages = [
        (query, [id for rank, id in enumerate(shown[query], 1) if rng.random() < 1 / rank])
        for query in qrels
        for _ in range(searches)
    ]
    right = sum(len(answers(qrels[query]).intersection(seen)) for query, seen in pages)
    slip = right / 9 / (sum(len(seen) for _, seen in pages) - right)
    for query, seen in pages:
        clicked = tuple(id for id in seen if qrels[query].get(id, 0) > 0 or rng.random() < slip)
        yield Impression(queries[query], tuple(shown[query]), clicked)
