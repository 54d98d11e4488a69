"""One way to open input: a file or standard input, gzipped or not, as bytes, text or lines."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO

from corpora import limits
from corpora.decoding import check_encoding, decode
from corpora.errors import InputError

STANDARD_INPUT = Path("-")
BLOCK_SIZE = 2**18
_GZIP = b"\x1f\x8b"
_CONTROLS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")

NOT_READ = "not text, nor a format that hdilr reads"

_ADVICE = {
    "doc dot rtf pages wpd wps fodt": "a document format that is not read; save it as .docx or PDF",
    "ppt pps pot": "a slide format that is not read; save it as .pptx or PDF",
    "numbers fods": "a spreadsheet format that is not read; save it as .xlsx or CSV",
    "mobi azw azw3 djvu chm xps oxps eps ps": "a format that is not read; convert it to PDF",
    "msg pst ost": "Outlook's own format; export the mail as .eml or mbox",
    "sqlite sqlite3 db mdb accdb dbf": "a database; export its table as CSV or JSONL",
    "feather arrow orc avro rds pkl h5": "a data format that is not read; save it as Parquet",
    "zip tar tgz bz2 xz zst 7z rar": "an archive; unpack it first",
    "png jpg jpeg gif bmp tif tiff webp heic": "a picture; any text in it needs OCR first",
    "mp3 mp4 m4a m4v wav flac ogg avi mov mkv webm": "sound or video; index a transcript of it",
}
_BY_SUFFIX = {f".{suffix}": advice for names, advice in _ADVICE.items() for suffix in names.split()}
_BY_MAGIC = {b"PK\x03\x04": ".zip", b"{\\rtf": ".rtf", b"SQLite format 3": ".db"}


class UnreadableError(InputError):
    """A file that holds nothing to read. `reason` is short, and shared by files of its kind."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class LineError(InputError):
    """A fault at one line of a file of records, past which the file cannot be read."""


def advice_for(suffix: str, magic: bytes = b"") -> str | None:
    """Why a file with this suffix, or else these first bytes, is not read; None if not known."""
    by_content = next((kind for start, kind in _BY_MAGIC.items() if magic.startswith(start)), "")
    return _BY_SUFFIX.get(suffix) or _BY_SUFFIX.get(by_content)


