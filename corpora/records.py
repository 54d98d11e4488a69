"""The records that readers produce."""

import os
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

File = str | os.PathLike
Queries = Mapping[str, str]  # query id -> text
Qrels = Mapping[str, Mapping[str, int]]  # query id -> document id -> grade
Run = Mapping[str, Mapping[str, float]]  # query id -> document id -> score

_Arguments = ParamSpec("_Arguments")
_Record = TypeVar("_Record")


def quick_constructor(frozen: Callable[_Arguments, _Record]) -> Callable[_Arguments, _Record]:
    """Makes instances of a frozen dataclass with slots in a third of the time that it takes itself.

    Each is filled in as an instance of a twin that is not frozen, and then changes its class.
    """
    record: Any = frozen

    def freeze(self: Any) -> None:
        self.__class__ = record

    return make_dataclass(
        record.__name__,
        [(own.name, own.type, copy(own)) for own in fields(record)],
        namespace={"__post_init__": freeze},
        eq=False,
        repr=False,
        slots=True,
    )


DEFINITION = 0  # the level of a heading in code, whose anchor gives its line, as "L12" does


class Heading(NamedTuple):
    """The heading of a section. `start` is the offset of its line in the document's text.

    `level` counts from 1, and `anchor` is what follows the `#` in a link to the section.
    """

    start: int
    level: int
    text: str
    anchor: str


@dataclass(frozen=True, slots=True)
class Document:
    """Only `title` and `text` are searched. `metadata` holds JSON values.

    `pages` gives the offset in `text` at which each page starts, where the format has pages.
    `origin` says where the document was read, such as "corpus.jsonl, line 41", for messages.

    The rest describes the structure of `text` by offsets, in order, and takes no part in
    comparisons. `headings` are those of its sections, and `blocks` the start and end of each code
    block. If the text was joined from several fields, `fields` has the name, start and end of each.
    """

    id: str
    text: str
    title: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    pages: tuple[int, ...] = ()
    origin: str = field(default="", compare=False)
    headings: tuple[Heading, ...] = field(default=(), compare=False)
    blocks: tuple[tuple[int, int], ...] = field(default=(), compare=False)
    fields: tuple[tuple[str, int, int], ...] = field(default=(), compare=False)

    @property
    def is_code(self) -> bool:
        """Whether it is cut at definitions."""
        return bool(self.headings) and self.headings[0].level == DEFINITION


new_document = quick_constructor(Document)


class Pair(NamedTuple):
    """Two documents that belong together (must-link) or apart (cannot-link)."""

    first: str
    second: str
    similar: bool


class Impression(NamedTuple):
    """One line of a click log: a query, the ids shown in order, and those clicked."""

    query: str
    shown: tuple[str, ...]
    clicked: tuple[str, ...]


class Written(NamedTuple):
    """Searches for a document, or for the passage with this digest if it is not empty."""

    id: str
    searches: tuple[str, ...]
    passage: str = ""
