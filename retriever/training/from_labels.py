"""Teach `auto` by class labels."""

from dataclasses import replace
from itertools import islice, zip_longest
from statistics import median_high

import numpy as np

from corpora.errors import InputError
from indexer.analysis.passages import Passages
from indexer.analysis.tokens import Token
from indexer.index.snapshot import Snapshot
from indexer.metric.constraints import Constraints, from_labels
from indexer.model.analyzed_query import AnalyzedQuery
from indexer.model.classes import Classes, class_anchors, class_space
from indexer.model.fitting import note_rank
from indexer.model.model import Model
from indexer.model.refining import gathered, refined
from retriever.query.request import Request
from retriever.training.in_memory import searcher_of
from retriever.training.validation import Outcome, counted, verdict

_GAMMA = 0.03
_ANCHOR = 3.0
_FEEDBACK = 1.0
_FOLDS = 4
_QUERIES = 400  # held-out passages that are enough for the test
_SEARCHED = 8000  # passages that they are run against


def label_constraints(classes: Classes, rng: np.random.Generator) -> Constraints:
    """Over the passages' own rows."""
    constraints = from_labels(classes.membership, rng)
    return Constraints(classes.rows[constraints.pairs], constraints.similar)


def teach_by_labels(
    model: Model, passages: Passages, classes: Classes, rng: np.random.Generator
) -> tuple[Model, Outcome]:
    """Test by R-precision, with held-out passages as queries and their classes as the answers."""
    taught = _fitted(model, passages, classes, rng)  # first, as it says what is wrong with labels
    documents, of_row = np.unique(passages.numbers[classes.rows], return_inverse=True)
    folds = (rng.permutation(len(documents)) % _FOLDS)[of_row]
    figures: list[np.ndarray] = []
    for fold in range(_FOLDS):
        if len(figures) >= _QUERIES // 2:
            break
        kept = rng.permutation(np.flatnonzero(folds != fold))
        try:
            trial = _fitted(model, passages, classes.take(np.sort(kept)), rng)
        except InputError:  # so few labels that this part has nothing to learn from
            continue
        searched = classes.take(np.sort(kept[:_SEARCHED]))
        asked = _balanced(classes.take(np.flatnonzero(folds == fold)), rng)
        figures += list(_r_precisions([model, trial], passages, searched, asked))
    before, after = np.array(figures).reshape(-1, 2).T
    source = f"{counted(classes.membership.shape[1], 'class', 'classes')}"
    source += f" on {counted(len(documents), 'document')}"
    outcome = verdict(source, "R-precision", before, after, errors=2, least=0.01)
    if outcome["used"] and model.settings.basis == "class-means":
        note_rank(model.settings, taught.spaces[-1].rank)
    return taught if outcome["used"] else model, outcome


def _fitted(model: Model, passages: Passages, classes: Classes, rng: np.random.Generator) -> Model:
    settings = model.settings
    vectors, constraints = gathered(model, passages, label_constraints(classes, rng), rng)
    gamma = settings.gamma or _GAMMA
    if settings.basis == "lsa":
        spaces = [refined(space, vectors, constraints, gamma, rng) for space in model.spaces]
        return replace(model, spaces=tuple(spaces))
    rank = settings.rank if settings.basis == "class-means" else None
    space = class_space(model, passages, classes, rank, rng)
    anchors = class_anchors(space, model, passages, classes, _ANCHOR)
    space = replace(
        refined(space, vectors, constraints, gamma, rng), anchors=anchors, feedback=_FEEDBACK
    )
    return replace(model, spaces=(*model.spaces, space))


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
        if not (size := int(relevant.sum())):
            continue
        query = _as_query(models[0], passages, row)
        for snapshot in snapshots:
            best = searcher_of(snapshot).rank(query, Request(k=size, exact=True, keep_all=True))
            figures.append(relevant[best.rows].mean())
    return np.array(figures).reshape(-1, len(models))


def _as_query(model: Model, passages: Passages, row: int) -> AnalyzedQuery:
    streams = passages.streams.take(np.array([row]))
    terms = [streams.vocabulary[term] for term in streams.token_terms[streams.tokens].tolist()]
    tokens = [Token(term, term) for term in terms]
    return model.query_of(tokens, passages.encodings[row].astype("f4"))
