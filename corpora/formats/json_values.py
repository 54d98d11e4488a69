"""JSON and JSONL, streamed. Which of the two a file is follows from its content."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from corpora import limits
from corpora.columns import plain
from corpora.errors import InputError
from corpora.streams import LineError, Stream

SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".jsonlines"})

_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string is harmless
_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*(\[\s*)?"[^\n]*"\s*[,\]]')
_ARRAY_OF_RECORDS = re.compile(r'[^\[]{0,1000}\[\s*\{\s*"')
_GAP = re.compile(r"(?:[\s\ufeff]+|(?://|#)[^\n]*\n|```\w{0,9}(?=\s))*")


def is_json(stream: Stream) -> bool:
    return stream.suffix in SUFFIXES or _START.match(stream.head) is not None


def starts_with_record(head: str, names: frozenset[str]) -> bool:
    """Whether the first line is a whole JSON object with one of `names`."""
    value = _whole(head.lstrip().partition("\n")[0])
    return isinstance(value, dict) and any(plain(key) in names for key in value)


def read_values(stream: Stream) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or each item of a top-level array, with the line where it starts."""
    first, *rest = stream.head.lstrip().split("\n", 20)
    value = _whole(first) if "".join(rest).strip() else None
    is_array = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    if value is not None and not is_array:
        return _lines(stream)
    # The first line may be the broken one, but the lines within a value are indented.
    records = [line for line in rest[:-1] if line.startswith("{") and _whole(line)]
    if records and not first.startswith("[") and not first.rstrip().endswith("["):
        return _lines(stream)
    return _Scanner(stream).values()


def _whole(line: str) -> Any:
    """The object or array that fills the line, or None."""
    try:
        return _DECODER.decode(line) if line.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def sole_object(
    records: Iterator[tuple[int, Any]],
) -> tuple[dict[str, Any] | None, Iterator[tuple[int, Any]]]:
    """The object, if `records` are just one; and in any case all the records again."""
    first = list(islice(records, 2))
    sole = first[0][1] if len(first) == 1 and isinstance(first[0][1], dict) else None
    return sole, chain(first, records)


def read_records(stream: Stream, names: frozenset[str]) -> Iterator[tuple[int, Any]]:
    """As `read_values`, but a sole object that wraps the records is opened.

    `{"count": 2, "items": [{...}, {...}]}` gives its items, and `{"a": {...}, "b": {...}}` its
    values, with their keys as `_id`. `names` are the fields by which a record is recognised.
    """
    try:
        sole, values = sole_object(read_values(stream))
    except LineError as error:
        keys = re.findall(r'"(\w+)"\s*:', stream.head)
        if _ARRAY_OF_RECORDS.match(stream.head) and not names.isdisjoint(map(plain, keys)):
            raise
        raise InputError(str(error)) from None  # It may be a file of settings, with no records.
    inner = None if sole is None else _unwrap(sole, names, stream.name)
    if inner is None:
        return values
    line, _ = next(values)
    return ((line, record) for record in inner)


def _unwrap(sole: dict[str, Any], names: frozenset[str], name: str) -> list[Any] | None:
    def is_record(value: Any) -> bool:
        return isinstance(value, dict) and any(plain(key) in names for key in value)

    own = [k for k, v in sole.items() if plain(k) in names and not isinstance(v, list | dict)]
    # A wrapper may have a title or a description of its own, but a record's parts are its own.
    if any(plain(key) in ("id", "text", "body", "content", "query") for key in own):
        return None
    lists = [k for k, v in sole.items() if isinstance(v, list) and v and is_record(v[0])]
    if len(lists) > 1:
        raise InputError(
            f"{name}: any of {', '.join(map(ascii, lists[:20]))} could hold the records; "
            "save the right one as a JSON array or as JSONL"
        )
    if lists:
        return list(sole[lists[0]])
    if sole and all(map(is_record, sole.values())) and not any(plain(k) in names for k in sole):
        return [
            record if any(plain(key) == "id" for key in record) else {"_id": key, **record}
            for key, record in sole.items()
        ]
    # An object under a usual name is a text in a tree of its own.
    inner = [v for key, v in sole.items() if isinstance(v, dict) and plain(key) not in names]
    return _unwrap(inner[0], names, name) if len(inner) == 1 and not own else None


def _lines(stream: Stream) -> Iterator[tuple[int, Any]]:
    decode = _DECODER.raw_decode
    for number, line in enumerate(stream.lines(), 1):
        line = line.strip()
        if not line:
            continue
        try:
            value, end = decode(line)
        except (ValueError, RecursionError) as error:
            if not line.startswith(("#", "//", "```")):
                stream.reject(_broken(stream, number, error))
            continue
        if end == len(line) or line[end:] == ",":
            yield number, value
        else:
            problem = f"broken JSON: more follows the record, at column {end + 1}"
            stream.reject(stream.error(number, problem))


def _broken(stream: Stream, line: int, error: Exception, start: int | None = None) -> InputError:
    if isinstance(error, RecursionError):
        return limits.too_deep(stream.place(line))
    if not isinstance(error, json.JSONDecodeError):
        return stream.error(line, "broken JSON: a number has too many digits")
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    where = f", in the record that starts on line {start}" if start not in (None, line) else ""
    column = f" at column {error.colno}" if start is None else ""
    return stream.error(line, f"broken JSON: {problem[0].lower()}{problem[1:]}{column}{where}")


class _Scanner:
    """Reads values that may span lines, holding little more than one of them at a time."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._pieces = stream.pieces()
        self._text = ""
        self._at = 0
        self._line = 1

    def values(self) -> Iterator[tuple[int, Any]]:
        while mark := self._next_mark():
            if mark == "[":
                yield from self._items()
            else:
                yield self._value()
            if self._next_mark() == ",":
                self._move(self._at + 1)

    def _items(self) -> Iterator[tuple[int, Any]]:
        self._move(self._at + 1)
        while (mark := self._next_mark()) != "]":
            if not mark:
                raise self._stream.error(self._line, "broken JSON: the file ends inside an array")
            yield self._value()
            mark = self._next_mark()
            if mark == ",":
                self._move(self._at + 1)
            elif mark not in ("]", ""):
                raise self._stream.error(self._line, "broken JSON: expecting ',' or ']'")
        self._move(self._at + 1)

    def _value(self) -> tuple[int, Any]:
        line = self._line
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut and self._read_more():
                    continue
                fault = line + self._text.count("\n", self._at, error.pos)
                raise _broken(self._stream, fault, error, line) from None
            except (ValueError, RecursionError) as error:
                raise _broken(self._stream, line, error) from None
            if end < len(self._text) - 2 or not self._read_more():  # a number may go on
                self._move(end)
                return line, value

    def _next_mark(self) -> str:
        """Pass white space and comments, and give the next character, or "" at the end."""
        while True:
            gap = _GAP.match(self._text, self._at)
            self._move(gap.end() if gap else self._at)
            mark = self._text[self._at : self._at + 1]
            if mark not in ("", "#", "/", "`") or not self._read_more():
                return "" if self._text[self._at : self._at + 4] == "```" else mark

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        limits.check_length(held, self._stream.place(self._line), "the JSON value")
        more, length = [], 0
        for piece in self._pieces:
            more.append(piece)
            length += len(piece)
            # Doubling keeps the repeated attempts at one long value linear.
            if length > min(held, limits.TEXT_LENGTH - held):
                break
        if length:
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return length > 0
