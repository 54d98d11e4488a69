"""How a document becomes passages, and what goes into each of a passage's fields."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b

from corpora.records import Document
from indexer.analysis.sections import Section, SectionSizes, sections, sized_passages
from indexer.arrays.strings import Strings, Vocabulary
from indexer.fields.metadata import field_name, flattened

TITLE, HEADING, FILE_NAME, BODY = STANDARD_FIELDS = "title", "heading", "filename", "body"
WRITTEN = "Written"  # the last field, if there is one; no name of a user's has a capital

_FILE = re.compile(r"(?:(?:.*/)?([^/]+)/)?([^/]+)\.[A-Za-z][A-Za-z0-9]{0,7}", re.DOTALL)
_NAMED_BY_FOLDER = ("index", "readme")
_FRONT_MATTER = ("aliases", "alias", "keywords", "tags", "description", "author")
_PEOPLE = ("from", "to", "cc")


@dataclass(frozen=True, eq=False)
class WrittenSearches:
    """What was written for each passage, by the passage's digest."""

    digests: Vocabulary
    texts: Strings

    def of(self, document: Document, section: Section) -> str:
        number = self.digests.find(passage_digest(document, section.start, section.end))
        return self.texts[number] if number >= 0 else ""


def passage_digest(document: Document, start: int, end: int) -> str:
    text = f"{document.title}\0{document.text[start:end].strip()}"
    return blake2b(text.encode("utf-8", "replace"), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Layout:
    """Any field but the four above is one of the user's: a text field, or metadata."""

    field_weights: Mapping[str, float]  # in the order in which the fields are recorded
    stop_words: bool  # whether they have postings
    split: int | None  # the most words in a passage, if passages are the hits
    sections: SectionSizes | None  # if a long document is scored by its best section
    written: WrittenSearches | None = None

    @property
    def divides_documents(self) -> bool:
        return bool(self.split or self.sections)

    def cut(self, document: Document) -> list[Section]:
        if self.split:
            return sized_passages(document, self.split)
        if self.sections and (
            len(found := sections(document, self.sections)) > 1 or document.is_code
        ):
            return found
        return [Section(0, len(document.text))]

    def field_texts(self, document: Document, section: Section) -> list[str]:
        """Every passage of a document repeats its title, its file name and its metadata."""
        standard = [
            document.title,
            "" if section.heading == document.title else section.heading,
            self._names(document) if "." in document.id or "from" in document.metadata else "",
            document.text[section.start : section.end],
        ]
        if tuple(self.field_weights) == STANDARD_FIELDS:
            return standard
        texts = dict(zip(STANDARD_FIELDS, standard, strict=True))
        if not self.field_weights.keys() <= texts.keys():
            texts |= self._own_fields(document, section)
        if self.written:
            texts[WRITTEN] = self.written.of(document, section)
        return [texts.get(name, "") for name in self.field_weights]

    def _names(self, document: Document) -> str:
        """What a document is known by: its file's name and front matter, or a mail's people."""
        name = _file_name(document)
        if not document.metadata:
            return name
        is_mail = "@" in str(document.metadata.get("from", ""))
        wanted = _PEOPLE if is_mail else _FRONT_MATTER if name else ()
        values = (
            value
            for field, value in flattened(document.metadata if wanted else {})
            if field in wanted and field not in self.field_weights
        )
        return "\n".join([name, *values])

    def _own_fields(self, document: Document, section: Section) -> dict[str, str]:
        """The user's fields, and the body without those that were joined into it."""
        own = self.field_weights.keys() - set(STANDARD_FIELDS)
        texts: dict[str, str] = {}
        for name, value in flattened(document.metadata):
            if name in own:
                texts[name] = f"{texts.get(name, '')}\n{value}"
        body, done = [], section.start
        for name, start, end in _within(document, section):
            if name in own:
                texts[name] = document.text[start:end]
                body.append(document.text[done:start])
                done = end
        return texts | {BODY: "\n".join([*body, document.text[done : section.end]])}


def _within(document: Document, section: Section) -> Iterator[tuple[str, int, int]]:
    for name, *span in document.fields:
        start, end = (min(max(offset, section.start), section.end) for offset in span)
        yield field_name(name), start, end


def _file_name(document: Document) -> str:
    """Of an id that is a file's path or a page's address, the name without its suffix."""
    if not (path := _FILE.fullmatch(document.id)):
        return ""
    return (path[1] or "") if path[2].lower() in _NAMED_BY_FOLDER else path[2]
