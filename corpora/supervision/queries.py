"""Files of queries."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from corpora.columns import Columns, Names, as_id, listing, plain, spellings
from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.formats import json_values, smart, tables, trec
from corpora.notes import log
from corpora.streams import Stream, open_stream, quote

_ID: Names = (("_id",), ("query_id", "qid", "topic_id", "question_id"), ("number", "num", "no"))
_TEXT: Names = (("text",), ("query", "query_text", "q"), ("question",), ("title",))
_NAMES = spellings(_ID, _TEXT)
_ID_LIKE = re.compile(r"\S*\d\S*")

_NUMBERED = re.compile(r"([qQ]?\d+)(?:([:.)])(?!\d)\s*|\s+)(\S.*)")

_Query = tuple[int, str, str]  # line, id, text


def read_queries(path: str | Path) -> dict[str, str]:
    """Query id -> text, in the file's order. Queries without ids are numbered from 1."""
    queries: dict[str, str] = {}
    lines: dict[str, int] = {}
    with open_stream(path) as stream:
        for line, id_, text in _queries(stream):
            if id_ in queries:
                problem = f"the query id {quote(id_)} is already used on line {lines[id_]}"
                raise stream.error(line, problem)
            queries[id_], lines[id_] = " ".join(text.split()), line
    if not queries:
        raise InputError(f"{stream.name} holds no queries")
    if empty := [id_ for id_, text in queries.items() if not text]:
        log.warning("empty queries: %d, the first at %s", len(empty), stream.place(lines[empty[0]]))
    return queries


def _queries(stream: Stream) -> Iterable[_Query]:
    if json_values.is_json(stream):
        return _from_records(stream, _json_records(stream))
    if smart.is_smart(stream.head):
        return (
            (line, query.id, f"{query.title} {query.text}".strip())
            for line, query in smart.read_smart(stream)
        )
    if trec.is_topics(stream.head):
        return trec.read_topics(stream)
    table = tables.find_table(stream, _NAMES)
    marked = stream.suffix in tables.SUFFIXES
    if header := table.header:
        known = tables.count_known(header, _NAMES)
        if len(header) == 1 and plain(header[0]) in spellings(_TEXT):
            return _from_lines(stream, after=table.first_line)
        # In `17<tab>title`, the usual name is the query.
        if known > 1 or ((marked or table.delimiter == "\t") and not _ID_LIKE.fullmatch(header[0])):
            return _from_records(stream, table.records())
    return _without_header(stream)


def _without_header(stream: Stream) -> Iterable[_Query]:
    table = tables.find_table(stream)
    rows = table.sample
    wide = [row for row in rows if any(row[1:])]
    with_ids = [row for row in wide if _ID_LIKE.fullmatch(row[0])]
    marked = stream.suffix in tables.SUFFIXES
    tabbed = table.delimiter == "\t" and len(wide) > len(rows) / 2
    if not (tabbed or len(with_ids) > len(rows) / 2 or (marked and wide and wide == rows)):
        return _from_lines(stream, after=0)
    first = rows[0]
    if with_ids:
        clear = first in with_ids or (" " not in first[0] and " " in "".join(first[1:]))
    else:
        clear = tabbed and not any(" " in row[0] for row in rows) and any(" " in r[1] for r in wide)
    if not clear or any(first[2:]) or first not in wide:
        raise stream.error(
            table.first_line,
            f"cannot tell the id and the text among {listing(first)}; "
            "start the file with a header that names the columns 'id' and 'text'",
        )
    return _from_records(stream, table.records(["id", "text"]))


def _json_records(stream: Stream) -> Iterable[tuple[int, Any]]:
    sole, records = json_values.sole_object(json_values.read_records(stream, _NAMES))
    if sole is None:
        return records
    if len(sole) == 1 and isinstance(texts := next(iter(sole.values())), list):
        return [(1, text) for text in texts]  # {"queries": ["text", ...]}
    if not tables.count_known(sole, _NAMES):
        return [(1, {"id": id_, "text": text}) for id_, text in sole.items()]  # {"q1": "text"}
    return records


def _from_records(stream: Stream, records: Iterable[tuple[int, Any]]) -> Iterator[_Query]:
    columns = Columns({"query text": _TEXT, "query id": _ID}, optional=["query id"])
    for count, (line, record) in enumerate(records, 1):
        place = stream.place(line)
        if isinstance(record, str):
            record = {"text": record}
        text_key, id_key = columns.keys(record, place)
        text = record[text_key]
        if isinstance(text, dict | list):
            raise InputError(f"{place}: the query must be text, not {quote(text)}")
        if id_key is None and count == 1 and len(record) > 1:
            log.warning(
                "%s has no id among %s, so its queries are numbered from 1; "
                "to use a field as the id, name it 'id'",
                *(stream.name, listing(record)),
            )
        id_ = str(count) if id_key is None else as_id(record[id_key], place, "query id")
        yield line, id_, "" if text is None else encodable(str(text))


def _from_lines(stream: Stream, after: int) -> Iterator[_Query]:
    lines = [
        (number, text)
        for number, line in enumerate(stream.lines(), 1)
        if number > after and (text := line.strip()) and not tables.is_remark([text])
    ]
    if stream.suffix in tables.SUFFIXES:
        lines = [(number, tables.unquoted(text)) for number, text in lines]
    numbered = [match for _, text in lines if (match := _NUMBERED.fullmatch(text))]
    # `2020 tax form` is a query, so a bare number is an id only if the file counts from the start.
    if 1 < len(numbered) == len(lines) and (
        numbered[0][2] or numbered[0][1][0] in "qQ" or numbered[0][1] == "1"
    ):
        log.warning("%s: the number that starts each line was read as its query's id", stream.name)
        for (number, _), match in zip(lines, numbered, strict=True):
            yield number, match[1], match[3]
    else:
        for count, (number, text) in enumerate(lines, 1):
            yield number, str(count), text
