"""E-mail: one message (.eml), or a mailbox of them (mbox)."""

import email
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parsedate_to_datetime

from corpora import limits
from corpora.decoding import codec_for, decode_bytes, encodable
from corpora.formats.markup import strip_tags
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

# A body's line may start with "From " too, so a sender, a time and a header must follow.
_SEPARATOR = re.compile(rb"^From \S[^\n]{0,300}\d\d:\d\d[^\n]{0,40}\n(?=[!-9;-~]{1,80}:)", re.M)
_OVERLAP = 512  # longer than any separator
_HEADERS = ("from", "to", "cc", "date", "message-id")


def is_mailbox(magic: bytes) -> bool:
    return _SEPARATOR.match(magic.removeprefix(b"\xef\xbb\xbf").lstrip()) is not None


def read_message(stream: Stream, file_id: str) -> Document:
    data = bytearray()
    for block in stream.blocks():
        data += block
        limits.check_length(len(data), stream.name, "the message")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = bytearray(data.decode("utf-16", "replace").encode())
    return _document(bytes(data).removeprefix(b"\xef\xbb\xbf").lstrip(), file_id, stream.name)


def read_mailbox(stream: Stream, file_id: str) -> Iterator[Document]:
    """Messages are numbered, since a mailbox may well hold one Message-ID twice."""
    if stream.magic.strip() and not is_mailbox(stream.magic):
        raise UnreadableError(stream.name, "not a mailbox, which starts with a 'From ' line")
    for count, (line, data) in enumerate(_messages(stream), 1):
        message = re.sub(rb"(?m)^>(>*From )", rb"\1", data.partition(b"\n")[2])
        yield _document(message, f"{file_id}#{count}", stream.place(line))


def _messages(stream: Stream) -> Iterator[tuple[int, bytes]]:
    held, line = bytearray(), 1
    for block in stream.blocks():
        start = max(1, len(held) - _OVERLAP)
        held += block if held else block.removeprefix(b"\xef\xbb\xbf").lstrip()
        while found := _SEPARATOR.search(held, start):
            message = bytes(held[: found.start()])
            del held[: len(message)]
            yield line, message
            line, start = line + message.count(b"\n"), 1
        limits.check_length(len(held), stream.place(line), "the message")
    if held:
        yield line, bytes(held)


def _document(data: bytes, id_: str, origin: str) -> Document:
    # The default policy is used because the newer ones raise on malformed headers.
    try:
        message = email.message_from_bytes(data)
        text = _body(message, origin)
    except RecursionError:
        raise limits.too_deep(origin) from None
    headers = {
        name.lower(): _header(value, origin)
        for name, value in message.raw_items()
        if name.lower() in ("subject", *_HEADERS)
    }
    title = headers.pop("subject", "")
    if "date" in headers:
        with suppress(ValueError, OverflowError):  # an unreadable date is kept as written
            headers["date"] = parsedate_to_datetime(headers["date"]).isoformat()
    metadata = {name.replace("-", "_"): value for name, value in headers.items()}
    return Document(id_, text.replace("\r\n", "\n").strip(), title, metadata, origin=origin)


def _header(value: str, origin: str) -> str:
    text = " ".join(_decoded(value.encode("ascii", "surrogateescape"), None, origin).split())
    text = re.sub(r"(?<=\?=) (?==\?)", "", text)

    def unquoted(word: re.Match[str]) -> str:
        try:
            ((data, charset),) = decode_header(word[0])
        except (HeaderParseError, ValueError):
            return word[0]
        return _decoded(data, charset, origin) if isinstance(data, bytes) else data

    return re.sub(r"=\?[\w*-]+\?[bBqQ]\?[ ->@-~]*\?=", unquoted, text)


def _body(part: Message, origin: str) -> str:
    if part.get_content_disposition() == "attachment":
        return ""
    if part.is_multipart():
        parts = [child for child in part.get_payload() if isinstance(child, Message)]
        if part.get_content_subtype() == "alternative":
            parts.sort(key=lambda child: child.get_content_type() != "text/plain")
            return next((text for child in parts if (text := _body(child, origin)).strip()), "")
        return "\n\n".join(filter(None, (_body(child, origin) for child in parts)))
    data = part.get_payload(decode=True)
    kind = part.get_content_type()
    # A multipart message whose boundary is lost still has its text.
    if not isinstance(data, bytes) or not kind.startswith(("text/plain", "text/html", "multipart")):
        return ""
    charset = None
    with suppress(TypeError, ValueError):  # a malformed parameter
        charset = part.get_content_charset()
    text = _decoded(data, charset, origin)
    return strip_tags(text) if kind == "text/html" else text


def _decoded(data: bytes, charset: str | None, origin: str) -> str:
    return encodable(decode_bytes(data, origin, codec_for(charset or "")))
