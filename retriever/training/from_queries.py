"""Teach `auto` by judgments and clicks, choosing its two weights by cross-fitting."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from corpora.notes import progress
from indexer.analysis.passages import Passages
from indexer.index.snapshot import Snapshot
from indexer.model.judged import Judged, matrix_of
from indexer.model.model import Model
from indexer.model.refining import gathered, refined
from indexer.model.spaces import Anchors, Space
from indexer.model.weighting import unit
from indexer.strings import Strings, Vocabulary
from indexer.supervision import Judgments, Supervision
from retriever.query.request import Request
from retriever.training.examples import Example, beyond_position, example_constraints, examples_of
from retriever.training.in_memory import bm25_model, searcher_of, term_matches
from retriever.training.validation import LEAST_EXAMPLES, Outcome, counted, standard_error, verdict

_FOLDS = 5
_TESTED = 200  # held-out queries a fold
_SEARCHED = 30_000  # in a larger collection, they are run against only the likely passages
# The weight of the judged queries, and a factor on that of the factors. Higher ones gain little,
# and cost the queries whose answers were never judged.
_GRID = tuple(product((1.0, 2.0), (1.0, 5 / 3)))
_GAMMA = 0.1
_GAMMA_FOR_CLICKS = 0.005  # a skipped result is very like the clicked one: pushing hard does harm
_ANCHOR = 1.5


def teach_by_queries(
    model: Model, passages: Passages, supervision: Supervision, rng: np.random.Generator
) -> tuple[Model, Outcome]:
    training = TrainingSet(model, passages, examples_of(supervision), rng)
    examples, verdicts = training.examples, supervision.judgments
    clicks = supervision.clicks
    kinds = " or ".join(
        kind for kind, some in (("judgments", verdicts), ("clicks", clicks)) if some
    )
    source = f"{counted(len(examples), 'query', 'queries')} with {kinds}" if examples else kinds

    figures = _Figures(len(examples))
    if len(examples) >= LEAST_EXAMPLES:
        figures.cross_fit(training, rng)
    tested = figures.tested
    best = int(figures.taught[tested].sum(axis=0).argmax())
    after = figures.taught[tested, best]
    # Random judgments show a small gain about half of the time. But then a ranking suits its own
    # query's judgments no better than another query's.
    margins = after - figures.by_chance[tested, best]
    sound = len(margins) > 1 and bool(margins.mean() > 3 * standard_error(margins))
    # Clicks that follow position alone pass that test too. So unless repeated searches show that
    # they follow the documents, their gain must be beyond doubt.
    from_clicks = sum(example.shown is not None for example in examples)
    errors = 3 if 2 * from_clicks > len(examples) and not beyond_position(clicks) else 0
    before = figures.untaught[tested]
    outcome = verdict(source, "nDCG@10", before, after, errors=errors, least=0 if sound else np.inf)

    if outcome["used"]:
        taught = weighted(training.learned(np.arange(len(examples)), verdicts), *_GRID[best])
        outcome["weights"] = {"judged": _GRID[best][0]} | {s.kind: s.weight for s in taught.spaces}
        figures.report_cold(outcome, best)
    else:
        taught = replace(
            model, judged=Judged.build(passages, [], [], verdicts) if verdicts else None
        )
        outcome["summary"] += " A judgment still applies to its own query." * bool(verdicts)
    texts = [example.text for example in examples] if outcome["used"] else list(verdicts)
    return replace(taught, taught=Strings.of(texts)), outcome


class TrainingSet:
    """The examples, analysed once, and the model that any subset of them teaches."""

    def __init__(
        self, model: Model, passages: Passages, examples: list[Example], rng: np.random.Generator
    ) -> None:
        self.model, self.passages, self.examples, self._rng = model, passages, examples, rng
        texts = [example.text for example in examples]
        self._vectors = model.query_vectors(texts)
        self.queries = list(map(model.analyze, texts, self._vectors.encodings))
        postings = Snapshot.build(passages, replace(model, spaces=()))
        self.matches = [term_matches(postings, query, 100) for query in self.queries]

    def learned(self, which: np.ndarray, verdicts: Judgments) -> Model:
        """Everything is built from these examples alone, or cross-fitting would be fooled."""
        model, passages, rng = self.model, self.passages, self._rng
        examples, queries = [self.examples[i] for i in which], self._vectors.take(which)
        answers = [example.relevant for example in examples]
        constraints = example_constraints(passages, examples, [self.matches[i] for i in which], rng)
        vectors, constraints = gathered(model, passages, constraints, rng, queries)
        ids = Vocabulary.of(sorted({id for some in answers for id in some}))
        links = matrix_of([dict.fromkeys(some, 1.0) for some in answers], ids)

        mostly_clicks = len(constraints.triplets) > len(constraints.pairs)
        gamma = model.settings.gamma or (_GAMMA_FOR_CLICKS if mostly_clicks else _GAMMA)

        def taught(space: Space) -> Space:
            if space.kind == "class-means":
                return space
            pulls = _ANCHOR * unit(links.T @ space.coordinates(queries))
            space = replace(space, anchors=Anchors(ids, np.arange(len(ids)), pulls))
            return refined(space, vectors, constraints, gamma, rng)

        judged = Judged.build(passages, [self.queries[i] for i in which], answers, verdicts)
        return replace(model, spaces=tuple(map(taught, model.spaces)), judged=judged)


def weighted(model: Model, judged: float, factors: float) -> Model:
    assert model.judged
    spaces = tuple(
        s if s.kind == "class-means" else replace(s, weight=factors * s.weight)
        for s in model.spaces
    )
    return replace(model, spaces=spaces, judged=replace(model.judged, weight=judged))


class _Figures:
    """nDCG@10 for each example while it was held out; a column for each point of the grid."""

    def __init__(self, count: int) -> None:
        self.tested, self.cold = np.zeros(count, bool), np.zeros(count, bool)
        self.untaught, self.bm25 = np.zeros(count), np.zeros(count)
        self.taught, self.by_chance = np.zeros((2, count, len(_GRID)))

    def cross_fit(self, training: TrainingSet, rng: np.random.Generator) -> None:
        examples, model = training.examples, training.model
        order = rng.permutation(len(examples))
        asked = order[: _FOLDS * _TESTED]
        self.tested[asked] = True
        other = dict(zip(asked, np.roll(asked, 1), strict=True))
        searched = _likely(training, asked)
        untaught = Snapshot.build(searched, model, compress=False)
        bm25 = Snapshot.build(searched, bm25_model(model, training.passages))
        for fold in range(_FOLDS):
            progress.info("Cross-fitting: fold %s of %s", fold + 1, _FOLDS)
            kept = np.setdiff1d(order, order[fold::_FOLDS])
            answered = {id for i in kept for id in examples[i].relevant}
            learned = training.learned(kept, {})
            segments = Snapshot.build(searched, learned, compress=False).segments
            trials = [Snapshot(weighted(learned, *point), segments) for point in _GRID]
            for i in asked[fold::_FOLDS]:
                example = examples[i]
                self.untaught[i] = _ndcg(_top_ten(untaught, training, i), example)
                for column, trial in enumerate(trials):
                    ids = _top_ten(trial, training, i)
                    self.taught[i, column] = _ndcg(ids, example)
                    self.by_chance[i, column] = _ndcg(ids, examples[other[i]])
                if answered.isdisjoint(example.relevant):
                    self.cold[i], self.bm25[i] = True, _ndcg(_top_ten(bm25, training, i), example)

    def report_cold(self, outcome: Outcome, best: int) -> None:
        cold = self.cold
        if cold.sum() < LEAST_EXAMPLES:
            outcome["summary"] += (
                " Too few were cold, with no answer judged before, to score apart."
            )
            return
        figures = {"bm25": self.bm25, "before": self.untaught, "after": self.taught[:, best]}
        means = {name: float(values[cold].mean()) for name, values in figures.items()}
        outcome["cold"] = {"held_out": int(cold.sum())} | means
        outcome["summary"] += (
            f" On the {cold.sum():,} cold ones, with no answer judged before: "
            f"{means['before']:.3f} → {means['after']:.3f}, against BM25's {means['bm25']:.3f}."
        )


def _likely(training: TrainingSet, asked: np.ndarray) -> Passages:
    passages = training.passages
    if len(passages) <= _SEARCHED:
        return passages
    ids = {
        id
        for i in asked
        for id in (*training.examples[i].relevant, *(training.examples[i].shown or ()))
    }
    rows = [np.array(passages.rows_by_id[id]) for id in ids]
    depth = _SEARCHED // len(asked)
    return passages.take(
        np.unique(np.concatenate(rows + [training.matches[i][:depth] for i in asked]))
    )


def _top_ten(snapshot: Snapshot, training: TrainingSet, number: int) -> list[str]:
    """For a query known by its clicks, the best of the documents that were shown."""
    shown, request, allowed = training.examples[number].shown, Request(k=10, group=True), None
    if shown is not None:
        passages = training.passages
        allowed = snapshot.mask(passages.numbers[passages.rows_by_id[id][0]] for id in shown)
        request = replace(request, exact=True, keep_all=True)
    return snapshot.ids(searcher_of(snapshot, allowed).rank(training.queries[number], request).rows)


def _ndcg(ids: Sequence[str], example: Example) -> float:
    ideal = sorted(example.relevant.values(), reverse=True)
    return _gain([example.relevant.get(id, 0.0) for id in ids]) / _gain(ideal)


def _gain(gains: Sequence[float]) -> float:
    return sum(gain / np.log2(rank + 2) for rank, gain in enumerate(gains[:10]))
