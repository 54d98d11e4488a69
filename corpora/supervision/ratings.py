"""Ratings from Quepid and the Search Relevance Workbench, which name each query by its text."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from corpora.columns import as_number, as_query, listing, plain, spellings
from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.formats import json_values
from corpora.notes import log
from corpora.records import Qrels
from corpora.streams import Stream, quote

_WORKBENCH_KEY = "judgmentRatings"
# The Workbench writes `query#reference answer`. A # may also be the query's own: c# api, #1, c#.net
_REFERENCE = re.compile(r"(?<=\S)#(?![ #]|\Z|(?<=\b[CcFf]#)[\d.,/]).*", re.DOTALL)
_NOT_JUDGES = spellings([["rank", "position", "doc_position", "pos", "id", "count", "clicks"]])
_ID_AND_RATING = itemgetter("doc_id", "rating")
_TOP_GRADE = 3  # what a rating of 1 becomes when the ratings are fractions of 1


class Judgment(NamedTuple):
    """A judgment as a file has it, before its values are checked."""

    line: int
    query: Any
    document: Any
    grade: Any
    text: str = ""  # the query's, if the file has it


class _Rated(NamedTuple):
    line: int
    text: str
    document: Any
    ratings: list[float]  # one for each judge who gave one
    by_clicks: bool = False  # then any rating above 0 says that people chose the document


def format_quepid(judgments: Qrels) -> str:
    """Quepid's CSV of `judgments`, which maps query text -> document id -> grade."""
    text = io.StringIO()
    bare = csv.writer(text, lineterminator="\n")
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    bare.writerow(["query", "docid", "rating"])
    for query, grades in judgments.items():
        for document, grade in grades.items():
            cells = [_inert(" ".join(query.split())), _inert(document)]
            # Some spreadsheets would start a new cell, and so a formula, at one of these marks.
            split = any(mark in cell for cell in cells for mark in ";\t\r")
            (quoted if split else bare).writerow([*cells, grade])
    return text.getvalue()


def _inert(cell: str) -> str:
    """A leading space keeps a spreadsheet from running a cell. Quepid writes the same."""
    return " " * cell.lstrip().startswith(("=", "+", "-", "@")) + encodable(cell.lstrip())


def no_grade(stream: Stream, line: int, record: Mapping[str, Any]) -> InputError:
    return stream.error(line, f"no grade among the fields {listing(record)}; name it 'grade'")


def from_quepid(
    stream: Stream,
    records: list[tuple[int, Any]],
    query: str,
    document: str,
    rating: str | None,
    words: Mapping[str, int],
) -> Iterator[Judgment]:
    """The next three arguments name columns. A book has no `rating`, but one for each judge."""
    judges = [rating] if rating else _judges(stream, records, query, document)
    rated = []
    for line, record in records:
        if not isinstance(record, dict) or not {query, document, *judges} <= record.keys():
            wanted = listing([query, document, *judges])
            raise stream.error(line, f"expected the fields {wanted}, not {quote(record)}")
        given = [record[judge] for judge in judges if record[judge] not in ("", None)]
        numbers = [_rating(words.get(plain(v), v), stream.place(line)) for v in given]
        text = as_query(record[query], stream.place(line))
        rated.append(_Rated(line, text, record[document], numbers))
    return _graded(stream, rated)


def _judges(stream: Stream, records: list[tuple[int, Any]], query: str, document: str) -> list[str]:
    line, first = records[0]
    judges = []
    if list(first)[:2] == [query, document] and not json_values.is_json(stream):
        for column in list(first)[2:]:
            filled = [row[column] for _, row in records if row[column]]
            numeric = sum(as_number(cell) is not None for cell in filled)
            if numeric > len(filled) / 2 and plain(column) not in _NOT_JUDGES:
                judges.append(column)
    if not judges:
        raise no_grade(stream, line, first)
    log.warning(
        "%s has no column named 'rating', so each grade is the mean of %s, read as judges",
        *(stream.name, listing(judges)),
    )
    return judges


