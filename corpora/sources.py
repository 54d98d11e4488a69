"""Files and folders to documents."""

from collections.abc import Iterator

from corpora import limits
from corpora.decoding import check_encoding
from corpora.errors import InputError, MissingExtraError
from corpora.fields import Fields, document_from_record
from corpora.folders import SourceFile, list_files, supervision_hint
from corpora.recognition import read_documents
from corpora.records import Document
from corpora.skipped import Skipped
from corpora.streams import display_name, open_stream

__all__ = [
    "Fields",
    "Skipped",
    "SourceFile",
    "check_encoding",
    "document_from_record",
    "list_files",
    "read_file",
    "supervision_hint",
]


def read_file(
    file: SourceFile, fields: Fields, skipped: Skipped, encoding: str | None = None
) -> Iterator[Document]:
    """The documents in one file. `encoding` is that of text which is not UTF-8.

    A file that was only found in a folder goes into `skipped`, whole, if it cannot be read. To
    that end its documents are held back, up to a limit. A fault beyond that point, or in a file
    that the user named, is an error: part of a file is never dropped.
    """
    name = display_name(file.path)
    may_skip = not file.named
    try:
        with open_stream(file.path, encoding) as stream:
            documents = read_documents(stream, file.id, fields)
            held = _first_documents(documents) if may_skip else []
            may_skip = False
            yield from held
            yield from documents
    except (InputError, MissingExtraError) as error:
        if may_skip:
            skipped.add(file.path, str(error).removeprefix(name).lstrip(":, "))
        elif isinstance(error, MissingExtraError):
            raise MissingExtraError(f"{name}: {error}") from error
        else:
            raise


def _first_documents(documents: Iterator[Document]) -> list[Document]:
    held, length = [], 0
    for document in documents:
        held.append(document)
        length += len(document.text) + sum(map(_weight, document.metadata.values()))
        if length > limits.HELD_LENGTH or len(held) == limits.HELD_DOCUMENTS:
            break
    return held


def _weight(value: object) -> int:
    return len(value) if isinstance(value, str | list | dict) else 1
