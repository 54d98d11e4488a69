"""Relevance judgments (qrels). The other kinds of supervision are offered from here too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from corpora import cranfield
from corpora.clicks import read_clicks
from corpora.columns import Columns, Names, as_id, as_number, listing, plain, spellings
from corpora.errors import InputError
from corpora.formats import json_values, tables
from corpora.formats.smart import unpadded
from corpora.ids import escape, respellings, unescape
from corpora.pairs import read_pairs
from corpora.records import Qrels
from corpora.streams import Stream, open_stream, quote

__all__ = ["format_qrels", "read_clicks", "read_pairs", "read_qrels"]

_QUERY: Names = (("query_id", "qid", "topic_id", "question_id"), ("query", "topic", "q"))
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

_Judgment = tuple[int, Any, Any, Any]  # line, query, document, grade


def read_qrels(
    path: str | Path, queries: Mapping[str, object] | None = None
) -> dict[str, dict[str, int]]:
    """Query id -> document id -> grade.

    Of `queries` only the keys and their order are used, so a run serves as well. With them,
    judgments that number the queries by position are given the queries' own ids.
    """
    qrels: dict[str, dict[str, int]] = {}
    with open_stream(path) as stream:
        judgments, bare = _judgments(stream)
        for line, query, document, value in judgments:
            place = stream.place(line)
            row = qrels.setdefault(as_id(query, place, "query id"), {})
            document, grade = as_id(document, place, "document id"), _grade(value, place)
            if row.setdefault(document, grade) != grade:
                raise InputError(
                    f"{place}: document {quote(document)} is graded {grade} for query "
                    f"{quote(query)}, but {row[document]} further up; keep one"
                )
    if not qrels:
        raise InputError(f"{stream.name} holds no judgments")
    coded = bare and cranfield.has_cleverdon_codes(qrels)
    if coded:
        qrels = cranfield.codes_to_grades(qrels, stream.name)
    if queries is None:
        return qrels
    spelled = respellings(qrels, queries)
    qrels = {spelled.get(query, query): row for query, row in qrels.items()}
    return cranfield.match_positions(qrels, queries, stream.name, coded=coded)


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


def _judgments(stream: Stream) -> tuple[Iterable[_Judgment], bool]:
    """The judgments, and whether they come as bare columns, with no names."""
    if json_values.is_json(stream):
        return _from_records(stream, _json_records(stream)), False
    table = tables.find_table(stream, _NAMES)
    if table.header and len({plain(cell) for cell in table.header} & _NAMES) > 1:
        return _from_records(stream, table.records()), False
    return _from_columns(stream, tables.bare_rows(table)), True


def _json_records(stream: Stream) -> Iterable[tuple[int, Any]]:
    records = json_values.read_records(stream, _NAMES)
    first = list(islice(records, 2))
    if len(first) == 1 and isinstance(lone := first[0][1], dict):
        if all(isinstance(row, dict | list) for row in lone.values()) and not (
            {plain(key) for key in lone} & _NAMES
        ):  # {"q1": {"d1": 2}} or {"q1": ["d1"]}
            return [
                (first[0][0], {"qid": query, "did": id_, "rel": row[id_] if graded else 1})
                for query, row in lone.items()
                for graded in [isinstance(row, dict)]
                for id_ in row
            ]
    return chain(first, records)


def _from_records(stream: Stream, records: Iterable[tuple[int, Any]]) -> Iterator[_Judgment]:
    columns = Columns(
        {"query id": _QUERY, "document id": _DOCUMENT, "grade": _GRADE}, optional=["grade"]
    )
    graded = False
    for line, record in records:
        query, document, grade = columns.keys(record, stream.place(line))
        graded = graded or grade is not None
        # A plain list of relevant pairs has no grade; but one under another name must not be lost.
        if grade is None and (graded or {*map(plain, record)} - _NAMES - _UNGRADED):
            raise stream.error(
                line, f"no grade among the fields {listing(record)}; name it 'grade'"
            )
        yield line, record[query], record[document], 1 if grade is None else record[grade]


_LAYOUTS = {2: "query document", 3: "query document grade", 4: "query 0 document grade"}


def _from_columns(stream: Stream, rows: Iterator[tables.Row]) -> Iterator[_Judgment]:
    top = list(islice(rows, 1000))
    if top and len({plain(cell) for cell in top[0][1]} & _NAMES) > 1:  # a header parted by spaces
        header = top.pop(0)[1]
    else:
        header = None
    if not top:
        return
    width = len(header) if header else Counter(len(cells) for _, cells in top).most_common(1)[0][0]
    # SMART's own form, as in CISI.REL, is `query document 0 0.0`: every row is relevant.
    smart = len({cells[1] for _, cells in top if cells[1:]}) > 1 and all(
        [as_number(cell) for cell in cells[2:]] == [0, 0] for _, cells in top if len(cells) == 4
    )
    if width == 3 and not header and len(top) > 1 and _lacks_a_column(top):
        raise stream.error(top[0][0], f"expected '{_LAYOUTS[4]}', but the grades are missing")
    columns = Columns({"query id": _QUERY, "document id": _DOCUMENT, "grade": _GRADE})
    for line, cells in chain(top, rows):
        if len(cells) != width or width not in _LAYOUTS:
            raise stream.error(
                line,
                f"expected '{_LAYOUTS.get(width, _LAYOUTS[4])}', with %20 for a space in an id, "
                f"not {quote(' '.join(cells))}",
            )
        cells = [unescape(cell) for cell in cells]
        if header:
            query, document, grade = columns.pick(
                dict(zip(header, cells, strict=True)), stream.place(line)
            )
            yield line, query, document, grade
        elif width == 4 and smart:
            if [as_number(cell) for cell in cells[2:]] != [0, 0]:
                raise stream.error(line, "expected 'query document 0 0', as in the lines above")
            yield line, unpadded(cells[0]), unpadded(cells[1]), 1
        elif width == 2:
            yield line, cells[0], cells[1], 1
        else:
            yield line, cells[0], cells[-2], cells[-1]


def _lacks_a_column(rows: list[tables.Row]) -> bool:
    """`query 0 document` would otherwise pass for grades that are all given to document 0."""
    return all(cells[1:2] in (["0"], ["Q0"]) for _, cells in rows)
