"""Fit what needs no supervision: the statistics, and the LSA and encoder spaces."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from corpora.errors import InputError
from corpora.notes import log, progress
from indexer.analysis.layout import WRITTEN
from indexer.analysis.passages import Passages
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.large_matrices import sparse_product
from indexer.arrays.ragged import occurrences_of
from indexer.arrays.strings import Vocabulary
from indexer.fields.columns import Columns
from indexer.metric.bases import lsa_basis
from indexer.model.boosts import Boost
from indexer.model.config import RankingConfig
from indexer.model.model import Model
from indexer.model.presets import (
    CONFIDENCE_WEIGHTS,
    ENCODER_WEIGHT,
    RERANKER_WEIGHT,
    SHIPPED_WEIGHTS,
)
from indexer.model.settings import Settings
from indexer.model.spaces import Space, Vectors
from indexer.model.weighting import burstiness, unit

_SAMPLE = 30_000  # the most passages that a basis is found from
_COSINE_SAMPLE = 1_000
_HIGHEST_USUAL_COSINE = 0.9  # a collection of copies must leave some room above it
_PLAIN_SPREAD = 0.1  # of cosines; about MiniLM's, and that for which `encoder_weight` is set
_LEAST_SPREAD = 0.005
_GUESSED = 10  # how many passages a guess is worth, where too few show a spread
_BASIS_VALUES = 1 << 26
_WRITTEN_WEIGHTS = 0.05, 1.5  # where next to no document has written searches, and where all do


def base_model(blank: Model, passages: Passages) -> Model:
    """The statistics, with no factors yet."""
    frequencies = occurrences_of(passages.counts.indices, len(passages.vocabulary) + 1)
    bursts = np.ones(len(frequencies), np.float32)
    if blank.config.burstiness:
        bursts = burstiness(_term_occurrences(passages.streams), frequencies)
    return replace(
        blank,
        vocabulary=passages.vocabulary,
        frequencies=frequencies,
        burstiness=bursts,
        size=len(passages),
        average_length=float(passages.lengths.sum(dtype=np.float64)) / max(len(passages), 1),
    )


def _term_occurrences(streams: TokenStreams) -> np.ndarray:
    """How often each term occurs, whatever the field, and a last 0."""
    of_tokens, size = streams.occurrences(), len(streams.vocabulary) + 1
    of_extras = np.repeat(of_tokens, np.diff(streams.extra_starts))
    as_terms = np.bincount(streams.token_terms, of_tokens, size)
    return as_terms + np.bincount(streams.extra_terms, of_extras, size)


def untaught(model: Model, passages: Passages, rng: np.random.Generator) -> Model:
    config = model.config
    if config.factors == "none":
        return model
    space = lsa_space(model, passages, rng)
    spaces = [replace(space, weight=config.lsa_weight, feedback=config.feedback_weight)]
    if model.settings.encoder:
        trust = config.encoder_trust
        space, usual = _encoder_space(passages.encodings, config.encoder_weight * trust)
        spaces.append(space)
        config = replace(
            config,
            signal_weights={**SHIPPED_WEIGHTS["words"], "encoder": ENCODER_WEIGHT},
            confidence_weights=CONFIDENCE_WEIGHTS["encoder" if trust >= 0.5 else "words"],
            usual_cosine=usual,
        )
    if model.settings.reranker:
        weights = {**config.signal_weights, "reranker": RERANKER_WEIGHT}
        config = replace(config, signal_weights=weights)
    if model.settings.boost:
        config = _with_boosts(config, model.settings.boost, passages)
    return replace(model, config=config, spaces=tuple(spaces))


def refitted(old: Model, passages: Passages) -> Model:
    """The untaught parts fitted to these passages, with all that `old` was taught."""
    without_boosts = replace(old, settings=replace(old.settings, boost=()), published_as=None)
    rng = np.random.default_rng(old.settings.seed)
    new = untaught(base_model(without_boosts, passages), passages, rng)
    config, boosts = new.config, {boost.signal: boost for boost in old.config.boosts}
    columns = Columns.gathered(passages.columns, np.unique(passages.numbers))
    for field in old.settings.boost:
        with suppress(InputError):  # The documents so far may lack the field.
            boost = Boost.fit(field, columns)
            boosts[boost.signal] = boost
    weights = {name: config.boost_weight / len(old.settings.boost) for name in boosts}
    weights = {
        **config.signal_weights,
        **weights,
        **(old.config.signal_weights if old.size else {}),
    }
    config = replace(config, boosts=tuple(boosts.values()), signal_weights=weights)
    spaces, supervised = list(new.spaces), old.supervised
    for place, space in enumerate(old.spaces):
        if space.kind == "class-means":  # Format 1 taught labels by a space of their own.
            spaces.insert(place, _moved(space, old.vocabulary, new.vocabulary))
        elif space.root is not None:
            spaces[place] = _with_metric_of(space, old.vocabulary, spaces[place], new.vocabulary)
    if projection := supervised.projection:
        moved = projection.moved(old.vocabulary, new.vocabulary, config.basis_terms or 0)
        supervised = replace(supervised, projection=moved)
    return replace(
        new, settings=old.settings, config=config, spaces=tuple(spaces), supervised=supervised
    )


def weighed_by_coverage(model: Model, passages: Passages) -> tuple[Model, Passages]:
    """The fewer hits have written searches, the less those weigh, or they would bury the rest."""
    if not model.supervised.written:
        return model, passages
    fields = passages.streams.fields
    is_covered = np.diff(passages.streams.starts)[fields - 1 :: fields] > 0
    hits = np.arange(len(passages)) if model.settings.split else passages.numbers
    share = len(np.unique(hits[is_covered])) / len(np.unique(hits))
    least, most = _WRITTEN_WEIGHTS
    weights = {**model.config.field_weights, WRITTEN: round(max(most * share**2, least), 2)}
    model = replace(model, config=replace(model.config, field_weights=weights))
    return model, replace(passages, layout=model.layout)


def _moved(space: Space, old_terms: Vocabulary, new_terms: Vocabulary) -> Space:
    """The same space, with each term's row where the new vocabulary has that term."""
    columns = new_terms.find_all(old_terms.take(range(len(space.basis))))
    shared = np.flatnonzero(columns >= 0)
    basis = np.zeros((columns.max(initial=0) + 1, space.rank), np.float32)
    basis[columns[shared]] = space.rows(shared)
    return replace(space, basis=basis, scales=None)


