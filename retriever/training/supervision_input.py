"""Supervision as a caller gives it: files, or the values themselves."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from corpora.errors import InputError, UsageError
from corpora.ids import match_query_ids
from corpora.records import File, Impression, Pair, Qrels, Queries
from corpora.supervision.clicks import read_clicks
from corpora.supervision.judgments import ModelLabelled, read_judged_queries, read_qrels
from corpora.supervision.pairs import read_pairs
from corpora.supervision.queries import read_queries
from corpora.supervision.written import read_written
from indexer.model.supervision import Supervision, by_query_text


def read_supervision(
    queries: Queries | File | None = None,
    qrels: Qrels | File | None = None,
    pairs: Iterable[tuple[str, str, bool]] | File | None = None,
    clicks: Iterable[Any] | File | None = None,
    written: Iterable[Any] | File | None = None,
) -> Supervision:
    if queries is None and isinstance(qrels, File):
        queries, qrels = read_judged_queries(Path(qrels), need_texts=True)
    if (queries is None) != (qrels is None):
        raise UsageError("--queries and --qrels go together: the texts, and their judgments")
    if isinstance(queries, File):
        queries = read_queries(Path(queries))
    if isinstance(qrels, File):
        qrels = read_qrels(Path(qrels), queries)
    if isinstance(pairs, File):
        pairs = read_pairs(Path(pairs))
    if isinstance(clicks, File):
        clicks = [clicks]
    if isinstance(clicks, list | tuple) and clicks and all(isinstance(c, File) for c in clicks):
        clicks = read_clicks(*clicks)
    try:
        texts = {str(query): text + "" for query, text in (queries or {}).items()}
        grades = {
            str(q): {str(d): _grade(g) for d, g in row.items()} for q, row in (qrels or {}).items()
        }
        grades = match_query_ids(grades, texts)
        linked = [
            Pair(str(a), str(b), bool(alike > 0))
            for a, b, alike in (() if pairs is None else pairs)
        ]
        shown = [_impression(click) for click in (() if clicks is None else clicks)]
    except (TypeError, ValueError, OverflowError, AttributeError, KeyError) as error:
        raise InputError(
            "give queries as {id: text}, qrels as {query id: {document id: grade}}, pairs as "
            f"(id, id, similar) and clicks as (query, shown ids, clicked ids): {error}"
        ) from error
    judgments = by_query_text(grades, texts) if qrels is not None else {}
    unplaced = () if written is None else read_written(written)
    people, model = ({}, judgments) if isinstance(qrels, ModelLabelled) else (judgments, {})
    return Supervision(people, linked, shown, model_labelled=model, unplaced=unplaced)


def _impression(click: Any) -> Impression:
    query, *lists = [click[f] for f in Impression._fields] if isinstance(click, Mapping) else click
    if any(isinstance(ids, str) for ids in lists):
        raise TypeError("the ids shown and clicked are lists")
    return Impression(query + "", *(tuple(map(str, ids)) for ids in lists))


def _grade(value: Any) -> int:
    if int(value) != float(value):
        raise ValueError(f"a grade is a whole number, not {value!r}")
    return int(value)
