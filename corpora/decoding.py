"""Bytes to text. Beautiful Soup's `UnicodeDammit` chooses the encoding."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from corpora.errors import UsageError
from corpora.notes import log

# Printable ASCII reads alike in every usual encoding, so it says nothing about which is in use.
_PLAIN = bytes(byte for byte in range(1, 128) if byte != 0x1B)
_SAMPLE_SIZE = 65_536
_CONTEXT_SIZE = 4096

# The library logs that it replaced characters, but not where. `decode` names the file.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


class Encoding(NamedTuple):
    """A Python codec, and whether it is a guess that the user should be told of."""

    codec: str
    guessed: bool = False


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


def declared_encoding(markup: bytes) -> str | None:
    """The codec that an HTML or XML file declares."""
    from bs4.dammit import EncodingDetector

    codec = codec_for(EncodingDetector.find_declared_encoding(markup[:8192], True, True) or "")
    # A declaration that could be read as ASCII is not itself in UTF-16, whatever it says.
    return None if codec is None or codec.startswith("utf") else codec


def choose_encoding(
    sample: bytes, declared: str | None = None, given: str | None = None
) -> Encoding:
    """The encoding of `sample`, which must not end inside a character.

    A byte-order mark or sound UTF-8 comes first, because editors convert a file and leave its
    declaration behind, and because a folder may mix UTF-8 with the encoding that the user gave.
    """
    from bs4.dammit import UnicodeDammit

    # UTF-16 and ISO-2022 can pass for UTF-8, but only in bytes that are all ASCII.
    preferred = [] if sample.isascii() else ["utf-8"]
    preferred += [codec for codec in (given, declared) if codec]
    found = UnicodeDammit(sample, user_encodings=preferred)
    codec = codecs.lookup(found.original_encoding or "utf-8").name
    if given and codec != "utf-8" and not found.detector.sniffed_encoding:
        return Encoding(given)
    if codec == "ascii":
        return Encoding("utf-8")
    return Encoding(codec, guessed=codec != declared and not codec.startswith("utf"))


def decode(
    blocks: Iterable[bytes], name: str, declared: str | None = None, given: str | None = None
) -> Iterator[str]:
    """Decode a stream, and tell the user of a guess and of bytes that had to be replaced.

    `declared` is the codec that the file claims, and `given` the one that the user named.
    The choice waits for the first bytes that are not plain ASCII.
    """
    blocks = iter(blocks)
    for block in blocks:
        if block.translate(None, _PLAIN) or (given or declared) == "utf-7":
            break
        yield block.decode("ascii")
    else:
        return
    start = max(0, len(block) - len(block.lstrip(_PLAIN)) - _CONTEXT_SIZE)
    while len(block) < start + 2 * _SAMPLE_SIZE and (more := next(blocks, b"")):
        block += more
    codec, guessed = choose_encoding(_sample(block[start:]), declared, given)
    decoder = codecs.getincrementaldecoder(codec)()
    faulty = False
    for count, part in enumerate(chain([block], blocks, [b""])):
        state = decoder.getstate()
        try:
            text = decoder.decode(part, final=not part)
        except UnicodeError:
            decoder.errors, faulty = "replace", True
            decoder.setstate(state)
            text = decoder.decode(part, final=not part)
        yield text if count else text.removeprefix("\ufeff")
    # These notes come last, so that a file which proves not to be text gets none.
    if guessed:
        log.warning(
            "%s is not UTF-8, so it was read as %s; if that guess is wrong, name its --encoding",
            *(name, codec),
        )
    elif faulty:
        log.warning("%s has bytes that are not %s; each was read as \ufffd", name, codec)


def decode_bytes(
    data: bytes, name: str, declared: str | None = None, given: str | None = None
) -> str:
    """As `decode`, for bytes that are already in memory."""
    return "".join(decode([data], name, declared, given))


def _sample(data: bytes) -> bytes:
    """The start of `data`, cut between two characters."""
    for boundary in (rb"[\n ,]", rb"[^\x80-\xbf]"):
        if found := re.compile(boundary).search(data, _SAMPLE_SIZE):
            end = found.start()
            # In big-endian UTF-16, a separator is the second byte of its character.
            return data[: end + 1 if data[end - 1] == 0 and end % 2 else end]
    return data


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which no file or database can hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
