"""What can be told about an index with no judgments."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from corpora.errors import InputError
from corpora.records import Document, Qrels, Queries, Written
from indexer.analysis.layout import passage_digest
from indexer.model.supervision import query_key
from indexer.write.written import stored_written
from retriever.api import Retriever
from retriever.evaluation import summary, systems
from retriever.evaluation.folds import shuffled
from retriever.evaluation.measures import ranked

WRITTEN_CAVEAT = (
    "Written searches are model-labelled, and resemble one another more than real ones do, so "
    "expect a smaller gain. Only the document that each was written for counts as right. `judge` "
    "tests on real queries."
)
TITLES_CAVEAT = (
    "This shows whether documents can be found by their own words, and cannot tell how well "
    "questions are answered. For that, see `write-queries` and `judge`."
)
COMPARISON_CAVEAT = (
    "This shows where the two differ, and cannot tell which is better. Read these searches, or "
    "have `judge` grade them."
)

_MOST_ASKED = 1000
_HELD_OUT = 5  # one search in so many
_FIRST_WORDS = 10  # which stand in for a missing title
_LONGEST_TITLE = 200
_MOST_NAMESAKES = 10  # documents; a heading that more of them have names none
_MOST_LISTED = 20


class Test(NamedTuple):
    queries: Queries
    qrels: Qrels


def held_out_searches(retriever: Retriever) -> tuple[Test, list[Written]] | None:
    """A test from the stored written searches, and the others. Copies of one stay together."""
    with retriever.store.reading() as commit:
        stored = stored_written(commit.tables)
    layout = retriever.model.layout
    written = [
        Written(document.id, tuple(stored[digest]), digest)
        for document in (retriever.documents() if stored else ())
        for start, end, *_ in layout.cut(document)
        if (digest := passage_digest(document, start, end)) in stored
    ]
    answers: dict[str, dict[str, int]] = defaultdict(dict)
    for id, searches, _ in written:
        for text in searches:
            answers[query_key(text)][id] = 1
    if len(answers) < _HELD_OUT:
        return None
    held = sorted(answers, key=shuffled)[: min(len(answers) // _HELD_OUT, _MOST_ASKED)]
    hidden = set(held)
    rest = [
        entry._replace(searches=tuple(t for t in entry.searches if query_key(t) not in hidden))
        for entry in written
    ]
    return _test({text: answers[text] for text in held}, "w"), rest


def titles_and_headings(documents: Iterable[Document]) -> Test:
    answers: dict[str, dict[str, int]] = defaultdict(dict)
    for document in documents:
        for text in _names(document):
            if any(map(str.isalnum, text)):
                answers[query_key(text[:_LONGEST_TITLE])][document.id] = 1
    telling = (text for text, ids in answers.items() if len(ids) <= _MOST_NAMESAKES)
    if not (asked := heapq.nsmallest(_MOST_ASKED, telling, key=shuffled)):
        raise InputError("no document has a title, heading or opening of its own to ask for")
    return _test({text: answers[text] for text in asked}, "t")


def _names(document: Document) -> Iterator[str]:
    """A heading such as "Limits" means little without its document's title."""
    opening = document.text[:_LONGEST_TITLE].split()[:_FIRST_WORDS]
    yield document.title or " ".join(opening)
    for heading in document.headings:
        if heading.text != document.title:
            yield f"{document.title} {heading.text}"


def _test(answers: Qrels, prefix: str) -> Test:
    queries = {f"{prefix}{number}": text for number, text in enumerate(answers, 1)}
    return Test(queries, {query: answers[text] for query, text in queries.items()})


class Disagreement(NamedTuple):
    """`overlap` is the share of hits in common, averaged over depths, so the top counts most."""

    query: str
    text: str
    overlap: float
    ours: list[str]
    theirs: list[str]


@dataclass(frozen=True)
class Comparison:
    """Two systems' hits for the same queries, those that differ most first."""

    names: tuple[str, str]
    searches: list[Disagreement]

    @property
    def verdict(self) -> str:
        firsts = sum(each.ours[:1] != each.theirs[:1] for each in self.searches)
        empty = [sum(not each[side] for each in self.searches) for side in (3, 4)]
        return (
            f"{self.names[0]} and {self.names[1]} differ in the first hit for {firsts:,} of "
            f"{len(self.searches):,} queries, and their hits overlap by "
            f"{mean(each.overlap for each in self.searches):.0%}. Queries with no hit: "
            f"{empty[0]:,} and {empty[1]:,}."
        )

    @property
    def table(self) -> summary.Table:
        rows = [
            [summary.Cell(text) for text in row]
            for each in self.searches[:_MOST_LISTED]
            if each.overlap < 1
            for row in (
                (f"{each.overlap:.0%}", "query", summary.shortened(each.text)),
                ("", self.names[0], ", ".join(each.ours[:3]) or "no hit"),
                ("", self.names[1], ", ".join(each.theirs[:3]) or "no hit"),
            )
        ]
        return summary.Table("Searches that differ most", ["overlap", "", "text"], rows, (1, 2))


def compare(
    ours: systems.Searcher,
    theirs: systems.Searcher,
    queries: Queries,
    *,
    names: tuple[str, str] = ("ours", "theirs"),
    k: int = 10,
    exact: bool = False,
) -> Comparison:
    """Where two retrievers differ in their best `k` hits. It needs no judgments."""
    if not queries:
        raise InputError("there are no queries to compare by")
    pairs = zip(names, (ours, theirs), strict=True)
    runs = [systems.search(name, searcher, queries, k, exact) for name, searcher in pairs]
    searches = []
    for query, text in queries.items():
        first, second = (ranked(run.get(query, {})) for run in runs)
        searches.append(Disagreement(query, text, _overlap(first, second), first, second))
    return Comparison(names, sorted(searches, key=lambda each: each.overlap))


def _overlap(first: Sequence[str], second: Sequence[str]) -> float:
    depths = range(1, max(len(first), len(second)) + 1)
    return mean([len({*first[:n]} & {*second[:n]}) / n for n in depths] or [1.0])
