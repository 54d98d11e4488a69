"""The SMART format of the classic collections: `.I 1`, then `.T`, `.A`, `.W` and so on."""

import re
from collections.abc import Iterator

from corpora import limits
from corpora.records import Document
from corpora.streams import Stream

_START = re.compile(r"\s*\.I[ \t]+\S+[ \t]*\n\s*\.[A-Z]\s")
_MARK = re.compile(r"\.(?:I[ \t]+(\S+)|([A-Z]))\s*")
_METADATA = {"A": "author", "B": "source", "K": "keywords", "C": "categories", "N": "entry"}


def is_smart(head: str) -> bool:
    return _START.match(head) is not None


def unpadded(number: str) -> str:
    """The classic files write one number as `001` here and as `1` there."""
    return (number.lstrip("0") or "0") if number.isdecimal() else number


def read_smart(stream: Stream) -> Iterator[tuple[int, Document]]:
    """Each record, with the line where it starts."""
    id_, start, length = "", 1, 0
    sections: dict[str, list[str]] = {}
    section: list[str] = []
    for number, line in enumerate(stream.lines(), 1):
        mark = _MARK.fullmatch(line)
        if mark is None:
            section.append(line)
            length += len(line) + 1
            limits.check_length(length, stream.place(start), "the record")
        elif mark[2] == "I":
            raise stream.error(number, "`.I` must be followed by the record's id")
        elif mark[2]:
            section = sections.setdefault(mark[2], [])
        else:
            if id_:
                yield start, _document(id_, sections, stream.place(start))
            id_, start, length = unpadded(mark[1]), number, 0
            sections, section = {}, []
    if id_:
        yield start, _document(id_, sections, stream.place(start))


def _document(id_: str, sections: dict[str, list[str]], origin: str) -> Document:
    # Lines were wrapped and padded for punched cards; their breaks mean nothing.
    text = {mark: " ".join(" ".join(lines).split()) for mark, lines in sections.items()}
    metadata = {name: text[mark] for mark, name in _METADATA.items() if text.get(mark)}
    return Document(id_, text.get("W", ""), text.get("T", ""), metadata, origin=origin)
