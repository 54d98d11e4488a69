"""The first hits of the searches that matter most, before and after learning."""

from pydantic import BaseModel, Field

from indexer.model.supervision import Mark
from indexer.store import search_log
from retriever import Hit, Retriever
from retriever.server.reading import AS_THE_PAGE

_SHOWN = 10  # hits of each search
_MOST_MARKED, _MOST_LOGGED = 200, 30  # searches that are compared
_LONGEST_TITLE = 200


class Placed(BaseModel):
    id: str
    title: str
    start: int | None = Field(description="Where the passage starts, in a split index.")
    heading: str
    grade: int | None = Field(description="That of its mark for this search, if it has one.")


class Compared(BaseModel):
    query: str
    marks: int
    before: list[Placed]
    after: list[Placed]


class Comparison(BaseModel):
    changed: list[Compared] = Field(description="The searches whose first ten hits changed.")
    unchanged: int


class Baseline:
    """The rankings of the marked searches and the commonest logged ones, as they are now."""

    def __init__(self, index: Retriever) -> None:
        self._index = index
        self._marks: dict[str, list[Mark]] = {}
        self._before: dict[str, list[Placed]] = {}

    def record(self) -> None:
        model = self._index.model
        if model.settings.encoder and not model.can_encode:
            return  # Only a client can make such an index's query vectors.
        for mark in self._index.marks():
            self._marks.setdefault(mark.query, []).append(mark)
        with self._index.store.reading() as commit:
            logged = [each.query for each in search_log.query_counts(commit.tables)[:_MOST_LOGGED]]
            learned = set(commit.snapshot.model.taught)
        newest_first = sorted(self._marks, key=learned.__contains__)
        queries = dict.fromkeys([*newest_first[:_MOST_MARKED], *logged])
        self._before = {query: self._first_hits(query) for query in queries}

    def compare(self) -> Comparison:
        changed = [
            Compared(query=query, marks=len(self._marks.get(query, ())), before=before, after=after)
            for query, before in self._before.items()
            if _order(after := self._first_hits(query)) != _order(before)
        ]
        return Comparison(changed=changed, unchanged=len(self._before) - len(changed))

    def _first_hits(self, query: str) -> list[Placed]:
        is_split = self._index.model.settings.split is not None
        grades = {(mark.id, mark.start): mark.grade for mark in self._marks.get(query, ())}

        def placed(hit: Hit) -> Placed:
            start = hit.location.start if is_split and hit.location else None
            return Placed(
                id=hit.id,
                title=hit.title[:_LONGEST_TITLE],
                start=start,
                heading=hit.location.heading[:_LONGEST_TITLE] if hit.location else "",
                grade=grades.get((hit.id, start), grades.get((hit.id, None))),
            )

        return [placed(hit) for hit in self._index.search(query, _SHOWN, **AS_THE_PAGE)]


def _order(hits: list[Placed]) -> list[tuple[str, int | None]]:
    return [(hit.id, hit.start) for hit in hits]
