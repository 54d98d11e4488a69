"""TREC's SGML: documents in `<DOC>`, topics in `<top>`."""

import re
from collections.abc import Iterator

from corpora import limits
from corpora.formats.markup import strip_tags
from corpora.formats.smart import unpadded
from corpora.records import Document
from corpora.streams import Stream

_FLAGS = re.IGNORECASE | re.DOTALL
_PROLOGUE = r"\s*(?:<(?!doc>|top>)[^<>]*>\s*){0,4}"
_DOCUMENTS = re.compile(_PROLOGUE + r"<doc(?:\s[^<>]*)?>.{0,2000}?<docno>", _FLAGS)
_TOPICS = re.compile(_PROLOGUE + r"<top(?:ic)?(?:\s[^<>]*)?>", _FLAGS)
_TITLES = "title|headline|head|hl|ti|ttl|doctitle"
# The newswires keep their lead paragraphs, summaries and captions outside <TEXT>.
_TEXTS = "text|lp|leadpara|summary|supplem|abstract|subject|graphic|caption|correction"
_METADATA = "docid|docoldno|fileid|date|dd|byline|author|bib"


def is_documents(head: str) -> bool:
    return _DOCUMENTS.match(head) is not None


def is_topics(head: str) -> bool:
    return _TOPICS.match(head) is not None


def read_documents(stream: Stream) -> Iterator[Document]:
    for line, record in _records(stream, "doc"):
        numbers, record = _take("docno", record)
        if len(numbers) != 1 or not numbers[0][1]:
            raise stream.error(line, "each <DOC> needs one <DOCNO>, and a closing </DOC>")
        titles, record = _take(_TITLES, record)
        metadata, record = _take(_METADATA, record)
        texts, _ = _take(_TEXTS, record)
        has_body = any(tag == "text" for tag, _ in texts)
        yield Document(
            numbers[0][1],
            "\n".join(filter(None, (text for _, text in texts)))
            if has_body
            else strip_tags(record),
            " ".join(" ".join(title for _, title in titles).split()),
            dict(metadata),
            origin=stream.place(line),
        )


def read_topics(stream: Stream) -> Iterator[tuple[int, str, str]]:
    """The line, number and text of each topic. The text is its title, or else its description."""
    for line, record in _records(stream, "top(?:ic)?"):
        attribute = re.match(r"<[^<>]*\b(?:number|id)=[\"']([^\"']+)", record, _FLAGS)
        number = attribute[1] if attribute else _topic_part("num", record)
        text = _topic_part("title|query", record) or _topic_part("desc|description", record)
        if not number:
            raise stream.error(line, "the topic has no <num>")
        yield line, unpadded(number), text


def _topic_part(tags: str, record: str) -> str:
    # The early topics close no tag but <top>, and lead each part with a label.
    found = re.search(rf"<(?:{tags})>(.*?)(?:</?[a-z][^<>]*>|\Z)", record, _FLAGS)
    text = " ".join(strip_tags(found[1]).split()) if found else ""
    return re.sub(r"(?i)^(number|topic|description): ?", "", text)


def _take(tags: str, record: str) -> tuple[list[tuple[str, str]], str]:
    """The tag and text of each such element, and the record without them."""
    parts = re.split(rf"<({tags})(?:\s[^<>]*)?>(.*?)(?:</\1>|(?=<text>)|\Z)", record, flags=_FLAGS)
    taken = zip(parts[1::3], parts[2::3], strict=True)
    return [(tag.lower(), strip_tags(text)) for tag, text in taken], "\n".join(parts[::3])


def _records(stream: Stream, tag: str) -> Iterator[tuple[int, str]]:
    edges = re.compile(rf"(</?{tag}(?:\s[^<>]*)?>)", re.IGNORECASE)
    start = length = 0
    parts: list[str] = []
    for number, line in enumerate(stream.lines(), 1):
        for at, part in enumerate(edges.split(line + "\n")):
            if at % 2 == 0:
                if start:
                    parts.append(part)
                    length += len(part)
                    limits.check_length(length, stream.place(start), "the record")
            elif part.startswith("</") != bool(start):
                raise stream.error(number, f"{part[:40]!r} is out of place; a tag is missing above")
            elif start:
                yield start, "".join(parts)
                start = 0
            else:
                start, parts, length = number, [part], 0
    if start:
        raise stream.error(start, "the record is never closed; is the file cut off?")
