"""A document as the strings that are stored for it, compressed if that pays, and back."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import cython
from cython.cimports.libc.string import memchr

from corpora.records import Document, Heading, new_document

# The origin, metadata, pages, title, text and structure. The last is "" if there is none.
Record = Sequence[str]


def record_of(document: Document) -> Record:
    metadata = json.dumps(document.metadata) if document.metadata else "{}"
    pages = json.dumps(document.pages) if document.pages else "[]"
    headings, blocks, fields, structure = document.headings, document.blocks, document.fields, ""
    if headings or blocks or fields:
        structure = json.dumps({"headings": headings, "blocks": blocks, "fields": fields})
    return document.origin, metadata, pages, document.title, document.text, structure


def document_of(id: Any, record: Record) -> Document:
    """Raises ValueError, TypeError or KeyError if the record is garbled."""
    origin, metadata, pages, title, text, structure = record
    starts = () if pages == "[]" else tuple(json.loads(pages))
    values = {} if metadata == "{}" else json.loads(metadata)
    if not structure:
        return new_document(id, text, title, values, starts, origin)
    parts = json.loads(structure)
    headings = tuple(Heading(*heading) for heading in parts["headings"])
    blocks, fields = (tuple(map(tuple, parts[name])) for name in ("blocks", "fields"))
    return new_document(id, text, title, values, starts, origin, headings, blocks, fields)


_MOST_RECENT = 16 << 20  # characters in each of two generations
_RECORD_SIZE = 400  # about what a record takes besides its characters


class RecentRecords:
    """The ids and records of one commit's latest hits, by number.

    A long document takes longer to decompress than to find, and comes again on the next page or
    keystroke. Threads share this with no lock, since a miss only costs time.
    """

    def __init__(self) -> None:
        self._newer: dict[int, tuple[str, Record]] = {}
        self._older: dict[int, tuple[str, Record]] = {}
        self._size = 0

    def get(self, number: int) -> tuple[str, Record] | None:
        found = self._newer.get(number)
        if found is None and (found := self._older.get(number)) is not None:
            self.put(number, *found)
        return found

    def put(self, number: int, id: Any, record: Record) -> None:
        size = _RECORD_SIZE + sum([len(part) for part in record if part])
        if size <= _MOST_RECENT:
            if self._size + size > _MOST_RECENT:
                self._older, self._newer, self._size = self._newer, {}, 0
            self._newer[number] = id, record
            self._size += size


WORTH_COMPRESSING = 1 << 20  # characters in all; fewer would not repay the dictionary

_LEVEL = 3
_DICTIONARY_BYTES = 64 << 10
_SAMPLE_BYTES, _MOST_SAMPLES = 1024, 4000
_SEPARATOR = b"\xff"  # UTF-8 has no such byte.


class TextCodec:
    """Turns a record into one blob, and back. It is for one thread at a time.

    A short document has too few repeats of its own, so a shared Zstandard dictionary supplies them.
    """

    def __init__(self, dictionary: Any) -> None:
        import zstandard  # Only an index that is compressed pays for this.

        self.dictionary = dictionary
        self._prepared = zstandard.ZstdCompressionDict(dictionary)
        self._damage = (zstandard.ZstdError, ValueError, TypeError, OverflowError, MemoryError)
        self._decompress = zstandard.ZstdDecompressor(
            self._prepared, format=zstandard.FORMAT_ZSTD1_MAGICLESS
        ).decompress

    @classmethod
    def train(cls, records: Iterable[Sequence[str]]) -> "TextCodec":
        """From the first few megabytes of the records."""
        import zstandard

        pieces = (
            whole[start : start + _SAMPLE_BYTES]
            for whole in map(_joined, records)
            for start in range(0, len(whole), _SAMPLE_BYTES)
        )
        # With the sizes of its segments given, training tries no others and takes milliseconds.
        trained = zstandard.train_dictionary(
            _DICTIONARY_BYTES,
            list(islice(pieces, _MOST_SAMPLES)),
            k=200,
            d=8,
            f=18,
            split_point=1.0,
            level=_LEVEL,
        )
        return cls(trained.as_bytes())

    def compress(self, record: Sequence[str]) -> bytes:
        return self._compressor.compress(_joined(record))

    def decompress(self, blob: Any) -> list[str]:
        """Raises ValueError if the blob is not one that `compress` made."""
        try:
            return _parted(self._decompress(blob))
        except self._damage as error:
            raise ValueError("it cannot be decompressed") from error

    @cached_property
    def _compressor(self) -> Any:
        import zstandard

        # A frame goes without its mark and its dictionary's id, which would add 8 bytes to each.
        parameters = zstandard.ZstdCompressionParameters(
            format=zstandard.FORMAT_ZSTD1_MAGICLESS, compression_level=_LEVEL, write_dict_id=False
        )
        return zstandard.ZstdCompressor(dict_data=self._prepared, compression_params=parameters)


def _joined(record: Sequence[str]) -> bytes:
    return _SEPARATOR.join(map(str.encode, record))


@cython.cfunc
def _parted(joined: bytes) -> list:
    """The inverse of `_joined`. Unlike `split`, it copies each string only once."""
    start: cython.p_char = joined
    after, record = start + len(joined), []
    while end := cython.cast(cython.p_char, memchr(start, 0xFF, after - start)):
        record.append(start[: end - start].decode("utf-8"))
        start = end + 1
    record.append(start[: after - start].decode("utf-8"))
    return record
