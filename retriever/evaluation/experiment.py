"""`evaluate`: check the call, gather each system's rankings, and score them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from corpora.errors import UsageError
from corpora.ids import match_ids
from corpora.notes import counted, log, progress
from corpora.records import Qrels, Queries, Run
from corpora.supervision.judgments import ModelLabelled
from indexer.store.stored_supervision import stored_labels
from retriever.api import Retriever
from retriever.evaluation import class_queries, inputs, systems, unjudged
from retriever.evaluation.exports import Evaluation
from retriever.evaluation.folds import CURVE_SHARES, Folds
from retriever.evaluation.measures import Measures, Scores, ranked
from retriever.query.request import LONGEST_QUERY

JUDGED_MEASURES = ("nDCG@10", "AP", "P@10", "R@100", "RR")
LABELLED_MEASURES = ("AP", "kNN@10", "P@10", "Rprec")  # accuracy is often too near 1 to lead
ONE_ANSWER_MEASURES = ("nDCG@10", "Success@1", "Success@10")
DEPTH = 100
CURVE_FOLDS = 5
LABEL_FOLDS = 2
WHAT_TO_GIVE = (
    "give --qrels with --queries to score an index, --qrels with --run to score a run file, "
    "or --labels"
)


@dataclass(frozen=True)
class _Settings:
    measures: Measures
    baseline: str | None
    k: int | None
    exact: bool
    folds: int | None
    learning_curve: bool
    ignore_identical_ids: bool


def evaluate(
    retriever: systems.Searcher | None = None,
    *,
    qrels: inputs.File | Qrels | None = None,
    queries: inputs.File | Queries | None = None,
    runs: inputs.Runs = (),
    labels: str | None = None,
    titles: bool = False,
    measures: Iterable[str] | None = None,
    baseline: str | None = None,
    k: int | None = None,
    exact: bool = False,
    folds: int | None = None,
    learning_curve: bool = False,
    ignore_identical_ids: bool = False,
) -> Evaluation:
    """Score a retriever, other engines' runs, or both, side by side. The index is not changed.

    `qrels` and `queries` are files or mappings; `runs` is a list of TREC run files, or maps
    names to files or to {query: {document: score}}. A retriever is scored on `queries`, beside
    BM25 and Tf-Idf; without them it only serves to notice runs of queries that it learned from.
    The baseline is the first run, or else "bm25". `k` is the number of results scored a query.

    `folds` answers each query after learning from the other folds' judgments, and
    `learning_curve` repeats that with fewer of them. `labels` names a field of classes, and
    takes documents as queries in place of all three inputs. Judgments that hold their queries'
    texts, as Quepid's do, need no `queries`. `ignore_identical_ids` is BEIR's rule for queries
    that are also documents: a result with its query's id is left out.

    Given only a retriever, it tests on some of the index's written searches, which are held out.
    If there are none, or with `titles`, it asks for documents by their titles and headings.

    >>> result = evaluate(qrels={"q": {"b": 1}}, runs={"old": {"q": {"a": 2.0, "b": 1.0}}})
    >>> result.means["old"]["RR"]
    0.5
    """
    if k is not None and k < 1:
        raise UsageError(f"k must be at least 1, not {k}")
    if folds is not None and folds < 2:
        raise UsageError(f"folds must be at least 2, not {folds}")
    is_alone = qrels is None and queries is None and labels is None and not runs
    if titles and not is_alone:
        raise UsageError("--titles cannot go with --qrels, --queries, --run or --labels")
    if measures is None:
        measures = JUDGED_MEASURES if labels is None else LABELLED_MEASURES
        measures = ONE_ANSWER_MEASURES if is_alone else measures
    chosen = Measures([measures] if isinstance(measures, str) else measures)
    if learning_curve and folds is None:
        folds = CURVE_FOLDS
    settings = _Settings(chosen, baseline, k, exact, folds, learning_curve, ignore_identical_ids)

    if labels is not None:
        if qrels is not None or queries is not None or runs or learning_curve:
            raise UsageError(
                "--labels takes documents as queries, so it cannot go with "
                "--qrels, --queries, --run or --learning-curve"
            )
        result = _by_labels(_learner(retriever, "--labels"), labels, settings)
    else:
        if chosen.votes:
            raise UsageError(f"{chosen.votes[0]} needs classes: give --labels")
        if is_alone and isinstance(retriever, Retriever) and not folds:
            result = _without_judgments(retriever, titles, settings)
        elif qrels is None or (not runs and retriever is None):
            raise UsageError(WHAT_TO_GIVE)
        else:
            result = _by_judgments(retriever, qrels, queries, runs, settings)
    for warning in result.warnings:
        log.warning("warning: %s", warning)
    return result


def _by_judgments(
    searcher: systems.Searcher | None,
    qrels_source: inputs.File | Qrels,
    queries_source: inputs.File | Queries | None,
    run_sources: inputs.Runs,
    settings: _Settings,
) -> Evaluation:
    local = searcher if isinstance(searcher, Retriever) else None
    qrels = None
    if queries_source is None and (settings.folds or not run_sources):
        queries_source, qrels = inputs.load_qrels(qrels_source, None)
    if queries_source is None:
        if not run_sources:
            raise UsageError(WHAT_TO_GIVE)
        if settings.folds:
            raise UsageError("learning in folds needs the queries' text: give --queries")
        searcher = None
    names = _index_systems(searcher, settings)
    queries = None if queries_source is None else inputs.load_queries(queries_source)
    runs = inputs.load_runs(run_sources, taken=names)
    if qrels is None:
        _, qrels = inputs.load_qrels(qrels_source, queries or next(iter(runs.values()), None))
    runs = {name: inputs.respell(run, qrels) for name, run in runs.items()}
    baseline = _baseline(settings.baseline, [*names, *runs], default=next(iter(runs), "bm25"))
    asked = {query: queries[query] for query in qrels if query in queries} if queries else {}

    warnings = list(inputs.check_judgments(qrels))
    for name, run in runs.items():
        warnings += inputs.check_run(name, run, qrels)
    if local is not None:
        warnings += inputs.check_leaked_runs(runs, local, qrels)
    if settings.ignore_identical_ids:
        runs = {name: inputs.without_identical_ids(run) for name, run in runs.items()}
    if settings.k:
        runs = {name: _cut(run, settings.k) for name, run in runs.items()}
    depths = {name: max(len(run.get(q, ())) for q in qrels) for name, run in runs.items()}
    depth = settings.k or max(DEPTH, settings.measures.deepest_cutoff, *depths.values())
    by_model = isinstance(qrels, ModelLabelled)
    kind = "model-labelled" if by_model else "judged"
    protocol = counted(len(qrels), f"{kind} query", f"{kind} queries")
    if by_model:
        warnings.append(
            "the judgments are model-labelled; `judge --qrels` checks them against people's"
        )
    steps: dict[int, Run] = {}

    if searcher is not None:
        own = next(iter(names))
        warnings += inputs.check_queries(queries or {}, qrels)
        folds = None
        if local is not None:
            ids = set(local.ids())
            warnings += inputs.check_documents(ids, qrels)
            if settings.folds:
                folds = Folds(asked, match_ids(qrels, ids), settings.folds)
                protocol += (
                    f" in {settings.folds} folds, each taught by {folds.size():,} others alone"
                )
            else:
                warnings += inputs.check_leaked_queries(own, local, asked)
        spare = 1 if settings.ignore_identical_ids else 0
        found, steps = _search(searcher, names, asked, folds, depth + spare, settings)
        if settings.ignore_identical_ids:
            found = {n: _cut(inputs.without_identical_ids(r), depth) for n, r in found.items()}
            steps = {n: _cut(inputs.without_identical_ids(r), depth) for n, r in steps.items()}
        depths[own] = max(map(len, found[own].values()), default=0)
        runs = {name: inputs.respell(run, qrels) for name, run in found.items()} | runs
        steps = {size: inputs.respell(run, qrels) for size, run in steps.items()}

    warnings += inputs.check_identical_ids(runs, qrels)
    warnings += _check_depths(depths, settings)
    return Evaluation(
        queries={query: asked.get(query, "") for query in qrels},
        scores={name: settings.measures.score(run, qrels) for name, run in runs.items()},
        measures=settings.measures.names,
        baseline=baseline,
        protocol=f"{protocol}; up to {depth if searcher else max(depths.values()):,} results each.",
        warnings=tuple(warnings),
        _steps={size: settings.measures.score(run, qrels) for size, run in steps.items()},
        summed_measures=settings.measures.summed,
    )


def _without_judgments(retriever: Retriever, titles: bool, settings: _Settings) -> Evaluation:
    method = retriever.info()["method"]
    held_out = None if titles or method != "auto" else unjudged.held_out_searches(retriever)
    rivals = systems.rivals(method, learning=bool(held_out))
    default = systems.untaught_name(method) if held_out else "bm25"
    baseline = _baseline(settings.baseline, [method, *rivals], default)
    if held_out:
        (queries, qrels), rest = held_out
        own = systems.trial(retriever, written=rest)
        protocol = (
            f"{len(queries):,} of the written searches, held out of a copy of the index that the "
            f"others alone taught. {unjudged.WRITTEN_CAVEAT}"
        )
    else:
        (queries, qrels), own = unjudged.titles_and_headings(retriever.documents()), retriever
        protocol = f"{len(queries):,} titles and headings as queries. {unjudged.TITLES_CAVEAT}"
    depth = settings.k or max(DEPTH, settings.measures.deepest_cutoff)
    runs = {method: systems.search(method, own, queries, depth, settings.exact)}
    runs |= systems.rival_runs(retriever, rivals, queries, depth, settings.exact)
    unfound = [
        (text, id)
        for query, text in ({} if held_out else queries).items()
        for id in qrels[query].keys() - ranked(runs[method].get(query, {}))[:10]
    ]
    return Evaluation(
        queries=queries,
        scores={name: settings.measures.score(run, qrels) for name, run in runs.items()},
        measures=settings.measures.names,
        baseline=baseline,
        protocol=protocol,
        warnings=tuple(_check_depths({}, settings)),
        summed_measures=settings.measures.summed,
        unfound=tuple(sorted(unfound, key=lambda miss: miss[::-1])),
    )


def _search(
    searcher: systems.Searcher,
    names: Mapping[str, str],
    queries: Queries,
    folds: Folds | None,
    depth: int,
    settings: _Settings,
) -> tuple[dict[str, Run], dict[int, Run]]:
    """A run for each of the index's systems, and for each step of the learning curve."""
    (own, _), *rivals = names.items()
    retriever = cast(Retriever, searcher)  # only a local index has folds or rivals
    if folds:
        runs = {own: folds.run(retriever, depth, settings.exact)}
    else:
        runs = {own: systems.search(own, searcher, queries, depth, settings.exact)}
    runs |= systems.rival_runs(retriever, dict(rivals), queries, depth, settings.exact)
    if not (folds and settings.learning_curve):
        return runs, {}
    shares = {folds.size(s): s for s in CURVE_SHARES if folds.size(s) < folds.size()}
    steps = {size: folds.run(retriever, depth, settings.exact, s) for size, s in shares.items()}
    return runs, {0: runs[systems.untaught_name(own)], **steps, folds.size(): runs[own]}


