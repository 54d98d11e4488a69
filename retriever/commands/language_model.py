"""`write-queries` and `judge`, which ask a language model."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpora.errors import InputError
from retriever.commands.options import (
    DEFAULT_INDEX,
    IndexPath,
    flag,
    open_index,
    option,
)
from retriever.commands.output import end_progress, note

if TYPE_CHECKING:
    from retriever.training.chat import Chat

_LOGGED = 100  # of the log's commonest queries


@dataclass
class Asking:
    """Which model is asked, how much, and where its answers go."""

    llm: Annotated[
        str,
        option(
            "URL",
            "An OpenAI-compatible address, such as http://localhost:11434/v1, which is sent "
            "your documents. A key goes in HDILR_LLM_API_KEY.",
        ),
    ]
    model: Annotated[str, option("NAME", "The model's name there.")]
    out: Annotated[Path, option("FILE", "JSONL. What it holds already is not asked again.")]
    budget: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most requests to make.")
    ] = None
    parallel: Annotated[
        int, typer.Option(metavar="N", min=1, max=64, help="Requests at a time.")
    ] = 4
    dry_run: Annotated[bool, flag("--dry-run", "Say what it would take, and send nothing.")] = False

    def chat(self) -> "Chat":
        from retriever.evaluation.exports import check_destination
        from retriever.training.chat import Chat

        chat = Chat.at(self.llm, self.model, self.parallel, dry_run=self.dry_run)
        check_destination(self.out)
        return chat

    def advise(self, advice: str) -> None:
        """On what to do with the answers, whose file takes the place of any {}."""
        if self.out.exists() and not self.dry_run:
            note(advice.format(shlex.quote(str(self.out))))


def write_queries(
    asking: Asking,
    examples: Annotated[
        Path | None, option("FILE", "Real queries, whose style is imitated.")
    ] = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Have a language model write searches for each passage, for `learn --written`."""
    from corpora.supervision.queries import read_queries
    from indexer.store.files import file_mode
    from retriever.training import writing
    from retriever.training.chat import Answers

    chat, budget = asking.chat(), asking.budget
    real = list(read_queries(examples).values()) if examples else []
    with open_index(index) as opened:
        answers = Answers(asking.out, "_id", file_mode(opened.store.folder))
        documents, layout = opened.documents(), opened.model.layout
        writing.write_queries(documents, layout, chat, answers, budget=budget, examples=real)
    asking.advise("Next: `learn --written {}`, and then `evaluate`.")


def judge(
    asking: Asking,
    queries: Annotated[
        Path | None,
        typer.Argument(
            metavar="[QUERIES]", help=f"Real queries; by default, the log's commonest {_LOGGED}."
        ),
    ] = None,
    qrels: Annotated[
        Path | None, option("FILE", "People's judgments, to see how well the model agrees.")
    ] = None,
    runs: Annotated[
        list[Path] | None, option("FILE", "Pool this TREC run too. Repeatable.", name="--run")
    ] = None,
    k: Annotated[
        int, typer.Option("-k", metavar="N", min=1, max=100, help="Hits from each system.")
    ] = 10,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Have a language model grade the hits of real queries, for `evaluate` and `learn`."""
    from corpora.supervision.judgments import ModelLabelled, read_qrels
    from corpora.supervision.queries import read_queries
    from corpora.supervision.runs import read_run
    from indexer.model.supervision import with_query_ids
    from indexer.store.files import file_mode
    from indexer.store.search_log import query_counts
    from retriever.evaluation import judging
    from retriever.training.chat import Answers

    chat, budget = asking.chat(), asking.budget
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
            Answers(asking.out, "query_id", file_mode(opened.store.folder)),
            depth=k,
            budget=budget,
            runs=[read_run(run) for run in runs or ()],
            human=human,
        )
    end_progress()
    if agreement:
        print(agreement)
    asking.advise("The grades are model-labelled. Next: `evaluate --qrels {}`.")
