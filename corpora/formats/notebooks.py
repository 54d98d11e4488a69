"""Jupyter notebooks: their prose, their code and the text that the code printed."""

import re
from collections.abc import Iterator
from typing import Any

from corpora.decoding import encodable
from corpora.extras import require
from corpora.formats.markdown import markdown_document
from corpora.formats.outline import Outline
from corpora.records import Document
from corpora.streams import Stream

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PLACEHOLDER = re.compile(r"<[^<>\n]*>")  # such as <Figure size 640x480 with 1 Axes>


def read_notebook(stream: Stream, file_id: str) -> Document:
    nbformat = require("nbformat", "files")
    # `nbformat.reads` would also validate, which is slow and objects to harmless additions.
    notebook = nbformat.convert(nbformat.reader.reads(stream.text()), 4)
    outline = Outline()
    for cell in notebook.cells:
        source = encodable(cell.get("source", "")).replace("\r\n", "\n").replace("\r", "\n")
        if cell.cell_type == "markdown":
            outline.add_document(markdown_document(source, "", stream.name))
        elif cell.cell_type == "code":
            outline.add_document(Document("", source, blocks=((0, len(source)),)))
            for printed in _outputs(cell):
                outline.add(encodable(_COLOURS.sub("", printed)))
        else:
            outline.add(source)
    title = notebook.get("metadata", {}).get("title")
    if not isinstance(title, str) or not title.strip():
        title = outline.headings[0].text if outline.headings else ""
    return outline.document(file_id, encodable(title), stream.name)


def _outputs(cell: Any) -> Iterator[str]:
    for output in cell.get("outputs", ()):
        forms = output.get("data", {})
        text = output.get("text") or forms.get("text/markdown") or forms.get("text/plain", "")
        if output.get("output_type") == "error":
            yield f"{output.get('ename', '')}: {output.get('evalue', '')}"
        elif not (forms and _PLACEHOLDER.fullmatch(text)):
            yield text
