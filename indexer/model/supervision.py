"""What a user has said about relevance: judgments, pairs, clicks, labels and written searches."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.notes import log
from corpora.records import Impression, Pair, Qrels, Queries, Written

Judgments = dict[str, dict[str, int]]  # query text -> document id -> grade
# For a query's text and a document's id, the grade of the passage at each offset in the document.
PassageJudgments = dict[tuple[str, str], dict[int, int]]
Labels = Mapping[str, tuple[str, ...]]  # document id -> classes

WHOLE_DOCUMENT = -1  # in place of a passage's offset


class Mark(NamedTuple):
    """One piece of feedback. `start` is that of the judged passage, or None for the document."""

    query: str
    id: str
    grade: int
    start: int | None = None


class WrittenPassage(NamedTuple):
    """The searches that were written for one row of the passages that are learned from."""

    row: int
    digest: str
    searches: Sequence[str]


def query_key(text: str) -> str:
    """A query is known by its text, since ids from different files collide."""
    return " ".join(encodable(text).casefold().split())


@dataclass(frozen=True)
class Supervision:
    judgments: Judgments = field(default_factory=dict)
    pairs: Sequence[Pair] = ()
    clicks: Sequence[Impression] = ()
    labels: Labels = field(default_factory=dict)
    # Where a document was judged passage by passage, `judgments` has the best of these grades.
    passages: PassageJudgments = field(default_factory=dict)
    model_labelled: Judgments = field(default_factory=dict)  # They teach, and decide no query.
    written: Sequence[WrittenPassage] = ()
    unplaced: Sequence[Written] = ()  # written searches as they were read

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def updated(self, newer: "Supervision") -> "Supervision":
        """Both together; where they differ, `newer` is right."""
        pairs = {frozenset(pair[:2]): pair for pair in (*self.pairs, *newer.pairs)}
        clicks = Counter(self.clicks) | Counter(newer.clicks)
        return Supervision(
            _merged(self.judgments, newer.judgments),
            list(pairs.values()),
            list(clicks.elements()),
            passages=self.passages | newer.passages,
            model_labelled=_merged(self.model_labelled, newer.model_labelled),
        )

    def about(self, ids: Collection[str]) -> "Supervision":
        """Only what concerns these documents."""
        judgments, model_labelled = (
            {
                text: kept
                for text, grades in each.items()
                if (kept := {id: grade for id, grade in grades.items() if id in ids})
            }
            for each in (self.judgments, self.model_labelled)
        )
        clicks = [
            Impression(query, *(tuple(id for id in some if id in ids) for some in (shown, clicked)))
            for query, shown, clicked in self.clicks
        ]
        return Supervision(
            judgments,
            [pair for pair in self.pairs if pair.first in ids and pair.second in ids],
            [impression for impression in clicks if impression.shown],
            {id: classes for id, classes in self.labels.items() if id in ids},
            self.passages,
            model_labelled,
            self.written,
        )

    def renamed(self, new_ids: Mapping[str, str | None]) -> "Supervision":
        """Of what a caller gives. An id that maps to None now has other content."""

        def new(id: str) -> str:
            return new_ids.get(id, id) or f"{id} (set aside)"

        people, model = (
            {text: {new(id): grade for id, grade in row.items()} for text, row in each.items()}
            for each in (self.judgments, self.model_labelled)
        )
        pairs = [Pair(new(first), new(second), similar) for first, second, similar in self.pairs]
        clicks = [Impression(q, tuple(map(new, s)), tuple(map(new, c))) for q, s, c in self.clicks]
        return replace(self, judgments=people, model_labelled=model, pairs=pairs, clicks=clicks)

    def check_against(self, ids: Collection[str]) -> None:
        """Report what names a missing document; fail if nothing of one kind is left."""
        named: dict[str, list[tuple[str, ...]]] = {
            "judgments": [(id,) for grades in self.judgments.values() for id in grades],
            "model-labelled grades": [(id,) for row in self.model_labelled.values() for id in row],
            "pairs": [pair[:2] for pair in self.pairs],
            "clicks": [(id,) for impression in self.clicks for id in impression.clicked],
        }
        for kind, entries in named.items():
            unknown = ([id for id in entry if id not in ids] for entry in entries)
            if not (missing := [some[0] for some in unknown if some]):
                continue
            if len(missing) == len(entries):
                held = f"has ids such as {next(iter(ids))!r}" if ids else "is empty"
                raise InputError(
                    f"none of the {len(entries):,} {kind} matches the index's documents: they "
                    f"name ids such as {missing[0]!r}, and it {held}"
                )
            log.warning(
                f"{len(missing):,} of {len(entries):,} {kind} name a document that is not in "
                f"the index, such as {missing[0]!r}."
            )


def _merged(older: Judgments, newer: Judgments) -> Judgments:
    return {text: older.get(text, {}) | newer.get(text, {}) for text in older | newer}


def by_query_text(qrels: Qrels, queries: Queries) -> Judgments:
    missing = [query for query in qrels if query not in queries]
    if len(missing) == len(qrels):
        examples = f"{next(iter(qrels), '')!r} against {next(iter(queries), '')!r}"
        raise InputError(f"no query id in the qrels is among the queries: {examples}")
    if missing:
        log.warning(
            f"{len(missing):,} of {len(qrels):,} judged queries are not among the queries, "
            f"such as {missing[0]!r}."
        )
    judgments: Judgments = {}
    for query, grades in qrels.items():
        if query in queries:
            judgments.setdefault(query_key(queries[query]), {}).update(grades)
    return judgments


def with_query_ids(judgments: Judgments) -> tuple[Queries, Qrels]:
    """The inverse of `by_query_text`. A text always gets the same id."""
    ids = {t: blake2b(t.encode("utf-8", "replace"), digest_size=6).hexdigest() for t in judgments}
    return {id: text for text, id in ids.items()}, {ids[t]: g for t, g in judgments.items()}


def describe_unmatched(counts: Mapping[str, int]) -> str:
    """`counts` says how many entries of each kind name a document that is not in the index."""
    listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return (
        f"Some stored supervision matches no document ({listed}). It is kept, and applies again "
        "if the documents return."
    )


def as_labels(values: Iterable[tuple[str, str]]) -> Labels:
    """From pairs of a document id and a value. Letter case and spacing make no new class."""
    labels: dict[str, tuple[str, ...]] = {}
    spellings: dict[str, dict[str, None]] = {}
    for id, value in values:
        label = " ".join(value.casefold().split())
        spellings.setdefault(label, {})[value] = None
        if label not in labels.get(id, ()):
            labels[id] = (*labels.get(id, ()), label)
    if merged := [" and ".join(map(repr, ways)) for ways in spellings.values() if len(ways) > 1]:
        more = f", and likewise for {len(merged) - 1:,} more" if merged[1:] else ""
        log.warning(f"The labels {merged[0]} count as one class{more}.")
    return labels
