"""Must-link and cannot-link pairs of documents."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from corpora.columns import Columns, Names, as_id, as_number, listing, plain, spellings
from corpora.errors import InputError
from corpora.formats import json_values, tables
from corpora.records import Pair
from corpora.streams import Stream, open_stream, quote


def _member(words: tuple[str, ...], marks: str) -> Names:
    stems = ("id", "doc", "doc_id", "document", "document_id", "item")
    numbered = [stem + mark for stem in stems for mark in marks]
    with_id = [f"{word}_id" for word in (*words, *(f"doc{mark}" for mark in marks))]
    return ((*words, *numbered, *with_id),)


_FIRST = _member(("first", "a", "left", "source"), "1a")
_SECOND = _member(("second", "b", "right", "target"), "2b")
_RELATION: Names = (
    ("similar", "is_similar", "must_link", "same", "match", "is_duplicate"),
    ("relation", "link", "constraint", "label", "similarity"),
    ("type", "kind", "y"),
)
_NAMES = spellings(_FIRST, _SECOND, _RELATION)
_TOGETHER = spellings([["true", "yes", "y", "similar", "same", "must", "must-link", "ml"]])
_APART = spellings(
    [["false", "no", "n", "dissimilar", "different", "cannot", "cannot-link", "cl", "not similar"]]
)


def read_pairs(path: str | Path) -> list[Pair]:
    """Each row is two document ids and their relation. With no such column, all are similar."""
    with open_stream(path) as stream:
        pairs = [
            Pair(
                as_id(first, stream.place(line), "first id"),
                as_id(second, stream.place(line), "second id"),
                _similar(relation, stream.place(line)),
            )
            for line, (first, second, relation) in _rows(stream)
        ]
    if not pairs:
        raise InputError(f"{stream.name} holds no pairs")
    return pairs


def _rows(stream: Stream) -> Iterator[tuple[int, list[Any]]]:
    records: Iterable[tuple[int, Any]]
    if json_values.is_json(stream):
        records = json_values.read_records(stream, _NAMES)
    else:
        table = tables.find_table(stream, _NAMES)
        records = table.records() if _is_header(table.header) else tables.bare_rows(stream)
    columns = Columns(
        {"first id": _FIRST, "second id": _SECOND, "relation": _RELATION}, optional=["relation"]
    )
    width = 0
    for line, record in records:
        if isinstance(record, list):
            width = width or len(record)
            if len(record) != width or width not in (2, 3):
                problem = f"expected two ids and whether they are similar, not {quote(record)}"
                raise stream.error(line, problem)
            yield line, [*record, True][:3]
            continue
        place = stream.place(line)
        first, second, relation = columns.pick(record, place)
        width = max(width, len(record))
        if columns.keys(record, place)[2] is None:
            if width > 2:
                problem = f"no relation among the fields {listing(record)}; name it 'similar'"
                raise stream.error(line, problem)
            relation = True
        yield line, [first, second, relation]


def _is_header(cells: list[str] | None) -> bool:
    """`doc1,doc2,similar` is a header, but `doc1,doc2,1` and `doc1,doc7,similar` are pairs."""
    if cells is None:
        return False
    names = {plain(cell) for cell in cells}
    if any(as_number(cell) is not None for cell in cells) or names & (_TOGETHER | _APART) - _NAMES:
        return False
    sure = {name for name in names & _NAMES if len(name) > 1} - _TOGETHER
    both = names & spellings(_FIRST) and names & spellings(_SECOND)
    return bool(both or {name for name in sure if not name[-1].isdigit()})


def _similar(value: object, place: str) -> bool:
    if (number := as_number(value)) in (1, 0, -1):
        return number == 1
    if isinstance(value, str) and plain(value) in _TOGETHER | _APART:
        return plain(value) in _TOGETHER
    raise InputError(
        f"{place}: the relation must be 1 or 0, true or false, or must-link or cannot-link, "
        f"not {quote(value)}; a header names the columns 'first', 'second' and 'similar'"
    )