def printable(path: str | Path) -> str:
    """A path as text. Bytes that are not UTF-8 become escapes, so two names stay distinct."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def display_name(path: Path) -> str:
    """What messages call a file: its path, from the working folder if it lies there."""
    if path == STANDARD_INPUT:
        return "standard input"
    try:
        return printable(path.relative_to(Path.cwd()))
    except (ValueError, OSError):
        return printable(path)


def suffix_of(path: Path) -> str:
    """The suffix that tells the format: `.jsonl` for `Corpus.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def quote(value: object) -> str:
    """A user's value, made short and harmless for a one-line message."""
    shown = repr(value)
    return shown if len(shown) <= 60 else shown[:57] + "..."


class Stream:
    """An open input. Look at `magic` and `head` freely; then read it once, in one way."""

    def __init__(self, path: Path, blocks: Iterator[bytes], encoding: str | None = None) -> None:
        self.name = display_name(path)
        self.suffix = suffix_of(path)
        self.magic = next(blocks, b"")
        self.given_encoding = encoding
        self.faults: list[str] | None = None  # if a list, broken records are left out
        self._path = path
        self._blocks = chain([self.magic], blocks)
        self._data: bytes | None = None

    @property
    def piped(self) -> bool:
        return self._path == STANDARD_INPUT or not self._path.is_file()

    @property
    def plain_path(self) -> Path | None:
        """The path of a regular file that is not gzipped, for a library to open by itself."""
        if self.piped:
            return None
        with self._path.open("rb") as file:
            return None if file.read(2) == _GZIP else self._path

    def as_utf8(self) -> "Stream":
        """The same text as a fresh stream, for a reader in another process."""
        data = self.text().encode()
        return Stream(self._path, iter([data if data.isascii() else codecs.BOM_UTF8 + data]))

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def error(self, line: int, problem: str) -> LineError:
        return LineError(f"{self.place(line)}: {problem}")

    def reject(self, error: InputError) -> None:
        """Report a broken record that does not keep the next one from being read."""
        if self.faults is None:
            raise error from None
        self.faults.append(str(error))

    def data(self) -> bytes:
        if self._data is None:
            buffer = io.BytesIO()
            for block in self._blocks:
                buffer.write(block)
                limits.check_size(buffer.tell(), self.name)
            self._data = buffer.getvalue()
        return self._data

    def blocks(self) -> Iterator[bytes]:
        return self._blocks

    @cached_property
    def _decoded(self) -> Iterator[str]:
        if self.magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            advice = "an Office file or archive that is not read here; save it as CSV or text"
            raise UnreadableError(self.name, advice_for(self.suffix) or advice)
        pieces = decode(self._blocks, self.name, self.given_encoding)
        first = next(pieces, "")
        if _is_binary(first[:8192]):
            raise UnreadableError(self.name, advice_for(self.suffix, self.magic) or NOT_READ)
        return self._with_plain_newlines(chain([first], pieces))

    @staticmethod
    def _with_plain_newlines(pieces: Iterator[str]) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        yield from map(newlines.decode, pieces)
        yield newlines.decode("", True)

    @cached_property
    def head(self) -> str:
        """The start of the text, by which a format is recognised."""
        head = next(self._decoded, "") + next(self._decoded, "") + next(self._decoded, "")
        return head.lstrip("\ufeff").removesuffix("\x1a")

    def pieces(self) -> Iterator[str]:
        """The text in pieces of any length, with `\\n` for every kind of line end."""
        return chain([self.head], self._decoded)

    def text(self) -> str:
        pieces, length = [], 0
        for piece in self.pieces():
            length += len(piece)
            limits.check_length(length, self.name, "the file")
            pieces.append(piece)
        return "".join(pieces)

    def lines(self) -> Iterator[str]:
        """The lines, without their ends."""
        return chain.from_iterable(self._batches_of_lines())

    def _batches_of_lines(self) -> Iterator[list[str]]:
        unfinished: list[str] = []
        length = count = 0
        for piece in self.pieces():
            # Files that were joined end to end keep their byte-order marks.
            *lines, rest = piece.replace("\n\ufeff", "\n").split("\n")
            length += len(lines[0] if lines else rest)
            limits.check_length(length, self.place(count + 1), "the line")
            if lines:
                lines[0] = "".join([*unfinished, lines[0]]).lstrip("\ufeff")
                unfinished, length = [], len(rest)
                count += len(lines)
                yield lines
            unfinished.append(rest)
        if length:
            yield ["".join(unfinished)]


def _is_binary(start: str) -> bool:
    return len(_CONTROLS.findall(start)) > max(1, len(start) // 50)


@contextmanager
def open_stream(path: str | Path, encoding: str | None = None) -> Iterator[Stream]:
    """Open a file, or standard input for `-`. Gzip is recognised by content.

    `encoding` is the one to use if the text is not UTF-8 and has no byte-order mark.
    """
    codec = check_encoding(encoding) if encoding else None
    path = Path(path)
    name = display_name(path)
    with ExitStack() as stack:
        if path == STANDARD_INPUT:
            file = sys.stdin.buffer
        else:
            try:
                file = stack.enter_context(path.open("rb"))
            except IsADirectoryError as error:
                raise InputError(f"{name} is a folder; name a file in it") from error
            except OSError as error:
                raise UnreadableError(name, describe(error)) from error
        yield Stream(path, _blocks(file, name), codec)


def describe(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


class _Counted(io.RawIOBase):
    """A file whose first block was already read, and how much of it has been handed out."""

    def __init__(self, first: bytes, rest: IO[bytes]) -> None:
        self._first, self._rest = io.BytesIO(first), rest
        self.count = 0

    def read(self, size: int = -1) -> bytes:
        data = self._first.read(size) or self._rest.read(size)
        self.count += len(data)
        return data


def _blocks(file: IO[bytes], name: str) -> Iterator[bytes]:
    try:
        block = file.read(BLOCK_SIZE)
        if not block.startswith(_GZIP):
            while block:
                yield block
                block = file.read(BLOCK_SIZE)
            return
        yield from _unpacked(_Counted(block, file), name)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut off ({error})") from error
    except OSError as error:
        raise UnreadableError(name, describe(error)) from error


def _unpacked(packed: _Counted, name: str) -> Iterator[bytes]:
    # While the data swells as a bomb does, it is held back: to parse millions of tiny records
    # before refusing them would take minutes.
    held: list[bytes] = []
    with gzip.GzipFile(fileobj=packed, mode="rb") as file:
        while block := file.read(BLOCK_SIZE):
            limits.check_unpacked(file.tell(), packed.count, name)
            held.append(block)
            if file.tell() <= limits.UNPACKED_RATIO * packed.count // 8:
                yield from held
                held.clear()
            elif len(held) * BLOCK_SIZE > limits.UNPACKED_SIZE:
                yield held.pop(0)
    yield from held