def _by_labels(retriever: Retriever, field: str, settings: _Settings) -> Evaluation:
    method = retriever.info()["method"]
    learning = systems.learns(method)
    names = {method: method} | systems.rivals(method, learning=learning)
    baseline = _baseline(settings.baseline, list(names), default="bm25")
    with retriever.store.reading() as commit:
        stored = stored_labels(commit.tables, field)
    classes = {document: labels for document, labels in stored.items() if labels}
    folds = class_queries.split(classes, field, settings.folds or LABEL_FOLDS)
    asked = dict.fromkeys(document for fold in folds for document in fold.asked)
    texts = {
        d.id: f"{d.title} {d.text}".strip()[:LONGEST_QUERY]
        for d in retriever.documents()
        if d.id in asked
    }
    searched = max(len(fold.kept) for fold in folds)
    depth = min(settings.k or class_queries.MOST_RESULTS, searched)

    batches: dict[str, list[Scores]] = {name: [] for name in names}
    for number, fold in enumerate(folds, 1):
        for name, kind in names.items():
            taught = field if learning and name == method else None
            trial = systems.trial(retriever, method=kind, labels=taught, only=fold.kept)
            for batch in class_queries.score(
                trial, fold, classes, texts, settings.measures, depth, settings.exact
            ):
                progress.info("Fold %d of %d: searching with %s", number, len(folds), name)
                batches[name].append(batch)

    warnings = list(_check_depths({}, settings))
    if unlabelled := len(retriever.ids()) - len(classes):
        warnings.append(f"documents with no {field} were left out: {unlabelled:,}")
    sample = f"{len(asked):,} of " if len(asked) < len(classes) else ""
    return Evaluation(
        queries={document: texts[document] for document in asked},
        scores={
            name: {m: np.concatenate([batch[m] for batch in parts]) for m in parts[0]}
            for name, parts in batches.items()
        },
        measures=settings.measures.names,
        baseline=baseline,
        protocol=(
            f"{sample}{len(classes):,} documents as queries, by {field}, in {len(folds)} folds "
            f"that each learn from and search the others; up to {depth:,} results each."
        ),
        warnings=tuple(warnings),
        summed_measures=settings.measures.summed,
    )


