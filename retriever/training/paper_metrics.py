"""Teach HDILR or HDLR, as in the paper: with no held-out test, and no falling back."""

from dataclasses import replace

import numpy as np

from corpora.errors import InputError
from corpora.notes import counted, log
from indexer.analysis.passages import Passages
from indexer.arrays.strings import Strings
from indexer.index.snapshot import Snapshot
from indexer.metric.constraints import Constraints, from_judgments
from indexer.metric.learning import DEFAULT_GAMMA
from indexer.model.classes import Classes, class_space
from indexer.model.fitting import lsa_space, note_rank
from indexer.model.model import Model
from indexer.model.refining import gathered, paper_metric
from indexer.model.supervision import Supervision
from retriever.query.request import Request
from retriever.training.examples import Example, examples_of
from retriever.training.from_labels import label_constraints
from retriever.training.from_pairs import pair_constraints
from retriever.training.in_memory import bm25_model, ranked_rows

# A short query has a short factor, so a large M ranks by the documents' own lengths under it.
_GAMMA = {"low-rank": DEFAULT_GAMMA["hdlr"], "identity-plus-low-rank": DEFAULT_GAMMA["hdilr"]}
_GAMMA_FOR_QUERIES = _GAMMA | {"identity-plus-low-rank": 0.01}


def teach_paper_metric(
    model: Model, passages: Passages, supervision: Supervision, rng: np.random.Generator
) -> Model:
    settings = model.settings
    constraints = pair_constraints(passages, supervision.pairs, rng)
    space = None
    if supervision.labels:
        classes = Classes.build(passages, supervision.labels)
        constraints += label_constraints(classes, rng)
        if settings.basis != "lsa":
            space = class_space(model, passages, classes, settings.rank, rng)
            note_rank(settings, space.rank)
    examples = examples_of(supervision)
    texts = [example.text for example in examples]
    if texts:
        constraints += _query_constraints(model, passages, examples, rng)
    if not len(constraints):
        raise InputError(
            f"{settings.method} found nothing to learn from: no judgment has a grade above 0, "
            "and no click lies below a skipped result"
        )
    space = space or lsa_space(model, passages, rng)
    vectors, constraints = gathered(model, passages, constraints, rng, model.query_vectors(texts))
    usual = (_GAMMA_FOR_QUERIES if texts else _GAMMA)[model.config.factors]
    space, solution, gamma = paper_metric(
        model, space, vectors, constraints, settings.gamma or usual, rng
    )
    if solution.skipped:
        log.warning(f"Skipped {counted(solution.skipped, 'pair')} of identical documents.")
    ending = "converged" if solution.converged else "stopped short of converging"
    outcome = {
        "used": True,
        "constraints": len(constraints),
        "gamma": gamma,
        "sweeps": solution.sweeps,
        "converged": solution.converged,
        "skipped": solution.skipped,
        "summary": f"Learned a rank-{space.rank} metric on the {space.kind} basis from "
        f"{counted(len(constraints), 'constraint')}, with gamma {gamma:g}; "
        f"it {ending} after {counted(solution.sweeps, 'sweep')}.",
    }
    return replace(model, spaces=(space,), taught=Strings.build(texts), report={"metric": outcome})


def _query_constraints(
    model: Model, passages: Passages, examples: list[Example], rng: np.random.Generator
) -> Constraints:
    """Over the passages' rows, followed by a row for each example's query.

    Judgments give pairs, with negatives from among a query's best rows by terms. Clicks give
    triplets, so that a document never shown is never a negative.
    """
    bm25 = Snapshot.build(passages, bm25_model(model, passages))
    queries = (bm25.model.analyze(example.text) for example in examples)
    matches = [ranked_rows(bm25, query, Request(k=100)) for query in queries]
    first, rows_by_id = len(passages), passages.rows_by_id

    def row_of(id: str, query: int) -> int:
        """Of a split document, the passage that best matches the query."""
        rows = rows_by_id[id]
        return (
            rows[0] if len(rows) == 1 else next((r for r in matches[query] if r in rows), rows[0])
        )

    def negatives(row: int) -> np.ndarray:
        example = examples[row - first]
        rows = [r for r in matches[row - first].tolist() if passages.ids[r] not in example.relevant]
        return np.array(rows + [rows_by_id[id][0] for id in sorted(example.rejected)], np.int64)

    judged = [
        (first + query, row_of(id, query))
        for query, example in enumerate(examples)
        if example.shown is None
        for id in example.relevant
    ]
    triplets = [
        (first + query, row_of(clicked, query), row_of(skipped, query))
        for query, example in enumerate(examples)
        for clicked, skipped in example.preferences
    ]
    constraints = Constraints(triplets=np.array(triplets, np.int64))
    if not judged:
        return constraints
    query_rows, relevant_rows = np.array(judged).T
    return constraints + from_judgments(query_rows, relevant_rows, negatives, rng)
