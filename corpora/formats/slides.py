"""PowerPoint: each slide is a page, with its title as a heading and its speaker's notes."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from corpora.formats.outline import Line, Outline
from corpora.formats.packages import Package
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream

# What the programs put in a new file's properties.
_DEFAULT_TITLES = ("", "PowerPoint Presentation", "Slide 1", "Presentation")


def read_slides(stream: Stream, file_id: str) -> Document:
    package = Package(stream.data(), stream.name)
    deck = package.related("officeDocument")[0]
    links, outline = package.relationships(deck), Outline()
    for number, entry in enumerate(package.xml(deck).iterfind("sldIdLst/sldId"), 1):
        outline.start_page()
        part = links[entry.attrib["id"]].part
        slide = package.xml(part)
        if slide.get("show") in ("0", "false"):
            log.warning("%s: slide %d is hidden, so it was not read", stream.name, number)
            continue
        for heading in _placeholders(slide, "title", "ctrTitle")[:1]:
            outline.add_heading(" ".join(_paragraphs(heading)), 1)
            heading.clear()
        lines = list(_paragraphs(slide))
        for kind, other in package.relationships(part).values():
            if kind in ("chart", "chartEx"):
                lines += chart_lines(package.xml(other))
            elif kind == "diagramData":
                lines += _paragraphs(package.xml(other))
        for notes in package.related("notesSlide", part):
            for shape in _placeholders(package.xml(notes), "body"):
                lines += _paragraphs(shape)
        for line in lines:
            outline.add(line)
    title = package.title()
    return outline.document(
        file_id, outline.top_heading() if title in _DEFAULT_TITLES else title, stream.name
    )


def chart_lines(chart: Element) -> list[str]:
    """The titles, and the names of the series and the categories, which are kept as cells."""
    cells = (".//strCache//v", ".//multiLvlStrCache//v", ".//strLit//v", ".//tx/v")
    newer = (".//txData/v", ".//strDim//pt")  # as in a waterfall or a treemap
    names = (cell.text or "" for path in (*cells, *newer) for cell in chart.iterfind(path))
    return list(dict.fromkeys([*_paragraphs(chart), *names]))


def _placeholders(slide: Element, *kinds: str) -> list[Element]:
    return [
        shape
        for shape in slide.iter("sp")
        if any(holder.get("type") in kinds for holder in shape.iterfind("nvSpPr/nvPr/ph"))
    ]


def _paragraphs(root: Element) -> Iterator[str]:
    """Walking the XML reaches the text in groups and tables as well as that in plain shapes."""
    for older_form in list(root.iter("Fallback")):
        older_form.clear()
    for paragraph in root.iter("p"):
        line = Line()
        for run in paragraph:
            if run.tag == "br":
                line.add("\n")
            elif run.get("type") != "slidenum":
                style = run.find("rPr")
                baseline = "0" if style is None else style.get("baseline", "0")
                line.add(run.findtext("t", ""), raised=baseline[:1] not in "0-")
        yield line.take()