def _index_systems(searcher: systems.Searcher | None, settings: _Settings) -> dict[str, str]:
    """The systems that the index gives, as name -> method, with its own first."""
    if settings.folds:
        _learner(searcher, "--learning-curve" if settings.learning_curve else "--folds")
    if searcher is None:
        return {}
    method = searcher.info()["method"]
    if not isinstance(searcher, Retriever):
        return {method: method}
    if settings.folds and not systems.learns(method):
        raise UsageError(
            f"{method} learns nothing, so folds would change nothing; index with --method auto"
        )
    return {method: method} | systems.rivals(method, learning=bool(settings.folds))


def _learner(searcher: systems.Searcher | None, option: str) -> Retriever:
    if not isinstance(searcher, Retriever):
        raise UsageError(f"{option} learns afresh, so it needs a local index")
    return searcher


def _baseline(wanted: str | None, names: list[str], default: str) -> str:
    if wanted is None:
        return default if default in names else names[0]
    if wanted not in names:
        raise UsageError(f"the baseline {wanted!r} is none of the systems: {', '.join(names)}")
    return wanted


def _cut(run: Run, k: int) -> Run:
    return {q: {d: results[d] for d in ranked(results)[:k]} for q, results in run.items()}


def _check_depths(depths: Mapping[str, int], settings: _Settings) -> Iterable[str]:
    cutoff = settings.measures.deepest_cutoff
    if settings.k and settings.k < cutoff:
        yield f"measures at {cutoff:,} see only the first {settings.k:,} results"
    if depths and 0 < 2 * min(depths.values()) <= max(depths.values()):
        (least, shallow), *_, (most, deep) = sorted((n, name) for name, n in depths.items())
        yield (
            f"{shallow} has at most {least:,} results a query and {deep} has {most:,}, which "
            f"favours {deep} in AP and recall; -k {least} compares them at one depth"
        )
