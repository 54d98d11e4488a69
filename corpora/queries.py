"""Files of queries."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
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
            queries[id_], lines[id_] = text, line
    if not queries:
        raise InputError(f"{stream.name} holds no queries")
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
    if table.header and (marked or _is_all_names(table.header) or table.delimiter == "\t"):
        if len(table.header) > 1:
            return _from_records(stream, table.records())
        return _from_lines(stream, after=table.first_line)
    wide = [row for row in table.sample if len(row) > 1]
    with_ids = [row for row in wide if _ID_LIKE.fullmatch(row[0])]
    tabbed = table.delimiter == "\t" and len(wide) > len(table.sample) / 2
    if tabbed or len(with_ids) > len(table.sample) / 2 or (marked and wide == table.sample != []):
        first = table.sample[0]
        if (with_ids and first not in with_ids) or any(first[2:]) or (not tabbed and not with_ids):
            raise stream.error(
                table.first_line,
                f"cannot tell the id and the text among {listing(first)}; "
                "start the file with a header that names the columns 'id' and 'text'",
            )
        return _from_records(stream, table.records(["id", "text"]))
    return _from_lines(stream, after=0)


def _is_all_names(header: list[str]) -> bool:
    return len({plain(cell) for cell in header} & _NAMES) >= min(2, len(header))


def _json_records(stream: Stream) -> Iterable[tuple[int, Any]]:
    records = json_values.read_records(stream, _NAMES)
    first = list(islice(records, 2))
    if len(first) == 1 and isinstance(lone := first[0][1], dict):
        line = first[0][0]
        if len(lone) == 1 and isinstance(texts := next(iter(lone.values())), list):
            return [(line, text) for text in texts]
        if not any(plain(key) in _NAMES for key in lone):  # {"q1": "text", ...}
            return [(line, {"id": id_, "text": text}) for id_, text in lone.items()]
    return chain(first, records)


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
        if number > after and (text := line.strip()) and not text.startswith("# ")
    ]
    if stream.suffix in tables.SUFFIXES:
        lines = [(number, tables.unquoted(text)) for number, text in lines]
    for count, (number, text) in enumerate(lines, 1):
        yield number, str(count), text
