"""`info`, `check`, `backup`, `export` and `log`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpora.errors import InputError, UsageError
from retriever.commands.options import (
    DEFAULT_INDEX,
    AsJson,
    IndexPath,
    flag,
    open_index,
    option,
)
from retriever.commands.output import note, plain, print_json

if TYPE_CHECKING:
    from indexer.store.search_log import Report


def info(as_json: AsJson = False, index: IndexPath = DEFAULT_INDEX) -> None:
    """Show what the index holds, and what learning gained."""
    from indexer.model.supervision import describe_unmatched

    facts = open_index(index).info()
    if as_json:
        print_json(facts)
        return
    rows = {
        "index": f"{facts['path']} ({facts['bytes'] / 1e6:,.1f} MB, format {facts['format']})",
        "sources": ", ".join(facts["sources"]),
        "include": ", ".join(facts["include"]),
        "exclude": ", ".join(facts["exclude"]),
        "encoding": facts["encoding"],
        "documents": f"{facts['documents']:,}",
        "passages": facts["split"] and f"{facts['passages']:,}, of up to {facts['split']} words",
        "fields": ", ".join(facts["fields"]),
        "terms": f"{facts['terms']:,} ({facts['language']}, {facts['stemmer']} stems)",
        "boosts": ", ".join(
            f"{name.removeprefix('boost ')} (weight {weight:.2f})"
            for name, weight in facts["boosts"].items()
        ),
        "synonyms": facts["synonyms"] and f"{facts['synonyms']:,} rules",
        "method": facts["method"],
        "factors": ", ".join(f"{rank} {kind}" for kind, rank in facts["factors"].items()),
        "encoder": " at ".join(filter(None, (facts["encoder"], facts["encoder_url"]))),
        "reranker": " at ".join(filter(None, (facts["reranker"], facts["reranker_url"]))),
        "unfinished": facts["unfinished_encoding"] and _encoding_line(facts["unfinished_encoding"]),
        "labels": facts["labels"],
        "stored": ", ".join(f"{count:,} {kind}" for kind, count in facts["supervision"].items()),
        "unmatched": facts["unmatched"] and describe_unmatched(facts["unmatched"]),
    }
    lines = [*rows.items(), *(("learning", line) for line in _learning_details(facts["learning"]))]
    for name, value in (*lines, ("drift", facts["drift"] and drift_line(facts))):
        if value:
            print(f"{name:11}{plain(value)}")


def _encoding_line(facts: dict[str, Any]) -> str:
    if facts["passages"] is None:
        return (
            f"`{facts['command']}` has encoded {facts['encoded']:,} passages with "
            f"{facts['encoder']}. If it has stopped, the same `{facts['command']}` resumes it."
        )
    return (
        f"{facts['encoded']:,} of {facts['passages']:,} passages are encoded with "
        f"{facts['encoder']}; until all are, words alone rank. If that has stopped, run `learn`."
    )


def _learning_details(learning: dict[str, Any]) -> Iterator[str]:
    """Each summary, with the figures behind it."""
    for outcome in learning.values():
        yield outcome["summary"]
        # A summary that the first release wrote has its figures in it, and no finding.
        if "finding" in outcome and "measure" in outcome:
            yield f"{outcome['measure']} on {_change(outcome, 'held-out examples')}."
        if "finding" in outcome and (cold := outcome.get("cold")):
            change = _change(cold, "of them whose answers were never judged")
            yield f"On the {change}, against BM25's {cold['bm25']:.3f}."


def _change(figures: dict[str, Any], examples: str) -> str:
    return f"{figures['held_out']:,} {examples}: {figures['before']:.3f} → {figures['after']:.3f}"


def drift_line(facts: dict[str, Any]) -> str:
    advice = "`learn` would pay" if facts["learn_again"] else "no need to `learn` yet"
    return f"Changes since the last fit come to {facts['drift']:.0%} of the documents; {advice}."


def check(index: IndexPath = DEFAULT_INDEX) -> None:
    """Verify every checksum, and name each damaged file."""
    from indexer.store.store import Store
    from retriever import Retriever

    problems = Retriever(Store(index)).check()  # not `open`, which stops at the first of them
    for problem in problems:
        note(f"error: {problem}")
    if problems:
        raise typer.Exit(1)
    print(f"{plain(str(index))} is sound")


def backup(
    destination: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Copy the index as of one commit, also while it is being written."""
    with open_index(index) as opened:
        opened.backup(destination)
    note(f"Backed up {index} to {destination}; use the copy with --index, or put it in its place.")


def export(
    model: Annotated[Path | None, option("FILE", "Save the model, without the documents.")] = None,
    queries: Annotated[
        Path | None, option("FILE", "Write the feedback's queries, as JSONL.")
    ] = None,
    qrels: Annotated[Path | None, option("FILE", "Write the feedback, as TREC qrels.")] = None,
    quepid: Annotated[Path | None, option("FILE", "Write the feedback as Quepid's CSV.")] = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Save the learned model, or the stored feedback."""
    from corpora.supervision.judgments import format_qrels
    from corpora.supervision.ratings import format_quepid
    from indexer.model.supervision import with_query_ids

    if not (model or queries or qrels or quepid):
        raise UsageError(
            "name what to export: --model FILE, --quepid FILE, or --queries FILE --qrels FILE"
        )
    opened = open_index(index)
    if model:
        opened.save_model(model)
    if not (queries or qrels or quepid):
        return
    feedback = opened.feedback()
    texts, grades = with_query_ids(feedback)
    if not texts:
        raise InputError("the index holds no feedback; the page of `serve` collects it")
    lines = (json.dumps({"_id": id, "text": text}) + "\n" for id, text in texts.items())
    for path, content in ((queries, "".join(lines)), (qrels, format_qrels(grades))):
        if path:
            path.write_text(content, "utf-8")
    if quepid:
        quepid.write_text(format_quepid(feedback), "utf-8")


def log(
    export: Annotated[
        Path | None, option("FILE", "Write it as JSONL, in User Behavior Insights' format.")
    ] = None,
    erase: Annotated[bool, flag("--erase", "Erase it, after any export.")] = False,
    k: Annotated[
        int, typer.Option("-k", metavar="N", min=1, help="The most queries in each list.")
    ] = 10,
    as_json: AsJson = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Show what was searched for, what found nothing, and what got no click."""
    from indexer.store import search_log

    store = open_index(index).store
    with store.reading() as commit:
        if export:
            with export.open("w", encoding="utf-8") as file:
                file.writelines(search_log.ubi_lines(commit.tables))
        elif not erase:
            report = search_log.report(commit.tables, k)
            print_json(report.to_json()) if as_json else _print_report(report)
    if erase:
        note(f"Searches erased from the log: {search_log.erase(store):,}.")


def _print_report(report: "Report") -> None:
    if not report.searches:
        note("The log is empty; `serve --log` keeps one.")
        return
    print(f"Searches: {report.searches:,}, of which {report.with_click:,} had a click.")
    lists = {
        "Commonest": [(each.searches, each.query) for each in report.commonest],
        "No hits": [(each.without_hits, each.query) for each in report.no_hits],
        "No click": [(each.without_click, each.query) for each in report.no_click],
    }
    for heading, rows in lists.items():
        if rows:
            print(f"\n{heading}", *(f"{n:7,}  {plain(query)}" for n, query in rows), sep="\n")