def _with_metric_of(old: Space, old_terms: Vocabulary, new: Space, new_terms: Vocabulary) -> Space:
    """M stretches the same directions among the terms as before, and leaves the new ones be."""
    assert old.root is not None
    if old.kind == "encoder":
        return replace(new, root=old.root)
    columns = new_terms.find_all(old_terms.take(range(len(old.basis))))
    shared = np.flatnonzero((columns >= 0) & (columns < len(new.basis)))
    turn = new.rows(columns[shared]).T @ old.rows(shared)
    root = np.eye(new.rank) + turn @ (old.root - np.eye(old.rank)) @ turn.T
    return replace(new, root=root.astype(np.float32))


def _encoder_space(encodings: np.ndarray, weight: float) -> tuple[Space, float]:
    """The space, and the mean cosine of two different passages.

    Some models put any two texts close together, so the space standardises its cosines.
    """
    sample = unit(encodings[:: len(encodings) // _COSINE_SAMPLE + 1].astype(np.float32))
    centre, sample = sample.mean(axis=0), sample[sample.any(axis=1)]
    usual = variance = 0.0
    if (size := len(sample)) > 1:
        cosines = (sample @ sample.T)[~np.eye(size, dtype=bool)].reshape(size, -1)
        usual = float(np.clip(cosines.mean(), 0, _HIGHEST_USUAL_COSINE))
        variance = float(cosines.var(axis=1).mean())
    guess = _PLAIN_SPREAD * (1 - usual)
    spread = ((size * variance + _GUESSED * guess**2) / (size + _GUESSED)) ** 0.5
    stretch = round(_PLAIN_SPREAD / max(spread, _LEAST_SPREAD), 4)
    no_terms = np.zeros((0, len(centre)), np.float32)
    return Space("encoder", no_terms, weight=weight, stretch=stretch, centre=centre), usual


def _with_boosts(config: RankingConfig, fields: Sequence[str], passages: Passages) -> RankingConfig:
    """They share one weight, so that many of them do not drown the words."""
    columns = Columns.gathered(passages.columns, np.unique(passages.numbers))
    boosts = tuple(Boost.fit(field, columns) for field in fields)
    weights = {boost.signal: config.boost_weight / len(boosts) for boost in boosts}
    return replace(config, boosts=boosts, signal_weights={**config.signal_weights, **weights})


def lsa_space(model: Model, passages: Passages, rng: np.random.Generator) -> Space:
    progress.info("Finding the LSA basis")
    settings, config = model.settings, model.config
    # At full rank, LSA is Tf-Idf again, so a small collection gets a lower one.
    rank = settings.rank or min(config.rank, max(32, len(passages) // 4))
    sample = vectors_at(model, passages, sampled(np.arange(len(passages)), _SAMPLE, rng))
    tfidf = sample.tfidf[:, : config.basis_terms or basis_terms(rank)]
    basis = lsa_basis(tfidf, rank, rng)
    note_rank(settings, basis.shape[1])
    if config.centred and len(passages) > basis.shape[1] * 2:
        # All texts lean one way, which says nothing about any of them: take that direction out.
        lean = unit(unit(sparse_product(tfidf, basis)).mean(axis=0))
        basis -= np.outer(basis @ lean, lean)
    space = Space("lsa", basis)
    # Next to BM25's score the rounding does not show. The paper's metrics need an exact basis.
    return space.in_eight_bits() if config.term_weighting == "bm25" else space


def basis_terms(rank: int) -> int:
    """How many terms a basis can cover within 256 MiB."""
    return _BASIS_VALUES // rank


def note_rank(settings: Settings, found: int) -> None:
    if settings.rank and found < settings.rank:
        log.warning(
            f"The rank is lowered from {settings.rank} to {found}, all that the data spans."
        )


def vectors_at(model: Model, passages: Passages, rows: np.ndarray) -> Vectors:
    columns, idf = model.columns_of(passages.streams)
    tfidf, _ = model.weigh(passages.counts[rows], columns, idf, passages.lengths[rows])
    return Vectors(tfidf, passages.encodings[rows])


def sampled(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
