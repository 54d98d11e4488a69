"""`write-queries` and `judge`, which ask a language model."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from corpora.errors import InputError
from retriever.commands.options import DEFAULT_INDEX, IndexPath, open_index
from retriever.commands.output import end_progress, note

_LOGGED = 100  # of the log's commonest queries

Url = Annotated[
    str,
    typer.Option(
        metavar="URL",
        help="An OpenAI-compatible address, such as http://localhost:11434/v1, which is sent "
        "your documents. A key goes in HDILR_LLM_API_KEY.",
    ),
]
ModelName = Annotated[str, typer.Option(metavar="NAME", help="The model's name there.")]
Out = Annotated[
    Path, typer.Option(metavar="FILE", help="JSONL. What it holds already is not asked again.")
]
Budget = Annotated[int | None, typer.Option(metavar="N", min=1, help="The most requests to make.")]
Parallel = Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Requests at a time.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what it would take, and send nothing.")
]


def write_queries(
    llm: Url,
    model: ModelName,
    out: Out,
    examples: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real queries, whose style is imitated.")
    ] = None,
    budget: Budget = None,
    parallel: Parallel = 4,
    dry_run: DryRun = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Have a language model write searches for each passage, for `learn --written`."""
    from corpora.supervision.queries import read_queries
    from indexer.store.files import file_mode
    from retriever.evaluation import exports
    from retriever.training import writing
    from retriever.training.chat import Answers, Chat

    chat = Chat.at(llm, model, parallel, dry_run=dry_run)
    exports.check_destination(out)
    real = list(read_queries(examples).values()) if examples else []
    with open_index(index) as opened:
        answers = Answers(out, "_id", file_mode(opened.store.folder))
        documents, layout = opened.documents(), opened.model.layout
        writing.write_queries(documents, layout, chat, answers, budget=budget, examples=real)
    if out.exists() and not dry_run:
        note(f"Next: `learn --written {shlex.quote(str(out))}`, and then `evaluate`.")


def judge(
    llm: Url,
    model: ModelName,
    out: Out,
    queries: Annotated[
        Path | None,
        typer.Argument(
            metavar="[QUERIES]", help=f"Real queries; by default, the log's commonest {_LOGGED}."
        ),
    ] = None,
    qrels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="People's judgments, to see how well the model agrees."),
    ] = None,
    runs: Annotated[
        list[Path] | None,
        typer.Option("--run", metavar="FILE", help="Pool this TREC run too. Repeatable."),
    ] = None,
    k: Annotated[
        int, typer.Option("-k", metavar="N", min=1, max=100, help="Hits from each system.")
    ] = 10,
    budget: Budget = None,
    parallel: Parallel = 4,
    dry_run: DryRun = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Have a language model grade the hits of real queries, for `evaluate` and `learn`."""
    from corpora.supervision.judgments import ModelLabelled, read_qrels
    from corpora.supervision.queries import read_queries
    from corpora.supervision.runs import read_run
    from indexer.model.supervision import with_query_ids
    from indexer.store.files import file_mode
    from indexer.store.search_log import query_counts
    from retriever.evaluation import exports, judging
    from retriever.training.chat import Answers, Chat

    chat = Chat.at(llm, model, parallel, dry_run=dry_run)
    exports.check_destination(out)
    with open_index(index) as opened:
        with opened.store.reading() as commit:
            logged = [] if queries else [c.query for c in query_counts(commit.tables) if c.query]
        texts, _ = with_query_ids({text: {} for text in logged[:_LOGGED]})
        if not (texts := read_queries(queries) if queries else texts):
            raise InputError("the index has logged no search; name a file of queries")
        human = read_qrels(qrels, texts) if qrels else None
        if isinstance(human, ModelLabelled):
            raise InputError(f"{qrels} is model-labelled, and --qrels takes people's judgments")
        agreement = judging.judge(
            opened,
            texts,
            chat,
            Answers(out, "query_id", file_mode(opened.store.folder)),
            depth=k,
            budget=budget,
            runs=[read_run(run) for run in runs or ()],
            human=human,
        )
    end_progress()
    if agreement:
        print(agreement)
    if out.exists() and not dry_run:
        note(f"The grades are model-labelled. Next: `evaluate --qrels {shlex.quote(str(out))}`.")
