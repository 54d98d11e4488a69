"""EPUB: the chapters of a book in reading order, as one document."""

from dataclasses import replace

from corpora import limits
from corpora.decoding import declared_encoding, decode_bytes
from corpora.formats.outline import Outline
from corpora.formats.packages import Package, resolve
from corpora.formats.web import html_document
from corpora.notes import log
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

_ENCRYPTION = "META-INF/encryption.xml"


def read_epub(stream: Stream, file_id: str) -> Document:
    package, name = Package(stream.data(), stream.name), stream.name
    listing = package.xml("META-INF/container.xml").findall(".//rootfile")[0].attrib["full-path"]
    book = package.xml(listing)
    parts = {
        item.get("id"): resolve(listing, item.get("href", ""))
        for item in book.iter("item")
        if "html" in item.get("media-type", "html") and "nav" not in item.get("properties", "")
    }
    order = (parts.get(entry.get("idref")) for entry in book.iter("itemref"))
    chapters = dict.fromkeys(filter(None, order))
    # Many books encrypt only their fonts, and those can be read.
    locked = package.xml(_ENCRYPTION).iter("CipherReference") if _ENCRYPTION in package else ()
    if any(resolve("", entry.get("URI", "")) in chapters for entry in locked):
        raise UnreadableError(name, "no readable text, as the book is locked by DRM")
    outline, length = Outline(), 0
    for part in chapters:
        if part not in package:
            log.warning("%s lists the chapter %s, but does not hold it", name, part)
            continue
        data = package.read(part)
        chapter = html_document(decode_bytes(data, name, declared_encoding(data)), "", name)
        length += len(chapter.text)
        limits.check_length(length, name, "the text")
        outline.add_document(chapter)
    title = book.findtext("metadata//title", "").strip() or outline.top_heading()
    authors = ", ".join(filter(None, (author.text for author in book.iter("creator"))))
    document = outline.document(file_id, title, name)
    return replace(document, metadata={"author": authors} if authors else {})
