"""`hdilr evaluate`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from corpora.errors import StorageError, UsageError
from retriever.commands.options import (
    DEFAULT_INDEX,
    AsJson,
    Collection,
    Exact,
    IndexPath,
    OpenSearchUrl,
    PostgresDsn,
    SolrUrl,
    chosen_remote,
    open_searcher,
)
from retriever.commands.output import end_progress, plain, print_json

WHAT, HOW, OUTPUT = "What to score", "How to score it", "Output"


def evaluate(
    qrels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Judgments: TREC, BEIR, CSV, Quepid or Relevance Workbench.",
            rich_help_panel=WHAT,
        ),
    ] = None,
    queries: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Score the index on these queries, beside BM25 and Tf-Idf.",
            rich_help_panel=WHAT,
        ),
    ] = None,
    runs: Annotated[
        list[Path] | None,
        typer.Option(
            "--run", metavar="FILE", help="Any engine's TREC run. Repeatable.", rich_help_panel=WHAT
        ),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD",
            help="Take documents as queries, with classes from this field, or from 'folder'.",
            rich_help_panel=WHAT,
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|METHOD",
            help="With --queries and no --qrels: the other index, or method, to compare hits with.",
            show_default="bm25",
            rich_help_panel=WHAT,
        ),
    ] = None,
    titles: Annotated[
        bool,
        typer.Option(
            "--titles",
            help="Ask for documents by their titles and headings, even if searches were written.",
            rich_help_panel=WHAT,
        ),
    ] = False,
    measures: Annotated[
        list[str] | None,
        typer.Option(
            "--measure",
            "-m",
            metavar="NAME",
            help="A measure as ir_measures names it. Repeatable; the first leads.",
            show_default="nDCG@10, AP, P@10, R@100, RR",
            rich_help_panel=HOW,
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="SYSTEM",
            help="What the others are compared with.",
            show_default="the first run, or bm25",
            rich_help_panel=HOW,
        ),
    ] = None,
    k: Annotated[
        int | None,
        typer.Option(
            "-k",
            metavar="N",
            help="Results scored a query.",
            show_default="100, or the deepest run or measure",
            rich_help_panel=HOW,
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Learn on some queries and score the rest, in turn. The index is not changed.",
            rich_help_panel=HOW,
        ),
    ] = None,
    learning_curve: Annotated[
        bool,
        typer.Option(
            "--learning-curve",
            help="Show quality against the number of judged queries. Uses 5 folds unless told.",
            rich_help_panel=HOW,
        ),
    ] = False,
    ignore_identical_ids: Annotated[
        bool,
        typer.Option(
            "--ignore-identical-ids",
            help="Leave out a result that has its query's id, as BEIR does.",
            rich_help_panel=HOW,
        ),
    ] = False,
    as_json: AsJson = False,
    as_csv: Annotated[
        bool,
        typer.Option("--csv", help="Print the figures and tests as CSV.", rich_help_panel=OUTPUT),
    ] = False,
    per_query: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write each query's scores as CSV.", rich_help_panel=OUTPUT
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the curves, as .png or .svg.", rich_help_panel=OUTPUT
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write a self-contained HTML page.", rich_help_panel=OUTPUT
        ),
    ] = None,
    exact: Exact = False,
    index: IndexPath = DEFAULT_INDEX,
    solr: SolrUrl = None,
    postgres: PostgresDsn = None,
    opensearch: OpenSearchUrl = None,
    collection: Collection = None,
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
    remote = chosen_remote(solr, postgres, opensearch, collection)
    if queries and not (qrels or runs or labels or titles):
        if measures or baseline or folds or learning_curve or as_csv or per_query or plot or report:
            raise UsageError("scores need judgments: give --qrels, which `judge` can write")
        _compare(open_searcher(index, remote), queries, against or "bm25", k, exact, as_json)
        return
    if against:
        raise UsageError("--against goes with --queries alone; to score another index, give --run")
    searcher = None
    # Judgments may hold their queries. With no index either, the usage error says more.
    has_index = index.is_dir() or remote
    if labels is not None or (qrels and (queries or (has_index and not runs))):
        searcher = open_searcher(index, remote)
    elif remote:
        raise UsageError(f"{remote.option} needs --qrels and --queries")
    elif has_index and not (qrels or runs):
        searcher = open_searcher(index, None)
    elif runs and index.is_dir():
        # Runs need no index, but one that is there can tell whether it learned their queries.
        with suppress(StorageError):
            searcher = open_searcher(index, None)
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
    from retriever.evaluation import inputs, report, systems, unjudged

    texts = inputs.load_queries(queries)
    if against not in PRESETS:
        other = open_searcher(Path(against), None)
    elif hasattr(searcher, "learn"):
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
