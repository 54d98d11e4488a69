"""Judgments, queries and runs, from files or mappings, and the ways in which they can mislead.

The checks raise an error where no figure would mean anything, and otherwise yield warnings.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from heapq import nlargest
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from corpora.errors import InputError, UsageError
from corpora.ids import escape, match_ids, match_query_ids
from corpora.records import File, Qrels, Queries, Run
from corpora.supervision.judgments import read_judged_queries
from corpora.supervision.queries import read_queries
from corpora.supervision.runs import read_run
from indexer.model.supervision import query_key
from retriever.api import Retriever

Runs = File | Sequence[File] | Mapping[str, File | Run]
MOST_SEARCHED = 5000  # taught queries; a click log may hold millions
ADVICE = "Score other queries, or use --queries with --folds 5"


def load_queries(source: File | Queries) -> Queries:
    if not isinstance(source, Mapping):
        return read_queries(Path(source))
    for query, text in source.items():
        if not isinstance(text, str):
            raise InputError(f"the text of query {query} is {text!r}, not a string")
    return {str(query): text for query, text in source.items()}


def load_qrels(
    source: File | Qrels, queries: Mapping[str, object] | None
) -> tuple[Queries | None, Qrels]:
    """The queries' texts if the judgments hold them, and the judgments.

    The judgments take their query ids from `queries`, which may be a run.
    """
    texts = None
    if isinstance(source, Mapping):
        qrels = match_query_ids(_table(source, "qrels", Integral, "a whole number"), queries or ())
    else:
        texts, qrels = read_judged_queries(Path(source), queries)
    if not any(grade > 0 for grades in qrels.values() for grade in grades.values()):
        raise InputError("the judgments call no document relevant: no grade is above 0")
    return texts, type(qrels)({query: grades for query, grades in qrels.items() if grades})


def load_runs(sources: Runs, taken: Collection[str]) -> dict[str, Run]:
    """Runs by name. A file is named by the shortest of its stem, name and path that is its own."""
    if not isinstance(sources, Mapping):
        files = [sources] if isinstance(sources, str | PathLike) else sources
        paths = [Path(file) for file in files]
        sources = {_name(path, paths, taken): path for path in paths}
    if clashes := set(sources) & set(taken):
        raise UsageError(f"the run {min(clashes)} has the name of one of the index's systems")
    return {
        name: _table(run, f"the run {name}", Real, "a number")
        if isinstance(run, Mapping)
        else read_run(Path(run))
        for name, run in sources.items()
    }


def respell(run: Run, qrels: Qrels) -> Run:
    """Follow the judgments' spelling, where `a%20b` may stand for `a b`, and `051` for `51`."""
    judged = (document for grades in qrels.values() for document in grades)
    return match_ids(match_query_ids(run, qrels), judged)


def _name(path: Path, paths: list[Path], taken: Collection[str]) -> str:
    others = [other for other in paths if other != path]
    used = {*taken, *(other.stem for other in others)}
    if path.stem not in used:
        return path.stem
    used |= {other.name for other in others}
    return next(name for name in (path.name, str(path), f"./{path}") if name not in used)


def _table(source: Mapping[Any, Any], what: str, kind: type, wanted: str) -> dict[str, Any]:
    """Check query -> document -> number, and make the ids text, as they are in a file."""
    for query, row in source.items():
        if not isinstance(row, Mapping):
            raise InputError(f"{what}: query {query} must map each document's id to {wanted}")
        for document, value in row.items():
            if not isinstance(value, kind) or math.isnan(row[document]):
                raise InputError(
                    f"{what}: query {query} gives {document} {value!r}, which is not {wanted}"
                )
    return {str(q): {str(d): value for d, value in row.items()} for q, row in source.items()}


def check_judgments(qrels: Qrels) -> Iterator[str]:
    if empty := [query for query, grades in qrels.items() if max(grades.values()) <= 0]:
        yield f"every system scores 0 where no document is relevant: {_some(empty, qrels)}"


def check_queries(queries: Queries, qrels: Qrels) -> Iterator[str]:
    yield from _check_ids("the query file", queries, qrels)


