"""Teach `auto` by judgments and clicks: the projection R, similar queries, and own weights."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from corpora.notes import counted
from indexer.analysis.passages import Passages
from indexer.arrays.strings import Strings
from indexer.model.model import Model
from indexer.model.supervision import Supervision
from indexer.model.verdicts import Verdicts
from retriever.ranking.taught_signals import CLASS, FAMILIAR, JUDGED, KNOWN_ITEM, REJECTED, TRAINED
from retriever.training.click_model import beyond_position
from retriever.training.cross_fitting import FOLDS, Candidates, CrossFit
from retriever.training.examples import Yardstick, examples_of, ndcgs, yardsticks
from retriever.training.own_weights import Prior, cross_entropy, fit_weights
from retriever.training.summaries import summarize_queries
from retriever.training.validation import (
    LEAST_EXAMPLES,
    ColdFigures,
    Finding,
    HeldOut,
    Outcome,
    choose_strength,
    outcome,
    outweighs_its_harm,
    validate,
)

_TAUGHT_WEIGHTS = {TRAINED: 2.0, FAMILIAR: 2.0, JUDGED: 4.0, REJECTED: -1.0}  # before the fit
_PULL = 1.0  # toward the shipped weights
_TAUGHT_PULL = 0.2  # weaker, as the worth of these signals varies far more between collections
# This lifts every earlier answer at once. Held-out queries meet only some of those, so their test
# shows about a third of what a high weight costs the cold ones.
_MOST_FAMILIAR = 1.0
_SHARES = (0.6, 0.3)  # of R and the similar queries, where the whole of them does harm
# The pull makes a small set of judgments a safe bet, and its test is noisy. So a model that beats
# chance is kept unless it does worse by more than half a standard error.
_ERRORS = -0.5


class _Option(NamedTuple):
    """One way to teach: the candidates that it gives, and where their weights start."""

    candidates: Candidates
    names: list[str]
    prior: Prior


def teach_by_queries(
    model: Model, passages: Passages, supervision: Supervision, rng: np.random.Generator
) -> tuple[Model, Outcome]:
    examples, judgments = examples_of(supervision), supervision.judgments
    held_out, finding = HeldOut("nDCG@10", np.zeros(0), np.zeros(0)), Finding.TOO_FEW
    harmful = None  # the most cautious option that harmed cold queries, and its figures
    if len(examples) >= LEAST_EXAMPLES:
        cross_fit = CrossFit(model, passages, examples, rng)
        for option, held_out in _trials(cross_fit, supervision):
            finding = validate(held_out, errors=_ERRORS)
            if finding in (Finding.HELPS, Finding.LIKE_CHANCE):
                break
            if finding is Finding.HARMS_COLD:
                harmful = option, held_out
        if harmful and finding is not Finding.HELPS:  # Nothing more cautious was of any use.
            option, held_out = harmful
            finding = Finding.HELPS if outweighs_its_harm(held_out) else Finding.HARMS_COLD
        if finding is Finding.HELPS:
            model = _adopted(cross_fit, option)

    summary = summarize_queries(
        finding, held_out, marked=len(judgments), examples=len(examples), is_whole=not harmful
    )
    if labelled := len(supervision.model_labelled):
        summary += f" The grades for {counted(labelled, 'search', 'searches')} are model-labelled."
    report, texts = outcome(held_out, finding, summary), set(judgments)
    if report["used"]:
        report["weights"] = dict(model.config.signal_weights)
        texts |= {example.text for example in examples}
    if judgments:
        verdicts = Verdicts.build(model.analyzer, judgments, supervision.passages)
        model = replace(model, supervised=replace(model.supervised, verdicts=verdicts))
    return replace(model, taught=Strings.build(sorted(texts))), report


def fitted_weights(cross_fit: CrossFit, pull: float) -> dict[str, float]:
    """Own weights alone, if they clearly suit held-out examples better than the present ones."""
    weights = cross_fit.model.config.signal_weights
    option = _option(cross_fit, cross_fit.untaught_candidates(list(weights)), weights)
    option = option._replace(prior=option.prior._replace(pull=option.prior.pull * pull))
    sticks = [Yardstick(cross_fit.examples[n].relevant, {}, None) for n in cross_fit.tested]
    untaught = [option.candidates.ranking(n, option.prior.weights) for n in range(len(sticks))]
    after = ndcgs(sticks, _held_out_rankings(option, cross_fit.tested))
    held_out = HeldOut("nDCG@10", ndcgs(sticks, untaught), after)
    if validate(held_out, errors=2) is not Finding.HELPS:
        return dict(weights)
    return dict(_adopted(cross_fit, option).config.signal_weights)


def _trials(cross_fit: CrossFit, supervision: Supervision) -> Iterator[tuple[_Option, HeldOut]]:
    """Each option with its held-out figures, from the boldest to the most cautious."""
    examples = [cross_fit.examples[number] for number in cross_fit.tested]
    shipped = cross_fit.model.config.signal_weights
    plain = _option(cross_fit, cross_fit.untaught_candidates(list(shipped)), shipped)
    untaught = [plain.candidates.ranking(n, plain.prior.weights) for n in range(len(examples))]
    sticks = yardsticks(examples, untaught)
    before = ndcgs(sticks, untaught)
    cold, fair, bm25 = np.flatnonzero(cross_fit.is_cold), cross_fit.is_random, None
    if len(cold) >= LEAST_EXAMPLES:
        bm25 = ndcgs([sticks[place] for place in cold], cross_fit.bm25_rankings(cold))
    # A held-out ranking seldom explains clicks better than the order shown does. But if repeated
    # searches click the same results, whatever their ranks, that settles that it is not chance.
    from_clicks = sum(example.shown is not None for example in examples)
    is_sound = 2 * from_clicks > len(examples) and beyond_position(supervision.clicks)

    for option in _options(cross_fit, plain):
        rankings = _held_out_rankings(option, cross_fit.tested)
        after = ndcgs(sticks, rankings)
        margins = (
            None if is_sound else np.array(list(map(Yardstick.over_chance, sticks, rankings)))[fair]
        )
        figures = None if bm25 is None else ColdFigures(bm25, before[cold], after[cold])
        yield option, HeldOut("nDCG@10", before[fair], after[fair], margins, figures)


def _options(cross_fit: CrossFit, plain: _Option) -> Iterator[_Option]:
    """All that was taught, then ever less of what favours earlier answers, then weights alone."""
    weights = {**cross_fit.model.config.signal_weights, **_TAUGHT_WEIGHTS}
    whole = _option(cross_fit, cross_fit.taught_candidates(list(weights)), weights)
    familiar = fit_weights(whole.candidates.lists, whole.prior)[whole.names.index(FAMILIAR)]
    yield _fixed(whole, {FAMILIAR: min(familiar, _MOST_FAMILIAR)})
    modest = _fixed(whole, {FAMILIAR: 0.0})
    yield modest
    fitted = dict(zip(weights, fit_weights(modest.candidates.lists, modest.prior), strict=True))
    for share in _SHARES:
        yield _fixed(modest, {name: share * fitted[name] for name in (TRAINED, JUDGED)})
    yield plain


def _fixed(option: _Option, weights: Mapping[str, float]) -> _Option:
    start, pull = option.prior.weights.copy(), option.prior.pull.copy()
    for name, weight in weights.items():
        start[option.names.index(name)], pull[option.names.index(name)] = weight, np.inf
    return option._replace(prior=option.prior._replace(weights=start, pull=pull))


def _option(cross_fit: CrossFit, candidates: Candidates, weights: Mapping[str, float]) -> _Option:
    names, start = list(weights), np.array(list(weights.values()), float)
    is_taught = np.isin(names, list(_TAUGHT_WEIGHTS))
    pull = np.where(is_taught, _TAUGHT_PULL, _PULL)
    # Labels have had their own test, and these queries say nothing of a signal that they lack.
    pull[np.isin(names, [CLASS, KNOWN_ITEM]) | ~candidates.lists.signals.any(axis=(0, 1))] = np.inf
    # Being marked relevant, or holding the query's words, must never count against a document.
    signed = is_taught | np.isin(names, ["terms", "reranker"])

    def option(strength: float) -> _Option:
        return _Option(candidates, names, Prior(start, pull / strength, signed))

    def held_out_loss(strength: float) -> float:
        lists, fits = candidates.lists, _held_out_fits(option(strength), cross_fit.tested)
        answered = lists.gains.any(axis=1)
        return sum(cross_entropy(lists.take(held & answered), fitted)[0] for held, fitted in fits)

    return option(choose_strength(cross_fit.model.settings, held_out_loss))


def _held_out_fits(
    option: _Option, examples: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Which queries each fold holds out, and the weights that are fitted without them."""
    for fold in range(FOLDS):
        held = examples % FOLDS == fold
        yield held, fit_weights(option.candidates.lists.take(~held), option.prior)


def _held_out_rankings(option: _Option, examples: np.ndarray) -> list[list[str]]:
    fitted = [weights for _, weights in _held_out_fits(option, examples)]
    return [option.candidates.ranking(n, fitted[fold]) for n, fold in enumerate(examples % FOLDS)]


def _adopted(cross_fit: CrossFit, option: _Option) -> Model:
    model = cross_fit.model
    if TRAINED in option.names:
        model = cross_fit.taught_by(np.arange(len(cross_fit.examples)))
    weights = fit_weights(option.candidates.lists, option.prior).round(4).tolist()
    config = replace(model.config, signal_weights=dict(zip(option.names, weights, strict=True)))
    return replace(model, config=config)
