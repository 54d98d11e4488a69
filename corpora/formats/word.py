"""Word (.docx): paragraphs, tables, text boxes, notes, headers and footers.

The XML is streamed, which keeps memory flat and reaches text that an object model leaves out.
"""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from corpora import limits
from corpora.decoding import decode_bytes
from corpora.formats.outline import Line, Outline
from corpora.formats.packages import Package
from corpora.formats.slides import chart_lines
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream

_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# The old form of a text box, the old place of moved text, former styles and reading aids.
_REPEATS = frozenset({"Fallback", "moveFrom", "pPrChange", "rPrChange", "rt"})
_CODE_STYLE = re.compile(r"(source ?)?code( ?block)?|.*preformatted.*")
_BODY_LEVEL = 10  # Word's outline level for ordinary text, counted from 1
_CODE_LEVEL = -1
_MOST_NESTED_FILES = 5


def read_word(stream: Stream, file_id: str) -> Document:
    return _word_document(stream.data(), file_id, stream.name, 0)


def _word_document(data: bytes, file_id: str, name: str, depth: int) -> Document:
    package = Package(data, name)
    main = next(iter(package.related("officeDocument")), "word/document.xml")
    levels = _style_levels(package, main)
    outline, margins = Outline(), Outline()
    for target, kinds in (
        (outline, ("footnotes", "endnotes", "diagramData")),
        (margins, ("header", "footer")),
    ):
        parts = [part for kind in kinds for part in package.related(kind, main)]
        for part in dict.fromkeys([main, *parts] if target is outline else parts):
            _PartReader(package, part, name, levels, target, depth).read()
    for chart in package.related("chart", main):
        outline.add_new(chart_lines(package.xml(chart)))
    outline.add_new(margins.document("", "", "").text.split("\n"))
    return outline.document(file_id, package.title() or outline.top_heading(), name)


def _style_levels(package: Package, main: str) -> dict[str, int]:
    """The outline level of each style. Ids are in the writer's language, but names are English."""
    levels = {"Title": 1} | {f"Heading{level}": level for level in range(1, 10)}
    parents = {}
    for part in package.related("styles", main):
        for style in package.xml(part).iter("style"):
            values = {element.tag: element.get("val", "") for element in style.iter()}
            style_id, name = style.get("styleId", ""), values.get("name", "").lower()
            if heading := re.fullmatch(r"title|heading ([1-9])", name):
                levels[style_id] = int(heading[1] or 1)
            elif _CODE_STYLE.fullmatch(name):
                levels[style_id] = _CODE_LEVEL
            elif values.get("outlineLvl", "").isdecimal():
                levels[style_id] = int(values["outlineLvl"]) + 1
            elif name not in ("subtitle", "toc heading"):
                parents[style_id] = values.get("basedOn", "")
    for _ in range(5):  # Each round reaches one more generation.
        levels |= {style: levels[parent] for style, parent in parents.items() if parent in levels}
    return levels


@dataclass
class _Paragraph:
    line: Line = field(default_factory=Line)
    level: int = _BODY_LEVEL
    raised: bool = False  # whether the current run is a superscript
    hidden: bool = False  # likewise


class _PartReader:
    """Adds the paragraphs of one XML part to an outline."""

    def __init__(
        self,
        package: Package,
        part: str,
        name: str,
        levels: dict[str, int],
        outline: Outline,
        depth: int,
    ) -> None:
        self._package, self._part, self._name = package, part, name
        self._levels, self._outline, self._depth = levels, outline, depth
        self._open: list[str] = []
        self._paragraphs = [_Paragraph()]  # A text box has paragraphs inside a paragraph.
        self._tags = self._repeats = 0

    def read(self) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        with self._package.open(self._part) as file:
            while block := file.read(8 * limits.MIB):
                parser.Parse(block)
        parser.Parse(b"", True)

    def _refuse_doctype(self, *_: object) -> None:
        raise ValueError("Word writes no DOCTYPE, and its entities could expand without end")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        if name in _REPEATS:
            self._repeats += 1
        elif not self._repeats:
            self._enter(name, attributes)
        self._open.append(name)
        self._tags += 1
        limits.check_tags(self._tags, len(self._open), self._name)

    def _enter(self, name: str, attributes: dict[str, str]) -> None:
        paragraph = self._paragraphs[-1]
        if name == "p":
            self._paragraphs.append(_Paragraph())
        elif name == "r":
            paragraph.raised = paragraph.hidden = False
        elif name == "vanish":
            paragraph.hidden = _attribute(attributes, "val") not in ("0", "false", "off")
        elif name == "vertAlign":
            paragraph.raised = _attribute(attributes, "val") == "superscript"
        elif name in _MARKS and self._open[-1:] == ["r"]:
            paragraph.line.add(_MARKS[name])
        elif name == "pStyle":
            paragraph.level = self._levels.get(_attribute(attributes, "val"), _BODY_LEVEL)
        elif name == "outlineLvl" and _attribute(attributes, "val").isdecimal():
            paragraph.level = int(_attribute(attributes, "val")) + 1
        elif name == "altChunk":
            link = self._package.relationships(self._part).get(_attribute(attributes, "id"))
            if link is not None:
                self._outline.add_document(self._embedded(link.part))

    def _end(self, _: str) -> None:
        name = self._open.pop()
        if name in _REPEATS:
            self._repeats -= 1
        elif name == "p" and not self._repeats:
            paragraph = self._paragraphs.pop()
            text = paragraph.line.take()
            if paragraph.level == _CODE_LEVEL:
                self._outline.add_code(text)
            elif paragraph.level < _BODY_LEVEL:
                self._outline.add_heading(text, paragraph.level)
            else:
                self._outline.add(text)

    def _characters(self, text: str) -> None:
        if self._open[-1] == "t" and not self._repeats and not self._paragraphs[-1].hidden:
            self._paragraphs[-1].line.add(text, raised=self._paragraphs[-1].raised)

    def _embedded(self, part: str) -> Document:
        """A file that a program put into the document whole, for Word to convert on opening."""
        from corpora.formats.mail import message_document
        from corpora.formats.web import html_document

        data, name = self._package.read(part), self._name
        if data.startswith(b"PK\x03\x04") and self._depth < _MOST_NESTED_FILES:
            return _word_document(data, "", name, self._depth + 1)
        if data.startswith((b"PK\x03\x04", b"{\\rtf")):
            log.warning(
                "%s: its part %s was not read; open the file in Word and save it", name, part
            )
            return Document("", "")
        if part.lower().endswith((".mht", ".mhtml")) or data.startswith(b"MIME-Version:"):
            return message_document(data, "", name)
        text = decode_bytes(data, name)
        if part.lower().endswith(("htm", "html")) or text.lstrip().startswith("<"):
            return html_document(text, "", name)
        return Document("", text.replace("\r\n", "\n").strip())


def _attribute(attributes: dict[str, str], name: str) -> str:
    return next((value for key, value in attributes.items() if key.rpartition(":")[2] == name), "")
