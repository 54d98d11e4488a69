"""Teach `auto` by class labels."""

from dataclasses import replace
from itertools import islice, zip_longest
from statistics import median_high

import numpy as np

from corpora.errors import InputError
from indexer.analysis.passages import Passages
from indexer.analysis.tokens import Token
from indexer.index.snapshot import Snapshot
from indexer.metric.constraints import Constraints, check_classes, from_labels
from indexer.model.analyzed_query import AnalyzedQuery, analyze_tokens
from indexer.model.classes import Classes
from indexer.model.fitting import note_rank, sampled
from indexer.model.model import Model
from indexer.model.refining import gathered, refined
from indexer.model.weighting import unit
from retriever.query.request import Request
from retriever.ranking.taught_signals import CLASS, KNOWN_ITEM
from retriever.training.classifier_trainer import train_classifier
from retriever.training.in_memory import ranked_rows
from retriever.training.summaries import summarize_labels
from retriever.training.validation import Finding, HeldOut, Outcome, outcome, validate

_GAMMA = 0.03  # of the metric that `--basis lsa` learns
_CLASS_WEIGHT = 12.0  # in the last stage, where it must outweigh any likeness of words
_FOLDS = 4
_QUERIES = 200  # held-out documents that are enough for the test
_SEARCHED = 8000  # passages that they are run against
_QUERY_LENGTH = 1000  # the most words of a document that make its query


def label_constraints(classes: Classes, rng: np.random.Generator) -> Constraints:
    """Over the passages' own rows."""
    constraints = from_labels(classes.membership, rng)
    return Constraints(classes.rows[constraints.pairs], constraints.similar)


def teach_by_labels(
    model: Model, passages: Passages, classes: Classes, rng: np.random.Generator
) -> tuple[Model, Outcome]:
    """Test by R-precision, with held-out documents as queries and their classes as the answers."""
    check_classes(classes.membership)
    _, firsts, of_row = np.unique(
        passages.numbers[classes.rows], return_index=True, return_inverse=True
    )
    folds = rng.permutation(len(firsts)) % _FOLDS
    figures: list[np.ndarray] = []
    for fold in range(_FOLDS):
        if len(figures) >= _QUERIES // 2:
            break
        kept = np.flatnonzero(folds[of_row] != fold)
        try:
            trial = _fitted(model, passages, classes.take(kept), rng)
        except InputError:  # so few labels that this part has nothing to learn from
            continue
        searched = classes.take(sampled(kept, _SEARCHED, rng))
        asked = _balanced(classes.take(firsts[folds == fold]), rng)
        figures += list(_r_precisions([model, trial], passages, searched, asked))
    held_out = HeldOut("R-precision", *np.array(figures).reshape(-1, 2).T)
    finding = validate(held_out, errors=2, least=0.01)
    if finding is Finding.HELPS:
        model = _fitted(model, passages, classes, rng)
        if model.settings.basis == "class-means":
            note_rank(model.settings, model.ranks["class-means"])
    summary = summarize_labels(finding, classes.membership.shape[1], len(firsts))
    return model, outcome(held_out, finding, summary)


def _fitted(model: Model, passages: Passages, classes: Classes, rng: np.random.Generator) -> Model:
    check_classes(classes.membership)
    if model.settings.basis == "lsa":
        vectors, constraints = gathered(model, passages, label_constraints(classes, rng), rng)
        gamma = model.settings.gamma or _GAMMA
        spaces = [refined(space, vectors, constraints, gamma, rng) for space in model.spaces]
        return replace(model, spaces=tuple(spaces))
    classifier = train_classifier(model, passages, classes, rng)
    weights = {**model.config.signal_weights, CLASS: _CLASS_WEIGHT, KNOWN_ITEM: _CLASS_WEIGHT}
    return replace(
        model,
        config=replace(model.config, signal_weights=weights),
        supervised=replace(model.supervised, classifier=classifier),
    )


def _balanced(classes: Classes, rng: np.random.Generator) -> Classes:
    """As many from each class as may be. Otherwise, always guessing the largest would gain."""
    members: dict[int, list[int]] = {}
    for place in rng.permutation(len(classes.rows)):
        first_class = classes.membership.indices[classes.membership.indptr[place]]
        members.setdefault(first_class, []).append(place)
    most = 2 * median_high([len(some) for some in members.values()] or [0])
    turns = islice(zip_longest(*members.values()), most)
    places = [place for turn in turns for place in turn if place is not None]
    return classes.take(np.array(places[:_QUERIES], np.int64))


def _r_precisions(
    models: list[Model], passages: Passages, searched: Classes, asked: Classes
) -> np.ndarray:
    """A row for each query that has an answer, and a column for each model."""
    some = passages.take(searched.rows)
    snapshots = [Snapshot.build(some, model, compress=False) for model in models]
    figures = []
    for place, row in enumerate(asked.rows):
        relevant = searched.membership @ asked.membership[[place]].toarray()[0] > 0
        if not (size := len(np.unique(some.numbers[relevant]))):
            continue
        query = _as_query(models[0], passages, passages.rows_by_id[passages.ids[row]])
        for snapshot in snapshots:
            best = ranked_rows(snapshot, query, Request(k=size, exact=True, group=True))
            figures.append(relevant[best].sum() / size)
    return np.array(figures).reshape(-1, len(models))


def _as_query(model: Model, passages: Passages, rows: range) -> AnalyzedQuery:
    streams = passages.streams.take(np.array(rows))
    tokens = [
        Token(streams.forms[token], streams.vocabulary[streams.token_terms[token]])
        for token in streams.tokens[:_QUERY_LENGTH].tolist()
    ]
    encoding = unit(passages.encodings[rows].sum(axis=0, dtype=np.float32))
    return analyze_tokens(model, tokens, encoding, "")
