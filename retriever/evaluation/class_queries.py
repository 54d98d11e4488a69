"""Documents as queries, as in Davis and Dhillon: a result is relevant if it shares a class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corpora.errors import InputError
from retriever.api import Retriever
from retriever.evaluation.folds import deal, shuffled
from retriever.evaluation.measures import Measures, Scores, cutoff_of, ranked

MOST_QUERIES = 2000  # an accuracy is then known to about 0.02
MOST_RESULTS = 10_000
BATCH = 100  # queries whose long rankings are in memory at once

Classes = Mapping[str, tuple[str, ...]]  # document -> its labels


class Split(NamedTuple):
    kept: list[str]  # learned from and searched
    asked: list[str]


def split(classes: Classes, field: str, count: int) -> list[Split]:
    """Deal each class evenly into folds, and ask at most MOST_QUERIES documents in all."""
    sizes = Counter(label for labels in classes.values() for label in labels)
    if len(sizes) < 2 or max(sizes.values()) < 2:
        raise InputError(
            f"evaluating by {field!r} needs two classes, and a class with two documents; "
            f"it has {len(sizes):,} among {len(classes):,} labelled documents"
        )
    if count > len(classes):
        raise InputError(f"{count} folds need as many labelled documents, not {len(classes):,}")
    dealt = sorted(classes, key=lambda document: (classes[document], shuffled(document)))
    # Another order than the deal's, or the sample would follow the folds.
    sample = set(sorted(classes, key=lambda document: shuffled(document)[::-1])[:MOST_QUERIES])
    return [
        Split(kept, [document for document in held if document in sample])
        for kept, held in deal(dealt, count)
    ]


def vote(ranking: Sequence[str], classes: Classes) -> str | None:
    """The commonest class among the neighbours. A tie goes to the class with the nearest one."""
    votes = Counter(label for document in ranking for label in classes[document])
    return votes.most_common(1)[0][0] if votes else None


def score(
    trial: Retriever,
    fold: Split,
    classes: Classes,
    texts: Mapping[str, str],
    measures: Measures,
    depth: int,
    exact: bool,
) -> Iterator[Scores]:
    """Score a fold's queries, a batch at a time."""
    members = defaultdict(list)
    for document in fold.kept:
        for label in classes[document]:
            members[label].append(document)
    for start in range(0, len(fold.asked), BATCH):
        asked = fold.asked[start : start + BATCH]
        relevant = {
            labels: {document: 1 for label in labels for document in members[label]}
            for labels in {classes[query] for query in asked}
        }
        run = trial.run({query: texts[query] for query in asked}, depth, exact=exact)
        scores = measures.score(run, {query: relevant[classes[query]] for query in asked})
        for name in measures.votes:
            winners = [vote(ranked(run.get(q, {}))[: cutoff_of(name)], classes) for q in asked]
            right = [winner in classes[q] for q, winner in zip(asked, winners, strict=True)]
            scores[name] = np.array(right, dtype=float)
        yield scores
