"""What the ranking needs of an index or an engine. A backend finds and fetches, and ranks nothing.

It names passages by *rows*: an array whose items mean something only to that backend.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from corpora.records import Document
from indexer.index.stored_streams import StoredStreams
from indexer.model.boosts import Boost
from indexer.model.model import Model
from retriever.query.dictionary import WordSource
from retriever.query.filters import Where
from retriever.query.plan import Plan, Statistics

PassageKey = tuple[str, int]  # a document's id, and where in the document the passage starts

_SHARE_ONCE_TAUGHT = 0.25  # of FAISS's lists


class Scored(NamedTuple):
    """The best passages by some score, in order."""

    rows: np.ndarray
    scores: np.ndarray
    bound: float = 0.0  # the most that any other can score


class Formula(NamedTuple):
    """The first stage's score: `term_scale` · term score + `vector` · factor."""

    term_scale: float
    vector: np.ndarray | None = None


class Cut(NamedTuple):
    """Which of some scored passages are kept."""

    size: int
    by_document: bool  # whether only a document's best passage counts
    least: float  # what a passage that holds no term must score above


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

    def followed_by(self, *others: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(self, *others, strict=True)))


class Evidence(Protocol):
    """What is known of some passages, in their order. Nothing is fetched until it is asked for."""

    def keys(self) -> np.ndarray:
        """As `indexer.arrays.ordering` describes them."""

    def ids(self) -> list[str]: ...

    def spans(self) -> np.ndarray:
        """Where each starts and ends in its document's text: (passages, 2)."""

    def tokens(self) -> list[tuple[StoredStreams, np.ndarray, np.ndarray]]:
        """Streams, each with the rows that it has of these passages, and their places here."""

    def factors(self) -> np.ndarray: ...

    def norms(self) -> np.ndarray:
        """The length of each one's Tf-Idf vector."""

    def boost(self, boost: Boost) -> np.ndarray: ...

    def documents(self) -> Sequence[Document | None]:
        """None stands for one that was removed since it was ranked."""


class Scorer(Protocol):
    """One plan, bound to a backend. It sees only the passages that pass the backend's filter."""

    def best_by_terms(self, depth: int) -> Scored:
        """The best `depth` or more by term score. If their `bound` is above 0, there are more."""

    def best(
        self, formula: Formula, by_terms: Scored, depth: int, cut: Cut
    ) -> tuple[Candidates, float]:
        """The best of `by_terms` and of the `depth` nearest passages, in order.

        It also returns the most that the factor of a passage which it has not seen can score. That
        is −∞ if it has seen them all.
        """

    def most_boosted(self, formula: Formula, count: int) -> Candidates:
        """The best so many by term score and boosts together. An engine may give none."""


class Backend(Protocol):
    @property
    def model(self) -> Model: ...

    @property
    def statistics(self) -> Statistics: ...

    @property
    def approximate(self) -> bool:
        """Whether the nearest vectors may be missed, so that no bound on the rest holds."""

    @property
    def divides_documents(self) -> bool:
        """Whether a document may have more than one passage."""

    @property
    def may_hold_code(self) -> bool:
        """If not, no query is taken for the name of a definition."""

    @property
    def threads(self) -> int:
        """How many searches of a batch should run side by side."""

    def filtered(self, where: Where | None, excluded_id: str | None = None) -> Self:
        """The same backend, with only the documents that pass."""

    def why_none_pass(self) -> str | None:
        """A sentence on what is wrong with the filter, if anything is."""

    def words(self) -> WordSource: ...

    def scorer(self, plan: Plan) -> Scorer: ...

    def gather(self, rows: np.ndarray) -> Evidence: ...

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """Every passage of those of these documents that pass the filter."""

    def get(self, id: str) -> Document | None: ...


def passage_keys(backend: Backend, rows: np.ndarray) -> list[PassageKey]:
    """Keys that can be compared, as the rows of two answers from one backend cannot."""
    evidence = backend.gather(rows)
    has_spans = backend.divides_documents and len(rows)
    starts = evidence.spans()[:, 0].tolist() if has_spans else [0] * len(rows)
    return list(zip(evidence.ids(), starts, strict=True))


def share_of_lists(model: Model) -> float:
    """A query's nearest passages lie all over FAISS's lists. The less that the postings can find
    of the hits, the more of those lists must be searched."""
    if model.config.term_weighting == "none":
        return 1.0
    return _SHARE_ONCE_TAUGHT if len(model.ranks) > len(model.spaces) else 0.0