def is_export(stream: Stream) -> bool:
    """Whether this is JSON from the Workbench or from Quepid."""
    keys = set(re.findall(r'"(\$?\w+)"\s*:', stream.head))
    return bool(keys & {_WORKBENCH_KEY, "query_doc_pairs", "$query"}) or (
        "ratings" in keys and bool(keys & {"query", "query_text"})
    )


def from_export(stream: Stream) -> Iterator[Judgment]:
    rated: dict[tuple[str, str], _Rated] = {}
    for line, value in json_values.read_values(stream):
        place = stream.place(line)
        try:
            for query, document, given, by_clicks in _exported(value):
                text = as_query(query, place)
                row = _Rated(line, text, document, [], by_clicks)
                rated.setdefault((text, str(document)), row).ratings.extend(
                    _rating(v, f"{place}, query {quote(text)}")
                    for v in given
                    if v not in ("", None)
                )
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"{place}: each query needs its text, and 'ratings' that each have a 'docId' and "
                "a 'rating'; from Quepid, export the basic CSV of the ratings"
            ) from None
    rows = list(rated.values())
    # In the Workbench, a model rates up to 1 and people in whole numbers. Clicks give any ratio.
    if '"docId"' in stream.head and any(r > 1 for row in rows for r in row.ratings):
        rows = [row._replace(by_clicks=True) for row in rows]
    return _graded(stream, rows)


def _exported(value: Any) -> Iterator[tuple[Any, Any, list[Any], bool]]:
    """Each query and document, with its ratings and whether clicks gave them."""
    match value:
        case {"hits": {"hits": inner}} | {"queries": inner} | {"query_doc_pairs": inner}:
            for each in inner:
                yield from _exported(each)
        case {"_source": inner}:
            yield from _exported(inner)
        case {"judgmentRatings": entries}:
            by_clicks = value.get("type") == "UBI_JUDGMENT"
            for entry in entries:
                query = entry["query"] if by_clicks else _REFERENCE.sub("", entry["query"])
                for row in entry["ratings"]:
                    yield query, row["docId"], [row["rating"]], by_clicks
        case {"query": _, "ratings": [{"docId": _}, *_]}:
            yield from _exported({_WORKBENCH_KEY: [value]})
        case {"query_text": query, "doc_id": document}:  # of a book
            yield query, document, [j.get("rating") for j in value.get("judgements", ())], False
        case {"placeholders": {"$query": query}}:  # for the Rated Ranking Evaluator
            for rating, documents in value.get("relevant_documents", {}).items():
                yield from ((query, document, [rating], False) for document in documents)
        case _:  # of a case
            query, rows = value.get("query_text") or value["query"], value.get("ratings") or []
            pairs = rows.items() if isinstance(rows, dict) else map(_ID_AND_RATING, rows)
            yield from ((query, document, [rating], False) for document, rating in pairs)


def _rating(value: object, place: str) -> float:
    if (number := as_number(value)) is None:
        raise InputError(f"{place}: the rating must be a number, not {quote(value)}")
    return number


def _graded(stream: Stream, rows: list[_Rated]) -> Iterator[Judgment]:
    """Whole grades for the rows that have a rating."""
    rated = [row for row in rows if row.ratings]
    if len(rated) < len(rows):
        first = next(row.line for row in rows if not row.ratings)
        log.warning(
            "rows with no rating were left out: %d, the first at %s",
            *(len(rows) - len(rated), stream.place(first)),
        )
    ratings = {rating for row in rated for rating in row.ratings}
    scale = 1
    if not all(rating.is_integer() for rating in ratings):
        scale = _TOP_GRADE if max(ratings) <= 1 else 1
        change = f"scaled from 0 to 1 to grades 0 to {scale}" if scale > 1 else "rounded"
        log.warning("%s has ratings that are not whole numbers; they were %s", stream.name, change)
    for line, text, document, given, by_clicks in rated:
        least = 1 if by_clicks and fmean(given) > 0 else -math.inf
        grade = max(least, math.floor(scale * fmean(given) + 0.5))
        yield Judgment(line, text, document, grade, text)
