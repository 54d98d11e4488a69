"""PDF: the text layer, page by page."""

import threading
from contextlib import closing
from itertools import accumulate
from typing import Any

from corpora import limits
from corpora.decoding import encodable
from corpora.extras import require
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

_PDFIUM = threading.Lock()  # it must not be entered from two threads, even for two files


def read_pdf(stream: Stream, file_id: str) -> Document:
    pdfium = require("pypdfium2", "files")
    data = stream.data()
    pages: list[str] = []
    length = 0
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as pdf:
            title = _title(pdf)
            for page in pdf:
                with closing(page), closing(page.get_textpage()) as layer:
                    pages.append(_clean(layer.get_text_range()) + "\n\n")
                length += len(pages[-1])
                limits.check_length(length, stream.name, "the text")
    except pdfium.PdfiumError as error:
        locked = "password" in str(error).lower() or "security" in str(error).lower()
        why = "locked with a password" if locked else "damaged"
        raise UnreadableError(stream.name, f"no readable text, as the PDF is {why}") from error
    text = "".join(pages)
    if not text.strip():
        raise UnreadableError(stream.name, "no readable text; a scanned PDF needs OCR first")
    starts = tuple(accumulate(map(len, pages[:-1]), initial=0))
    return Document(file_id, text, title, pages=starts, origin=stream.name)


def _title(pdf: Any) -> str:
    try:
        title = " ".join(pdf.get_metadata_value("Title").split())
    except UnicodeDecodeError:
        return ""
    return "" if title.lower() in ("untitled", "(anonymous)") else encodable(title)


def _clean(text: str) -> str:
    # PDFium marks a hyphen that only breaks a word across lines with U+FFFE or U+0002.
    text = text.replace("\r\n", "\n").replace("\ufffe", "").replace("\x02", "")
    return encodable(text.replace("\x00", "").strip())
