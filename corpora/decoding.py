"""Bytes to text. chardet finds the encoding."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from corpora.errors import UsageError
from corpora.notes import log

_STATED = 0.95  # chardet's confidence in a charset that the file declares


def check_encoding(name: str) -> str:
    """The Python codec for an encoding that a user named. An unknown name is a `UsageError`."""
    codec = codec_for(name)
    if codec is None:
        raise UsageError(
            f"{name!r} is not a known text encoding; give --encoding a name such as utf-8, "
            "windows-1252, windows-1251, shift_jis or gb18030"
        )
    return codec


def codec_for(label: str) -> str | None:
    """The codec that a charset label means. As in a browser, `gb2312` means its superset."""
    import webencodings

    try:
        web = webencodings.lookup(label)
        known = web is not None and web.name not in ("replacement", "x-user-defined")
        codec = web.codec_info.name if known else codecs.lookup(label).name
        b"text".decode(codec, "replace")  # Python also has codecs such as base64.
    except (LookupError, ValueError):
        return None
    if codec.endswith("escape") or codec in ("idna", "punycode"):
        return None
    return "gb18030" if codec == "gbk" else codec


def decode(blocks: Iterable[bytes], name: str, codec: str | None = None) -> Iterator[str]:
    """Decode a stream. `codec` comes from the user or from a label, and yields only to Unicode."""
    blocks = iter(blocks)
    for block in blocks:
        # ASCII says nothing of the encoding, though UTF-16, ISO-2022 and UTF-7 can pass for it.
        if not block.isascii() or b"\x00" in block or b"\x1b$" in block or codec == "utf-7":
            break
        yield block.decode("ascii")
    else:
        return
    import chardet

    block += next(blocks, b"")  # The first may end inside its only accent.
    found = chardet.detect(block, max_bytes=len(block) + 1, compat_names=False)
    detected = found["encoding"] or "utf-8"
    is_unicode = detected.startswith("utf") and found["encoding"] is not None
    guessed = not (codec or detected.startswith("utf") or found["confidence"] == _STATED)
    codec = detected if is_unicode else codec or codec_for(detected) or detected
    decoder = codecs.getincrementaldecoder(codec)("replace")
    replaced = False
    for part in chain([block], blocks, [b""]):
        text = decoder.decode(part, final=not part)
        replaced = replaced or text.count("\ufffd") > part.count("\ufffd".encode())
        yield text
    # These notes come last, so that a file which proves not to be text gets none.
    if guessed:
        log.warning(
            "%s is not UTF-8, so it was read as %s; if that guess is wrong, save it as UTF-8 or, "
            "for documents, name its --encoding",
            *(name, codec),
        )
    elif replaced:
        log.warning("%s has bytes that are not %s; each was read as \ufffd", name, codec)


def decode_bytes(data: bytes, name: str, codec: str | None = None) -> str:
    """As `decode`, for bytes that are already in memory."""
    return "".join(decode([data], name, codec))


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which no file or database can hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
