"""Relevance judgments (qrels)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from corpora.columns import Columns, Names, as_id, as_number, as_query, listing, plain, spellings
from corpora.errors import InputError
from corpora.formats import json_values, tables
from corpora.formats.smart import unpadded
from corpora.ids import escape, match_query_ids, unescape
from corpora.records import Qrels
from corpora.streams import Stream, open_stream, quote
from corpora.supervision import cranfield, ratings
from corpora.supervision.ratings import Judgment

MODEL_LABELLED = "model_labelled_by"  # the field in which `judge` names its model

_QUERY: Names = (
    ("query_id", "qid", "topic_id", "question_id"),
    ("query", "topic", "q"),
    ("query_text", "user_query", "search_term"),
)
_TEXT_NAMES = spellings([["query", "query_text", "user_query", "search_term"]])
_DOCUMENT: Names = (
    ("doc_id", "corpus_id", "document_id", "docno", "did", "pid", "passage_id"),
    ("doc", "document"),
    ("id",),
)
_GRADE: Names = (
    ("grade", "relevance", "rel", "relevance_score", "relevance_grade"),
    ("score", "rating", "judgment", "judgement"),
    ("label", "relevant", "is_relevant"),
)
_NAMES = spellings(_QUERY, _DOCUMENT, _GRADE)
_UNGRADED = spellings([["iteration", "iter", "q0", "id", "text", "query", "title"]])
_WORDS = {
    "true": 1,
    "yes": 1,
    "relevant": 1,
    "false": 0,
    "no": 0,
    "notrelevant": 0,
    "irrelevant": 0,
}

_ID_LIKE = re.compile(r"[^\W\d]*[-_.#]?\d+|[\da-fA-F-]{12,}")


class ModelLabelled(dict[str, dict[str, int]]):
    """Judgments that `judge` wrote."""


def read_qrels(
    path: str | Path, queries: Mapping[str, object] | None = None
) -> dict[str, dict[str, int]]:
    """Query id -> document id -> grade.

    `queries` maps ids to texts, or is a run. With it, the judgments are given the queries' own
    ids, also where they name the queries by text or number them by position.
    """
    return read_judged_queries(path, queries)[1]


def read_judged_queries(
    path: str | Path, queries: Mapping[str, object] | None = None, *, need_texts: bool = False
) -> tuple[dict[str, str] | None, dict[str, dict[str, int]]]:
    """The queries' texts by id, if the file holds them, and its judgments as in `read_qrels`.

    Where a file has texts and no ids, as Quepid's does, each text is its own id. With
    `need_texts`, a file whose form cannot hold texts is not read any further.
    """
    qrels: dict[str, dict[str, int]] = {}
    texts: dict[str, str] = {}
    with open_stream(path) as stream:
        by_model = json_values.is_json(stream) and f'"{MODEL_LABELLED}"' in stream.head
        judgments, bare = _judgments(stream)
        if bare and need_texts:
            return None, {}
        for line, query, document, value, text in judgments:
            place = stream.place(line)
            id_ = as_id(query, place, "query id")
            row = qrels.setdefault(id_, {})
            document, grade = as_id(document, place, "document id"), _grade(value, place)
            if row.setdefault(document, grade) != grade:
                raise InputError(
                    f"{place}: document {quote(document)} is graded {grade} for query "
                    f"{quote(query)}, but {row[document]} further up; keep one"
                )
            if text:
                texts.setdefault(id_, text)
    if not qrels:
        raise InputError(f"{stream.name} holds no judgments")
    coded = bare and cranfield.has_cleverdon_codes(qrels)
    if coded:
        qrels = cranfield.codes_to_grades(qrels, stream.name)
    if queries:
        qrels = cranfield.match_positions(qrels, queries, stream.name, coded=coded)
        qrels = _match_texts(match_query_ids(qrels, queries), queries)
    # A column named `query` may hold ids as well as texts.
    only_ids = all(text == id_ and _ID_LIKE.fullmatch(id_) for id_, text in texts.items())
    return None if only_ids else texts, ModelLabelled(qrels) if by_model else qrels


def _match_texts(
    qrels: dict[str, dict[str, int]], queries: Mapping[str, object]
) -> dict[str, dict[str, int]]:
    """Give judgments that name a query by its text the id of that query."""
    ids = {text.casefold(): id_ for id_, text in queries.items() if isinstance(text, str)}
    matched: dict[str, dict[str, int]] = {}
    for query, row in qrels.items():
        id_ = query if query in queries else ids.get(query.casefold(), query)
        matched.setdefault(id_, {}).update(row)
    return matched


def format_qrels(qrels: Qrels) -> str:
    """The text of a TREC qrels file."""
    return "".join(
        f"{escape(query)} 0 {escape(document)} {grade}\n"
        for query, row in qrels.items()
        for document, grade in row.items()
    )


def _grade(value: object, place: str) -> int:
    number = as_number(value)
    if number is not None and number.is_integer() and abs(number) < 2**31:
        return int(number)
    if isinstance(value, str) and plain(value) in _WORDS:
        return _WORDS[plain(value)]
    raise InputError(f"{place}: the grade must be a whole number, not {quote(value)}")


def _judgments(stream: Stream) -> tuple[Iterable[Judgment], bool]:
    """The judgments, and whether they come as bare columns, with no names."""
    if json_values.is_json(stream):
        if ratings.is_export(stream):
            return ratings.from_export(stream), False
        return _from_records(stream, _json_records(stream)), False
    table = tables.find_table(stream, _NAMES)
    if table.header and (own := _quepid_columns(table.header)):
        rows = islice(table.rows(), 1, None)
        records = (
            (line, {name: "".join(cells[at : at + 1]) for name, at in own.items()})
            for line, cells in rows
        )
        return _from_records(stream, records), False
    if table.header and tables.count_known(table.header, _NAMES) > 1:
        return _from_records(stream, table.records()), False
    return _from_columns(stream, tables.bare_rows(stream)), True


def _quepid_columns(header: list[str]) -> dict[str, int]:
    """Where Quepid's own columns are, if it adds the displayed fields, which may have any name."""
    names = list(map(plain, header))
    query = "querytext" if "querytext" in names else "query"
    if len(names) < 4 or not {query, "docid", "rating"} <= set(names):
        return {}
    own = {name: names.index(name) for name in (query, "docid", "rating")}
    rivals = spellings(_QUERY[:1], _GRADE[:1] if query == "query" else ())
    return {} if rivals & set(names[: own["rating"]]) else own


