"""Teach `auto` by judgments and clicks, choosing its few weights by cross-fitting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corpora.notes import progress
from indexer.model.judged import Judged
from indexer.model.model import Model, Question
from indexer.passages import Passages
from indexer.storage.snapshot import Snapshot
from indexer.supervision import Supervision
from indexer.text.vocabulary import Strings
from retriever.search import Request, search
from retriever.tuning.examples import Example, examples_of
from retriever.tuning.verdicts import Outcome, counted, verdict

_FOLDS = 5
_WEIGHTS = (0.5, 1.0, 2.0, 4.0)


def teach_by_queries(
    model: Model, passages: Passages, supervision: Supervision, rng: np.random.Generator
) -> tuple[Model, Outcome]:
    examples = examples_of(supervision)
    texts = [example.text for example in examples]
    encodings = model.encode(texts, query=True)
    questions = [model.question(*pair) for pair in zip(texts, encodings, strict=True)]
    folds = rng.permutation(len(examples)) % _FOLDS
    figures = np.zeros((len(examples), 1 + len(_WEIGHTS)))
    for fold in np.unique(folds):
        progress.info("Cross-fitting: fold %s of %s", fold + 1, _FOLDS)
        kept = np.flatnonzero(folds != fold)
        judged = Judged.of([questions[i] for i in kept], [examples[i].relevant for i in kept], {})
        segments = Snapshot.of(passages, replace(model, judged=judged)).segments
        for column, weight in enumerate((0.0, *_WEIGHTS)):
            trial = Snapshot(replace(model, judged=replace(judged, weight=weight)), segments)
            for i in np.flatnonzero(folds == fold):
                figures[i, column] = _ndcg(trial, questions[i], examples[i])
    best = int(figures[:, 1:].sum(axis=0).argmax())
    source = counted(len(examples), "judged query", "judged queries")
    outcome = verdict(source, "nDCG@10", figures[:, 0], figures[:, 1 + best], errors=1, least=0)
    judged = Judged.of(questions, [e.relevant for e in examples], supervision.judgments)
    judged = replace(judged, weight=_WEIGHTS[best] if outcome["used"] else 0.0)
    return replace(model, judged=judged, taught=Strings.of(texts)), outcome


def _ndcg(snapshot: Snapshot, question: Question, example: Example) -> float:
    rows = search(snapshot, question, Request(10, snapshot.findable, group=True))[1].rows
    gains = [example.relevant.get(id, 0.0) for id in snapshot.ids(rows)]
    return _gain(gains) / _gain(sorted(example.relevant.values(), reverse=True))


def _gain(gains: Sequence[float]) -> float:
    return sum(gain / np.log2(rank + 2) for rank, gain in enumerate(gains[:10]))
