"""PDF: the text layer and the filled form fields, page by page."""

import ctypes
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate
from typing import Any

from corpora import limits
from corpora.decoding import encodable
from corpora.extras import require
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

# PDFium joins the lines around a hyphen at a line's end, and writes U+FFFE or U+0002 for it.
_BROKEN_WORD = re.compile(r"\b(\w*+)[\ufffe\x02](\w*)")
_ENDINGS = re.compile(
    r"(ing|[st]ion|ment|ed|er|ly|ness|it(y|ie)|[ai]ble|[st]ive|[ae]nce|ture|ful)s?"
)
_MARKS = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_TO_MEND = re.compile(
    rf"(?=[ \d{''.join(_MARKS)}])(?:(?<=[^\W\d]{{2}})\d{{1,3}}\b"
    rf"|(?P<before> ?)(?P<accent>[{''.join(_MARKS)}])(?: ?(?P<after>[A-Za-zı]))?)"
)
_STREAM_START = re.compile(rb"stream(?<!endstream)\r?\n")


def read_pdf(stream: Stream, file_id: str) -> Document:
    pdfium = require("pypdfium2", "files")
    data = stream.data()
    _check_streams(data, stream.name)
    pages: list[str] = []
    length = 0
    try:
        with closing(pdfium.PdfDocument(data)) as pdf:
            pdf.init_forms()
            title = _title(pdf)
            for page in pdf:
                with closing(page), closing(page.get_textpage()) as layer:
                    parts = [_layer_text(pdfium.raw, layer), *_typed_in(pdfium.raw, pdf, page)]
                pages.append(_clean("\n".join(parts)) + "\n\n")
                length += len(pages[-1])
                limits.check_length(length, stream.name, "the text")
    except pdfium.PdfiumError as error:
        locked = "password" in str(error).lower() or "security" in str(error).lower()
        why = "locked with a password" if locked else "damaged"
        raise UnreadableError(stream.name, f"no readable text, as the PDF is {why}") from error
    pages = _with_words_mended(pages)
    text = "".join(pages)
    if not text.strip():
        raise UnreadableError(stream.name, "no readable text; a scanned PDF needs OCR first")
    starts = tuple(accumulate(map(len, pages[:-1]), initial=0))
    return Document(file_id, text, title, pages=starts, origin=stream.name)


def _check_streams(data: bytes, name: str) -> None:
    """Refuse a file whose deflated streams swell past the limit, before PDFium spends time on it.

    Pictures are not counted, as they are never unpacked. Streams that are encrypted or packed in
    another way are left to the limits on memory and time.
    """
    unpacked = 0
    for found in _STREAM_START.finditer(data):
        before = data[max(0, found.start() - 2000) : found.start()].rpartition(b" obj")[2]
        if re.search(rb"/Subtype\s*/Image|/EmbeddedFile", before):
            continue
        inflater = zlib.decompressobj()
        for start in range(found.end(), len(data), 4096):
            try:
                unpacked += len(inflater.decompress(data[start : start + 4096]))
            except zlib.error:
                break
            limits.check_unpacked(unpacked, len(data), name)
            if inflater.eof:
                break


def _layer_text(api: Any, layer: Any) -> str:
    """The page's text, with a footnote's raised number off its word, and accents on letters."""
    text = layer.get_text_range()

    def parted(number: re.Match[str]) -> str:
        place = api.FPDFText_GetCharIndexFromTextIndex(layer, number.start())
        if place < 1 or api.FPDFText_GetUnicode(layer, place) != ord(number[0][0]):
            return number[0]
        (_, bottom, _, top), (_, digit_bottom, _, digit_top) = (
            layer.get_charbox(at, loose=True) for at in (place - 1, place)
        )
        height = top - bottom
        raised = digit_top - digit_bottom < 0.9 * height and digit_bottom > bottom + height / 5
        return " " + number[0] if raised else number[0]

    def span(offset: int) -> tuple[float, float]:
        place = api.FPDFText_GetCharIndexFromTextIndex(layer, offset)
        return layer.get_charbox(place, loose=True)[::2] if place >= 0 else (0, 0)

    def joined(found: re.Match[str]) -> str:
        """TeX draws an accent by itself. It belongs to the neighbour that it is drawn over."""
        if not found["accent"]:
            return parted(found)
        middle, mark = sum(span(found.start("accent"))) / 2, _MARKS[found["accent"]]
        previous = found.start() - 1
        start, end = span(previous) if previous >= 0 else (0, 0)
        if start < middle < end and text[previous].isalpha():
            return mark + text[found.end("accent") : found.end()]
        left, right = span(found.start("after")) if found["after"] else (0, 0)
        if not left < middle < right:
            return found[0]
        is_apart = abs(left - end) > (right - left) / 3
        return found["before"] * is_apart + found["after"].replace("ı", "i") + mark

    mended = _TO_MEND.sub(joined, text)
    return mended if mended == text else unicodedata.normalize("NFC", mended)


def _typed_in(api: Any, pdf: Any, page: Any) -> Iterator[str]:
    """The values of the page's form fields and text boxes, which lie outside its text layer."""
    choices = (
        api.FPDF_FORMFIELD_TEXTFIELD,
        api.FPDF_FORMFIELD_COMBOBOX,
        api.FPDF_FORMFIELD_LISTBOX,
    )
    for number in range(api.FPDFPage_GetAnnotCount(page)):
        note = api.FPDFPage_GetAnnot(page, number)
        kind = api.FPDFAnnot_GetSubtype(note)
        if kind == api.FPDF_ANNOT_FREETEXT:
            yield _string(partial(api.FPDFAnnot_GetStringValue, note, b"Contents"))
        elif kind == api.FPDF_ANNOT_WIDGET and pdf.formenv:
            if api.FPDFAnnot_GetFormFieldType(pdf.formenv, note) in choices:
                yield _string(partial(api.FPDFAnnot_GetFormFieldValue, pdf.formenv, note))
        elif kind == api.FPDF_ANNOT_WIDGET and not api.FPDFAnnot_HasKey(note, b"AS"):
            # Merging PDFs often loses the form and keeps its fields. Only tick boxes have "AS".
            yield _string(partial(api.FPDFAnnot_GetStringValue, note, b"V"))
        api.FPDFPage_CloseAnnot(note)


def _string(fill: Callable[[Any, int], int]) -> str:
    size = fill(None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    fill(buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace")


def _title(pdf: Any) -> str:
    try:
        title = " ".join(pdf.get_metadata_value("Title").split())
    except UnicodeDecodeError:
        return ""
    return "" if title.lower() in ("untitled", "(anonymous)") else encodable(title)


def _clean(text: str) -> str:
    return encodable(text.replace("\r\n", "\n").replace("\r", "\n").replace("\x00", "").strip())


def _with_words_mended(pages: list[str]) -> list[str]:
    """Decide for each hyphen at a line's end whether it belongs to the word.

    It goes if the document has the word whole elsewhere, or if only an ending follows. Otherwise
    it stays, since a hyphenated word is found both by its parts and as one word.
    """
    if not any("\ufffe" in page or "\x02" in page for page in pages):
        return pages
    words = {word for page in pages for word in re.findall(r"\w+", page.lower())}

    def mended(found: re.Match[str]) -> str:
        head, tail = found.groups()
        whole = (head + tail).lower() in words or _ENDINGS.fullmatch(tail)
        return head + tail if whole else f"{head}-{tail}"

    pages = [_BROKEN_WORD.sub(mended, page) for page in pages]
    return [page.replace("\ufffe", "").replace("\x02", "") for page in pages]
