"""OpenDocument text (.odt) and slides (.odp)."""

from xml.etree.ElementTree import Element

from corpora.formats.outline import Line, Outline
from corpora.formats.packages import Package, resolve
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

_TEXT = ("p", "h", "span", "a")
_SPACES = {"tab": "\t", "line-break": "\n"}
# Comments, deleted text, tables of contents, pictures' data, and the marks of notes and pages.
_UNSEEN = frozenset(
    {"annotation", "tracked-changes", "table-of-content", "binary-data", "title", "desc"}
    | {"note-citation", "page-number", "page-count", "ruby-text"}
)


def read_opendocument(stream: Stream, file_id: str) -> Document:
    package = Package(stream.data(), stream.name)
    manifest = "META-INF/manifest.xml"
    if manifest in package and b"encryption-data" in package.read(manifest):
        raise UnreadableError(stream.name, "no readable text, as it is locked with a password")
    content = package.xml("content.xml")
    outline = Outline()
    _Reader(package, content, outline).read(content.findall("body")[0])
    if "styles.xml" in package and content.find("body/text") is not None:
        margins, styles = Outline(), package.xml("styles.xml")
        for page in styles.iter("master-page"):
            _Reader(package, styles, margins).read(page)
        outline.add_new(margins.document("", "", "").text.split("\n"))
    title = package.xml("meta.xml").findtext("meta/title", "") if "meta.xml" in package else ""
    return outline.document(file_id, title.strip() or outline.top_heading(), stream.name)


class _Reader:
    def __init__(self, package: Package, root: Element, outline: Outline) -> None:
        self._package, self._outline = package, outline
        styles = {style.get("name"): style for style in root.iterfind("automatic-styles/style")}
        self._parents = {name: style.get("parent-style-name") for name, style in styles.items()}
        self._hidden = {
            name
            for name, style in styles.items()
            for properties in style
            if properties.get("visibility") == "hidden" or properties.get("display") == "none"
        }
        self._raised = {
            name
            for name, style in styles.items()
            for properties in style.iter("text-properties")
            if properties.get("text-position", "0").startswith(("super", *"123456789"))
        }

    def read(self, element: Element) -> None:
        if element.tag in ("p", "h"):
            self._read_paragraph(element)
        elif element.tag == "page":
            self._read_slide(element)
        elif element.tag == "object":
            self._read_chart(resolve("", f"{element.get('href')}/content.xml"))
        elif element.tag not in _UNSEEN:
            for child in element:
                self.read(child)

    def _read_chart(self, part: str) -> None:
        """Its titles and the names in its table of data, without the figures."""
        for chart in (
            self._package.xml(part).iterfind("body/chart") if part in self._package else ()
        ):
            for figure in chart.findall(".//table-cell[@value-type='float']"):
                figure.clear()
            self._outline.add_new("".join(line.itertext()) for line in chart.iter("p"))

    def _read_slide(self, slide: Element) -> None:
        self._outline.start_page()
        if slide.get("style-name") in self._hidden:
            log.warning("%s: a hidden slide was not read", self._package.name)
            return
        titles = [frame for frame in slide if frame.get("class") == "title"]
        line = Line()
        for paragraph in (found for frame in titles for found in frame.iter("p")):
            self._read_runs(paragraph, line, [])
            line.add(" ")
        self._outline.add_heading(line.take(), 1)
        for frame in slide:
            if frame not in titles:
                self.read(frame)

    def _read_paragraph(self, paragraph: Element) -> None:
        line = Line()
        asides: list[Element] = []
        self._read_runs(paragraph, line, asides)
        style = paragraph.get("style-name")
        style = self._parents.get(style) or style
        if paragraph.tag == "h" or style == "Title":
            level = paragraph.get("outline-level", "")
            self._outline.add_heading(line.take(), int(level) if level.isdecimal() else 1)
        elif style == "Preformatted_20_Text":
            self._outline.add_code(line.take())
        else:
            self._outline.add(line.take())
        for aside in asides:
            self.read(aside)

    def _read_runs(self, element: Element, line: Line, asides: list[Element]) -> None:
        """Footnotes and text boxes go into `asides`, so that they do not cut a sentence in two."""
        if element.get("style-name") in self._hidden:
            return
        raised = element.get("style-name") in self._raised
        line.add(element.text or "", raised=raised)
        for child in element:
            if child.tag == "s":
                line.add(" " * min(int(child.get("c", "1")), 100))
            elif child.tag in _SPACES:
                line.add(_SPACES[child.tag])
            elif child.tag in ("p", "h", "note", "frame", "custom-shape"):
                asides.append(child)
            # Within text, a title is the field that shows the file's own, and not a shape's.
            elif child.tag not in _UNSEEN or (child.tag == "title" and element.tag in _TEXT):
                self._read_runs(child, line, asides)
            line.add(child.tail or "", raised=raised)
