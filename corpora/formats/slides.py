"""PowerPoint (.pptx): each slide is a page, with its title as a heading and its speaker's notes."""

import io
from collections.abc import Iterator
from typing import Any

from corpora.extras import require
from corpora.formats.outline import Line, Outline
from corpora.formats.packages import Package
from corpora.records import Document
from corpora.streams import Stream

_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
# What the programs put in a new file's properties.
_DEFAULT_TITLES = ("PowerPoint Presentation", "Slide 1", "Presentation")


def read_slides(stream: Stream, file_id: str) -> Document:
    pptx = require("pptx", "files")
    data = stream.data()
    package = Package(data, stream.name)
    deck = pptx.Presentation(io.BytesIO(data))
    outline = Outline()
    for slide in deck.slides:
        outline.start_page()
        heading = slide.shapes.title
        if heading is not None:
            outline.add_heading(" ".join(_paragraphs(heading.element)), 1)
            heading.element.getparent().remove(heading.element)
        # Walking the XML reaches the text in groups and tables as well as that in plain shapes.
        roots = [slide.element]
        for link in slide.part.rels.values():
            if link.reltype.endswith(("/chart", "/diagramData")) and not link.is_external:
                roots.append(pptx.oxml.parse_xml(link.target_part.blob))
        if slide.has_notes_slide and slide.notes_slide.notes_placeholder is not None:
            roots.append(slide.notes_slide.notes_placeholder.element)
        for root in roots:
            for paragraph in _paragraphs(root):
                outline.add(paragraph)
    title = deck.core_properties.title if package.related("core-properties") else ""
    if not title.strip() or title in _DEFAULT_TITLES:
        title = outline.top_heading()
    return outline.document(file_id, title, stream.name)


def _paragraphs(root: Any) -> Iterator[str]:
    for paragraph in root.iter(f"{_DRAWING}p"):
        if next(paragraph.iterancestors(_FALLBACK), None) is not None:
            continue
        line = Line()
        for run in paragraph:
            if run.tag == f"{_DRAWING}br":
                line.add("\n")
            elif run.get("type") != "slidenum":
                style = run.find(f"{_DRAWING}rPr")
                baseline = "0" if style is None else style.get("baseline", "0")
                line.add(run.findtext(f"{_DRAWING}t", ""), raised=baseline[:1] not in "0-")
        yield line.take()
