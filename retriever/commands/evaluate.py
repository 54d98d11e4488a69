"""`hdilr evaluate`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from corpora.errors import StorageError, UsageError
from retriever.commands.options import AsJson, Exact, Target, flag, open_index, option
from retriever.commands.output import end_progress, plain, print_json

WHAT, HOW, OUTPUT = "What to score", "How to score it", "Output"
_what, _how, _output = (partial(option, panel=panel) for panel in (WHAT, HOW, OUTPUT))


def evaluate(
    qrels: Annotated[
        Path | None, _what("FILE", "Judgments: TREC, BEIR, CSV, Quepid or Relevance Workbench.")
    ] = None,
    queries: Annotated[
        Path | None, _what("FILE", "Score the index on these queries, beside BM25 and Tf-Idf.")
    ] = None,
    runs: Annotated[
        list[Path] | None, _what("FILE", "Any engine's TREC run. Repeatable.", name="--run")
    ] = None,
    labels: Annotated[
        str | None,
        _what(
            "FIELD", "Take documents as queries, with classes from this field, or from 'folder'."
        ),
    ] = None,
    against: Annotated[
        str | None,
        _what(
            "DIR|METHOD",
            "With --queries and no --qrels: the other index, or method, to compare hits with.",
            "bm25",
        ),
    ] = None,
    titles: Annotated[
        bool,
        flag(
            "--titles",
            "Ask for documents by their titles and headings, even if searches were written.",
            panel=WHAT,
        ),
    ] = False,
    measures: Annotated[
        list[str] | None,
        _how(
            "NAME",
            "A measure as ir_measures names it. Repeatable; the first leads.",
            "nDCG@10, AP, P@10, R@100, RR",
            name="--measure -m",
        ),
    ] = None,
    baseline: Annotated[
        str | None, _how("SYSTEM", "What the others are compared with.", "the first run, or bm25")
    ] = None,
    k: Annotated[
        int | None,
        _how("N", "Results scored a query.", "100, or the deepest run or measure", name="-k"),
    ] = None,
    folds: Annotated[
        int | None,
        _how("N", "Learn on some queries and score the rest, in turn. The index is not changed."),
    ] = None,
    learning_curve: Annotated[
        bool,
        flag(
            "--learning-curve",
            "Show quality against the number of judged queries. Uses 5 folds unless told.",
            panel=HOW,
        ),
    ] = False,
    ignore_identical_ids: Annotated[
        bool,
        flag(
            "--ignore-identical-ids",
            "Leave out a result that has its query's id, as BEIR does.",
            panel=HOW,
        ),
    ] = False,
    as_json: AsJson = False,
    as_csv: Annotated[
        bool, flag("--csv", "Print the figures and tests as CSV.", panel=OUTPUT)
    ] = False,
    per_query: Annotated[Path | None, _output("FILE", "Write each query's scores as CSV.")] = None,
    plot: Annotated[Path | None, _output("FILE", "Draw the curves, as .png or .svg.")] = None,
    report: Annotated[Path | None, _output("FILE", "Write a self-contained HTML page.")] = None,
    exact: Exact = False,
    *,
    target: Target,
) -> None:
    """Score the index, other engines' runs, or both, and test the differences.

    With no option, it tests the index on its written searches, or else on its titles.
    """
    from rich.console import Console

    from retriever import evaluation
    from retriever.evaluation import exports
    from retriever.evaluation.report import show

    if as_json and as_csv:
        raise UsageError("give --json or --csv, not both")
    _check_outputs(per_query, plot, report, inputs=[qrels, queries, *(runs or [])])
    if queries and not (qrels or runs or labels or titles):
        if measures or baseline or folds or learning_curve or as_csv or per_query or plot or report:
            raise UsageError("scores need judgments: give --qrels, which `judge` can write")
        _compare(target.open(), queries, against or "bm25", k, exact, as_json)
        return
    if against:
        raise UsageError("--against goes with --queries alone; to score another index, give --run")
    searcher = None
    # Judgments may hold their queries. With no index either, the usage error says more.
    has_index = target.index.is_dir() or target.engine
    if labels is not None or (qrels and (queries or (has_index and not runs))):
        searcher = target.open()
    elif target.engine:
        raise UsageError(f"--{target.engine} needs --qrels and --queries")
    elif has_index and not (qrels or runs):
        searcher = target.open()
    elif runs and has_index:
        # Runs need no index, but one that is there can tell whether it learned their queries.
        with suppress(StorageError):
            searcher = target.open()
    result = evaluation.evaluate(
        searcher,
        qrels=qrels,
        queries=queries,
        runs=runs or (),
        labels=labels,
        titles=titles,
        measures=measures or None,
        baseline=baseline,
        k=k,
        exact=exact,
        folds=folds,
        learning_curve=learning_curve,
        ignore_identical_ids=ignore_identical_ids,
    )
    end_progress()
    if as_json or as_csv:
        typer.echo(exports.as_json(result) if as_json else exports.as_csv(result), nl=False)
    else:
        show(result, Console(highlight=False), plain)
    if per_query:
        exports.write(per_query, exports.per_query_csv(result).encode())
    if plot:
        result.save_plot(plot)
    if report:
        result.save_report(report)


def _compare(
    searcher: Any, queries: Path, against: str, k: int | None, exact: bool, as_json: bool
) -> None:
    from rich.console import Console

    from indexer.model.presets import PRESETS
    from retriever import Retriever
    from retriever.evaluation import inputs, report, systems, unjudged

    texts = inputs.load_queries(queries)
    if against not in PRESETS:
        other = open_index(Path(against))
    elif isinstance(searcher, Retriever):
        other = systems.trial(searcher, method=against)
        against = systems.untaught_name(against) if against == "auto" else against
    else:
        raise UsageError("to compare a published collection, give --against an index's folder")
    names, k = ("this index", against), 10 if k is None else k
    result = unjudged.compare(searcher, other, texts, names=names, k=k, exact=exact)
    end_progress()
    if as_json:
        print_json([each._asdict() for each in result.searches])
    else:
        protocol = f"{len(texts):,} queries with no judgments. {unjudged.COMPARISON_CAVEAT}"
        console = Console(highlight=False)
        report.show_tables(protocol, [result.table], result.verdict, console, plain)


def _check_outputs(
    per_query: Path | None, plot: Path | None, report: Path | None, inputs: list[Path | None]
) -> None:
    """Find what would stop a file from being written now, not after minutes of learning."""
    from corpora.extras import require
    from retriever.evaluation import exports, plots

    used = [path.resolve() for path in inputs if path]
    for path in filter(None, (per_query, plot, report)):
        exports.check_destination(path)
        if path.resolve() in used:
            raise UsageError(f"{path} is given twice, and would be overwritten")
        used.append(path.resolve())
    if plot:
        plots.format_of(plot)
    if plot or report:
        require("matplotlib", "evaluate")
