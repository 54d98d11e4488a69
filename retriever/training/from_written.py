"""Teach `auto` by written searches: own weights, the projection R, and one more searched field.

The weights and R are learned before the field is filled, since a search would only find its own
text there. What favours the passages that have searches is used as far as all of them have some.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corpora.notes import progress
from indexer.analysis.layout import WRITTEN, WrittenSearches
from indexer.analysis.passages import Passages
from indexer.analysis.recorder import record
from indexer.arrays.strings import Strings, Vocabulary
from indexer.index.snapshot import Snapshot
from indexer.model.fitting import refitted, weighed_by_coverage
from indexer.model.model import Model
from indexer.model.supervision import Supervision, WrittenPassage
from retriever.query.request import Request
from retriever.ranking.taught_signals import TRAINED
from retriever.training.cross_fitting import CrossFit
from retriever.training.examples import Example, examples_of, ndcgs, yardsticks
from retriever.training.from_queries import fitted_weights
from retriever.training.in_memory import ranked_rows
from retriever.training.projection_trainer import ProjectionTrainer
from retriever.training.summaries import summarize_written
from retriever.training.validation import (
    LEAST_EXAMPLES,
    Finding,
    HeldOut,
    Outcome,
    outcome,
    validate,
)

_MOST_ASKED = 1000  # searches, which are plenty for some tens of weights
# Written searches differ from real ones, and more of them do not mend that. So their pull toward
# the shipped weights grows with their number, unlike that of judgments.
_PULL_FOR_EACH = 0.014
_LEAST_PULL = 4.0
_TRAINED_WEIGHT = 2.0
_LEAST_COVERED = 0.8  # the share of the passages that have searches, from which R is trained
_LEAST_FOR_R = 100  # searches
_ERRORS = 1.0  # by which real queries must lose, for the written searches to be left out


def teach_by_written(
    model: Model, passages: Passages, supervision: Supervision, rng: np.random.Generator
) -> tuple[Model, Passages, Outcome]:
    """The model, and the passages with the field that it searches."""
    written = supervision.written
    examples = [
        Example(text, {id: 1.0}, offsets={id: int(passages.spans[row, 0])})
        for row, _, searches in written
        for id in [passages.ids[row]]
        for text in searches
    ]
    progress.info("Learning from written searches")
    taught, weights = model, dict(model.config.signal_weights)
    if len(examples) >= LEAST_EXAMPLES:
        asked = [examples[n] for n in rng.permutation(len(examples))[:_MOST_ASKED]]
        pull = max(_PULL_FOR_EACH * len(asked), _LEAST_PULL)
        weights = fitted_weights(CrossFit(model, passages, asked, rng), pull)
    if len(written) >= _LEAST_COVERED * len(passages) and len(examples) >= _LEAST_FOR_R:
        queries = [model.analyze(example.text, np.zeros(0, np.float32)) for example in examples]
        trainer = ProjectionTrainer.build(model, passages, queries, examples)
        projection = trainer.train(np.arange(len(examples)), rng)
        taught = replace(taught, supervised=replace(taught.supervised, projection=projection))
        weights[TRAINED] = _TRAINED_WEIGHT
    taught = replace(taught, config=replace(taught.config, signal_weights=weights))
    taught, searched = _with_field(taught, passages, written)

    held_out, finding = HeldOut("nDCG@10", np.zeros(0), np.zeros(0)), Finding.HELPS
    if len(real := examples_of(supervision)) >= LEAST_EXAMPLES:
        real = [real[n] for n in rng.permutation(len(real))[:_MOST_ASKED]]
        rankings = _rankings(model, passages, real), _rankings(taught, searched, real)
        sticks = yardsticks(real, rankings[0])
        before, after = (ndcgs(sticks, own) for own in rankings)
        held_out = HeldOut("nDCG@10", before, after)
        finding = validate(held_out, errors=-_ERRORS) if (after < before).any() else Finding.HELPS
    summary = summarize_written(finding, held_out, len(examples), len(written), len(passages))
    report = outcome(held_out, finding, summary)
    return (taught, searched, report) if report["used"] else (model, passages, report)


def without_projection(model: Model) -> Model:
    weights = {name: w for name, w in model.config.signal_weights.items() if name != TRAINED}
    return replace(
        model,
        config=replace(model.config, signal_weights=weights),
        supervised=replace(model.supervised, projection=None),
    )


def _with_field(
    model: Model, passages: Passages, written: Sequence[WrittenPassage]
) -> tuple[Model, Passages]:
    texts, by_digest = [""] * len(passages), {}
    for row, digest, searches in written:
        texts[row] = by_digest[digest] = "\n".join(searches)
    part = WrittenSearches(
        Vocabulary.build(list(by_digest)), Strings.build(list(by_digest.values()))
    )
    model = replace(
        model,
        config=replace(model.config, field_weights={**model.config.field_weights, WRITTEN: 1.0}),
        supervised=replace(model.supervised, written=part),
    )
    field = record(model.analyzer, ([text] for text in texts), fields=1)
    passages = replace(passages, streams=passages.streams.with_field(field))
    model, passages = weighed_by_coverage(model, passages)
    return refitted(model, passages), passages


def _rankings(model: Model, passages: Passages, examples: Sequence[Example]) -> list[list[str]]:
    snapshot, request = Snapshot.build(passages, model), Request(k=60, group=True)
    queries = (model.analyze(example.text) for example in examples)
    return [snapshot.ids(ranked_rows(snapshot, query, request)) for query in queries]