def _json_records(stream: Stream) -> Iterable[tuple[int, Any]]:
    sole, records = json_values.sole_object(json_values.read_records(stream, _NAMES))
    if sole is None or not all(isinstance(row, dict | list) for row in sole.values()):
        return records
    # {"q1": {"d1": 2}}, as pytrec_eval takes them, or {"q1": ["d1"]}
    return [
        (1, {"qid": query, "did": id_, "rel": row[id_] if isinstance(row, dict) else 1})
        for query, row in sole.items()
        for id_ in row
    ]


def _from_records(stream: Stream, records: Iterable[tuple[int, Any]]) -> Iterator[Judgment]:
    columns = Columns(
        {"query id": _QUERY, "document id": _DOCUMENT, "grade": _GRADE}, optional=["grade"]
    )
    rest = iter(records)
    if (first := next(rest, None)) is None:
        return
    records = chain([first], rest)
    query, document, grade = columns.keys(first[1], stream.place(first[0]))
    text = next((key for key in first[1] if plain(key) in _TEXT_NAMES), None)
    if text and text == query and document and (grade or _has_unknown_field(first[1])):
        yield from ratings.from_quepid(stream, list(records), text, document, grade, _WORDS)
        return
    graded = False
    for line, record in records:
        query, document, grade = columns.keys(record, stream.place(line))
        graded = graded or grade is not None
        # A plain list of relevant pairs has no grade; but one under another name must not be lost.
        if grade is None and (graded or _has_unknown_field(record)):
            raise ratings.no_grade(stream, line, record)
        value = 1 if grade is None else record[grade]
        words = as_query(record.get(text), stream.place(line))
        yield Judgment(line, record[query], record[document], value, words)


def _has_unknown_field(record: Mapping[str, Any]) -> bool:
    return bool({*map(plain, record)} - _NAMES - _UNGRADED)


_ITERATION = re.compile(r"[Qq]?-?[\d.]+")
_LAYOUTS = {2: "query document", 3: "query document grade", 4: "query 0 document grade"}


def _from_columns(stream: Stream, rows: Iterator[tables.Row]) -> Iterator[Judgment]:
    top = list(islice(rows, 1000))
    if not top:
        return
    sample = [cells for _, cells in top]
    # A header may be parted by spaces, or have one usual name; but it holds no number.
    if tables.count_known(sample[0], _NAMES) and all(as_number(c) is None for c in sample[0]):
        records = _named(stream, sample[0], chain(top[1:], rows))
        yield from _from_records(stream, records)
        return
    width = Counter(map(len, sample)).most_common(1)[0][0]
    seconds = {cells[1] for cells in sample if len(cells) == width > 1}
    # `query 0 document` would otherwise pass for grades that are all given to document 0.
    if width == 3 and len(top) > 1 and seconds <= {"0", "Q0"}:
        width = 4
    # SMART's own form, as in CISI.REL, is `query document 0 0.0`: every row is relevant.
    smart = len(seconds) > 1 and width == 4 and all(_zeros(c) for c in sample if len(c) == 4)
    for line, cells in chain(top, rows):
        sound = len(cells) == width and width in _LAYOUTS
        if sound and width == 4:
            sound = _zeros(cells) if smart else _ITERATION.fullmatch(cells[1]) is not None
        if not sound:
            layout = "query document 0 0" if smart else _LAYOUTS.get(width, _LAYOUTS[4])
            problem = f"expected '{layout}', with %20 for a space in an id"
            raise stream.error(line, f"{problem}, not {quote(' '.join(cells))}")
        if smart:
            yield Judgment(line, unpadded(cells[0]), unpadded(cells[1]), 1)
        elif width == 2:
            yield Judgment(line, unescape(cells[0]), unescape(cells[1]), 1)
        else:
            yield Judgment(line, unescape(cells[0]), unescape(cells[-2]), cells[-1])


def _zeros(cells: list[str]) -> bool:
    return as_number(cells[2]) == 0 == as_number(cells[3])


def _named(
    stream: Stream, header: list[str], rows: Iterable[tables.Row]
) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in rows:
        if len(cells) != len(header):
            raise stream.error(line, f"expected {listing(header)}, not {quote(' '.join(cells))}")
        yield line, dict(zip(header, map(unescape, cells), strict=True))