def check_run(name: str, run: Run, qrels: Qrels) -> Iterator[str]:
    yield from _check_ids(name, {query for query, found in run.items() if found}, qrels)
    if not any(d in grades for query, grades in qrels.items() for d in run.get(query, ())):
        yield f"no result in {name} was judged; check that it has the judgments' document ids"


def check_identical_ids(runs: Mapping[str, Run], qrels: Qrels) -> Iterator[str]:
    """Notice queries that are also documents, and so take the first place themselves."""
    found = [
        query
        for query, grades in qrels.items()
        if grades.get(query, 0) <= 0 and any(_is_first(query, run) for run in runs.values())
    ]
    # Where queries and documents are both numbered, a few such results are coincidence.
    if not all(map(str.isdecimal, found)) or len(found) > len(qrels) / 10:
        yield (
            "some queries seem to be documents too, and find themselves first; to leave those "
            f"results out, as BEIR does, add --ignore-identical-ids: {_some(found, qrels)}"
        )


def without_identical_ids(run: Run) -> Run:
    return {q: {d: score for d, score in found.items() if d != q} for q, found in run.items()}


def _is_first(query: str, run: Run) -> bool:
    results = run.get(query, {})
    return query in results and results[query] == max(results.values())


def _check_ids(name: str, ids: Collection[str], qrels: Qrels) -> Iterator[str]:
    missing = [query for query in qrels if query not in ids]
    if len(missing) == len(qrels):
        theirs = f"such as {min(ids)}" if ids else "it has none"
        raise InputError(
            f"no query of {name} ({theirs}) is in the judgments (such as {missing[0]}); "
            "check that the files belong together"
        )
    if missing:
        yield f"{name} lacks judged queries, which score 0: {_some(missing, qrels)}"
        if unjudged := sum(query not in qrels for query in ids):
            yield (
                f"{name} also has {unjudged:,} unjudged: if the two files number their queries "
                "differently, the figures are wrong"
            )


def check_documents(ids: Collection[str], qrels: Qrels) -> Iterator[str]:
    relevant = {
        d: None
        for grades in match_ids(qrels, ids).values()
        for d, grade in grades.items()
        if grade > 0
    }
    absent = [document for document in relevant if document not in ids]
    if len(absent) == len(relevant):
        raise InputError(
            f"no relevant document (such as {absent[0]}) is in the index; "
            "check that the judgments are for this collection, and use its ids"
        )
    if absent:
        yield f"the index lacks relevant documents, counted as missed: {_some(absent, relevant)}"


def _some(ids: Sequence[str], among: Collection[str]) -> str:
    listed = ", ".join(ids[:5]) + (", …" if len(ids) > 5 else "")
    return f"{len(ids):,} of {len(among):,} ({listed})"


def check_leaked_queries(name: str, retriever: Retriever, queries: Queries) -> Iterator[str]:
    taught = set(retriever.model.taught)
    if count := sum(query_key(text) in taught for text in queries.values()):
        yield (
            f"the figures for {name} are inflated: the index learned from {count:,} of these "
            f"{len(queries):,} queries. {ADVICE}"
        )


def check_leaked_runs(runs: Mapping[str, Run], retriever: Retriever, qrels: Qrels) -> Iterator[str]:
    """A run holds no query's text, but the index's own answer to a taught query gives it away."""
    if not runs or not (taught := sorted(retriever.model.taught)[:MOST_SEARCHED]):
        return
    answers = retriever.run({text: text for text in taught}).values()
    known = {_fingerprint(results) for results in answers if results}
    for name, run in runs.items():
        if count := sum(_fingerprint(run.get(query, {})) in known for query in qrels):
            yield (
                f"the figures for {name} are inflated: it came from this index, which learned "
                f"from at least {count:,} of its {len(qrels):,} judged queries. {ADVICE}"
            )


def _fingerprint(results: Mapping[str, float]) -> tuple[tuple[float, str], ...]:
    best = nlargest(3, ((score, document) for document, score in results.items()))
    return tuple((round(score, 5), escape(document)) for score, document in best)
