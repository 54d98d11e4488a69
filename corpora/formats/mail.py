"""E-mail: one message (.eml), or a mailbox of them (mbox)."""

import email
import mailbox
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parsedate_to_datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from corpora import limits
from corpora.decoding import codec_for, decode_bytes, encodable
from corpora.formats.markup import strip_tags
from corpora.records import Document
from corpora.streams import Stream, UnreadableError

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]{1,80}:.*+\n(?:[ \t].*+\n)*+)++")
_USUAL_HEADER = re.compile(rb"(?mi)^(?:from|to|subject|date|message-id|received|x-[\w-]+):")
_KEPT_HEADERS = ("subject", "from", "to", "cc", "date", "message-id")
_UTF8_MARK = b"\xef\xbb\xbf"


def is_mailbox(magic: bytes) -> bool:
    separator, _, rest = magic.removeprefix(_UTF8_MARK).lstrip().partition(b"\n")
    return separator.startswith(b"From ") and _starts_with_headers(rest)


def _starts_with_headers(data: bytes) -> bool:
    block = _HEADER_BLOCK.match(data, 0, 65_536)
    return block is not None and _USUAL_HEADER.search(block[0]) is not None


def read_message(stream: Stream, file_id: str) -> Document:
    data = stream.data()
    limits.check_length(len(data), stream.name, "the message")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # The parser needs its headers in ASCII.
        data = decode_bytes(data, stream.name).encode()
    data = data.removeprefix(_UTF8_MARK).lstrip()
    return message_document(data, file_id, stream.name, stream.given_encoding)


def read_mailbox(stream: Stream, file_id: str) -> Iterator[Document]:
    """Messages are numbered, since a mailbox may well hold one Message-ID twice."""
    if stream.magic.strip() and not is_mailbox(stream.magic):
        raise UnreadableError(stream.name, "not a mailbox, which starts with a 'From ' line")
    for count, data in enumerate(_messages(stream), 1):
        message = re.sub(rb"(?m)^>(>*From )", rb"\1", data.partition(b"\n")[2])
        origin = f"{stream.name}, message {count}"
        yield message_document(message, f"{file_id}#{count}", origin, stream.given_encoding)


def _messages(stream: Stream) -> Iterator[bytes]:
    """Each message with its `From ` line."""
    with ExitStack() as stack:
        path = stream.plain_path
        if path is None or not stream.magic.startswith(b"From "):
            # `mailbox` reads only a file on disk, and only from its first line that is `From `.
            path = Path(stack.enter_context(TemporaryDirectory())) / "mbox"
            blocks = stream.blocks()
            with path.open("wb") as copy:
                copy.write(next(blocks, b"").removeprefix(_UTF8_MARK).lstrip())
                copy.writelines(blocks)
        box = stack.enter_context(closing(mailbox.mbox(path, create=False)))
        held = bytearray()
        for key in box.iterkeys():
            with box.get_file(key, from_=True) as file:  # type: ignore[attr-defined]
                part = file.read(limits.TEXT_LENGTH + 1)
            # Not every program escapes a line of a body that starts with "From ".
            if held and is_mailbox(part[:65_536]):
                yield bytes(held)
                held.clear()
            held += part + b"\n"
            limits.check_length(len(held), stream.name, "a message")
        if held:
            yield bytes(held)


def message_document(
    data: bytes, document_id: str, origin: str, encoding: str | None = None
) -> Document:
    """`encoding` serves for the parts that are not UTF-8 and have no charset label."""
    reader = _MessageReader(origin, encoding)
    # The default policy is used because the newer ones raise on malformed headers.
    try:
        message = email.message_from_bytes(data)
        text = reader.body(message)
    except RecursionError:
        raise limits.too_deep(origin) from None
    charset = next(filter(None, map(_charset, message.walk())), None)
    headers = {
        name.lower(): reader.header(value, charset)
        for name, value in message.raw_items()
        if name.lower() in _KEPT_HEADERS
    }
    title = headers.pop("subject", "")
    if "date" in headers:
        with suppress(ValueError, OverflowError):  # An unreadable date is kept as written.
            headers["date"] = parsedate_to_datetime(headers["date"]).isoformat()
    metadata = {name.replace("-", "_"): value for name, value in headers.items()}
    return Document(document_id, text.replace("\r\n", "\n").strip(), title, metadata, origin=origin)


class _MessageReader:
    def __init__(self, origin: str, encoding: str | None) -> None:
        self._origin, self._encoding = origin, encoding

    def header(self, value: str, charset: str | None) -> str:
        """Bytes that a mailer left raw in a header are likely in the body's `charset`."""
        text = " ".join(self._decoded(value.encode("ascii", "surrogateescape"), charset).split())
        words = r"=\?[\w*-]+\?[bBqQ]\?[ ->@-~]*\?="
        return re.sub(rf"{words}(?: ?{words})*", self._decoded_words, text)

    def _decoded_words(self, words: re.Match[str]) -> str:
        try:
            parts = decode_header(words[0])
        except (HeaderParseError, ValueError):
            return words[0]
        return "".join(
            self._decoded(data, charset) if isinstance(data, bytes) else data
            for data, charset in parts
        )

    def body(self, part: Message) -> str:
        if part.get_content_disposition() == "attachment":
            return ""
        if part.is_multipart():
            parts = [child for child in part.get_payload() if isinstance(child, Message)]
            if part.get_content_subtype() == "alternative":
                parts.sort(key=lambda child: child.get_content_type() != "text/plain")
                return _merged([self.body(child) for child in parts])
            return "\n\n".join(filter(None, map(self.body, parts)))
        data, kind = part.get_payload(decode=True), part.get_content_type()
        # A multipart message whose boundary is lost still has its text.
        readable = kind.startswith(("text/plain", "text/html", "multipart"))
        if not (readable and isinstance(data, bytes)):
            return ""
        text = self._decoded(data, _charset(part))
        return strip_tags(text) if kind == "text/html" else text

    def _decoded(self, data: bytes, charset: str | None) -> str:
        declared = codec_for(charset.partition("*")[0]) if charset else None
        return encodable(decode_bytes(data, self._origin, declared or self._encoding))


def _charset(part: Message) -> str | None:
    try:
        return part.get_content_charset()
    except (TypeError, ValueError):  # The parameter is malformed.
        return None


def _merged(forms: list[str]) -> str:
    """The first form of a body, and the lines of the others that have words which it lacks.

    The plain form of a newsletter often says no more than "view this in your browser".
    """
    text = ""
    for form in forms:
        known = set(re.findall(r"\w+", text.lower()))
        if known:
            lines = form.split("\n")
            form = "\n".join(
                s for s in lines if not known.issuperset(re.findall(r"\w+", s.lower()))
            )
        text = "\n\n".join(filter(None, (text.strip(), form.strip())))
    return text
