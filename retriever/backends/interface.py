"""What a search needs of an engine. A backend executes, and decides no ranking.

A backend names passages by *rows*: an array whose items mean something only to that backend.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from corpora.records import Document
from indexer.analysis.token_streams import TokenStreams
from indexer.model.boosts import Boost
from retriever.query.dictionary import WordSource
from retriever.query.filters import Where
from retriever.query.plan import Plan, Statistics
from retriever.query.request import Request, SortKey
from retriever.query.tree import Query

T = TypeVar("T")
PassageKey = tuple[str, int]  # a document's id, and where in the document the passage starts


class Scored(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray


class Formula(NamedTuple):
    """The first stage's score: `term_scale` · term score + `vector` · factor."""

    term_scale: float
    vector: np.ndarray | None = None


class Candidates(NamedTuple):
    """Passages, with the two parts of a formula for each."""

    rows: np.ndarray
    terms: np.ndarray
    factors: np.ndarray

    def scores(self) -> np.ndarray:
        return self.terms + self.factors

    def take(self, places: np.ndarray | slice) -> "Candidates":
        rows, terms, factors = self
        return Candidates(rows[places], terms[places], factors[places])


class Matches(Protocol):
    """A set of documents. Each counts once, however many of its passages match."""

    def total(self) -> int: ...

    def counts(self, field: str, limit: int | None) -> dict[str, int]:
        """How many have each value of a field, commonest first."""

    def first(self, count: int, sort: Sequence[SortKey]) -> Scored:
        """The best passage of each of the first so many, by the sort and then by score."""


class Scorer(Protocol):
    """One plan, bound to a backend. It sees only the passages that pass the backend's filter."""

    def top_by_terms(self, depth: int) -> Scored:
        """Of the passages that hold a term, the best `depth` or more by term score, in order."""

    def candidates(
        self, formula: Formula, by_terms: Scored, depth: int
    ) -> tuple[Candidates, float]:
        """The passages of `by_terms`, and the `depth` nearest.

        It may keep only the best `depth` of them all. It also returns the most that the factor
        of a passage left out can score, which is −∞ if none is left out.
        """

    def all_candidates(self, formula: Formula) -> Candidates:
        """Every passage."""

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        """The best so many by term score and boosts together. An engine may give none."""

    def matches(self, added: np.ndarray, removed: np.ndarray) -> Matches:
        """The documents that hold a word of the query, with some rows added and some removed."""

    def scores_by_term(self, rows: np.ndarray) -> np.ndarray:
        """What each of the plan's terms adds to each passage's term score: (rows, terms)."""


class Backend(Protocol):
    @property
    def statistics(self) -> Statistics:
        """The whole collection's, whatever the filter."""

    def words(self) -> WordSource:
        """Those of the documents that pass the filter."""

    @property
    def approximate(self) -> bool:
        """Whether the nearest vectors may be missed, so that no bound on the rest holds."""

    @property
    def compiled(self) -> bool:
        """Whether a search runs the compiled kernels, or their plain twins."""

    @property
    def divides_documents(self) -> bool:
        """Whether a document may have more than one passage."""

    def check(self, request: Request) -> None:
        """Refuse, by name, whatever this backend cannot do."""

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> Self:
        """The same backend, with only the documents that pass."""

    def meeting(self, condition: Query) -> Self:
        """The same backend, with only the passages that meet a query's condition."""

    def why_no_hits(self) -> str | None:
        """A sentence that says so, if no document passes the filter."""

    def scorer(self, plan: Plan) -> Scorer: ...

    def browse(self) -> Matches:
        """Every document that passes the filter, scored by its boosts."""

    def boost(self, boost: Boost, rows: np.ndarray) -> np.ndarray:
        """The boost's signal for each passage."""

    def best(
        self, rows: np.ndarray, scores: np.ndarray, count: int, *, by_document: bool = False
    ) -> np.ndarray:
        """The places in `rows` of the best `count`, best first, or of each document's best.

        Equal scores are ordered by a hash of the id.
        """

    def factors(self, rows: np.ndarray) -> np.ndarray: ...

    def sum_of_factors(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray: ...

    def norms(self, rows: np.ndarray) -> np.ndarray:
        """The length of each passage's Tf-Idf vector."""

    def document_keys(self, rows: np.ndarray) -> np.ndarray:
        """Integers that are equal for the passages of one document."""

    def ids(self, rows: np.ndarray) -> list[str]: ...

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """Every passage of those of these documents that pass the filter."""

    def spans(self, rows: np.ndarray) -> np.ndarray:
        """Where each passage starts and ends in its document's text: (rows, 2)."""

    def streams(self, rows: np.ndarray) -> list[tuple[TokenStreams, np.ndarray | slice]]:
        """The passages' tokens, in groups that each have one table, with their places in `rows`."""

    def documents(self, rows: np.ndarray) -> Sequence[Document | None]:
        """Each passage's document; None for one that was removed since it was ranked."""

    def get(self, id: str) -> Document | None: ...

    def map(self, work: Callable[[int], T], count: int) -> Iterator[T]:
        """`work` for each number below `count`, in order, side by side where that is faster."""


def passage_keys(backend: Backend, rows: np.ndarray) -> list[PassageKey]:
    """Keys that can be compared, as the rows of two answers from one backend cannot."""
    has_spans = backend.divides_documents and len(rows)
    starts = backend.spans(rows)[:, 0].tolist() if has_spans else [0] * len(rows)
    return list(zip(backend.ids(rows), starts, strict=True))
