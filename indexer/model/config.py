"""`RankingConfig`: every weight and choice of a ranking, as data that is stored with its model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from indexer.analysis.sections import SectionSizes
from indexer.model.boosts import Boost
from indexer.model.weighting import Bm25


def _title_and_body() -> dict[str, float]:
    return {"title": 1.0, "body": 1.0}


FIRST_STAGE_ALONE = {"terms": 1.0, "judged": 1.0, "factors": 1.0}


@dataclass(frozen=True, kw_only=True)
class RankingConfig:
    """A stored model that lacks a field gets its default, so a default is never retuned.

    The values that new indexes get are those of `presets.py`.
    """

    supervision: Literal["unused", "optional", "required"] = "unused"

    # What is recorded of a document. An occurrence counts as much as its field's weight.
    field_weights: Mapping[str, float] = field(default_factory=_title_and_body)
    sections: SectionSizes | None = None  # if a long document is scored by its best section
    stop_words: bool = False  # whether they can be searched for, by a query of nothing else
    short_query_length: int = 0  # with at most so many other words, they also add to a match
    expands_words: bool = False  # whether words are also sought joined, and inside compounds

    # The term score.
    term_weighting: Literal["bm25", "tfidf", "none"] = "none"
    bm25: Bm25 = field(default=Bm25(k1=1.5, b=0.75))
    burstiness: bool = False  # whether a word that tends to be repeated weighs more
    relative_terms: bool = False  # whether term scores are divided by the best one

    # The factor score: a cosine, or the distance under one of the paper's two metrics.
    factors: Literal["none", "cosine", "low-rank", "identity-plus-low-rank"] = "none"
    rank: int = 256  # of the LSA basis, unless the user gives one
    basis_terms: int | None = None  # how many of the commonest terms the basis covers
    centred: bool = False  # whether the direction that all texts share is taken out
    neighbour_weight: float = 0.0  # how far a passage moves toward its nearest neighbours
    lsa_weight: float = 1.0
    encoder_weight: float = 0.0  # at 0, the ranking takes no encoder
    encoder_trust: float = 1.0  # the share of that weight which it earned in a test
    encoder_tested: int = 0  # on so many passages

    # Pseudo-relevance feedback moves the query toward its best hits by terms.
    feedback_weight: float = 0.0
    feedback_hits: int = 0
    feedback_power: float = 6.0  # a hit's share grows with this power of its score

    # What was taught.
    rival_depth: int = 30  # the hits among which the best unjudged document is sought

    # The last stage. At a depth of 0, every hit is scored by the first stage's parts alone.
    last_stage_depth: int = 0
    signal_weights: Mapping[str, float] = field(default_factory=FIRST_STAGE_ALONE.copy)
    boosts: tuple[Boost, ...] = ()  # the user's numbers and dates, each of which is a signal
    boost_weight: float = 0.0  # what they share until it is learned; at 0, the ranking takes none

    # A hit's confidence is a logistic function of some evidence. It never changes a ranking.
    confidence_weights: Mapping[str, float] = field(default_factory=dict)
    usual_cosine: float = 0.0  # between the encoder's vectors for two of the passages

    def trusting_as(self, stored: Mapping[str, Any]) -> "RankingConfig":
        """With the result of the encoder's test from another config's fields."""
        names = stored.keys() & {"encoder_trust", "encoder_tested"}
        return replace(self, **{name: stored[name] for name in names})

    @property
    def by_distance(self) -> bool:
        """Under a distance, every passage with a term is a hit, and scores may be negative."""
        return self.factors in ("low-rank", "identity-plus-low-rank")

    @property
    def uses_vectors(self) -> bool:
        """Whether texts are weighed into Tf-Idf vectors. Plain BM25 reads only their counts."""
        return self.term_weighting != "bm25" or self.factors != "none"
