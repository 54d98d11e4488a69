"""Bytes to text, in the encodings that people save."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from corpora.notes import log

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SAMPLE = 65_536
_CONTROLS = bytes([*range(7), *range(14, 26), *range(28, 32)])
_HIGH = re.compile(rb"[\x80-\xff]")
_HIGH_RUNS = re.compile(rb"[\x80-\xff]+")
# What other Latin code pages look like when they are read as Windows-1252: a symbol inside a
# word, or one of its rare capitals after a small letter.
_NOT_WESTERN = re.compile("[a-z][ƒ†‡ˆ‰‹˜›¡¢£¤¥¦§¨ª¬¯±³¶¸¹¼½¾¿][a-z]|[a-z][ŠŒŽŸ]|\ufffd")
_LATIN = ("cp1252", "mac_roman", "cp1250", "iso8859_2", "cp850")
_OTHERS = (
    *("cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
)


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Files joined from several exports are UTF-8 but for a few Windows-1252 bytes.
codecs.register_error("hdilr-western", _as_western)


def is_binary(head: bytes) -> bool:
    """Whether a file that starts with `head` is something other than text."""
    if _unicode_form(head) not in (None, "utf-8-sig"):
        return False
    sample = head[:8192]
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    return controls > max(1, len(sample) // 50)


def decode(blocks: Iterable[bytes], name: str, declared: str | None = None) -> Iterator[str]:
    """Decode a stream. The choice waits for the first block that is not plain ASCII.

    `declared` is the encoding that the file claims. It counts only if the bytes are not UTF-8,
    since editors convert a file and leave its declaration behind.
    """
    blocks = iter(blocks)
    block = next(blocks, b"")
    encoding = _unicode_form(block)
    if encoding is None:
        while block.isascii():
            yield block.decode("ascii")
            if not (block := next(blocks, b"")):
                return
        block += next(blocks, b"")  # the first odd byte may be the block's last
        encoding = _guess(block, name, declared)
    errors = "hdilr-western" if encoding.startswith("utf-8") else "replace"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    for part in chain([block], blocks):
        yield decoder.decode(part)
    yield decoder.decode(b"", True)


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which no file or database can hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _unicode_form(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    sample = head[:4096]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 4 and min(even, odd) <= len(sample) / 100:
        encoding = "utf-16-be" if even > odd else "utf-16-le"
        text = sample.decode(encoding, "ignore")
        if sum(c.isprintable() or c.isspace() for c in text) > 0.98 * len(text):
            return encoding
    return None


def _guess(block: bytes, name: str, declared: str | None) -> str:
    first = _HIGH.search(block)
    start = block.rfind(b"\n", 0, first.start()) + 1 if first else 0
    start = max(start, first.start() - 200) if first else 0
    sample = block[start : start + _SAMPLE]
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample, len(sample) < _SAMPLE)
    broken = text.count("\ufffd") - sample.count("\ufffd".encode())
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    if sound >= broken:
        return "utf-8"
    if declared and (known := _declared_codec(declared)):
        return known
    encoding = _code_page(sample)
    if encoding != "cp1252":
        log.warning("%s is not UTF-8; it was read as %s, the likeliest encoding", name, encoding)
    return encoding


def _declared_codec(declared: str) -> str | None:
    try:
        name = codecs.lookup(declared).name
        if b"a <\\u".decode(name) != "a <\\u" or name.startswith(("utf", "idna", "ascii")):
            return None
    except (LookupError, ValueError):
        return None
    return "cp1252" if name == "iso8859-1" else name  # as browsers do


def _code_page(sample: bytes) -> str:
    runs = [len(run) for run in _HIGH_RUNS.findall(sample)]
    # Latin scripts have an accent here and there; the others have whole words of high bytes.
    if sum(runs) >= 8 and sum(run for run in runs if run >= 3) > sum(runs) / 3:
        from charset_normalizer import from_bytes

        whole_lines = sample[: sample.rfind(b"\n") + 1] if len(sample) == _SAMPLE else sample
        best = from_bytes(whole_lines or sample, cp_isolation=["cp1252", *_OTHERS]).best()
        return best.encoding if best else "cp1252"
    if len(_NOT_WESTERN.findall(sample.decode("cp1252", "replace"))) * 20 < len(runs):
        return "cp1252"
    return min(_LATIN, key=lambda page: _oddness(sample.decode(page, "replace")))


def _oddness(text: str) -> int:
    """How many characters are out of place: symbols and capitals that follow a small letter."""
    return text.count("\ufffd") + sum(
        not (c.islower() or c in "’”“»…–—\xa0®™")
        for c in re.findall(r"(?<=[a-z])[^\x00-\x7f]|[^\x00-\x7f‘“„«¿¡À-Ž](?=[a-z])", text)
    )
